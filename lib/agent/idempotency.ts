// Finds the turn that a prompt has already started.
//
// The run that stores a prompt under an idempotency key has a digest of that key at the start of its id. The key is
// thereby stored in the same write as the prompt, and it goes when the prompt is removed.
import { createHash } from 'node:crypto';
import { HarnessError } from '../errors.js';
import { endsTurn } from '../thread/approvals.js';
import type { ThreadMessage } from '../thread/thread.js';
import type { TurnRequest } from './turn-request.js';

/** That leaves ten random digits, so a key that is used again after `clear()` still gets a new run id. */
const DIGEST_LENGTH = 14;

export function runIdPrefixOf({ session, prompt, idempotencyKey }: TurnRequest): string | undefined {
  if (idempotencyKey === undefined || prompt === '') return undefined;
  const digest = createHash('sha256').update(JSON.stringify([session.key(), idempotencyKey]));
  return `run_${digest.digest('hex').slice(0, DIGEST_LENGTH)}`;
}

/** The answer of the turn that has this request's key, or `unfinished` if that turn is the last and has none. */
export function findRepeatedTurn(
  entries: readonly ThreadMessage[],
  request: TurnRequest,
): ThreadMessage | 'unfinished' | undefined {
  const prefix = runIdPrefixOf(request);
  if (prefix === undefined) return undefined;
  const start = entries.findLastIndex(({ runId, message }) => message.type === 'user' && runId?.startsWith(prefix));
  if (start < 0) return undefined;
  // A server store keeps a lone surrogate as U+FFFD.
  if (String(entries[start]!.message.content).toWellFormed() !== request.prompt.toWellFormed()) {
    throw HarnessError.invalidArgument('this idempotencyKey has been used in the session for another prompt');
  }

  for (const entry of entries.slice(start + 1)) {
    if (entry.message.type === 'user') {
      throw HarnessError.turnConflict(request.session.key(), 'a later prompt ended it before it had an answer');
    }
    if (entry.message.type === 'assistant' && endsTurn(entry.message)) return entry;
  }
  return 'unfinished';
}
