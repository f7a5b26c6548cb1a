// The messages that the model is shown.
//
// src/rules/conversation/view.rs decides what they are. But sending a long thread there would cost more than the
// rest of a turn, and nearly every step needs nothing done to it. So this file passes on what is plainly in order:
// a message that is not about tools, and a step whose calls are directly followed by their results. Whatever it is
// unsure of goes to Rust, once in a turn.
import type { Protocol } from '../internal/protocol.js';
import type { JsonObject } from '../json.js';
import { askRules } from '../thread/questions.js';
import { threadView } from '../thread/rows.js';
import type { ThreadMessage } from '../thread/thread.js';

type Entries = readonly ThreadMessage[];

/** Consecutive messages. They are shown as they are if `isPlain`, and otherwise go to Rust first. */
interface Segment {
  messages: JsonObject[];
  isPlain: boolean;
}

export class ModelView {
  /** The view of the entries before `#end`. A step starts there, so nothing that is added later changes it. */
  #settled: JsonObject[] = [];
  #end = 0;

  constructor(readonly protocol: Protocol) {}

  /** `entries` must start with those of the previous call. */
  of(entries: Entries): JsonObject[] {
    let lastStep = entries.length - 1;
    while (lastStep > this.#end && callsOf(entries[lastStep]!.message) === undefined) lastStep -= 1;
    if (lastStep > this.#end) {
      this.#settled = this.#settled.concat(view(this.protocol, entries, this.#end, lastStep));
      this.#end = lastStep;
    }
    return this.#settled.concat(view(this.protocol, entries, this.#end, entries.length));
  }
}

function view(protocol: Protocol, entries: Entries, start: number, end: number): JsonObject[] {
  const segments = segmentsOf(protocol, entries, start, end);
  const unsure = segments.filter(({ isPlain }) => !isPlain);
  if (unsure.length > 0) {
    const views = askRules({ views: { protocol, runs: unsure.map(({ messages }) => messages) } });
    unsure.forEach((segment, index) => {
      segment.messages = views[index]!.map((item) => (typeof item === 'number' ? segment.messages[item]! : item));
    });
  }
  const mended = segments.length === 1 ? segments[0]!.messages : segments.flatMap(({ messages }) => messages);
  return protocol === 'current' ? threadView(mended) : mended;
}

function segmentsOf(protocol: Protocol, entries: Entries, start: number, end: number): Segment[] {
  const segments: Segment[] = [];
  const add = (from: number, to: number, isPlain: boolean): void => {
    if (from === to) return;
    if (!isPlain || !segments.at(-1)?.isPlain) segments.push({ messages: [], isPlain });
    const { messages } = segments.at(-1)!;
    for (let index = from; index < to; index += 1) messages.push(entries[index]!.message);
  };

  // Each pass takes one step, up to its last row about tools, and then the other messages before the next step.
  for (let first = start; first < end;) {
    const calls = callsOf(entries[first]!.message);
    let stepEnd = calls !== undefined || isAboutTools(entries[first]!.message) ? first + 1 : first;
    let next = first + 1;
    for (; next < end && callsOf(entries[next]!.message) === undefined; next += 1) {
      if (isAboutTools(entries[next]!.message)) stepEnd = next + 1;
    }
    const rows = entries.slice(first + 1, stepEnd).map(({ message }) => message);
    add(first, stepEnd, calls !== undefined && areResultsOf(calls, resultsIn(protocol, rows)));
    add(stepEnd, next, true);
    first = next;
  }
  return segments;
}

function callsOf({ type, tool_calls: calls }: JsonObject): unknown[] | undefined {
  return type === 'assistant' && Array.isArray(calls) && calls.length > 0 ? calls : undefined;
}

export function isAboutTools({ type }: JsonObject): boolean {
  return type !== 'user' && type !== 'assistant' && typeof type === 'string' && type.startsWith('tool_');
}

/** The results in a step's rows, if those rows are results in the protocol's own format and nothing else. */
function resultsIn(protocol: Protocol, rows: JsonObject[]): unknown {
  if (!rows.every(({ type }) => type === 'tool_result')) return undefined;
  if (protocol === 'current') return rows.length === 1 ? rows[0]!.tool_results : undefined;
  return rows.every((row) => row.tool_results === undefined) ? rows : undefined;
}

function areResultsOf(calls: unknown[], results: unknown): boolean {
  if (!Array.isArray(results) || results.length !== calls.length) return false;
  return results.every((result: JsonObject | null, index) => {
    const id = result?.tool_call_id;
    return typeof id === 'string' && id === (calls[index] as JsonObject | null)?.id;
  });
}
