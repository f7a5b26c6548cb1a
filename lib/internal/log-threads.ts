// Threads on a store whose four log methods the user wrote. A thread that has no log is still the document under its
// key, and moves into the log with its next write.
//
// Those methods cannot shorten a log. So a truncation first stores the entries that stay under a key of their own, and
// for as long as that key is there, it stands in for an empty log. Clearing the log is then the commit.
import { HarnessError } from '../errors.js';
import { isJsonObject, type JsonObject } from '../json.js';
import { supportsAppendLog, type AppendLogStore, type SessionStore } from '../session-store.js';
import type { ThreadEntry } from './protocol.js';
import { entriesOf, withoutOpenStepNote } from './thread-values.js';

export type LogStore = SessionStore & AppendLogStore;

/** The member in which a file store keeps its own log methods, as they were before a subclass or a spy replaced any. */
export const BUILT_IN_LOG_METHODS = Symbol('builtInLogMethods');

type Marked = SessionStore & Partial<AppendLogStore> & { [BUILT_IN_LOG_METHODS]?: AppendLogStore };

/** Whether a file store's subclass, or a spy, has replaced a log method. */
export function replacesLogMethods(store: Marked): boolean {
  const builtIn = store[BUILT_IN_LOG_METHODS];
  if (builtIn === undefined) return false;
  return (
    store.appendLog !== builtIn.appendLog ||
    store.readLog !== builtIn.readLog ||
    store.logLength !== builtIn.logLength ||
    store.clearLog !== builtIn.clearLog
  );
}

/**
 * Whether a store that is not a built-in one has logs. A Proxy shows the log methods of the file store inside it, but
 * that store's `threads` option says whether its threads are logs, so those do not count.
 */
export function bringsLogMethods(store: Marked): boolean {
  return store[BUILT_IN_LOG_METHODS] === undefined && supportsAppendLog(store);
}

export function keptKeyOf(key: string): string {
  return `${key}:kept`;
}

export async function readLogThread(store: LogStore, key: string): Promise<ThreadEntry[]> {
  const logged = await loggedEntries(store, key);
  if (logged?.length === 0) {
    const kept = await keptEntries(store, key);
    // The truncation that emptied the log may have finished since we looked.
    return kept.length > 0 ? kept : ((await loggedEntries(store, key)) ?? []);
  }
  if (logged !== null) return logged;
  const inDocument = entriesOf(key, await store.get(key));
  // A reader takes no lock, so the thread may have moved since we looked for a log.
  return inDocument.length > 0 ? inDocument : ((await loggedEntries(store, key)) ?? []);
}

export async function countLogThread(store: LogStore, key: string): Promise<number> {
  return (await store.logLength(key)) || (await readLogThread(store, key)).length;
}

/** A thread whose lock the caller holds. */
export interface LockedLogThread {
  entries: ThreadEntry[];
  append: (added: ThreadEntry[]) => Promise<void>;
}

export async function openLogThread(store: LogStore, key: string): Promise<LockedLogThread> {
  let logged = await loggedEntries(store, key);
  if (logged?.length === 0) {
    logged = await keptEntries(store, key);
    if (logged.length > 0) await refillLog(store, key, logged);
  }
  const inDocument = logged === null ? entriesOf(key, await store.get(key)) : [];
  const append = async (added: ThreadEntry[]): Promise<void> => {
    if (added.length === 0) return;
    await store.appendLog(key, [...inDocument, ...added] as JsonObject[]);
    // The append is committed, and a caller that was told of a failure would repeat it. The log hides what is left.
    if (inDocument.length > 0) await emptyDocument(store, key, inDocument.length).catch(() => {});
  };
  return { entries: logged ?? inDocument, append };
}

/** The old entries are not read, so this works on a damaged log. They go when `append` is called. */
export function startLogOver(store: LogStore, key: string): LockedLogThread {
  const append = async (added: ThreadEntry[]): Promise<void> => {
    if ((await store.get(keptKeyOf(key))) !== null) await store.forget(keptKeyOf(key));
    await store.clearLog(key);
    await emptyDocument(store, key, Infinity);
    if (added.length > 0) await store.appendLog(key, added as JsonObject[]);
  };
  return { entries: [], append };
}

/** Leaves only the entries `kept`. The caller holds the key's lock. */
export async function truncateLog(store: LogStore, key: string, kept: ThreadEntry[]): Promise<void> {
  const document = await store.get(key);
  if (document?.harness_open_step !== undefined) await store.put(key, withoutOpenStepNote(document));
  if (kept.length === 0) return startLogOver(store, key).append([]);

  await store.put(keptKeyOf(key), { messages: kept as JsonObject[] });
  await store.clearLog(key);
  await emptyDocument(store, key, Infinity);
  await refillLog(store, key, kept);
}

async function keptEntries(store: LogStore, key: string): Promise<ThreadEntry[]> {
  return entriesOf(keptKeyOf(key), await store.get(keptKeyOf(key)));
}

async function refillLog(store: LogStore, key: string, kept: ThreadEntry[]): Promise<void> {
  await store.appendLog(key, kept as JsonObject[]);
  await store.forget(keptKeyOf(key));
}

/**
 * A wrapper round a file store answers `get` with the log's entries, and would take an empty `put` for a clear. So
 * a value with more messages than the document had is the log, and is left alone.
 */
async function emptyDocument(store: LogStore, key: string, mostMessages: number): Promise<void> {
  const stored = await store.get(key);
  const count = Array.isArray(stored?.messages) ? stored.messages.filter(isJsonObject).length : 0;
  if (count > 0 && count <= mostMessages) await store.put(key, { ...stored, messages: [] });
}

async function loggedEntries(store: LogStore, key: string): Promise<ThreadEntry[] | null> {
  const messages = await store.readLog(key);
  if (messages === null) return null;
  if (!Array.isArray(messages)) {
    throw HarnessError.unmappableContent(`key [${key}]: readLog gave neither a list nor null`, { key });
  }
  return entriesOf(key, { messages });
}
