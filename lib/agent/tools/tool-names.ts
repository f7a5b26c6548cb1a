// Which tool names a policy may list. Every port has the same rules, so that one policy means the same in each.
import * as check from '../../internal/arguments.js';

/** The tools of upstream's plans, which a person must always agree to. */
export const RESERVED_TOOLS: readonly string[] = Object.freeze([
  'plan_draft',
  'plan_propose_change',
  'plan_pause_for_person',
  'plan_complete_step',
]);

/** A tool with one of these words in its name stands for a person's decision. */
const DECISION_WORDS = new Set(['accept', 'approve', 'confirm', 'deny', 'reject']);

/** Unicode's spaces, NUL, the three zero-width characters and the byte order mark. */
const INVISIBLE = /\p{White_Space}|[\u200B-\u200D]|\uFEFF/u;
const WELL_FORMED = /^\w[\w.:-]{0,127}$/;
const WORD_BOUNDARY = /[_.:-]|(?<=[a-z0-9])(?=[A-Z])/;

/** `name` without the invisible characters at its ends. */
export function normaliseToolName(name: string): string {
  check.text('name', name);
  // A pattern that is anchored at the end would take quadratic time on a long run of spaces.
  const isInvisibleAt = (index: number): boolean => name[index] === '\0' || INVISIBLE.test(name.charAt(index));
  let start = 0;
  let end = name.length;
  while (start < end && isInvisibleAt(start)) start += 1;
  while (end > start && isInvisibleAt(end - 1)) end -= 1;
  return name.slice(start, end);
}

/** Up to 128 ASCII letters, digits and `_ . : -`, not starting with the last three. No lookalike letter passes. */
export function isWellFormedToolName(name: unknown): boolean {
  return typeof name === 'string' && WELL_FORMED.test(name);
}

/** Whether only a person may let this tool run. Words are parted by `_ . : -` and by camel case. */
export function isPersonOnlyTool(name: string): boolean {
  const bare = normaliseToolName(name);
  if (RESERVED_TOOLS.includes(bare.toLowerCase())) return true;
  return bare.split(WORD_BOUNDARY).some((word) => DECISION_WORDS.has(word.toLowerCase()));
}
