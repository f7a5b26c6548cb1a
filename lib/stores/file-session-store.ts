import { resolve } from 'node:path';
import * as check from '../arguments.js';
import type { JsonObject } from '../json.js';
import { native, type NativeLock, type NativeStore } from '../native.js';
import { errorFrom, unwrap } from '../outcome.js';
import type { Durability, SessionStore } from './session-store.js';
import { checkLock, checkPut, LOCK_TTL_SECONDS, LOCK_WAIT_SECONDS } from './store-arguments.js';

export interface FileSessionStoreOptions {
  /** Default true: a write is on the disk before it is acknowledged. False survives a killed process, but not a power cut. */
  sync?: boolean;
  /** `'log'` makes appends cost the same at any length, and hides threads from Python and from TS before 0.7. */
  threads?: 'document' | 'log';
}

const GET = JSON.stringify({ session: 'get' });

const backings = new WeakMap<object, { files: NativeStore; directory: string }>();

/** Collecting a lock releases it, and a callback that never settles would not keep its own alive. */
const locksInUse = new Set<NativeLock>();

/** A durable store: one JSON file for each key, shared safely by the processes of one machine. */
export class FileSessionStore implements SessionStore {
  readonly #files: NativeStore;

  constructor(directory: string, options: FileSessionStoreOptions = {}) {
    if (check.text('directory', directory) === '' || directory.includes('\0'))
      throw check.mustBe('directory', 'a path', directory);
    check.knownOptions('options', options, ['sync', 'threads']);
    const { sync = true, threads = 'document' } = options;
    if (typeof sync !== 'boolean') throw check.mustBe('sync', 'true or false', sync);
    if (threads !== 'document' && threads !== 'log') throw check.mustBe('threads', '"document" or "log"', threads);

    const absolute = resolve(directory);
    const files = native.openFileStore(absolute, sync, threads === 'log');
    if ('failure' in files) throw errorFrom(files);
    this.#files = files;
    backings.set(this, { files, directory: absolute });
  }

  /** Bounds the parsed documents that all file stores in this process keep together. The default is 64 MiB. */
  static setCacheLimit(bytes: number): void {
    native.setCacheLimit(check.wholeNumber('bytes', bytes));
  }

  durability(): Durability {
    return 'durable';
  }

  async get(key: string): Promise<JsonObject | null> {
    return unwrap(await this.#files.run(check.text('key', key), JSON.stringify(key), GET, null, null, false));
  }

  async put(key: string, payload: JsonObject, ttlSeconds: number | null = null): Promise<void> {
    const json = checkPut(key, payload, ttlSeconds);
    unwrap(await this.#files.put(key, JSON.stringify(key), json, ttlSeconds));
  }

  async forget(key: string): Promise<void> {
    unwrap(await this.#files.forget(check.text('key', key), JSON.stringify(key)));
  }

  /** The lock lasts until the callback settles, whatever the ttl; that is how long other ports wait for a dead holder. */
  async withLock<T>(
    key: string,
    callback: () => T | Promise<T>,
    ttlSeconds: number = LOCK_TTL_SECONDS,
    waitSeconds: number = LOCK_WAIT_SECONDS,
  ): Promise<T> {
    checkLock(key, callback, ttlSeconds, waitSeconds);
    const lock = new native.Lock();
    locksInUse.add(lock);
    try {
      unwrap(await this.#files.acquire(lock, key, JSON.stringify(key), ttlSeconds, waitSeconds));
      let value: T;
      try {
        value = await callback();
      } catch (error) {
        // The callback's own failure says more than a lost lock would.
        await lock.release();
        throw error;
      }
      unwrap(await lock.release());
      return value;
    } finally {
      locksInUse.delete(lock);
    }
  }

  /** Frees what is cached for this directory. Optional: an idle store keeps nothing open. */
  async close(): Promise<void> {
    this.#files.close();
  }
}

const { get, put, withLock } = FileSessionStore.prototype;

/** What is behind a file store or a subclass of one. @internal */
export function backingOf(store: SessionStore): { files: NativeStore; directory: string } | undefined {
  return backings.get(store);
}

/** The native store, if going straight to it skips nothing of the user's. Asked on each call, since spies come and go. @internal */
export function unmodified(store: SessionStore): NativeStore | undefined {
  return store.get === get && store.put === put && store.withLock === withLock ? backings.get(store)?.files : undefined;
}
