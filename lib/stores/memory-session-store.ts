import * as check from '../internal/arguments.js';
import type { JsonObject } from '../json.js';
import { addon } from '../internal/addon.js';
import { throwIfFailed } from '../internal/failure.js';
import { STORED_KEYS } from '../internal/callback-engine.js';
import { KeyedMutex } from '../internal/mutex.js';
import type { Durability, LockScope, SessionStore } from '../session-store.js';
import { checkLock, checkPut, LOCK_TTL_SECONDS, LOCK_WAIT_SECONDS } from '../internal/store-arguments.js';

/** A volatile store. Its values and locks belong to the instance, and its locks ignore the ttl. */
export class MemorySessionStore implements SessionStore {
  readonly #values = new Map<string, { json: string; expiresAt: number }>();
  readonly #locks = new KeyedMutex();

  durability(): Durability {
    return 'volatile';
  }

  lockScope(): LockScope {
    return 'process';
  }

  sharingScope(): LockScope {
    return 'process';
  }

  async get(key: string): Promise<JsonObject | null> {
    const stored = this.#values.get(check.text('key', key));
    if (stored !== undefined && stored.expiresAt > Date.now()) return JSON.parse(stored.json) as JsonObject;
    this.#values.delete(key);
    return null;
  }

  async put(key: string, payload: JsonObject, ttlSeconds: number | null = null): Promise<void> {
    const json = checkPut(key, payload, ttlSeconds);
    throwIfFailed(addon.checkPayload(json), key);
    this.#values.set(key, { json, expiresAt: Date.now() + (ttlSeconds ?? Infinity) * 1000 });
  }

  async forget(key: string): Promise<void> {
    this.#values.delete(check.text('key', key));
  }

  /** Each key with its expiry. @internal */
  [STORED_KEYS](): [string, number][] {
    return Array.from(this.#values, ([key, { expiresAt }]) => [key, expiresAt]);
  }

  async withLock<T>(
    key: string,
    callback: () => T | Promise<T>,
    ttlSeconds: number = LOCK_TTL_SECONDS,
    waitSeconds: number = LOCK_WAIT_SECONDS,
  ): Promise<T> {
    checkLock(key, callback, ttlSeconds, waitSeconds);
    return this.#locks.run(key, callback, waitSeconds);
  }
}
