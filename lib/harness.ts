import { checkAddressLimit, StoreAddressIndex } from './address-index/store-address-index.js';
import { eraseShared, ParticipantData, type EraseOptions, type EraseReport } from './admin/erase.js';
import { pruneSessions, type PruneOptions, type PruneReport } from './admin/prune.js';
import {
  listApprovals,
  listSessions,
  type ApprovalsOptions,
  type ApprovalsPage,
  type SessionsOptions,
  type SessionsPage,
} from './admin/session-pages.js';
import type { Slots } from './admin/session-reader.js';
import { slotsOf } from './admin/sessions.js';
import { checkAgentId } from './agent-id.js';
import type { AgentRuntime } from './agent/agent-runtime.js';
import type { EffectiveTool } from './agent/toolbox.js';
import { HarnessError } from './errors.js';
import { agentSettings, type AgentHarnessConfig, type AgentSettings } from './harness-settings.js';
import * as check from './internal/arguments.js';
import { taskListKey, taskListScope, threadKey } from './internal/keys.js';
import type { Address } from './internal/protocol.js';
import * as wiring from './internal/wiring.js';
import type { JsonValue } from './json.js';
import { Queue } from './queue/queue.js';
import type { SessionStore } from './session-store.js';
import { IndexedOwnership } from './session/indexed-ownership.js';
import { OwnedStore } from './session/owned-store.js';
import { UNOWNED } from './session/ownership.js';
import {
  checkActor,
  checkParticipant,
  ParticipantAdapters,
  ParticipantRef,
  portableText,
  type Participant,
} from './session/participant.js';
import { addressOf } from './session/session-address.js';
import { Session } from './session/session.js';
import { MemorySessionStore } from './stores/memory-session-store.js';
import { SessionStoreManager, type StoreManagerOptions } from './stores/store-manager.js';
import { StoreTaskSource } from './tasks/store-task-source.js';
import { Thread } from './thread/thread.js';

export interface HarnessOptions extends Partial<StoreManagerOptions>, AgentHarnessConfig {
  /** What differs for each named agent. An agent need not be listed. */
  agents?: Record<string, AgentHarnessConfig>;
  /** The runtime that `effectiveTools` asks. */
  runtime?: AgentRuntime;
  /** Who acts for each type of `ParticipantRef`. */
  participantAdapters?: ParticipantAdapters;
  /** How many indexed addresses one participant may have. Null, the default, is any number. */
  maxAddressesPerParticipant?: number | null;
}

/** The entry point: `harness.for(participant).session(scope)`. */
export class PrismHarness {
  readonly #stores: SessionStoreManager;
  readonly #settingsOf: (agent: string | null) => AgentSettings;
  readonly #runtime: AgentRuntime | undefined;
  readonly #adapters: ParticipantAdapters;
  readonly #addressLimit: number | null;
  #index: StoreAddressIndex | undefined;

  /** Without `drivers` both slots are in memory, and opening a session says what to configure. */
  constructor(options: HarnessOptions = {}) {
    wiring.settings('options', options);
    wiring.optionalPart('runtime', options.runtime);
    wiring.optionalPart('adapters', options.participantAdapters, 'participantAdapters');
    const drivers = options.drivers ?? { default: () => new MemorySessionStore() };
    this.#stores = new SessionStoreManager({ drivers, stores: options.stores });
    this.#settingsOf = agentSettings(options, options.agents ?? {});
    this.#runtime = options.runtime;
    this.#adapters = options.participantAdapters ?? new ParticipantAdapters();
    this.#addressLimit = checkAddressLimit(options.maxAddressesPerParticipant ?? null);
  }

  /** A participant, with the unnamed agent. */
  for(participant: Participant): PendingSession {
    return this.pending(participant, null);
  }

  /** The same harness as one agent sees it. Null is the unnamed agent. */
  forAgent(agent: string | null): AgentHarness {
    return new AgentHarness(this, agent);
  }

  /** A participant with an agent. A subagent passes its parent's `actor`, which no adapter is then asked for. */
  pending(participant: Participant, agent: string | null, actor?: object): PendingSession {
    const { ttlSeconds, defaultScope } = this.#settingsOf(checkAgentId(agent));
    return new PendingSession(participant, this.#stores, ttlSeconds, {
      agent,
      actor,
      defaultScope,
      adapters: this.#adapters,
      addressIndex: () => this.#addressIndex(),
    });
  }

  /** A task list that is no session's. */
  tasks(list?: string, agent: string | null = null): StoreTaskSource {
    const { address, key } = this.#locateList(list, agent);
    return new StoreTaskSource(this.#storeFor(address, 'tasks', key), key);
  }

  /** A backlog of jobs in the durable store. */
  queue<Payload = JsonValue, Result = JsonValue>(name: string): Queue<Payload, Result> {
    return new Queue(this.#stores.durable(), name);
  }

  /** A thread that is no participant's. */
  sharedThread(scope: string, agent: string | null = null): Thread {
    const address = addressOf(null, scope, agent);
    const key = threadKey(address);
    return Thread.ownedBy(this.#storeFor(address, 'thread', key), key, address);
  }

  /** The shared thread if it exists. Writes nothing. */
  async findShared(scope: string, agent: string | null = null): Promise<Thread | null> {
    const thread = this.sharedThread(scope, agent);
    return (await thread.exists()) ? thread : null;
  }

  /** Removes a shared thread, with the conversations that were retired from it and its place in the address index. */
  async eraseShared(scope: string, agent: string | null = null): Promise<void> {
    const address = addressOf(null, scope, agent);
    await eraseShared(this.#stores.durable(), address, threadKey(address));
  }

  /** Removes a task list that is no session's, and its place in the address index. */
  async eraseTasks(list: string, agent: string | null = null): Promise<void> {
    const { address, key } = this.#locateList(check.text('list', list), agent);
    await eraseShared(this.#stores.durable(), address, key);
  }

  /** The tools that a turn in this mode would be offered. Writes nothing. */
  effectiveTools(
    agent: string | null,
    mode: string,
    participant: Participant,
    scope?: string,
  ): Promise<EffectiveTool[]> {
    if (!this.#runtime) throw HarnessError.noAgentRuntime('effectiveTools');
    return this.#runtime.effectiveTools(this.pending(participant, agent).session(scope), mode);
  }

  /** A page of the participants' sessions, with every agent. It takes no lock and writes nothing. */
  async sessions(options: SessionsOptions = {}): Promise<SessionsPage> {
    return listSessions(this.#slots(), (address) => this.sessionAt(address), options);
  }

  /** A page of the calls that wait for a person, in any session. A subagent's come with the subagent's session. */
  async pendingApprovals(options: ApprovalsOptions = {}): Promise<ApprovalsPage> {
    return listApprovals(this.#slots(), (address) => this.sessionAt(address), options);
  }

  /** Removes the sessions that have been unused for `idleSeconds` and have no unfinished work, and expired values. */
  async prune(options: PruneOptions): Promise<PruneReport> {
    return pruneSessions(this.#slots(), options);
  }

  /** The session at a stored address. @internal */
  sessionAt({ type, id, scope, agent, reference }: Address): Session {
    const participant = reference ? new ParticipantRef(type!, id!) : { type: type!, id: id! };
    return this.pending(participant, agent ?? null).session(scope);
  }

  ephemeralStore(): SessionStore {
    return this.#stores.ephemeral();
  }

  durableStore(): SessionStore {
    return this.#stores.durable();
  }

  #slots(): Slots {
    return slotsOf(this.#stores.durable(), this.#stores.ephemeral());
  }

  #addressIndex(): StoreAddressIndex {
    this.#index ??= new StoreAddressIndex(this.#stores.durable(), this.#addressLimit);
    return this.#index;
  }

  #locateList(list: string | undefined, agent: string | null): { address: Address; key: string } {
    const name = check.text('list', list ?? this.#settingsOf(checkAgentId(agent)).defaultTaskList);
    if (agent !== null) portableText('list', name);
    const address = addressOf(null, taskListScope(name), agent);
    return { address, key: taskListKey(name, address) };
  }

  /** Only a named agent's shared threads and lists are indexed. */
  #storeFor(address: Address, kind: 'tasks' | 'thread', key: string): SessionStore {
    const durable = this.#stores.durable();
    if (address.agent === undefined) return durable;
    const index = this.#addressIndex();
    return new OwnedStore(
      durable,
      new IndexedOwnership(UNOWNED, {
        index,
        durable,
        address,
        key,
        resources: () => [{ slot: 'durable', kind, key }],
      }),
    );
  }
}

/** A harness with its agent chosen. */
export class AgentHarness {
  readonly #harness: PrismHarness;
  readonly #agent: string | null;

  constructor(harness: PrismHarness, agent: string | null) {
    wiring.part('harness', harness);
    this.#harness = harness;
    this.#agent = checkAgentId(agent);
  }

  get agent(): string | null {
    return this.#agent;
  }

  for(participant: Participant): PendingSession {
    return this.#harness.pending(participant, this.#agent);
  }

  tasks(list?: string): StoreTaskSource {
    return this.#harness.tasks(list, this.#agent);
  }

  sharedThread(scope: string): Thread {
    return this.#harness.sharedThread(scope, this.#agent);
  }

  findShared(scope: string): Promise<Thread | null> {
    return this.#harness.findShared(scope, this.#agent);
  }

  eraseShared(scope: string): Promise<void> {
    return this.#harness.eraseShared(scope, this.#agent);
  }

  eraseTasks(list: string): Promise<void> {
    return this.#harness.eraseTasks(list, this.#agent);
  }

  effectiveTools(mode: string, participant: Participant, scope?: string): Promise<EffectiveTool[]> {
    return this.#harness.effectiveTools(this.#agent, mode, participant, scope);
  }
}

/** What a harness adds to the sessions that it opens. */
interface Binding {
  agent?: string | null;
  actor?: object;
  defaultScope?: string;
  adapters?: ParticipantAdapters;
  addressIndex?: () => StoreAddressIndex;
}

/** A participant whose scope is not chosen yet. */
export class PendingSession {
  readonly #participant: Participant;
  readonly #stores: SessionStoreManager;
  readonly #ttlSeconds: number | null;
  readonly #binding: Binding;

  constructor(participant: Participant, stores: SessionStoreManager, ttlSeconds: number | null, binding: Binding = {}) {
    wiring.part('stores', stores);
    wiring.settings('binding', binding);
    this.#participant = participant;
    this.#stores = stores;
    this.#ttlSeconds = ttlSeconds;
    this.#binding = binding;
  }

  /** The same participant, with someone else acting for them. No key depends on the actor. */
  asActor(actor: object): PendingSession {
    if (this.#participant instanceof ParticipantRef) {
      throw HarnessError.invalidArgument(
        "a ParticipantRef's actor comes from its registered actor adapter, not from asActor",
      );
    }
    const binding = { ...this.#binding, actor: checkActor(actor) };
    return new PendingSession(this.#participant, this.#stores, this.#ttlSeconds, binding);
  }

  session(scope: string = this.#binding.defaultScope ?? 'default'): Session {
    const participant = this.#participant;
    const { agent = null, actor, adapters, addressIndex } = this.#binding;
    const isReference = participant instanceof ParticipantRef;
    return new Session({
      participant,
      scope,
      agent,
      actor: isReference ? (adapters ?? new ParticipantAdapters()).actor(participant, actor) : actor,
      ephemeral: this.#stores.ephemeral(),
      durable: this.#stores.durable(),
      ttlSeconds: this.#ttlSeconds,
      addressIndex: agent !== null || isReference ? addressIndex?.() : undefined,
    });
  }

  /**
   * The scopes in which this participant has anything stored, sorted. Subagents' scopes are among them.
   * Every agent's sessions count, unless one agent was named.
   */
  async scopes(): Promise<string[]> {
    return this.#data().scopes();
  }

  /**
   * Removes this participant's state, threads, tasks and subagent sessions, each under its session's lock.
   * Every agent's sessions go, unless one agent was named.
   */
  async erase(options: EraseOptions = {}): Promise<EraseReport> {
    return this.#data().erase(options);
  }

  #data(): ParticipantData {
    const slots = { ephemeral: this.#stores.ephemeral(), durable: this.#stores.durable() };
    const { type, id } = checkParticipant(this.#participant);
    return new ParticipantData({ type, id: String(id) }, slots, this.#binding.agent ?? undefined);
  }
}
