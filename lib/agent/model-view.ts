// The messages that the model is shown.
//
// src/rules/conversation/view.rs decides what they are. But sending a long thread there would cost more than the
// rest of a turn, and nearly every step needs nothing done to it. So this file keeps back what is plainly in order:
// a message that is not about tools, and a step whose calls are directly followed by their results. Whatever it is
// unsure of goes to Rust, once in a turn.
import type { Protocol } from '../internal/protocol.js';
import type { JsonObject } from '../json.js';
import { decide } from '../thread/decisions.js';
import { threadView } from '../thread/rows.js';
import type { ThreadMessage } from '../thread/thread.js';

type Entries = readonly ThreadMessage[];

/** Messages that are shown as they are, or that Rust must see. */
interface Run {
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
  const runs = runsOf(protocol, entries, start, end);
  const unsure = runs.filter(({ isPlain }) => !isPlain);
  if (unsure.length > 0) {
    const views = decide({ views: { protocol, runs: unsure.map(({ messages }) => messages) } });
    unsure.forEach((run, index) => {
      run.messages = views[index]!.map((item) => (typeof item === 'number' ? run.messages[item]! : item));
    });
  }
  const mended = runs.length === 1 ? runs[0]!.messages : runs.flatMap(({ messages }) => messages);
  return protocol === 'current' ? threadView(mended) : mended;
}

function runsOf(protocol: Protocol, entries: Entries, start: number, end: number): Run[] {
  const runs: Run[] = [];
  const add = (from: number, to: number, isPlain: boolean): void => {
    if (from === to) return;
    if (!isPlain || !runs.at(-1)?.isPlain) runs.push({ messages: [], isPlain });
    const { messages } = runs.at(-1)!;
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
  return runs;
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
