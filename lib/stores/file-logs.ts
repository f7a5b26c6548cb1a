// The file store's log methods.
import * as check from '../internal/arguments.js';
import { enclosingLockOn } from '../internal/held-locks.js';
import { KeyedMutex } from '../internal/mutex.js';
import type { NativeEngine } from '../internal/native-engine.js';
import { LOCK_TTL_SECONDS, LOCK_WAIT_SECONDS } from '../internal/store-arguments.js';
import { stringify, type JsonObject } from '../json.js';
import type { AppendLogStore } from '../session-store.js';

/** A lock's holder may start several writes at once. They land in call order. */
const insideLock = new KeyedMutex();

export class FileLogs implements AppendLogStore {
  readonly #engine: NativeEngine;

  constructor(engine: NativeEngine) {
    this.#engine = engine;
  }

  async appendLog(key: string, entries: readonly JsonObject[]): Promise<void> {
    check.text('key', key);
    const json = stringify(check.list('entries', entries, check.object));
    await this.#write(key, () => this.#engine.appendLog(key, json));
  }

  async readLog(key: string): Promise<JsonObject[] | null> {
    return this.#engine.readLog(check.text('key', key));
  }

  async logLength(key: string): Promise<number | null> {
    return this.#engine.logLength(check.text('key', key));
  }

  async clearLog(key: string): Promise<void> {
    await this.#write(check.text('key', key), () => this.#engine.clearLog(key));
  }

  /** Two writers at once would overwrite each other's lines, so the lock is taken for a caller that does not hold it. */
  #write(key: string, write: () => Promise<void>): Promise<void> {
    const { identity } = this.#engine;
    return enclosingLockOn(identity, key)
      ? insideLock.run(`${identity}\0${key}`, write, Infinity)
      : this.#engine.withLock(key, write, LOCK_TTL_SECONDS, LOCK_WAIT_SECONDS);
  }
}
