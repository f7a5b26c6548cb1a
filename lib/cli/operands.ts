// Matches a call's arguments to a verb's operands.
//
// The first operand is a store, which the environment may supply. A KEY may be given as TYPE ID SCOPE.
import { checkAgentId } from '../agent-id.js';
import { sessionKey } from '../internal/keys.js';
import type { ParticipantAddress } from '../internal/protocol.js';
import { looksLikeStore, STORE_VARIABLE } from './location.js';
import { UsageError, type Flags, type Verb } from './verb.js';

export const KEY_HELP = `  KEY                   as the sessions verb lists it; or in its place, the three operands TYPE ID SCOPE
  --agent ID            with TYPE ID SCOPE, the session's named agent`;

/** How many more operands TYPE ID SCOPE are than KEY. */
const EXTRA_OPERANDS = 2;

export function takesKey({ operands }: Verb): boolean {
  return operands.includes('KEY');
}

/** `named` is the address, if one was given. Its key is then in its place among the operands. */
export function operandsOf(
  name: string,
  verb: Verb,
  given: string[],
  flags: Flags,
): { operands: [string, ...string[]]; named?: ParticipantAddress } {
  const names = verb.operands.split(' ');
  const required = names.filter((operand) => !operand.startsWith('[')).length;
  const fitsAsWritten = (count: number): boolean => count >= required && count <= names.length;
  const fitsWithAddress = (count: number): boolean =>
    takesKey(verb) && count - EXTRA_OPERANDS > 1 && fitsAsWritten(count - EXTRA_OPERANDS);
  const fits = (count: number): boolean => fitsAsWritten(count) || fitsWithAddress(count);

  const lacksStore = fits(given.length + 1) && !(fits(given.length) && looksLikeStore(given[0] as string));
  const operands = lacksStore && process.env[STORE_VARIABLE] ? [`env:${STORE_VARIABLE}`, ...given] : given;
  if (!fits(operands.length)) {
    throw new UsageError(`${name} takes ${verb.operands}; ${STORE_VARIABLE} can stand for ${names[0]}`);
  }
  const agent = flags.text('agent');
  if (fitsAsWritten(operands.length)) {
    if (agent !== undefined) throw new UsageError('--agent goes with TYPE ID SCOPE');
    return { operands: operands as [string, ...string[]] };
  }
  const [store, type, id, scope, ...rest] = operands as [string, string, string, string, ...string[]];
  checkAgentId(agent ?? null);
  const named = { type, id, scope, ...(agent !== undefined && { agent }) };
  return { operands: [store, sessionKey(named), ...rest], named };
}
