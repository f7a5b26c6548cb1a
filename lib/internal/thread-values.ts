// What `CallbackEngine` and a built-in store agree on when a wrapper stands between them. The wrapper passes on only
// keys, payloads and errors, so a thread crosses it as the value `{ messages }`.
import { printable } from '../describe.js';
import { HarnessError } from '../errors.js';
import { isJsonObject, type JsonObject } from '../json.js';
import { holderOf } from './keys.js';
import type { ThreadEntry } from './protocol.js';

const MOST_TRIES = 20;

/** How many calls are using each key as a thread. A key that is another store's only costs that store a look. */
const callsByKey = new Map<string, number>();

/** A `Thread` can have any key, so one that is no session's is known only while it is in use. */
export function isThreadKey(key: string): boolean {
  // Most keys are ruled out without a call into Rust.
  return callsByKey.has(key) || (key.includes('thread') && holderOf(key)?.part === 'thread');
}

export async function usingAsThread<T>(key: string, work: () => Promise<T>): Promise<T> {
  callsByKey.set(key, (callsByKey.get(key) ?? 0) + 1);
  try {
    return await work();
  } finally {
    const left = (callsByKey.get(key) as number) - 1;
    if (left === 0) callsByKey.delete(key);
    else callsByKey.set(key, left);
  }
}

/** A `put` that wrote nothing, and may succeed after another `get`. */
export class StaleThreadError extends HarnessError {
  constructor(key: string) {
    const message = `The thread [${key}] was not written, because the payload does not begin with its stored messages. Get it again and append to that, or clear it first.`;
    super('store_refused', printable(message), { key });
  }
}

/** `attempt` reads a thread and then writes it. A server lets others append in between, even under the key's lock. */
export async function repeatWhileStale<T>(attempt: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries += 1) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof StaleThreadError) || tries === MOST_TRIES) throw error;
    }
  }
}

export function messageListOf(key: string, payload: JsonObject | null): unknown[] {
  const { messages = [] } = payload ?? {};
  if (!Array.isArray(messages)) throw HarnessError.unmappableContent(`key [${key}]: "messages" is not a list`, { key });
  return messages;
}

export function entriesOf(key: string, payload: JsonObject | null): ThreadEntry[] {
  const entries = messageListOf(key, payload).filter(isJsonObject);
  const damaged = entries.findIndex((entry) => !isJsonObject(entry.message));
  if (damaged >= 0) {
    throw HarnessError.unmappableContent(`key [${key}]: the message of entry ${damaged + 1} is not an object`, { key });
  }
  return entries as ThreadEntry[];
}

/** A later TypeScript release trusts this note of the open step's position without reading the thread. */
export function withoutOpenStepNote(payload: JsonObject | null): JsonObject {
  const { harness_open_step: _note, ...rest } = payload ?? {};
  return rest;
}
