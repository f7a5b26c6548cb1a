// A claim, release or extension can only touch a few entries of a list. On a store that lives in
// JavaScript, just those cross into Rust.
import type { JsonObject } from '../json.js';
import { taskRecordFrom, type AgentTaskRecord } from './record.js';

export interface Excerpt {
  payload: JsonObject;
  /** The whole payload, given the excerpt as the rule left it. */
  merge(changed: JsonObject): JsonObject;
}

/**
 * Every claimed task, and the one that the operation names or else the first that is `todo`. Undefined
 * unless the operation is on a lease and the list is plainly sound.
 */
export function excerptFor(operation: string | object | undefined, stored: JsonObject | null): Excerpt | undefined {
  const { claim, release, extend } = (operation ?? {}) as Partial<Record<string, { id?: string }>>;
  const onLease = claim ?? release ?? extend;
  const records = onLease && soundRecords(stored);
  if (!records) return undefined;

  const wanted = records.findIndex(({ id, state }) => (claim ? state === 'todo' : id === onLease.id));
  const places: number[] = [];
  for (let place = 0; place < records.length; place++)
    if (place === wanted || records[place]?.state === 'claimed') places.push(place);
  return {
    payload: { tasks: places.map((place) => records[place]) as unknown as JsonObject[], next_id: stored?.next_id },
    merge(changed) {
      const excerpt = changed.tasks as unknown as AgentTaskRecord[];
      places.forEach((place, index) => (records[place] = excerpt[index] as AgentTaskRecord));
      return { tasks: records as unknown as JsonObject[], next_id: changed.next_id };
    },
  };
}

function soundRecords(stored: JsonObject | null): AgentTaskRecord[] | undefined {
  if (!Array.isArray(stored?.tasks) || !Number.isSafeInteger(stored.next_id)) return undefined;
  try {
    return (stored.tasks as JsonObject[]).map(taskRecordFrom);
  } catch {
    // The rule says what is wrong, and where.
    return undefined;
  }
}
