import { checkLockScope } from '../address-index/lock-rank.js';
import { StoreAddressIndex } from '../address-index/store-address-index.js';
import type { AgentRuntime } from '../agent/agent-runtime.js';
import { HarnessError } from '../errors.js';
import * as check from '../internal/arguments.js';
import * as wiring from '../internal/wiring.js';
import { engineOf } from '../internal/engine-of.js';
import { verifySessionLocks } from '../internal/held-locks.js';
import { partKey, sessionKey } from '../internal/keys.js';
import type { Part, ParticipantAddress, SessionOperation } from '../internal/protocol.js';
import { checkLock, LOCK_TTL_SECONDS, LOCK_WAIT_SECONDS } from '../internal/store-arguments.js';
import { isJsonObject, type JsonObject } from '../json.js';
import type { SessionStore } from '../session-store.js';
import { StoreTaskSource, type StoreTaskSourceOptions } from '../tasks/store-task-source.js';
import { pendingApprovalsIn, turnStanding, type PendingApproval } from '../thread/approvals.js';
import { isAnyCancelled, type ReadCancels } from '../thread/cancels.js';
import { afterDeferredWrite } from '../thread/deferred-writes.js';
import { Thread } from '../thread/thread.js';
import { IndexedOwnership, resourcesOf } from './indexed-ownership.js';
import { runsToCancel, type CancelOutcome } from './cancel.js';
import { OwnedStore } from './owned-store.js';
import { ownershipOf, UNOWNED, type Ownership } from './ownership.js';
import { checkActor, checkParticipant, ParticipantRef, type Participant } from './participant.js';
import { beginning, completion, lastSeqEdit, type RunState, type StateEdit } from './run-state.js';
import { addressOf, publicAddress, type SessionAddress } from './session-address.js';
import { isSessionLocked, withSessionLock, type LockRequest } from './session-lock.js';
import { statusOf, type SessionStatus, type Latest } from './status.js';
import { readsOfTurnStart, type TurnStartReads } from './turn-reads.js';
import { TurnWrites, type SessionParts } from './turn-writes.js';

export type { Participant };

export interface SessionOptions {
  participant: Participant;
  scope: string;
  ephemeral: SessionStore;
  durable: SessionStore;
  /** How long the ephemeral state outlives its last write. Null, the default, is for good. */
  ttlSeconds?: number | null;
  /** Null, the default, is the unnamed agent. */
  agent?: string | null;
  /** Who acts for the participant. The default is the participant, but a `ParticipantRef` must be given one. */
  actor?: object;
  /** By default, a session with an agent or a `ParticipantRef` is indexed in its durable store, and any other is not. */
  addressIndex?: StoreAddressIndex;
  /** The limit of that default index. */
  maxAddressesPerParticipant?: number | null;
  /** Has no effect. */
  runtime?: AgentRuntime;
}

/** One participant's conversation in one scope. It is only a handle, so open a new one for each request. */
export class Session {
  readonly scope: string;
  readonly participant: Participant;
  readonly #actor: object;
  readonly #index: StoreAddressIndex | undefined;
  readonly #ephemeral: SessionStore;
  readonly #durable: SessionStore;
  readonly #ttlSeconds: number | null;
  readonly #address: ParticipantAddress;
  #publicAddress: SessionAddress | undefined;
  #key: string | undefined;
  #owned: { ownership: Ownership; durable: SessionStore } | undefined;
  #partKeys: ({ session: string } & Partial<Record<Part, string>>) | undefined;
  #state: JsonObject | null = null;

  constructor(options: SessionOptions) {
    wiring.settings('options', options);
    wiring.part('store', options.ephemeral, 'ephemeral');
    wiring.part('store', options.durable, 'durable');
    wiring.optionalPart('addressIndex', options.addressIndex);
    wiring.optionalPart('runtime', options.runtime);
    const { participant, agent = null, actor } = options;
    const isReference = participant instanceof ParticipantRef;
    // `addressOf` would take a null participant for a shared address.
    if (participant === null) checkParticipant(participant);
    this.#address = addressOf(participant, options.scope, agent) as ParticipantAddress;
    if (isReference && actor === undefined) throw HarnessError.invalidArgument('a ParticipantRef needs an actor');

    // A subagent's address is made from its parent's participant, so a named session keeps a copy that cannot change.
    const { type, id } = participant;
    this.participant = agent === null || isReference ? participant : Object.freeze({ ...participant, type, id });
    this.scope = options.scope;
    this.#actor = checkActor(actor ?? this.participant);
    this.#index = options.addressIndex;
    if (agent !== null || isReference) {
      this.#index ??= new StoreAddressIndex(options.durable, options.maxAddressesPerParticipant ?? null);
    }
    if (this.#index) [options.ephemeral, options.durable].forEach(checkLockScope);
    this.#ephemeral = options.ephemeral;
    this.#durable = options.durable;
    this.#ttlSeconds = check.numberOrNull('ttlSeconds', options.ttlSeconds ?? null);
  }

  get address(): SessionAddress {
    this.#publicAddress ??= publicAddress(this.#address);
    return this.#publicAddress;
  }

  /** Null for the unnamed agent. */
  get agent(): string | null {
    return this.#address.agent ?? null;
  }

  /** Who acts for the participant: the one whom a policy should authorize. */
  get actor(): object {
    return this.#actor;
  }

  /** The same address that the PHP and Python ports compute. */
  key(): string {
    this.#key ??= sessionKey(this.#address);
    return this.#key;
  }

  /** @internal */
  keyOfPart(part: Part): string {
    // A subclass may override `key()`, and need not always give the same one.
    const session = this.key();
    if (this.#partKeys?.session !== session) this.#partKeys = { session };
    this.#partKeys[part] ??= partKey(session, part);
    return this.#partKeys[part];
  }

  /** Read once for this handle, then refreshed by its writes and by `lock`. */
  async state(): Promise<JsonObject> {
    return this.#afterDeferredWrite(() => this.#readState());
  }

  async #readState(): Promise<JsonObject> {
    if (this.#state !== null) return this.#state;
    const stored = await this.#ownership.run('reads', () => this.#ephemeral.get(this.keyOfPart('ephemeral')));
    // A write that finished meanwhile is newer than this read.
    this.#state ??= isJsonObject(stored) ? stored : {};
    return this.#state;
  }

  mode(): Promise<string | null> {
    return this.#setting('mode');
  }

  model(): Promise<string | null> {
    return this.#setting('model');
  }

  provider(): Promise<string | null> {
    return this.#setting('provider');
  }

  usingMode(mode: string): Promise<this> {
    return this.#using('mode', mode);
  }

  usingModel(model: string): Promise<this> {
    return this.#using('model', model);
  }

  usingProvider(provider: string): Promise<this> {
    return this.#using('provider', provider);
  }

  /** Drops the ephemeral state. The thread, tasks and capabilities stay. */
  async forget(): Promise<this> {
    const key = this.keyOfPart('ephemeral');
    verifySessionLocks();
    // Locked, or an edit in flight could write the old fields back.
    const forget = (): Promise<void> => this.#ephemeral.withLock(key, () => this.#ephemeral.forget(key));
    await this.#afterDeferredWrite(() => this.#ownership.run('uses', forget));
    this.#state = null;
    return this;
  }

  thread(): Thread {
    return Thread.ownedBy(this.#ownedDurable, this.keyOfPart('thread'), this.#address, this.key());
  }

  /** The thread if it exists. Writes nothing. */
  async findThread(): Promise<Thread | null> {
    const thread = this.thread();
    return (await thread.exists()) ? thread : null;
  }

  tasks(options: StoreTaskSourceOptions = {}): StoreTaskSource {
    return new StoreTaskSource(this.#ownedDurable, this.keyOfPart('tasks'), options);
  }

  /** The calls that wait for a person, oldest first. Takes no lock. */
  pendingApprovals(): Promise<PendingApproval[]> {
    return pendingApprovalsIn(this.thread(), this.readCancels);
  }

  /**
   * Ends the unfinished turn, in whichever process it is running. A turn that waits for approval is over too, and its
   * calls never run. With `runId`, nothing happens unless that run is part of the turn.
   */
  async cancel(runId?: string): Promise<CancelOutcome> {
    if (runId !== undefined) check.text('runId', runId);
    this.#state = null;
    const run = await this.run();
    const ids = await runsToCancel(run, this.thread());
    if (ids.length === 0) return run === null && (await this.thread().count()) === 0 ? 'no-turn' : 'not-running';
    if (runId !== undefined && !ids.includes(runId)) return 'not-running';

    // A run that is alive records its own end, which may still be an answer.
    const isAlive = await isSessionLocked({ key: this.key(), ...this.#slots });
    if (!isAlive && (await this.isAnyCancelled(ids))) return 'not-running';
    const endsLastRun = !isAlive && run?.status === 'running' && ids.includes(run.id);
    await this.markCancelled(ids, endsLastRun ? run.id : undefined);
    return 'ok';
  }

  /** Lists the runs as cancelled, and then records that as the end of `endedId`. @internal */
  async markCancelled(ids: string[], endedId: string | undefined): Promise<void> {
    await engineOf(this.#ownedDurable).edit(this.keyOfPart('cancel'), { session: { cancelRuns: { ids } } });
    if (endedId === undefined) return;
    await this.#editState({ finishRun: { id: endedId, status: 'cancelled', details: { failure: 'cancelled' } } });
  }

  /** @internal */
  isAnyCancelled(runIds: readonly string[]): Promise<boolean> {
    return isAnyCancelled(runIds, this.readCancels);
  }

  /** @internal */
  get readCancels(): ReadCancels {
    return () => this.#ownedDurable.get(this.keyOfPart('cancel'));
  }

  /** Whether a turn is unfinished, and what it needs. Read afresh each time; it never waits for the session's lock. */
  async status(): Promise<SessionStatus> {
    const durable = engineOf(this.#ownedDurable);
    const readLatest = async (): Promise<Latest> => {
      const [[last], state] = await Promise.all([
        durable.readThread({ key: this.keyOfPart('thread'), address: this.#address }, { last: 1 }),
        this.#ephemeral.get(this.keyOfPart('ephemeral')),
      ]);
      return { last, run: isJsonObject(state?.run) ? state.run : undefined };
    };
    return statusOf(await this.#afterDeferredWrite(readLatest), {
      readLatest,
      readStanding: async () => turnStanding(this.thread(), await durable.getChecked(this.keyOfPart('turn'))),
      readCancels: this.readCancels,
      isLocked: () => isSessionLocked({ key: this.key(), ...this.#slots }),
    });
  }

  /** @internal */
  get durableStore(): SessionStore {
    return this.#durable;
  }

  /** Whether the ephemeral state, and so the mode, lasts as long as the thread and reaches the same workers. @internal */
  get isStateDurable(): boolean {
    return this.#ttlSeconds === null && engineOf(this.#ephemeral).identity === engineOf(this.#durable).identity;
  }

  async capability(name: string): Promise<JsonObject | null> {
    return engineOf(this.#ownedDurable).read(this.keyOfPart('durable'), {
      operation: { session: { capability: { name: check.text('name', name) } } },
    });
  }

  async usingCapability(name: string, state: JsonObject): Promise<this> {
    return this.#editCapabilities({
      setCapability: { name: check.text('name', name), state: check.object('state', state) },
    });
  }

  async forgetCapability(name: string): Promise<this> {
    return this.#editCapabilities({ forgetCapability: { name: check.text('name', name) } });
  }

  async run(): Promise<RunState | null> {
    const { run } = await this.state();
    return isJsonObject(run) && typeof run.id === 'string' ? (run as RunState) : null;
  }

  async beginRun(id: string, mode: string, provider: string, model: string): Promise<this> {
    return this.#editState(beginning(id, mode, provider, model));
  }

  /** Does nothing if another run has begun since. `toolCalls` are names, never arguments. */
  async completeRun(id: string, finishReason: string, toolCalls: readonly string[] = []): Promise<this> {
    return this.#editState(completion(id, finishReason, toolCalls));
  }

  /** Does nothing if another run has begun since. */
  async failRun(id: string, failure: string): Promise<this> {
    const details = { failure: check.text('failure', failure) };
    return this.#editState({ finishRun: { id: check.text('id', id), status: 'failed', details } });
  }

  /** Stores the `seq` of the run's last step as its `last_seq`. Does nothing if another run has begun since. */
  async rememberStepSeq(id: string, seq: number): Promise<this> {
    return this.#editState(lastSeqEdit(id, seq));
  }

  /** Runs `callback` on fresh state, excluding every process that shares this session. */
  lock<T>(
    callback: (session: this) => T | Promise<T>,
    ttlSeconds: number = LOCK_TTL_SECONDS,
    waitSeconds: number = LOCK_WAIT_SECONDS,
  ): Promise<T> {
    return this.hold('lock', callback, ttlSeconds, waitSeconds);
  }

  /** Takes the session's lock as `kind`, which says what other holds of the caller's it may enter. @internal */
  async hold<T>(
    kind: LockRequest['kind'],
    callback: (session: this) => T | Promise<T>,
    ttlSeconds: number,
    waitSeconds: number,
    turnStart?: TurnStartReads,
  ): Promise<T> {
    const key = this.key();
    checkLock(key, callback, ttlSeconds, waitSeconds);
    const readsFrom = turnStart && ((store: SessionStore) => readsOfTurnStart(this.#parts, store, turnStart));
    const request = { key, ...this.#slots, kind, ttlSeconds, waitSeconds, readsFrom };
    const whileHeld = (): T | Promise<T> => {
      this.#state = null;
      return this.#ownership.whileLocked(() => callback(this));
    };
    // A second owner is refused before it waits for the lock, so that it never holds up the first.
    return this.#ownership.run('uses', () => withSessionLock(request, whileHeld));
  }

  /** Absent if the store has no such writes, or if they would skip a method of a subclass, or a spy. @internal */
  turnWrites(): TurnWrites | undefined {
    const calls = engineOf(this.#durable).turnCalls;
    if (calls === undefined || BYPASSED.some(([name, method]) => this[name] !== method)) return undefined;
    return new TurnWrites(this.#parts, calls);
  }

  get #parts(): SessionParts {
    return {
      ephemeral: this.#ephemeral,
      durable: this.#durable,
      ownership: this.#ownership,
      address: this.#address,
      ttlSeconds: this.#ttlSeconds,
      keyOf: (part) => this.keyOfPart(part),
      setState: (state) => (this.#state = state),
    };
  }

  get #slots(): Pick<LockRequest, 'ephemeral' | 'durable' | 'isIndexed'> {
    return { ephemeral: this.#ephemeral, durable: this.#durable, isIndexed: this.#index !== undefined };
  }

  get #ownership(): Ownership {
    return this.#own().ownership;
  }

  get #ownedDurable(): SessionStore {
    return this.#own().durable;
  }

  /** Made on first use, since a subclass's `key()` cannot be called from this constructor. */
  #own(): { ownership: Ownership; durable: SessionStore } {
    if (this.#owned !== undefined) return this.#owned;
    const key = this.key();
    const [index, durable, address] = [this.#index, this.#durable, this.#address];

    // A subclass may override `key()`, and a key that it chooses says nothing of an owner.
    this.#key ??= sessionKey(address);
    let ownership = key === this.#key ? ownershipOf(durable, key, address) : UNOWNED;
    if (index !== undefined) {
      ownership = new IndexedOwnership(ownership, { index, durable, address, key, resources: () => resourcesOf(key) });
    }
    this.#owned = { ownership, durable: new OwnedStore(durable, ownership) };
    return this.#owned;
  }

  #afterDeferredWrite<T>(work: () => Promise<T>): Promise<T> {
    return afterDeferredWrite(this.#durable, this.keyOfPart('thread'), work);
  }

  async #setting(name: string): Promise<string | null> {
    const value = (await this.state())[name];
    return typeof value === 'string' ? value : null;
  }

  async #using(name: string, value: string): Promise<this> {
    return this.#editState({ set: { name, value: check.textOrNull(name, value) } });
  }

  async #editState(session: StateEdit): Promise<this> {
    const edit = (): Promise<JsonObject> =>
      engineOf(this.#ephemeral).edit(this.keyOfPart('ephemeral'), { session }, this.#ttlSeconds);
    this.#state = await this.#afterDeferredWrite(() => this.#ownership.editState(edit));
    return this;
  }

  async #editCapabilities(session: SessionOperation): Promise<this> {
    await engineOf(this.#ownedDurable).edit(this.keyOfPart('durable'), { session });
    return this;
  }
}

/** The methods that `TurnWrites` does the work of. They are copied now, so that a spy on the prototype differs. */
const BYPASSED = (['thread', 'beginRun', 'completeRun', 'rememberStepSeq'] as const).map(
  (name) => [name, Session.prototype[name]] as const,
);
