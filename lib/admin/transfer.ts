// Moves one key. Each step is atomic and is judged by what the target holds, so a rerun needs no journal.
import { codeOf } from '../describe.js';
import { addon } from '../internal/addon.js';
import { NativeEngine } from '../internal/native-engine.js';
import type { Entry, Operation, Address } from '../internal/protocol.js';
import { isOutsideDocument, ownerIn } from './listing.js';
import type { RawStore } from './raw-store.js';

/** What a key holds, as JSON text. */
export interface CopyItem {
  key: string;
  /** Null for a thread that is not a document, whose entries are all that it has. */
  payload: string | null;
  /** The entries, if it is a thread. */
  messages: string | null;
  expiresAt: number | null;
  /** Whose thread it is, where that is known. */
  owner: Address | undefined;
}

const GET: Operation = { session: 'get' };

/** With the rows, which hold what only PHP reads, such as a tool's artifacts. */
const ENTRIES: Operation = { thread: { messages: { withRows: true } } };

/** A log and rows never expire, whatever the document beside them says. A list is a key, and can. */
const expiryOf = (entries: Entry[]): number | null =>
  entries.some((entry) => isOutsideDocument(entry) && entry.form !== 'list') ? null : (entries[0]?.expiresAt ?? null);

/** MySQL stores any later expiry as none. */
const LATEST_EXPIRY = Date.UTC(2038, 0, 18);

/** An expiry travels as a ttl, between two clocks, and a database rounds it up. */
const EXPIRY_TOLERANCE_MS = 60_000;

function isSameExpiry(source: number | null, copy: number | null): boolean {
  const capped = (expiry: number | null): number => Math.min(expiry ?? Infinity, LATEST_EXPIRY);
  return Math.abs(capped(source) - capped(copy)) <= EXPIRY_TOLERANCE_MS;
}

/** Null if the value has gone since it was listed. */
export async function pack(source: RawStore, key: string, entries: Entry[]): Promise<CopyItem | null> {
  if (entries.filter(({ form }) => form === 'rows').length > 1)
    throw new Error('several live threads have this one key');
  const labels = { key, expiresAt: expiryOf(entries), owner: ownerIn(entries) };
  if (entries.some(isOutsideDocument)) {
    const messages = await source.readText(key, ENTRIES, labels.owner);
    // A list that expires travels as a document, which can expire in any store.
    return { ...labels, payload: labels.expiresAt === null ? null : `{"messages":${messages}}`, messages };
  }
  const payload = await source.readText(key, GET);
  // A damaged payload reads as null too.
  if (payload === 'null') return source.read(key, { session: 'check' });
  const isThread = entries[0]?.part === 'thread';
  return { ...labels, payload, messages: isThread ? await source.readText(key, ENTRIES) : null };
}

export type Delivery = 'copied' | 'unchanged' | 'conflict';

type Comparison = 'same' | 'absent' | 'different';

/** One way to put an item into the target. */
interface Route {
  compare(): Promise<Comparison>;
  write(): Promise<void>;
  /** The target's thread has yet to become rows, even if it holds the same entries. */
  converts: boolean;
}

/** `listed` is what the target had under the key. */
export async function deliver(
  target: RawStore,
  item: CopyItem,
  listed: Entry[],
  overwrite: boolean,
): Promise<Delivery> {
  const route = await routeFor(target, item, listed);
  let found = await route.compare().catch((error: unknown) => {
    if (codeOf(error) === 'unmappable_content') return 'different' as const;
    throw error;
  });
  if (found === 'same' && listed.length > 0 && !isSameExpiry(item.expiresAt, expiryOf(listed))) found = 'different';
  if (found === 'different' && !overwrite) return 'conflict';
  if (found === 'same' && !route.converts) return 'unchanged';

  await route.write();
  if ((await route.compare()) !== 'same' && (item.expiresAt ?? Infinity) > Date.now())
    throw new Error('the target does not give back what was written');
  return found === 'same' ? 'unchanged' : 'copied';
}

/** Only a document can be given an expiry or have members besides its messages, so it stays one where the target lets it. */
async function routeFor(target: RawStore, item: CopyItem, listed: Entry[]): Promise<Route> {
  const { key, payload, messages, expiresAt } = item;
  const { engine } = target;
  const owner = engine.capabilities.threadForm === 'rows' ? (item.owner ?? ownerIn(listed)) : undefined;
  // A log that has lost its document is listed under no key, and would still hide the copy.
  const isOutside =
    listed.some(isOutsideDocument) ||
    (engine.capabilities.isDirectory &&
      messages !== null &&
      engine instanceof NativeEngine &&
      (await engine.isThreadOutsideDocument(key)));

  const isImported = messages !== null && (payload === null || (expiresAt === null && (isOutside || owner)));
  if (!isImported) return asValue(target, key, payload as string, expiresAt, isOutside);
  return asThread(target, key, messages, owner, listed);
}

function asThread(target: RawStore, key: string, entries: string, owner: Address | undefined, listed: Entry[]): Route {
  return {
    converts: owner !== undefined && ownerIn(listed) === undefined,
    write: () => target.importText(key, entries, owner),
    async compare() {
      const held = await target.readText(key, ENTRIES, owner);
      if (addon.isSameThread(entries, held, target.engine.capabilities.keepsLoneSurrogates)) return 'same';
      return held === '[]' && listed.length === 0 ? 'absent' : 'different';
    },
  };
}

/** `hasThread` says that the target keeps a thread outside this key's document, where it would hide the value. */
function asValue(target: RawStore, key: string, payload: string, expiresAt: number | null, hasThread: boolean): Route {
  let isHidden = hasThread;
  return {
    converts: false,
    async write() {
      if (isHidden) await target.store.forget(key);
      isHidden = false;
      await target.putText(key, payload, expiresAt === null ? null : (expiresAt - Date.now()) / 1000);
    },
    async compare() {
      if (isHidden) return 'different';
      const held = await target.readText(key, GET);
      if (held === 'null') return target.read(key, { session: 'check' }).then(() => 'absent');
      return addon.isSameValue(payload, held, target.engine.capabilities.keepsLoneSurrogates) ? 'same' : 'different';
    },
  };
}
