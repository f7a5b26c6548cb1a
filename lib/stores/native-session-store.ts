import * as check from '../internal/arguments.js';
import type { JsonObject } from '../json.js';
import { registerNativeStore } from '../internal/engine-of.js';
import type { NativeEngine } from '../internal/native-engine.js';
import type { Durability, LockScope, SessionStore } from '../session-store.js';
import { checkLock, checkPut, LOCK_TTL_SECONDS, LOCK_WAIT_SECONDS } from '../internal/store-arguments.js';
import { isThreadKey } from '../internal/thread-values.js';
import { WholeThreads } from './whole-threads.js';

/** A Proxy calls methods with itself as `this`, and has none of its target's private fields. This leads to them. */
const SELF = Symbol('self');

/** What the file, database and Redis stores have in common. */
export abstract class NativeSessionStore implements SessionStore {
  /** @internal */
  declare readonly [SELF]: NativeSessionStore;
  readonly #engine: NativeEngine;
  readonly #threads: WholeThreads;
  readonly #scope: LockScope;
  readonly #durability: Durability;

  /** @internal */
  protected constructor(engine: NativeEngine, scope: LockScope, durability: Durability = 'durable') {
    Object.defineProperty(this, SELF, { value: this });
    this.#engine = engine;
    this.#scope = scope;
    this.#durability = durability;
    this.#threads = new WholeThreads(engine);
    registerNativeStore(this, engine, { get, put, withLock });
  }

  durability(): Durability {
    return this[SELF].#durability;
  }

  lockScope(): LockScope {
    return this[SELF].#scope;
  }

  /** The locks are kept with the data, so the two scopes are the same. */
  sharingScope(): LockScope {
    return this[SELF].#scope;
  }

  async get(key: string): Promise<JsonObject | null> {
    return await this[SELF].#keeperOf(check.text('key', key)).get(key);
  }

  async put(key: string, payload: JsonObject, ttlSeconds: number | null = null): Promise<void> {
    const json = checkPut(key, payload, ttlSeconds);
    await this[SELF].#keeperOf(key).put(key, json, ttlSeconds);
  }

  async forget(key: string): Promise<void> {
    await this[SELF].#keeperOf(check.text('key', key)).forget(key);
  }

  /** The lock is renewed until the callback settles. The ttl is how long it can outlive a holder that dies. */
  async withLock<T>(
    key: string,
    callback: () => T | Promise<T>,
    ttlSeconds: number = LOCK_TTL_SECONDS,
    waitSeconds: number = LOCK_WAIT_SECONDS,
  ): Promise<T> {
    checkLock(key, callback, ttlSeconds, waitSeconds);
    return this[SELF].#engine.withLock(key, callback, ttlSeconds, waitSeconds);
  }

  /** Frees caches and connections; a later call makes them again. Optional: an idle store never keeps the process alive. */
  async close(): Promise<void> {
    await this[SELF].#engine.close();
  }

  #keeperOf(key: string): NativeEngine | WholeThreads {
    return isThreadKey(key) ? this.#threads : this.#engine;
  }
}

// Copied now, so that a spy put on the prototype later is seen to differ.
const { get, put, withLock } = NativeSessionStore.prototype;
