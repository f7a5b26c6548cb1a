// What sessions, threads, task lists and the operator's tools need from a store.
//
// The rules are in Rust, and there are two ways to run one. `NativeEngine` sends it into a built-in store,
// which locks, reads and writes by itself. `CallbackEngine` calls a store's own `withLock`, `get` and `put`
// round it. `engineOf(store)` chooses between them, and no other code asks what kind of store it has.
import type { JsonObject } from '../json.js';
import type { NativeQueues } from './native-queues.js';
import type {
  Address,
  AnswerTo,
  Entry,
  IndexAnswer,
  IndexRequest,
  Leftover,
  Operation,
  Page,
  Participant,
  ReadAhead,
  ThreadAnswer,
  ThreadEntry,
  ThreadOperation,
} from './protocol.js';
import type { TurnCalls } from './turn-calls.js';

export interface Capabilities {
  /** `list` works. */
  canList: boolean;
  /** A lock lasts as long as its holder does, so its ttl only says how long it outlives one that dies. */
  renewsLocks: boolean;
  /** Whom a lock excludes: users of this one object, every process that shares the store, or nobody can say. */
  lockReach: 'instance' | 'store' | 'unknown';
  /** A volatile store of the user's own could be another client of this same server, and so share its locks. */
  mayBackUsersCache: boolean;
  /** The form that a thread can take where `get` and `put` do not reach it. Rows need the session's address. */
  threadForm: 'log' | 'list' | 'rows' | null;
  /** A lone surrogate is stored as it is, and not as U+FFFD. */
  keepsLoneSurrogates: boolean;
  /** The data is files in a directory, which this process reads and writes under its own user. */
  isDirectory: boolean;
}

export interface Request<O extends Operation> {
  operation: O;
  /** Epoch milliseconds, in place of the store's clock. */
  now?: number;
}

export interface ThreadLocation {
  key: string;
  /** Whose thread it is. A database keeps it under the participant's type, of which the key has only a digest. */
  address?: Address;
}

export interface Engine {
  /** The same for two stores that are known to share their data and locks. */
  readonly identity: unknown;
  readonly capabilities: Capabilities;
  /** Only a database or Redis has these, and only while they would skip none of the user's code. */
  readonly turnCalls?: TurnCalls;

  /** As the store's `withLock`, with these reads. Of use only where there are `turnCalls`. */
  withLock?<T>(key: string, callback: () => Promise<T>, ttl: number, wait: number, reads: ReadAhead): Promise<T>;

  /** Runs a rule that writes nothing, without the key's lock. */
  read<const O extends Operation>(key: string, request: Request<O>): Promise<AnswerTo<O>>;

  /** Runs a rule under the key's lock, and stores what it changes. */
  edit<const O extends Operation>(key: string, operation: O, ttlSeconds?: number | null): Promise<AnswerTo<O>>;

  /** As `edit`, for a request that depends on the user's clock or ledger. `prepare` runs once the lock is held. */
  editPrepared<const O extends Operation>(key: string, prepare: () => Request<O>): Promise<AnswerTo<O>>;

  /** As the store's `get`, but a damaged payload is an error where the store can tell it from an absent one. */
  getChecked(key: string): Promise<JsonObject | null>;

  readThread(thread: ThreadLocation, page: Page): Promise<ThreadEntry[]>;

  countThread(thread: ThreadLocation): Promise<number>;

  /** Whether anything is stored for the thread, even with no messages. */
  hasThread(thread: ThreadLocation): Promise<boolean>;

  editThread<const O extends ThreadOperation>(thread: ThreadLocation, operation: O): Promise<ThreadAnswer<O>>;

  /** Everything stored, or what has keys that start as the participant's do. */
  list(participant?: Participant): Promise<Entry[]>;

  /** Whether someone who is alive, or cannot be shown not to be, has the key's lock. */
  isLocked(key: string): Promise<boolean>;

  /** What is of no more use. With `remove`, the dead and the expired go. */
  leftovers(remove: boolean): Promise<Leftover[]>;

  /**
   * Removes every trace of these keys, and the session's thread rows. The caller holds the keys' locks.
   * An append to rows takes none of those, so with `lastPosition` this is `session_locked` if the thread has grown past it.
   */
  purge(keys: string[], address: Address, lastPosition?: number): Promise<void>;

  /** Only where threads are rows. */
  indexTables<const R extends IndexRequest>(request: R): Promise<IndexAnswer<R>>;

  /** Makes what was purged unrecoverable from the store's own files. */
  scrub(): Promise<void>;

  /** Null if the store cannot hold queues. */
  queues(): NativeQueues | null;

  /** Resolves once the key's value may have changed, with a token to pass as `seen` next time. */
  nextChange(key: string, seen: string | null): Promise<string | null>;
}
