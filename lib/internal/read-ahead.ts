// What a store has read together with a lock. Each answer serves the first such read that is made under that lock.
import type { JsonObject } from '../json.js';
import type { Page, ReadAhead, ThreadEntry } from './protocol.js';

export class ReadAheadAnswers {
  readonly #values = new Map<string, [JsonObject | null]>();
  #thread: { key: string; last: number | undefined; entries: ThreadEntry[] } | undefined;

  constructor(reads: ReadAhead, values: ([JsonObject | null] | null)[], entries: ThreadEntry[] | undefined) {
    values.forEach((value, index) => value && this.#values.set(reads.values[index]!, value));
    // A turn's notes must be read before its thread, which a value that is still to be read would not be.
    if (reads.thread && entries && !values.includes(null)) {
      this.#thread = { key: reads.thread.key, last: reads.thread.last ?? undefined, entries };
    }
  }

  /** In a list of one. Null in there means that the key has no value, and never that it has a damaged one. */
  takeValue(key: string): [JsonObject | null] | undefined {
    const value = this.#values.get(key);
    this.#values.delete(key);
    return value;
  }

  takeThread(key: string, { last, ...otherOptions }: Page): ThreadEntry[] | undefined {
    const thread = this.#thread;
    if (thread?.key !== key || thread.last !== last || Object.keys(otherOptions).length > 0) return undefined;
    this.#thread = undefined;
    return thread.entries;
  }
}
