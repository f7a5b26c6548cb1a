// Runs rules inside a built-in store. It checks no arguments, and none of a subclass's methods come between.
import { stringify, type JsonObject } from '../json.js';
import { addon, type CallOptions, type Failure, type Lock, type Outcome, type Store } from './addon.js';
import { CompletionQueue } from './completion-queue.js';
import type { Capabilities, Engine, Request, ThreadLocation } from './engine.js';
import { errorFrom } from './failure.js';
import { enclosingLocks, fencesFor, readAheadOf, runInside, StoreLock, verifySessionLocks } from './held-locks.js';
import { NativeQueues } from './native-queues.js';
import { addItems, unwrap } from './outcome.js';
import type {
  Address,
  AdminAnswer,
  AdminRequest,
  AnswerTo,
  Entry,
  IndexAnswer,
  IndexRequest,
  Leftover,
  Operation,
  Page,
  Participant,
  ReadAhead,
  SessionPage,
  SessionPageRequest,
  ThreadAnswer,
  ThreadEntry,
  ThreadOperation,
} from './protocol.js';
import { LOCK_TTL_SECONDS, LOCK_WAIT_SECONDS } from './store-arguments.js';
import { TurnCalls } from './turn-calls.js';

const SERVER = {
  canList: true,
  renewsLocks: true,
  lockReach: 'store',
  mayBackUsersCache: false,
  threadForm: null,
  keepsLoneSurrogates: false,
  isDirectory: false,
} as const;

const CAPABILITIES = {
  files: { ...SERVER, threadForm: 'log', keepsLoneSurrogates: true, isDirectory: true },
  database: { ...SERVER, threadForm: 'rows' },
  redis: { ...SERVER, threadForm: 'list', mayBackUsersCache: true },
} satisfies Record<string, Capabilities>;

const GET = JSON.stringify({ session: 'get' } satisfies Operation);
const CHECK = JSON.stringify({ session: 'check' } satisfies Operation);
const COUNT = JSON.stringify({ thread: 'count' } satisfies Operation);

/**
 * A lock is released when its object is garbage collected. A callback that never settles is itself
 * garbage, and yet still holds its lock, so each lock is kept reachable here until it is released.
 */
const locksInUse = new Set<Lock>();

/** The probes in flight, so that all of a process's waiters on one key share one. */
const probes = new Map<string, Promise<string>>();

/** Rust names a stored key with U+FFFD for each lone surrogate, so an admin request must name it that way too. */
function wellFormed(_name: string, value: unknown): unknown {
  return typeof value === 'string' ? value.toWellFormed() : value;
}

export class NativeEngine implements Engine {
  readonly identity: string;
  readonly capabilities: Capabilities;
  readonly turnCalls?: TurnCalls;
  readonly #store: Store;
  readonly #completions: CompletionQueue;
  /** The probes in flight that use this store's connections. */
  readonly #ownProbes = new Set<Promise<string>>();
  readonly #queueFile: string | undefined;
  #queues: NativeQueues | undefined;

  /** `queueFile` is for a store that cannot hold queues itself. */
  constructor(kind: keyof typeof CAPABILITIES, opened: Store | Failure, queueFile?: string) {
    if ('failure' in opened) throw errorFrom(opened);
    this.identity = opened.identity();
    this.capabilities = CAPABILITIES[kind];
    this.#store = opened;
    this.#completions = new CompletionQueue(opened);
    this.#queueFile = queueFile;
    if (kind !== 'files') this.turnCalls = new TurnCalls(opened, this.#completions, this.identity);
  }

  // The methods of a `SessionStore`.

  async get(key: string): Promise<JsonObject | null> {
    const early = readAheadOf(this.identity)?.takeValue(key);
    return early ? early[0] : unwrap(await this.#read(key, GET), key);
  }

  /** `payload` is JSON text. */
  async put(key: string, payload: string, ttlSeconds: number | null): Promise<void> {
    const callId = this.#store.put(key, JSON.stringify(key), payload, ttlSeconds, fencesFor(this.identity));
    unwrap(await this.#completions.outcomeOf(callId), key);
  }

  async forget(key: string): Promise<void> {
    const callId = this.#store.forget(key, JSON.stringify(key), fencesFor(this.identity));
    unwrap(await this.#completions.outcomeOf(callId), key);
  }

  async withLock<T>(
    key: string,
    callback: () => T | Promise<T>,
    ttlSeconds: number,
    waitSeconds: number,
    reads?: ReadAhead,
  ): Promise<T> {
    const lock = new addon.Lock();
    locksInUse.add(lock);
    try {
      let answers;
      if (reads && this.turnCalls) {
        answers = await this.turnCalls.acquire(lock, { key, ttlSeconds, waitSeconds }, reads);
      } else {
        const callId = this.#store.acquire(lock, key, JSON.stringify(key), ttlSeconds, waitSeconds);
        unwrap(await this.#completions.outcomeOf(callId), key);
      }
      let value: T;
      try {
        value = await runInside(enclosingLocks(), new StoreLock(lock, key, this.identity, answers), callback);
      } catch (error) {
        // The release can fail too, if the lock was lost. The callback's own failure says more, so it is the one thrown.
        await this.#completions.outcomeOf(this.#store.release(lock));
        throw error;
      }
      unwrap(await this.#completions.outcomeOf(this.#store.release(lock)), key);
      return value;
    } finally {
      locksInUse.delete(lock);
    }
  }

  async close(): Promise<void> {
    // A probe goes on for up to a second after its waiter has given up, and would connect again.
    if (this.#ownProbes.size > 0) await Promise.allSettled(this.#ownProbes);
    unwrap(await this.#completions.outcomeOf(this.#store.close()));
    await this.#queues?.closeOwnFile();
  }

  // The methods of an `AppendLogStore`, on files only. The caller of a write holds the key's lock.

  /** `entries` is JSON text. */
  async appendLog(key: string, entries: string): Promise<void> {
    const callId = this.#store.appendLog(key, JSON.stringify(key), entries, fencesFor(this.identity));
    unwrap(await this.#completions.outcomeOf(callId), key);
  }

  async readLog(key: string): Promise<JsonObject[] | null> {
    return unwrap(await this.#completions.outcomeOf(this.#store.readLog(key, JSON.stringify(key))), key);
  }

  async logLength(key: string): Promise<number | null> {
    return unwrap(await this.#completions.outcomeOf(this.#store.logLength(key, JSON.stringify(key))), key);
  }

  async clearLog(key: string): Promise<void> {
    const callId = this.#store.clearLog(key, JSON.stringify(key), fencesFor(this.identity));
    unwrap(await this.#completions.outcomeOf(callId), key);
  }

  // The methods of an `Engine`.

  async read<const O extends Operation>(key: string, { operation, now }: Request<O>): Promise<AnswerTo<O>> {
    return unwrap(await this.#read(key, stringify(operation), now === undefined ? undefined : { now }), key);
  }

  async edit<const O extends Operation>(key: string, operation: O, ttlSeconds?: number | null): Promise<AnswerTo<O>> {
    const options = typeof ttlSeconds === 'number' ? { ttlSeconds } : undefined;
    return unwrap(await this.#edit(key, stringify(operation), options), key);
  }

  async editPrepared<const O extends Operation>(key: string, prepare: () => Request<O>): Promise<AnswerTo<O>> {
    const whileLocked = (): Promise<Outcome> => {
      const { operation, now } = prepare();
      return this.#edit(key, stringify(operation), { now, holdsKey: true });
    };
    return unwrap(await this.withLock(key, whileLocked, LOCK_TTL_SECONDS, LOCK_WAIT_SECONDS), key);
  }

  async getChecked(key: string): Promise<JsonObject | null> {
    const early = readAheadOf(this.identity)?.takeValue(key);
    if (early) return early[0];
    const stored = await this.get(key);
    if (stored === null) await this.check(key);
    return stored;
  }

  /** A long thread's pages are parsed while the next ones are being read. Its answer is then null. */
  async readThread(thread: ThreadLocation, page: Page): Promise<ThreadEntry[]> {
    const { key } = thread;
    const early = readAheadOf(this.identity)?.takeThread(key, page);
    if (early) return early;
    const operation = stringify({ thread: { messages: page } } satisfies Operation);
    const streamed: ThreadEntry[] = [];
    const callId = this.#store.run(key, JSON.stringify(key), operation, { ...this.#addressOf(thread), streams: true });
    const outcome = await this.#completions.outcomeOf(callId, (text) => addItems(streamed, text));
    return unwrap<ThreadEntry[] | null>(outcome, key) ?? streamed;
  }

  async countThread(thread: ThreadLocation): Promise<number> {
    return unwrap(await this.#read(thread.key, COUNT, this.#addressOf(thread)), thread.key);
  }

  async hasThread(thread: ThreadLocation): Promise<boolean> {
    // A document becomes the other form in one commit, so the other form is looked for on both sides of it.
    const isOutside = (): Promise<boolean> => this.isThreadOutsideDocument(thread.key, thread.address);
    return (await isOutside()) || (await this.get(thread.key)) !== null || isOutside();
  }

  async editThread<const O extends ThreadOperation>(thread: ThreadLocation, operation: O): Promise<ThreadAnswer<O>> {
    return unwrap(await this.#edit(thread.key, stringify({ thread: operation }), this.#addressOf(thread)), thread.key);
  }

  list(participant?: Participant): Promise<Entry[]> {
    return this.#admin({ list: { participant } });
  }

  isLocked(key: string): Promise<boolean> {
    return this.#admin({ locked: { key } });
  }

  leftovers(remove: boolean): Promise<Leftover[]> {
    return this.#admin({ leftovers: { remove } });
  }

  async purge(keys: string[], address: Address, lastPosition?: number): Promise<void> {
    await this.#admin({ purge: { keys, address, lastPosition } });
  }

  async indexTables<const R extends IndexRequest>(request: R): Promise<IndexAnswer<R>> {
    return (await this.#admin({ indexTables: request as IndexRequest })) as IndexAnswer<R>;
  }

  async scrub(): Promise<void> {
    unwrap(await this.#completions.outcomeOf(this.#store.scrub()));
    await this.#queues?.scrubOwnFile();
  }

  queues(): NativeQueues {
    const file = this.#queueFile;
    this.#queues ??= file === undefined ? new NativeQueues(this.#store, this.#completions) : NativeQueues.inFile(file);
    return this.#queues;
  }

  nextChange(key: string, seen: string | null): Promise<string> {
    const name = JSON.stringify([this.identity, key, seen]);
    const shared = probes.get(name);
    if (shared !== undefined) return shared;

    const probe = this.#probe(key, seen).finally(() => {
      probes.delete(name);
      this.#ownProbes.delete(probe);
    });
    probes.set(name, probe);
    this.#ownProbes.add(probe);
    return probe;
  }

  // What the engine of a subclass, and the operator's tools, need besides.

  /** Refuses a payload that an edit would refuse. `get` gives null for one, as it does for an absent key. */
  async check(key: string): Promise<void> {
    unwrap(await this.#read(key, CHECK), key);
  }

  /** Whether the key's thread is a log or SQL rows, which this engine's `get` and `put` do not reach. */
  async isThreadOutsideDocument(key: string, address?: Address): Promise<boolean> {
    const callId = this.#store.isThreadOutsideDocument(
      key,
      JSON.stringify(key),
      this.#addressOf({ key, address })?.address,
    );
    return unwrap(await this.#completions.outcomeOf(callId), key);
  }

  /** As `editThread`, for a caller that is inside the key's lock already. */
  async editLockedThread<O extends ThreadOperation>(thread: ThreadLocation, operation: O): Promise<ThreadAnswer<O>> {
    const options = { ...this.#addressOf(thread), holdsKey: true };
    return unwrap(await this.#edit(thread.key, stringify({ thread: operation }), options), thread.key);
  }

  /** Runs a read or an edit, and leaves its answer as text. */
  runUnparsed(location: ThreadLocation, operation: Operation): Promise<Outcome> {
    return this.#edit(location.key, stringify(operation), this.#addressOf(location));
  }

  /** Replaces a thread with entries that are JSON text, in which a 64-bit integer stays exact. */
  async importThreadText(thread: ThreadLocation, entries: string): Promise<void> {
    const operation = `{"thread":{"import":{"entries":${entries}}}}`;
    unwrap(await this.#edit(thread.key, operation, this.#addressOf(thread)), thread.key);
  }

  /** On a database only. */
  sessionPage(request: SessionPageRequest): Promise<SessionPage> {
    return this.#admin({ sessions: request });
  }

  /** On files only. Each answer is in a list of one, or is null where the read failed. */
  async readTogether(reads: [key: string, operation: string][]): Promise<([unknown] | null)[]> {
    return unwrap(await this.#completions.outcomeOf(this.#store.readTogether(JSON.stringify(reads, wellFormed))));
  }

  async #probe(key: string, seen: string | null): Promise<string> {
    return unwrap(await this.#completions.outcomeOf(this.#store.nextChange(key, seen)));
  }

  async #admin<const R extends AdminRequest>(request: R): Promise<AdminAnswer<R>> {
    return unwrap(await this.#completions.outcomeOf(this.#store.admin(JSON.stringify(request, wellFormed))));
  }

  #read(key: string, operation: string, options?: CallOptions): Promise<Outcome> {
    return this.#completions.outcomeOf(this.#store.run(key, JSON.stringify(key), operation, options));
  }

  #edit(key: string, operation: string, options?: CallOptions): Promise<Outcome> {
    verifySessionLocks();
    const callId = this.#store.run(key, JSON.stringify(key), operation, options, fencesFor(this.identity));
    return this.#completions.outcomeOf(callId);
  }

  /** Only rows are found by address, and a call with no options is cheaper to make. */
  #addressOf({ address }: ThreadLocation): CallOptions | undefined {
    return address && this.capabilities.threadForm === 'rows' ? { address: JSON.stringify(address) } : undefined;
  }
}
