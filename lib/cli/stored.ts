// Making sense of a listing.
import { messageOf } from '../describe.js';
import { HarnessError } from '../errors.js';
import type { Entry } from '../operations/survey.js';

export function groupBy(entries: readonly Entry[], nameOf: (key: string) => string): [string, Entry[]][] {
  const groups = new Map<string, Entry[]>();
  for (const entry of entries) {
    if (entry.key === null) continue;
    const name = nameOf(entry.key);
    const group = groups.get(name);
    if (group) group.push(entry);
    else groups.set(name, [entry]);
  }
  return [...groups].toSorted(([a], [b]) => (a < b ? -1 : 1));
}

/** Files with stored data that no key leads to. A draft is only litter. */
export function keyless(entries: readonly Entry[]): { name: string; detail: string }[] {
  return entries
    .filter(({ key, form }) => key === null && form !== 'draft')
    .map(({ file, problem }) => ({ name: file ?? '', detail: problem ?? '' }));
}

export function isSessionKey(key: string): boolean {
  return /^session:[0-9a-f]{12}:[^]*:/.test(key);
}

/** Whether the thread is in a log or in rows, where `get` cannot see it. */
export function isOutsideDocument({ form }: Entry): boolean {
  return form === 'log' || form === 'rows';
}

/** The owner of a thread's live rows, as `Backing.run` takes it. */
export function ownerIn(entries: readonly Entry[]): string | undefined {
  const rows = entries.find(({ form }) => form === 'rows')?.rows;
  return rows && JSON.stringify({ type: rows.type, id: rows.id, scope: rows.scope });
}

/** What is wrong with one key. A store that cannot be reached is no fault of the key's, and ends the work. */
export function problemOf(error: unknown): string {
  if (error instanceof HarnessError && error.code === 'store_unavailable') throw error;
  return messageOf(error);
}
