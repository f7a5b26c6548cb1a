// Where in a thread the model's view starts, under a summary or a mode's `keep_recent`.
//
// `entries` are the thread's newest. Each function gives an index into them, or undefined if it needs older ones.
import type { ThreadMessage } from '../thread/thread.js';
import { isAboutTools } from './model-view.js';

type Entries = readonly ThreadMessage[];

export function viewStart(entries: Entries, through: number | null, keepRecent: number | null): number | undefined {
  const afterSummary = through === null ? undefined : startAfter(entries, through);
  if (keepRecent === null) return afterSummary;
  if (afterSummary === undefined) return startOfRecent(entries, keepRecent);
  if (entries.length - afterSummary <= keepRecent) return afterSummary;
  return Math.max(afterSummary, startOfRecent(entries, keepRecent) ?? 0);
}

/** The entry after the position `through`, or the start of the step that it is part of. */
export function startAfter(entries: Entries, through: number): number | undefined {
  const last = entries.findLastIndex(({ position }) => position <= through);
  if (last < 0) return undefined;
  for (let index = last + 1; index >= 0; index -= 1) {
    if (!isInsideStep(entries, index)) return index;
  }
  return undefined;
}

/** The oldest user message among the newest `count`. If the current turn is longer than that, its prompt. */
function startOfRecent(entries: Entries, count: number): number | undefined {
  let start: number | undefined;
  for (let index = entries.length - 1; index >= 0; index -= 1) {
    if (start !== undefined && entries.length - index > count) break;
    if (entries[index]!.message.type === 'user' && !isInsideStep(entries, index)) start = index;
  }
  return start;
}

/** Any message can come between a call and its result, so only what follows one shows whether it did. */
function isInsideStep(entries: Entries, from: number): boolean {
  for (let index = from; index < entries.length; index += 1) {
    const { message } = entries[index]!;
    if (message.type === 'assistant') return false;
    if (isAboutTools(message)) return true;
  }
  return false;
}
