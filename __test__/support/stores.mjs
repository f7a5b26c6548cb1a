import { FileSessionStore, HarnessError, MemorySessionStore } from 'prism-harness-native';
import { scratchDirectory } from './scratch.mjs';
import { ALL_KINDS, emptyStore } from './servers.mjs';

/** Overriding `put` takes a file store off the native path. */
export class CountingFileStore extends FileSessionStore {
  puts = 0;

  put(...args) {
    this.puts += 1;
    return super.put(...args);
  }
}

export class DurableMemoryStore extends MemorySessionStore {
  durability() {
    return 'durable';
  }
}

/** A store as an application would write one. It shares no code with the built-in stores. */
export function userWrittenStore() {
  const rows = new Map();
  const held = new Set();
  return {
    durability: () => 'durable',
    async get(key) {
      const row = rows.get(key);
      return row && row.until > Date.now() ? JSON.parse(row.json) : null;
    },
    async put(key, payload, ttlSeconds) {
      rows.set(key, { json: JSON.stringify(payload), until: Date.now() + (ttlSeconds ?? Infinity) * 1000 });
    },
    async forget(key) {
      rows.delete(key);
    },
    async withLock(key, callback, _ttlSeconds, waitSeconds = 5) {
      const giveUpAt = Date.now() + waitSeconds * 1000;
      while (held.has(key)) {
        if (Date.now() >= giveUpAt) throw HarnessError.sessionLocked(key, waitSeconds);
        await new Promise((resolve) => setTimeout(resolve, 1));
      }
      held.add(key);
      try {
        return await callback();
      } finally {
        held.delete(key);
      }
    },
  };
}

/** The same, with the four log methods. */
export function userWrittenLogStore() {
  const logs = new Map();
  const store = userWrittenStore();
  return {
    ...store,
    async forget(key) {
      logs.delete(key);
      await store.forget(key);
    },
    async appendLog(key, entries) {
      logs.set(key, [...(logs.get(key) ?? []), ...entries.map((entry) => JSON.stringify(entry))]);
    },
    readLog: async (key) => logs.get(key)?.map((line) => JSON.parse(line)) ?? null,
    logLength: async (key) => logs.get(key)?.length ?? null,
    async clearLog(key) {
      logs.set(key, []);
    },
  };
}

/** The stores that this package implements. Call `open()` inside a test and await it: it gives an empty store. */
export const BUILT_IN_STORES = [
  { name: 'file store', open: () => new FileSessionStore(scratchDirectory()) },
  { name: 'unsynced file store', open: () => new FileSessionStore(scratchDirectory(), { sync: false }) },
  { name: 'file store with logs', open: () => new FileSessionStore(scratchDirectory(), { threads: 'log' }) },
  { name: 'file store subclass', open: () => new CountingFileStore(scratchDirectory(), { sync: false }) },
  { name: 'durable memory store', open: () => new DurableMemoryStore() },
  ...ALL_KINDS.map((kind) => ({ name: `${kind} store`, kind, open: () => emptyStore(kind) })),
];

/** Every store that sessions, threads and task lists must work on. */
export const STORES = [
  ...BUILT_IN_STORES,
  { name: 'user-written store', open: userWrittenStore },
  { name: 'user-written store with logs', open: userWrittenLogStore },
];
