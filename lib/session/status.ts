// Whether a session's run is alive. The run record alone cannot say: a crash leaves it `running`, and
// where the ephemeral slot is in memory there is none.
import type { JsonObject } from '../json.js';
import { endsTurn, turnStatus } from '../thread/approvals.js';
import type { ReadCancels } from '../thread/cancels.js';
import type { Thread } from '../thread/thread.js';
import type { ThreadEntry } from '../internal/protocol.js';

/** @internal */
export const STATUSES: readonly SessionStatus[] = ['idle', 'working', 'waiting', 'answered', 'abandoned', 'failed'];

/**
 * - `idle`: no turn is unfinished, or it was cancelled.
 * - `working`: a turn is unfinished, and its lock is held.
 * - `waiting`: a tool call needs a person's approval.
 * - `answered`: the approvals are answered, and nobody has resumed the turn.
 * - `abandoned`: a turn is unfinished, and nobody holds its lock.
 * - `failed`: the last run threw.
 */
export type SessionStatus = 'idle' | 'working' | 'waiting' | 'answered' | 'abandoned' | 'failed';

/** @internal */
export interface Traces {
  last: ThreadEntry | undefined;
  run: JsonObject | undefined;
}

/** @internal */
export interface StatusSources {
  readTraces(): Promise<Traces>;
  isLocked(): Promise<boolean>;
  thread(): Thread;
  readNotes(): Promise<JsonObject | null>;
  readCancels: ReadCancels;
}

/** @internal */
export async function statusOf(traces: Traces, sources: StatusSources): Promise<SessionStatus> {
  const { last, run } = traces;
  const atRest = run?.status === 'failed' ? 'failed' : 'idle';
  if ((last === undefined || endsTurn(last.message)) && run?.status !== 'running') return atRest;

  if (await sources.isLocked()) return 'working';
  const turn = await turnStatus(sources.thread(), await sources.readNotes(), sources.readCancels);
  if (turn.state === 'cancelled') return 'idle';
  // A parked run stays `running` until it is resumed.
  if (turn.state === 'waiting' || turn.state === 'parkedElsewhere') return 'waiting';
  if (turn.state === 'answered') return 'answered';
  const hasStartedCall = turn.state === 'unfinished' && turn.hasStarted;
  if (run?.status !== 'running' && !hasStartedCall) {
    if (turn.state === 'finished') return atRest;
    // The run said how it ended, or the application recorded this message outside any run.
    if (!last?.run_id || run?.id === last.run_id || atRest === 'failed') return atRest;
  }
  // The run may have ended well between the first reading and the look at its lock.
  const again = await sources.readTraces();
  return JSON.stringify(again) === JSON.stringify(traces) ? 'abandoned' : statusOf(again, sources);
}
