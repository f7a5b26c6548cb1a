// Thread operations on any store. Through a store's own get and put, the old entries never cross into Rust.
import { edit, read, type Operation } from './driver.js';
import { HarnessError } from './errors.js';
import { isJsonObject, stringify, type JsonObject } from './json.js';
import { native, type NativeStore } from './native.js';
import { unwrap } from './outcome.js';
import { verifySessionLocks } from './session-lock.js';
import { backingOf, unmodified } from './stores/file-session-store.js';
import type { SessionStore } from './stores/session-store.js';

export function readEntries(store: SessionStore, key: string, page: object): Promise<JsonObject[]> {
  const operation = { thread: { messages: page } };
  const isPaged = Object.keys(page).length > 0;
  return readThread(store, key, operation, async () =>
    isPaged ? read(store, key, { operation }) : entriesOf(key, await store.get(key)),
  );
}

export function countEntries(store: SessionStore, key: string): Promise<number> {
  return readThread(store, key, { thread: 'count' }, async () => entriesOf(key, await store.get(key)).length);
}

async function readThread<T>(
  store: SessionStore,
  key: string,
  operation: Operation,
  fromDocument: () => Promise<T>,
): Promise<T> {
  if (unmodified(store)) return read(store, key, { operation });
  const answer = await fromDocument();
  // Asked afterwards, because a conversion may have emptied the document just before it was read.
  const log = await logBehind(store, key);
  return log ? runOnLog(log, key, stringify(operation)) : answer;
}

export async function editEntries<T>(
  store: SessionStore,
  key: string,
  thread: NonNullable<Operation['thread']>,
): Promise<T> {
  if (unmodified(store)) return edit(store, key, { thread });
  const operation = stringify({ thread });
  verifySessionLocks();

  return store.withLock(key, async () => {
    const log = await logBehind(store, key);
    if (log) return runOnLog<T>(log, key, operation);

    const stored = await store.get(key);
    const kept = thread === 'clear' ? (listOf(key, stored), []) : entriesOf(key, stored);
    const { payload, outcome } = native.continueThread(key, kept.length, operation, Date.now());
    if (payload !== undefined) {
      const added = (JSON.parse(payload) as { messages: JsonObject[] }).messages;
      await store.put(key, { ...stored, messages: kept.concat(added) });
    }
    return unwrap<T>(outcome);
  });
}

/** A subclass's `get` and `put` cannot see a log, and what they wrote beside one would be invisible. */
async function logBehind(store: SessionStore, key: string): Promise<NativeStore | undefined> {
  const files = backingOf(store)?.files;
  return files && unwrap<boolean>(await files.hasLog(key, JSON.stringify(key))) ? files : undefined;
}

async function runOnLog<T>(files: NativeStore, key: string, operation: string): Promise<T> {
  return unwrap(await files.run(key, JSON.stringify(key), operation, null, null, true));
}

function listOf(key: string, payload: JsonObject | null): unknown[] {
  const { messages = [] } = payload ?? {};
  if (!Array.isArray(messages)) throw HarnessError.unmappableContent(`key [${key}]: "messages" is not a list`);
  return messages;
}

function entriesOf(key: string, payload: JsonObject | null): JsonObject[] {
  const entries = listOf(key, payload).filter(isJsonObject);
  const damaged = entries.findIndex((entry) => !isJsonObject(entry.message));
  if (damaged >= 0)
    throw HarnessError.unmappableContent(`key [${key}]: the message of entry ${damaged + 1} is not an object`);
  return entries;
}
