// Asks the questions that src/rules/turn/ answers.
import { addon } from '../internal/addon.js';
import { unwrap } from '../internal/outcome.js';
import type { Question, QuestionAnswer, Window } from '../internal/protocol.js';
import { stringify } from '../json.js';
import type { Thread } from './thread.js';

/** Most turns are shorter than this, so one read is enough. */
const FIRST_WINDOW = 32;

export function askRules<const Q extends Question>(question: Q, key?: string): QuestionAnswer<Q> {
  return unwrap(addon.decide(stringify(question)), key);
}

/** Reads more and more of the thread's end, until `ask` has enough of it to give something other than null. */
export async function askOfTail<T>(thread: Thread, ask: (window: Window) => T | null): Promise<T> {
  for (let last = FIRST_WINDOW; ; last *= 16) {
    const entries = await thread.messages({ last });
    const answer = ask({ entries, isWhole: entries.length < last });
    if (answer !== null) return answer;
  }
}
