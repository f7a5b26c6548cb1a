// A claim, release or extension can only touch a few entries of a list. On a store that lives in
// JavaScript, just those cross into Rust.
import { isJsonObject, type JsonObject } from '../json.js';
import { taskRecordFrom, type AgentTaskRecord } from './record.js';

export interface Excerpt {
  payload: JsonObject;
  /** The whole payload, given the excerpt as the rule left it. */
  merge(changed: JsonObject): JsonObject;
}

/** Every claimed task, the first that is `todo`, and the first with `id`. Undefined unless the list is plainly sound. */
export function excerptOf(stored: JsonObject | null, id: string | undefined): Excerpt | undefined {
  if (!Array.isArray(stored?.tasks) || !Number.isSafeInteger(stored.next_id) || !stored.tasks.every(isJsonObject))
    return undefined;
  let records: AgentTaskRecord[];
  try {
    records = stored.tasks.map(taskRecordFrom);
  } catch {
    // The rule says what is wrong, and where.
    return undefined;
  }
  const firstTodo = records.findIndex((record) => record.state === 'todo');
  const named = records.findIndex((record) => record.id === id);
  const places: number[] = [];
  records.forEach(
    ({ state }, place) => (state === 'claimed' || place === firstTodo || place === named) && places.push(place),
  );

  return {
    payload: { tasks: places.map((place) => records[place]) as unknown as JsonObject[], next_id: stored.next_id },
    merge(changed) {
      places.forEach(
        (place, index) => (records[place] = (changed.tasks as unknown as AgentTaskRecord[])[index] as AgentTaskRecord),
      );
      return { ...changed, tasks: records as unknown as JsonObject[] };
    },
  };
}
