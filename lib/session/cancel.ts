// Which runs `session.cancel()` lists as cancelled.
import type { TurnStanding } from '../internal/protocol.js';
import type { RunState } from './session.js';

/** `ok` if a turn was running, waiting or unfinished, and `no-turn` if the session has no run and no message. */
export type CancelOutcome = 'ok' | 'not-running' | 'no-turn';

/**
 * The session's state names the run, but may be in another process's memory. The thread names the runs that have
 * stored something, but not one that has only just begun. So both are used.
 * @internal
 */
export function runsToCancel(run: RunState | null, { status, runIds }: TurnStanding, wanted?: string): string[] {
  const running = run?.status === 'running' ? [run.id] : [];
  const hasEnded = run !== null && running.length === 0 && runIds.includes(run.id) && status.state === 'unfinished';
  const ids = [...new Set([...running, ...(hasEnded ? [] : runIds)])];
  return wanted === undefined || ids.includes(wanted) ? ids : [];
}
