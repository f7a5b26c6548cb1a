import type { JsonObject } from './json.js';

export type Durability = 'volatile' | 'durable';

export function isDurable(durability: Durability): boolean {
  return durability === 'durable';
}

/** How far something reaches: one process, the processes of one machine, any machine, or nowhere. */
export type LockScope = 'process' | 'host' | 'distributed' | 'unsupported';

/** What a store must do. Any object of this shape can fill a slot. */
export interface SessionStore {
  /** A private copy of the value, or null if it is absent or expired. */
  get(key: string): Promise<JsonObject | null>;

  /** Replaces the value. A null ttl keeps it for good, and 0 or less expires it at once. */
  put(key: string, payload: JsonObject, ttlSeconds?: number | null): Promise<void>;

  forget(key: string): Promise<void>;

  /**
   * Runs `callback` while no one else holds `key`, or rejects with `session_locked` after the wait.
   * It is not re-entrant, and does not hold up `get`, `put` or `forget`.
   */
  withLock<T>(key: string, callback: () => T | Promise<T>, ttlSeconds?: number, waitSeconds?: number): Promise<T>;

  /** Whether the contents survive a restart. */
  durability(): Durability;

  /** Whom `withLock` excludes. */
  lockScope?(): LockScope;

  /** Who sees the same contents. */
  sharingScope?(): LockScope;
}

/** What a store may offer so that a thread grows without being rewritten. A write is made under the key's lock. */
export interface AppendLogStore {
  /** Adds the entries in order, and makes the log if there is none. */
  appendLog(key: string, entries: readonly JsonObject[]): Promise<void>;

  /** Every entry, or null if the key has no log. */
  readLog(key: string): Promise<JsonObject[] | null>;

  /** How many entries there are, or null if the key has no log. */
  logLength(key: string): Promise<number | null>;

  /** Leaves an empty log. */
  clearLog(key: string): Promise<void>;
}

export function supportsAppendLog(store: SessionStore): store is SessionStore & AppendLogStore {
  const { appendLog, readLog, logLength, clearLog } = (store ?? {}) as Partial<AppendLogStore>;
  return [appendLog, readLog, logLength, clearLog].every((method) => typeof method === 'function');
}
