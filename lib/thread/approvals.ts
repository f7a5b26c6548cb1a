// Where a thread's last turn stands, and the calls in it that wait for a person.
import { HarnessError } from '../errors.js';
import type { TurnStanding, TurnStatus, WaitingCall } from '../internal/protocol.js';
import type { JsonObject } from '../json.js';
import { isAnyCancelled, type ReadCancels } from './cancels.js';
import { askOfTail, askRules } from './questions.js';
import type { Thread, ThreadMessage } from './thread.js';

export interface PendingApproval {
  /** What to answer with. It is the tool call's id only the first time that the session uses that id. */
  id: string;
  toolCallId: string;
  tool: string;
  arguments: JsonObject;
}

/**
 * `notes` is the payload of the session's `turn` key. Without it, a call that has started looks only answered.
 * @internal
 */
export async function turnStatus(
  thread: Thread,
  notes: JsonObject | null,
  readCancels: ReadCancels,
): Promise<TurnStatus | { state: 'cancelled' }> {
  const { status, runIds } = await turnStanding(thread, notes);
  return (await isAnyCancelled(runIds, readCancels)) ? { state: 'cancelled' } : status;
}

/** @internal */
export function turnStanding(thread: Thread, notes: JsonObject | null): Promise<TurnStanding> {
  return askOfTail(thread, (window) => askRules({ status: { window, notes } }));
}

/** Whether a gated call waits for a person, or is approved and has not started. @internal */
export function hasCallsThatMayRun(status: TurnStatus | { state: 'cancelled' }): boolean {
  return status.state === 'waiting' || ('hasApproved' in status && status.hasApproved);
}

/** Whether a thread whose last message is this one has nothing unfinished, which saves reading more of it. @internal */
export function endsTurn(message: JsonObject): boolean {
  const window = { entries: [{ position: 0, message, recordedAt: '' }], isWhole: false };
  return askRules({ status: { window, notes: null } })?.status.state === 'finished';
}

/** The thread's newest prompt or answer. @internal */
export async function lastTurnBoundary(thread: Thread): Promise<ThreadMessage | undefined> {
  const { boundary } = await askOfTail(thread, ({ entries, isWhole }) => {
    const found = entries.findLast(({ message }) => message.type === 'user' || endsTurn(message));
    return found !== undefined || isWhole ? { boundary: found as ThreadMessage | undefined } : null;
  });
  return boundary;
}

/** @internal */
export function toApproval({ id, toolCallId, tool, arguments: args }: WaitingCall): PendingApproval {
  const approval = { id, toolCallId, tool, arguments: args };
  // In 0.0.0 the two ids are always the same, and its programs compare an approval with its three members.
  return Object.defineProperty(approval, 'toolCallId', { enumerable: id !== toolCallId });
}

/** @internal */
export async function pendingApprovalsIn(thread: Thread, readCancels: ReadCancels): Promise<PendingApproval[]> {
  const status = await turnStatus(thread, null, readCancels);
  if (status.state === 'parkedElsewhere') throw HarnessError.parkedElsewhere(status.id);
  return status.state === 'waiting' ? status.approvals.map(toApproval) : [];
}
