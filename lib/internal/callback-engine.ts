// Runs rules round a store's own `withLock`, `get` and `put`: for the memory store, a store that the user
// wrote, and a built-in store whose methods a subclass or a spy has replaced.
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../describe.js';
import { HarnessError } from '../errors.js';
import { stringify, type JsonObject } from '../json.js';
import type { SessionStore } from '../session-store.js';
import { addon, type Outcome } from './addon.js';
import type { Capabilities, Engine, Request, ThreadLocation } from './engine.js';
import { verifySessionLocks } from './held-locks.js';
import { holderOf, participantPrefix } from './keys.js';
import {
  bringsLogMethods,
  countLogThread,
  keptKeyOf,
  openLogThread,
  readLogThread,
  replacesLogMethods,
  startLogOver,
  truncateLog,
  type LogStore,
} from './log-threads.js';
import type { NativeEngine } from './native-engine.js';
import type { NativeQueues } from './native-queues.js';
import { unwrap } from './outcome.js';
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
  ThreadAnswer,
  ThreadCut,
  ThreadEntry,
  ThreadOperation,
} from './protocol.js';
import { entriesOf, messageListOf, repeatWhileStale, usingAsThread, withoutOpenStepNote } from './thread-values.js';

/** The method with which a store that lives in one object lists its keys, each with its expiry. */
export const STORED_KEYS = Symbol('storedKeys');

type Store = SessionStore & { [STORED_KEYS]?(): [key: string, expiresAt: number][] };

/** Nothing tells us when a store of the user's changes, so a waiter reads it this often. */
const POLL_MS = 40;

const PROBE_TTL_SECONDS = 1;

const USER_WRITTEN: Capabilities = {
  canList: false,
  renewsLocks: false,
  lockReach: 'unknown',
  mayBackUsersCache: true,
  threadForm: null,
  keepsLoneSurrogates: true,
  isDirectory: false,
};

const IN_MEMORY: Capabilities = { ...USER_WRITTEN, canList: true, lockReach: 'instance' };

export class CallbackEngine implements Engine {
  readonly identity: unknown;
  readonly capabilities: Capabilities;
  readonly #store: Store;
  /** What is underneath, if the store is a built-in one. It does what `get` and `put` cannot. */
  readonly #native: NativeEngine | undefined;

  constructor(store: Store, native?: NativeEngine) {
    this.identity = native?.identity ?? store;
    this.capabilities = native?.capabilities ?? (STORED_KEYS in store ? IN_MEMORY : USER_WRITTEN);
    this.#store = store;
    this.#native = native;
  }

  async read<const O extends Operation>(key: string, { operation, now }: Request<O>): Promise<AnswerTo<O>> {
    const json = stringify(operation);
    const payload = stringify(await this.#store.get(key));
    return unwrap(addon.applyRule(key, payload, json, now ?? Date.now()).outcome, key);
  }

  async edit<const O extends Operation>(key: string, operation: O, ttlSeconds?: number | null): Promise<AnswerTo<O>> {
    const json = stringify(operation);
    verifySessionLocks();
    return unwrap(await this.#store.withLock(key, () => this.#applyAndStore(key, json, undefined, ttlSeconds)), key);
  }

  async editPrepared<const O extends Operation>(key: string, prepare: () => Request<O>): Promise<AnswerTo<O>> {
    const whileLocked = (): Promise<Outcome> => {
      const { operation, now } = prepare();
      verifySessionLocks();
      return this.#applyAndStore(key, stringify(operation), now);
    };
    return unwrap(await this.#store.withLock(key, whileLocked), key);
  }

  async getChecked(key: string): Promise<JsonObject | null> {
    const stored = await this.#store.get(key);
    if (stored === null) await this.#native?.check(key);
    return stored;
  }

  async readThread(thread: ThreadLocation, page: Page): Promise<ThreadEntry[]> {
    const { key } = thread;
    const logs = this.#ownLogs();
    if (logs) return pageOf(await usingAsThread(key, () => readLogThread(logs, key)), page);
    const outside = await this.#engineOutsideDocument(thread);
    if (outside) return outside.readThread(thread, page);
    return pageOf(entriesOf(key, await usingAsThread(key, () => this.#store.get(key))), page);
  }

  async countThread(thread: ThreadLocation): Promise<number> {
    const { key } = thread;
    const logs = this.#ownLogs();
    if (logs) return usingAsThread(key, () => countLogThread(logs, key));
    const outside = await this.#engineOutsideDocument(thread);
    if (outside) return outside.countThread(thread);
    return entriesOf(key, await usingAsThread(key, () => this.#store.get(key))).length;
  }

  async hasThread(thread: ThreadLocation): Promise<boolean> {
    const { key } = thread;
    if (typeof (await this.#ownLogs()?.logLength(key)) === 'number') return true;
    if ((await this.#engineOutsideDocument(thread)) || (await this.countThread(thread)) > 0) return true;
    return Boolean(await usingAsThread(key, () => this.#store.get(key)));
  }

  async editThread<const O extends ThreadOperation>(thread: ThreadLocation, operation: O): Promise<ThreadAnswer<O>> {
    const { key } = thread;
    const json = stringify({ thread: operation });
    verifySessionLocks();

    const attempt = async (): Promise<ThreadAnswer<O>> => {
      const logs = this.#ownLogs();
      if (logs) return unwrap(await continueLog(logs, key, json, operation), key);
      const native = this.#mustMakeRows(thread, operation) ? this.#native : await this.#engineOutsideDocument(thread);
      // Parsed back from `json`, because the caller may have changed its messages while it waited for the lock.
      if (native) return native.editLockedThread(thread, (JSON.parse(json) as { thread: O }).thread);
      return unwrap(await this.#continueThread(key, json, operation), key);
    };
    return this.#store.withLock(key, () => usingAsThread(key, () => repeatWhileStale(attempt)));
  }

  async list(participant?: Participant): Promise<Entry[]> {
    if (this.#native) return this.#native.list(participant);
    const stored = this.#store[STORED_KEYS]?.();
    if (stored === undefined) throw HarnessError.storeCannotList();
    const prefix = participant ? participantPrefix(participant) : '';
    return stored.filter(([key]) => key.startsWith(prefix)).map(([key, expiresAt]) => valueEntry(key, expiresAt));
  }

  /** A store of the user's can only be asked by trying for the lock, which is given back at once. */
  async isLocked(key: string): Promise<boolean> {
    if (this.#native) return this.#native.isLocked(key);
    try {
      return await this.#store.withLock(key, () => false, PROBE_TTL_SECONDS, 0);
    } catch (error) {
      if (codeOf(error) === 'session_locked') return true;
      throw error;
    }
  }

  async leftovers(remove: boolean): Promise<Leftover[]> {
    if (this.#native) return this.#native.leftovers(remove);
    const expired = (this.#store[STORED_KEYS]?.() ?? []).filter(([, expiresAt]) => expiresAt <= Date.now());
    // The memory store drops an expired value when it is read, and so never one that has been replaced since.
    if (remove) for (const [key] of expired) await this.#store.get(key);
    return expired.map(([name]) => ({ kind: 'expiredValue', name, removed: remove }));
  }

  async purge(keys: string[], address: Address): Promise<void> {
    // Nothing obliges a store's `forget` to reach its logs.
    const logs = this.#ownLogs();
    for (const key of keys) {
      const length = await logs?.logLength(key);
      if (typeof length === 'number') await this.#store.forget(keptKeyOf(key));
      if (length) await logs?.clearLog(key);
    }
    // A subclass may keep copies of its own, which only its `forget` reaches.
    await Promise.all(keys.map((key) => this.#store.forget(key)));
    await this.#native?.purge(keys, address);
  }

  indexTables<const R extends IndexRequest>(request: R): Promise<IndexAnswer<R>> {
    return (this.#native as NativeEngine).indexTables(request);
  }

  async scrub(): Promise<void> {
    await this.#native?.scrub();
  }

  queues(): NativeQueues | null {
    return this.#native?.queues() ?? null;
  }

  nextChange(key: string, seen: string | null): Promise<string | null> {
    return this.#native?.nextChange(key, seen) ?? sleep(POLL_MS, null);
  }

  /** The caller holds the key's lock. A rule can change the payload and refuse too, so the outcome is not thrown here. */
  async #applyAndStore(key: string, operation: string, now?: number, ttlSeconds?: number | null): Promise<Outcome> {
    const stored = stringify(await this.getChecked(key));
    const { payload, outcome } = addon.applyRule(key, stored, operation, now ?? Date.now());
    if (payload !== undefined) {
      const changed = JSON.parse(payload) as JsonObject;
      await (ttlSeconds === undefined ? this.#store.put(key, changed) : this.#store.put(key, changed, ttlSeconds));
    }
    return outcome;
  }

  /** The caller holds the key's lock. */
  async #continueThread(key: string, json: string, operation: ThreadOperation): Promise<Outcome> {
    const stored = await this.getChecked(key);
    // A clear may drop damaged entries, but `messages` that is not a list is no thread of ours to overwrite.
    messageListOf(key, stored);
    const entries = startsOver(operation) ? [] : entriesOf(key, stored);
    const { added, outcome } = follow(key, entries, json);
    if (added === undefined) return outcome;
    const cut = cutIn(operation);
    const payload = cut
      ? { ...withoutOpenStepNote(stored), messages: entries.slice(0, -cut.count) }
      : { ...stored, messages: entries.concat(added) };
    await this.#store.put(key, payload);
    return outcome;
  }

  /** The store, if threads go through log methods that the user wrote. A spy can be put on it at any time. */
  #ownLogs(): LogStore | undefined {
    const hasOwnLogs = this.#native ? replacesLogMethods(this.#store) : bringsLogMethods(this.#store);
    return hasOwnLogs ? (this.#store as LogStore) : undefined;
  }

  /** `put` would make a document, which has no place for what PHP stored in another database's rows. */
  #mustMakeRows({ address }: ThreadLocation, operation: ThreadOperation): boolean {
    if (address === undefined || this.capabilities.threadForm !== 'rows' || typeof operation === 'string') return false;
    return 'import' in operation && operation.import.entries.some((entry) => 'row' in entry);
  }

  /** `get` and `put` move a whole thread, so one that is not a document goes to the native engine. */
  async #engineOutsideDocument({ key, address }: ThreadLocation): Promise<NativeEngine | undefined> {
    return (await this.#native?.isThreadOutsideDocument(key, address)) ? this.#native : undefined;
  }
}

/** How a listing shows a plain value. */
export function valueEntry(key: string, expiresAt: number | null): Entry {
  const { session = null, part = null } = holderOf(key) ?? {};
  return { key, session, part, form: 'value', file: null, modifiedAt: null, expiresAt };
}

/**
 * Runs an edit on a thread that has the entries `kept`. `added` is undefined if it changed nothing.
 * Rust needs only the last of the old entries, so the others never cross into it.
 */
function follow(key: string, kept: ThreadEntry[], operation: string): { added?: ThreadEntry[]; outcome: Outcome } {
  const last = kept.at(-1);
  const lastEntry = last && stringify({ ...last, message: {} });
  const { payload, outcome } = addon.continueThread(key, kept.length, lastEntry, operation, Date.now());
  if (payload === undefined) return { outcome };
  return { added: (JSON.parse(payload) as { messages: ThreadEntry[] }).messages, outcome };
}

/** The caller holds the key's lock. */
async function continueLog(store: LogStore, key: string, json: string, operation: ThreadOperation): Promise<Outcome> {
  const { append, entries } = startsOver(operation) ? startLogOver(store, key) : await openLogThread(store, key);
  const { added, outcome } = follow(key, entries, json);
  if (added === undefined) return outcome;
  const cut = cutIn(operation);
  await (cut ? truncateLog(store, key, entries.slice(0, -cut.count)) : append(added));
  return outcome;
}

/** The entries are parsed already, and sending them all to Rust for a page would cost more than reading them did. */
function pageOf(entries: ThreadEntry[], { after, last, limit }: Page): ThreadEntry[] {
  const isAfter = ({ position }: ThreadEntry): boolean => typeof position === 'number' && position > (after as number);
  const first = typeof after === 'number' ? entries.findIndex(isAfter) : 0;
  if (first < 0) return [];
  const start = Math.max(first, entries.length - (last ?? Infinity));
  return entries.slice(start, start + (limit ?? Infinity));
}

function cutIn(operation: ThreadOperation): ThreadCut | undefined {
  return typeof operation === 'object' && 'truncate' in operation ? operation.truncate : undefined;
}

function startsOver(operation: ThreadOperation): boolean {
  if (typeof operation === 'string') return operation === 'clear';
  return 'import' in operation && typeof operation.import.ifLast !== 'string';
}
