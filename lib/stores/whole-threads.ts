// `get`, `put` and `forget` on a thread's key. A log, rows or a list hide the key's document, so for such a thread
// `get` gives its entries, and `put` becomes an append, a truncation, a clear or a replacement.
import { HarnessError } from '../errors.js';
import { addon } from '../internal/addon.js';
import { enclosingLockOn, type StoreLock } from '../internal/held-locks.js';
import { KeyedMutex } from '../internal/mutex.js';
import type { NativeEngine } from '../internal/native-engine.js';
import type { ThreadAnswer, ThreadEntry, ThreadOperation } from '../internal/protocol.js';
import { StaleThreadError } from '../internal/thread-values.js';
import { isJsonObject, stringify, type JsonObject } from '../json.js';
import { cutAfter, entryId, messageIn } from '../thread/thread.js';

/** A thread at one moment. It is text because the caller may change the entries that it was given. */
interface Snapshot {
  text: string;
  count: number;
  lastId: string;
}

/**
 * What each lock's holder has read. A server appends and clears without the key's lock, so a `put` is judged against
 * this: against the thread as it is by then, one that followed a clear would bring the old messages back.
 */
const readUnder = new WeakMap<StoreLock, Snapshot>();

/** Writes land in call order. A lock's holder has its own queue, because a write in the other may be waiting for it. */
const [outsideLock, insideLock] = [new KeyedMutex(), new KeyedMutex()];

export class WholeThreads {
  readonly #engine: NativeEngine;

  constructor(engine: NativeEngine) {
    this.#engine = engine;
  }

  async get(key: string): Promise<JsonObject | null> {
    const lock = this.#lockOn(key);
    if (lock) readUnder.delete(lock);
    const document = await this.#documentUnlessList(key);
    // Converting a thread empties its document. Asking after the read catches a conversion that came just before it.
    if (document !== undefined && !(await this.#engine.isThreadOutsideDocument(key))) return document;

    const messages = await this.#engine.readThread({ key }, {});
    if (lock) readUnder.set(lock, snapshotOf(messages));
    return { messages } as JsonObject;
  }

  /** `payload` is JSON text. */
  put(key: string, payload: string, ttlSeconds: number | null): Promise<void> {
    return this.#inCallOrder(key, async (read) => {
      if (!read && !(await this.#engine.isThreadOutsideDocument(key)))
        return this.#engine.put(key, payload, ttlSeconds);

      const entries = entriesIn(key, payload, ttlSeconds);
      if (entries.length === 0) await this.#edit(key, 'clear');
      else if (read && entries.length < read.count) await this.#shorten(key, entries, read);
      else await this.#store(key, entries, read ?? snapshotOf(await this.#engine.readThread({ key }, {})));
    });
  }

  forget(key: string): Promise<void> {
    return this.#inCallOrder(key, () => this.#engine.forget(key));
  }

  /** A list has its document's key, so reading it as a value fails. Real damage fails again when read as a thread. */
  async #documentUnlessList(key: string): Promise<JsonObject | null | undefined> {
    try {
      return await this.#engine.get(key);
    } catch (error) {
      const isUnreadable = error instanceof HarnessError && error.code === 'unmappable_content';
      if (isUnreadable && this.#engine.capabilities.threadForm === 'list') return undefined;
      throw error;
    }
  }

  async #store(key: string, entries: ThreadEntry[], { text, count, lastId }: Snapshot): Promise<void> {
    const { threadForm, keepsLoneSurrogates } = this.#engine.capabilities;
    if (!addon.isSameThread(stringify(entries.slice(0, count)), text, keepsLoneSurrogates)) {
      // Rows hold what only PHP reads, which entries from `get` cannot put back.
      if (threadForm === 'rows') throw new StaleThreadError(key);
      await this.#edit(key, { import: { entries } });
    } else if (entries.length > count) {
      const isAppended = await this.#edit(key, { import: { entries: entries.slice(count), ifLast: lastId } });
      if (!isAppended) throw new StaleThreadError(key);
    }
  }

  /** Only a caller that has just read the thread means to drop its end. Any other may hold an old copy. */
  async #shorten(key: string, entries: ThreadEntry[], read: Snapshot): Promise<void> {
    const stored = JSON.parse(read.text) as ThreadEntry[];
    const [kept, removed] = [stored.slice(0, entries.length), stored.slice(entries.length)];
    if (!addon.isSameThread(stringify(entries), stringify(kept), this.#engine.capabilities.keepsLoneSurrogates)) {
      return this.#store(key, entries, read);
    }
    const truncate = cutAfter(messageIn(kept.at(-1)!), removed.map(messageIn));
    if (!(await this.#edit(key, { truncate }))) throw new StaleThreadError(key);
  }

  /** `write` is given what the lock's holder last read, which it then puts out of date. */
  #inCallOrder(key: string, write: (read: Snapshot | undefined) => Promise<void>): Promise<void> {
    const lock = this.#lockOn(key);
    const whenNext = (): Promise<void> => {
      const read = lock && readUnder.get(lock);
      if (lock) readUnder.delete(lock);
      return write(read);
    };
    return (lock ? insideLock : outsideLock).run(`${this.#engine.identity}\0${key}`, whenNext, Infinity);
  }

  #edit<const O extends ThreadOperation>(key: string, operation: O): Promise<ThreadAnswer<O>> {
    const engine = this.#engine;
    return this.#lockOn(key) ? engine.editLockedThread({ key }, operation) : engine.editThread({ key }, operation);
  }

  #lockOn(key: string): StoreLock | undefined {
    return enclosingLockOn(this.#engine.identity, key);
  }
}

function snapshotOf(entries: ThreadEntry[]): Snapshot {
  const last = entries.at(-1);
  return { text: stringify(entries), count: entries.length, lastId: last ? entryId(messageIn(last)) : '' };
}

/** Refuses what only a document could keep. A payload that a wrapper has encrypted must not pass for an empty thread. */
function entriesIn(key: string, payload: string, ttlSeconds: number | null): ThreadEntry[] {
  const { messages = [], ...others } = JSON.parse(payload) as JsonObject;
  const isEntries = Array.isArray(messages) && messages.every((it) => isJsonObject(it) && isJsonObject(it.message));
  if (isEntries && Object.keys(others).length === 0 && ttlSeconds === null) return messages as ThreadEntry[];
  throw HarnessError.storeRefused(
    `the thread [${key}] is not kept as one value, so it takes only { messages } with a list of entries, and no ttl`,
    { key },
  );
}
