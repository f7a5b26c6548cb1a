import { shown } from './describe.js';

const AGENT_ID = /^[a-z][a-z0-9_-]{0,63}$/;

/** An id is part of stored keys, so it is never trimmed or folded to lower case: that would select another agent. */
export function isAgentId(value: unknown): value is string {
  return typeof value === 'string' && AGENT_ID.test(value);
}

/** Returns the id, or null for the unnamed agent. Anything else is a `TypeError`, as it is upstream. */
export function checkAgentId(value: unknown): string | null {
  if (value === null || isAgentId(value)) return value;
  throw new TypeError(
    `An agent id is 1 to 64 lowercase ASCII letters, digits, "_" or "-", and starts with a letter. It cannot be ${shown(value)}.`,
  );
}
