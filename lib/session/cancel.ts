// Which runs `session.cancel()` lists as cancelled.
import { lastTurnBoundary, turnStanding } from '../thread/approvals.js';
import type { Thread } from '../thread/thread.js';
import { isOfEarlierTurn, type RunState } from './run-state.js';

/** `ok` if a turn was running, waiting or unfinished, and `no-turn` if the session has no run and no message. */
export type CancelOutcome = 'ok' | 'not-running' | 'no-turn';

/**
 * The runs of the unfinished turn, or none if that turn has failed or reached a limit.
 *
 * The session's state names the last run, but may be in another process's memory. The thread names the runs that have
 * stored a prompt or a step, but not one that has only just begun. So both are used.
 * @internal
 */
export async function runsToCancel(lastRun: RunState | null, thread: Thread): Promise<string[]> {
  const { status, runIds } = await turnStanding(thread, null);
  if (lastRun === null) return runIds;

  const isInThread = runIds.includes(lastRun.id);
  if (lastRun.status !== 'running') return isInThread && status.state === 'unfinished' ? [] : runIds;
  if (isInThread || isOfEarlierTurn(lastRun, await lastTurnBoundary(thread))) return runIds;
  return [lastRun.id, ...runIds];
}
