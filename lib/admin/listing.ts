// Making sense of a listing.
import { addressOfEntry, allIndexEntries } from '../address-index/index-storage.js';
import { messageOf } from '../describe.js';
import { HarnessError } from '../errors.js';
import { holderOf, indexRole, threadKey } from '../internal/keys.js';
import type { Address, Entry, IndexEntry } from '../internal/protocol.js';
import type { SessionStore } from '../session-store.js';

/** Whether a read would find it. A listing also has drafts, retired threads and expired values. */
export function isLive({ form, expiresAt }: Entry): boolean {
  return form !== 'draft' && form !== 'retiredRows' && (expiresAt ?? Infinity) > Date.now();
}

/** The live entries in sorted groups, one for each key or for each session. */
export function groupLive(entries: readonly Entry[], by: 'key' | 'session' = 'key'): [string, Entry[]][] {
  const groups = new Map<string, Entry[]>();
  for (const entry of entries) {
    const name = entry[by];
    if (name === null || !isLive(entry)) continue;
    const group = groups.get(name);
    if (group) group.push(entry);
    else groups.set(name, [entry]);
  }
  return [...groups].toSorted(([a], [b]) => (a < b ? -1 : 1));
}

/** Files with stored data that no key leads to. A draft was never stored, so it does not count. */
export function keyless(entries: readonly Entry[]): { name: string; detail: string }[] {
  return entries
    .filter(({ key, form }) => key === null && form !== 'draft')
    .map(({ file, problem }) => ({ name: file ?? '', detail: problem ?? '' }));
}

export function keylessProblems(entries: readonly Entry[]): string[] {
  return keyless(entries).map(({ name, detail }) => `${name}: ${detail}`);
}

/** Whether the thread is in a log, a list or rows, and not in a stored value. */
export function isOutsideDocument({ form }: Entry): boolean {
  return form === 'log' || form === 'list' || form === 'rows';
}

/** The owner of a thread's live rows. */
export function ownerIn(entries: readonly Entry[]): Address | undefined {
  return entries.find(({ form }) => form === 'rows')?.rows?.address;
}

/** Every entry of the store's address indexes. `entries` is a listing of the whole store. */
export function indexEntriesIn(store: SessionStore, entries: readonly Entry[]): Promise<IndexEntry[]> {
  const loose = groupLive(entries.filter(({ session }) => session === null)).map(([key]) => key);
  return allIndexEntries(
    store,
    loose.filter((key) => indexRole(key) === 'entry'),
  );
}

/** The addresses of an index, by the key of the session, shared thread or list that each one names. */
export function addressesBySession(indexed: readonly IndexEntry[]): Map<string, Address> {
  const addresses = new Map<string, Address>();
  for (const entry of indexed) {
    const address = addressOfEntry(entry);
    for (const key of [
      threadKey(address),
      ...entry.resources.filter(({ kind }) => kind === 'tasks').map((list) => list.key),
    ]) {
      const holder = holderOf(key);
      if (holder !== null) addresses.set(holder.session, address);
    }
  }
  return addresses;
}

/** What is wrong with one key. A store that cannot be reached is no fault of the key's, and ends the work. */
export function problemOf(error: unknown): string {
  if (error instanceof HarnessError && error.code === 'store_unavailable') throw error;
  return messageOf(error);
}
