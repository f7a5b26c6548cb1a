// Whether a session's run is alive. The run record alone cannot say: a crash leaves it `running`, and
// where the ephemeral slot is in memory there is none.
import type { JsonObject } from '../json.js';
import { endsTurn } from '../thread/approvals.js';
import { isAnyCancelled, type ReadCancels } from '../thread/cancels.js';
import type { ThreadEntry, TurnStanding } from '../internal/protocol.js';
import { runEndIn, type RunEnd } from './run-ends.js';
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

/** A session's newest entry and the record of its last run. @internal */
export interface Latest {
  last: ThreadEntry | undefined;
  run: JsonObject | undefined;
}

/** @internal */
export interface StatusSources {
  readLatest(): Promise<Latest>;
  isLocked(): Promise<boolean>;
  /** Reads the notes, and then the end of the thread. */
  readStanding(): Promise<TurnStanding>;
  readCancels: ReadCancels;
}

/** @internal */
export async function statusOf(latest: Latest, sources: StatusSources): Promise<SessionStatus> {
  const { last, run } = latest;
  if ((last === undefined || endsTurn(last.message)) && run?.status !== 'running') return statusOfEnded(run);

  if (await sources.isLocked()) return 'working';
  const standing = await sources.readStanding();
  const cancels = standing.runIds.length > 0 ? await sources.readCancels() : null;
  if (await isAnyCancelled(standing.runIds, async () => cancels)) return 'idle';
  const status = statusWithNoWorker(latest, standing, runEndIn(cancels));
  if (status !== 'abandoned') return status;

  // The run may have ended well between the first reading and the look at its lock.
  const again = await sources.readLatest();
  return JSON.stringify(again) === JSON.stringify(latest) ? 'abandoned' : statusOf(again, sources);
}

function statusWithNoWorker(
  { last, run }: Latest,
  { status: turn, runIds }: TurnStanding,
  notedEnd: RunEnd | null,
): SessionStatus {
  // A parked run's record says `running` until it is resumed, so here the thread decides.
  if (turn.state === 'waiting' || turn.state === 'parkedElsewhere') return 'waiting';
  if (turn.state === 'answered') return 'answered';

  const isRunning = run?.status === 'running';
  if (turn.state === 'finished') {
    // A JavaScript run stores its prompt first, so its turn has been answered or removed, or never began. Any other
    // run may have died with nothing stored, unless another host has stored an answer since it started.
    const isOver = !isRunning || isJavaScriptRun(run) || isLater(last?.recorded_at, run.started_at);
    return isOver ? statusOfEnded(run) : 'abandoned';
  }

  // A call that has started needs its result, however the last run ended.
  if (turn.hasStarted) return 'abandoned';
  if (notedEnd?.runIds.includes(runIds.at(-1)!)) {
    const hasLaterRun = isRunning && !notedEnd.runIds.includes(String(run.id));
    if (!hasLaterRun) return notedEnd.failure === null ? 'idle' : 'failed';
  }
  if (isRunning) return 'abandoned';

  // The run said how it ended, or the application recorded this message outside any run.
  if (!last?.run_id || run?.id === last.run_id) return statusOfEnded(run);
  // A resume may fail before it stores anything. A run that ended before this message was another turn's.
  if (run?.status === 'failed' && !isLater(last.recorded_at, run.finished_at)) return 'failed';
  return 'abandoned';
}

function statusOfEnded(run: JsonObject | undefined): SessionStatus {
  return run?.status === 'failed' ? 'failed' : 'idle';
}

/** False if either is not a time. */
function isLater(time: unknown, than: unknown): boolean {
  return Date.parse(String(time)) > Date.parse(String(than));
}

/** The status that a session would have if the caller did not hold its lock. @internal */
export async function statusUnderLock(sources: StatusSources): Promise<SessionStatus> {
  return statusOf(await sources.readLatest(), {
    readLatest: () => sources.readLatest(),
    readStanding: () => sources.readStanding(),
    readCancels: sources.readCancels,
    isLocked: async () => false,
  });
}

/** Why the last run of a `failed` session threw. @internal */
export async function failureOf({ run }: Latest, sources: StatusSources): Promise<string | undefined> {
  const failure = run?.status === 'failed' ? run.failure : runEndIn(await sources.readCancels())?.failure;
  return typeof failure === 'string' ? failure : undefined;
}
