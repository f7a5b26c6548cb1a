// Finds the turns that nobody is carrying on, and resumes them.
//
// A listing is out of date as soon as it is made, and other processes may be recovering too. So each session is
// judged again once its lock is held, and one whose lock is taken is left to whoever has it.
import { checkTypes } from '../admin/session-pages.js';
import { slotsOf, summariseSessions, type Summary } from '../admin/sessions.js';
import { codeOf } from '../describe.js';
import { HarnessError } from '../errors.js';
import type { PrismHarness } from '../harness.js';
import * as check from '../internal/arguments.js';
import * as wiring from '../internal/wiring.js';
import type { Session } from '../session/session.js';
import { statusUnderLock } from '../session/status.js';
import { hasCancelledParent } from './cancelled-parent.js';
import type { AgentResponse } from './response.js';

export interface RecoverOptions {
  /** How many turns run at once. The default is 4. */
  concurrency?: number;
  /** The application's participant types. They identify sessions that have stored only a digest of theirs. */
  types?: readonly string[];
}

export interface RecoverReport {
  /** Each of these turns has finished, or now waits for a person. */
  resumed: { key: string; session: Session; response: AgentResponse }[];
  /** `session` is null if it could not be opened. */
  failed: { key: string; session: Session | null; error: unknown }[];
}

/** @internal */
export interface Resumer {
  /** Resumes the turn if the session's lock is free and `isWanted` then says so. */
  resumeIf(session: Session, isWanted: () => Promise<boolean>): Promise<AgentResponse | null>;
  isDraining(): boolean;
}

/** Long enough for someone who is only looking at a lock to let go of it. @internal */
export const RECOVERY_WAIT_SECONDS = 0.05;

const RESUMABLE: readonly Summary['status'][] = ['answered', 'abandoned'];

/** @internal */
export async function recoverTurns(
  harness: PrismHarness,
  options: RecoverOptions,
  resumer: Resumer,
): Promise<RecoverReport> {
  wiring.part('harness', harness);
  check.knownOptions('options', options, ['concurrency', 'types']);
  const { concurrency = 4 } = options;
  if (!Number.isSafeInteger(concurrency) || concurrency < 1) {
    throw check.mustBe('concurrency', 'a whole number, 1 or more', concurrency);
  }
  const slots = slotsOf(harness.durableStore(), harness.ephemeralStore());
  const batches = summariseSessions(slots, {
    statuses: [...RESUMABLE, 'damaged'],
    selection: 'unfinishedThreads',
    types: checkTypes(options.types),
  });
  if (resumer.isDraining()) throw HarnessError.runtimeDraining();

  const report: RecoverReport = { resumed: [], failed: [] };
  const recoverOne = async (summary: Summary): Promise<void> => {
    const { key, address, problem, reader } = summary;
    let session: Session | null = null;
    let hasLock = false;
    const isStillResumable = async (): Promise<boolean> => {
      hasLock = true;
      const status = await statusUnderLock(reader.afresh());
      if (status === 'abandoned' && (await hasCancelledParent(slots, session!))) {
        await session!.cancel();
        return false;
      }
      return RESUMABLE.includes(status);
    };
    try {
      if (address === null && problem === undefined) throw unknownParticipant(key);
      session = address && harness.sessionAt(address);
      if (session === null || problem !== undefined) throw new HarnessError('unmappable_content', problem!);
      const response = await resumer.resumeIf(session, isStillResumable);
      if (response !== null) report.resumed.push({ key, session, response });
    } catch (error) {
      if (hasLock || codeOf(error) !== 'session_locked') report.failed.push({ key, session, error });
    }
  };

  const running = new Set<Promise<void>>();
  try {
    for await (const batch of batches) {
      for (const summary of batch) {
        if (running.size >= concurrency) await Promise.race(running);
        if (resumer.isDraining()) return report;
        const turn: Promise<void> = recoverOne(summary).finally(() => running.delete(turn));
        running.add(turn);
      }
    }
    return report;
  } finally {
    await Promise.all(running);
  }
}

function unknownParticipant(key: string): HarnessError {
  return HarnessError.invalidArgument(`nothing says whose session [${key}] is; give its participant's type in types`);
}
