// Finds the turn that a prompt has already started.
//
// The run that stores a prompt under an idempotency key has a digest of that key at the start of its id. The key is
// thereby stored in the same write as the prompt, and it goes when the prompt is removed.
//
// A turn with a window or a summary reads only the thread's end. For the rest, the session keeps `prompt_digests`: five
// characters for each prompt up to some entry. A key that is not among them is new. One that is sends the turn back
// through the thread. Only the thread proves a repeat, so the digests can be lost or out of date without harm.
import { createHash } from 'node:crypto';
import { codeOf } from '../describe.js';
import { HarnessError } from '../errors.js';
import { endsTurn } from '../thread/approvals.js';
import { endsAt, type DerivedText } from '../thread/derived.js';
import type { Thread, ThreadMessage } from '../thread/thread.js';
import type { Conversation } from './conversation.js';
import type { TurnRequest } from './turn-request.js';

/** A run id has 24 digits. The other ten are random, so a key that is used again after `clear()` still gets a new run id. */
const DIGEST_LENGTH = 14;

/** The digests are brought up to date once this many entries follow them. */
const MAX_UNCOVERED = 48;

/** The digests leave out this many of the newest entries, so that editing a recent prompt does not discard them. */
const MIN_UNCOVERED = 16;

export function runIdPrefixOf({ session, prompt, idempotencyKey }: TurnRequest): string | undefined {
  if (idempotencyKey === undefined || prompt === '') return undefined;
  const digest = createHash('sha256').update(JSON.stringify([session.key(), idempotencyKey]));
  return `run_${digest.digest('hex').slice(0, DIGEST_LENGTH)}`;
}

/** The answer of the turn that has this request's key, or `unfinished` if that turn is the last and has none. */
export async function findRepeatedTurn(
  conversation: Conversation,
  digests: DerivedText | null,
  request: TurnRequest,
): Promise<ThreadMessage | 'unfinished' | undefined> {
  const prefix = runIdPrefixOf(request);
  if (prefix === undefined) return undefined;
  const findPrompt = (): number =>
    conversation.entries.findLastIndex(({ runId, message }) => message.type === 'user' && runId?.startsWith(prefix));

  let start = findPrompt();
  if (start < 0 && !conversation.isWhole) {
    const mayBeOlder = (await currentDigests(request.session.thread(), digests)).includes(shortDigest(prefix));
    if (!mayBeOlder) return undefined;
  }
  while (start < 0 && !conversation.isWhole) {
    await conversation.readOlder();
    start = findPrompt();
  }
  if (start < 0) return undefined;

  const { entries } = conversation;
  // A server store keeps a lone surrogate as U+FFFD.
  if (String(entries[start]!.message.content).toWellFormed() !== request.prompt.toWellFormed()) {
    throw HarnessError.invalidArgument('this idempotencyKey has been used in the session for another prompt');
  }

  // The application may record a user message while the run is going. If the run wrote after it, it ended nothing.
  const later = entries.slice(start + 1);
  const lastOfRun = later.findLastIndex(({ runId }) => runId === entries[start]!.runId);
  for (const [index, entry] of later.entries()) {
    if (entry.message.type === 'user' && index > lastOfRun) {
      throw HarnessError.turnConflict(request.session.key(), 'a later prompt ended it before it had an answer');
    }
    if (entry.message.type === 'assistant' && endsTurn(entry.message)) return entry;
  }
  return 'unfinished';
}

/** The digests of all the thread's prompts. The whole thread is read only if the stored ones are missing or stale. */
async function currentDigests(thread: Thread, stored: DerivedText | null): Promise<string> {
  const uncovered = await thread.messages(stored === null ? {} : { after: stored.through - 1 });
  if (stored !== null && !endsAt(stored, uncovered.shift())) return currentDigests(thread, null);

  const covered = stored?.text ?? '';
  if (uncovered.length > MAX_UNCOVERED) {
    const older = uncovered.slice(0, -MIN_UNCOVERED);
    try {
      await thread.storeDerived('prompt_digests', covered + digestsOf(older), older.at(-1)!);
    } catch (error) {
      // The digests only save reading, so damage to the key that holds them need not stop the turn.
      if (codeOf(error) !== 'unmappable_content') throw error;
    }
  }
  return covered + digestsOf(uncovered);
}

/** A run id does not show whether it was made from a key, so every prompt's is taken. */
function digestsOf(entries: readonly ThreadMessage[]): string {
  const prompts = entries.filter(({ runId, message }) => message.type === 'user' && runId?.startsWith('run_'));
  return prompts.map(({ runId }) => shortDigest(runId!)).join('');
}

/** The first 30 bits of a run id, in base64. */
function shortDigest(runId: string): string {
  const hex = runId.slice('run_'.length, 'run_'.length + 8);
  return Buffer.from(hex, 'hex').toString('base64url').slice(0, 5);
}
