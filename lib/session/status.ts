// Whether a session's run is alive. The run record alone cannot say: a crash leaves it `running`, and
// where the ephemeral slot is in memory there is none.
import type { JsonObject } from '../json.js';
import { endsTurn } from '../thread/approvals.js';
import { isAnyCancelled, type ReadCancels } from '../thread/cancels.js';
import type { ThreadEntry, TurnStanding } from '../internal/protocol.js';
import { runEndIn } from './run-ends.js';
import { isJavaScriptRun } from './run-state.js';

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
  /** Reads the notes, and then the end of the thread. */
  readStanding(): Promise<TurnStanding>;
  readCancels: ReadCancels;
}

/** @internal */
export async function statusOf(traces: Traces, sources: StatusSources): Promise<SessionStatus> {
  const { last, run } = traces;
  const atRest = run?.status === 'failed' ? 'failed' : 'idle';
  if ((last === undefined || endsTurn(last.message)) && run?.status !== 'running') return atRest;

  if (await sources.isLocked()) return 'working';
  const { status: turn, runIds } = await sources.readStanding();
  const cancels = runIds.length > 0 ? await sources.readCancels() : null;
  if (await isAnyCancelled(runIds, async () => cancels)) return 'idle';
  // A parked run stays `running` until it is resumed.
  if (turn.state === 'waiting' || turn.state === 'parkedElsewhere') return 'waiting';
  if (turn.state === 'answered') return 'answered';
  // A JavaScript run stores its prompt first. If the thread has no unfinished turn, that turn was removed or never began.
  if (turn.state === 'finished' && isJavaScriptRun(run)) return atRest;
  // It also stays so in one process's memory when another process gives the answer.
  if (turn.state === 'finished' && Date.parse(last?.recorded_at ?? '') > Date.parse(String(run?.started_at))) {
    return atRest;
  }

  const hasStartedCall = turn.state === 'unfinished' && turn.hasStarted;
  const end = runEndIn(cancels);
  if (end?.runIds.includes(runIds.at(-1)!) && !hasStartedCall) {
    const hasLaterRun = run?.status === 'running' && !end.runIds.includes(String(run.id));
    if (!hasLaterRun) return end.failure === null ? 'idle' : 'failed';
  }
  if (run?.status !== 'running' && !hasStartedCall) {
    if (turn.state === 'finished') return atRest;
    // The run said how it ended, or the application recorded this message outside any run.
    if (!last?.run_id || run?.id === last.run_id) return atRest;
    // A resume may fail before it stores anything. A run that ended before this message was another turn's.
    if (atRest === 'failed' && !(Date.parse(last.recorded_at ?? '') > Date.parse(String(run?.finished_at))))
      return atRest;
  }
  // The run may have ended well between the first reading and the look at its lock.
  const again = await sources.readTraces();
  return JSON.stringify(again) === JSON.stringify(traces) ? 'abandoned' : statusOf(again, sources);
}

/** The status that a session would have if the caller did not hold its lock. @internal */
export async function statusUnderLock(sources: StatusSources): Promise<SessionStatus> {
  return statusOf(await sources.readTraces(), {
    readTraces: () => sources.readTraces(),
    readStanding: () => sources.readStanding(),
    readCancels: sources.readCancels,
    isLocked: async () => false,
  });
}

/** Why the last run of a `failed` session threw. @internal */
export async function failureOf({ run }: Traces, sources: StatusSources): Promise<string | undefined> {
  const failure = run?.status === 'failed' ? run.failure : runEndIn(await sources.readCancels())?.failure;
  return typeof failure === 'string' ? failure : undefined;
}
