// Performs the effects that src/rules/turn/reducer/ asks for, one at a time, and tells it what came of each.
// The order of a turn's writes, which is what makes it safe, is decided there and not here.
import { codeOf } from '../describe.js';
import { HarnessError } from '../errors.js';
import { addon, type TurnReducer } from '../internal/addon.js';
import { unwrap } from '../internal/outcome.js';
import type { TurnEffect, TurnEvent, TurnFailure, TurnInput, TurnOutput } from '../internal/protocol.js';
import { stringify, type JsonObject } from '../json.js';
import type { Session } from '../session/session.js';
import type { ThreadMessage } from '../thread/thread.js';
import { askModel } from './ask-model.js';
import { Calls } from './calls.js';
import type { TurnObserver } from './observer.js';
import type { RunReporter } from './run-reporter.js';
import type { AgentSetup } from './runtime-options.js';
import type { Stopper } from './stopper.js';
import type { ToolPolicy } from './tools/policy.js';
import { shortenedText } from './tools/result-text.js';
import { readNotes, spendingOf, swapNotes } from './turn-notes.js';
import type { OpenedTurn } from './turn-opening.js';

export type Ending = Extract<TurnEffect, { do: 'park' | 'finish' }>;

type Work = Exclude<TurnEffect, { do: 'park' | 'finish' | 'fail' }>;

/** Everything that one run is made of. */
export interface RunParts {
  setup: AgentSetup;
  session: Session;
  opened: OpenedTurn;
  reporter: RunReporter;
  stopper: Stopper;
  /** @internal */
  observer: TurnObserver | undefined;
  /** The tool policy as it is at that moment, if the runtime has ever been given one. */
  policy(): ToolPolicy | undefined;
}

/** The part of a turn that one run performs, under the session's lock. */
export class Turn {
  readonly #parts: RunParts;
  readonly #reducer: TurnReducer;
  readonly #calls: Calls;
  #earlyWrite: Promise<TurnEvent> | undefined;

  constructor(parts: RunParts) {
    this.#parts = parts;
    this.#calls = new Calls(parts);
    this.#reducer = new addon.TurnReducer(stringify({ ...parts.opened.start, isObserved: parts.reporter.wantsCalls }));
  }

  /** The names of the tools that were run, in order. */
  get toolCalls(): string[] {
    return this.#calls.names;
  }

  /**
   * Makes the first write of a turn that starts afresh, which is its prompt or its terms. That calls none of the
   * application's code, so it need not wait for the run to be recorded. If it fails, `run` rejects.
   */
  async writeEarly(): Promise<void> {
    if (!this.#parts.opened.startsAfresh) return;
    this.#earlyWrite = this.#perform(this.#tell('began') as Work);
    await Promise.allSettled([this.#earlyWrite]);
  }

  async run(): Promise<Ending> {
    let effect: TurnEffect;
    try {
      effect = this.#tell((await this.#earlyWrite) ?? 'began');
      while (effect.do !== 'park' && effect.do !== 'finish' && effect.do !== 'fail') {
        effect = this.#tell(await this.#perform(effect));
      }
    } catch (error) {
      // The store may be what failed, and its second error must not hide the first.
      const last = this.#tell('threw');
      if (last.do === 'saveNotes') await this.#perform(last).catch(() => {});
      throw error;
    }

    if (effect.do === 'fail') throw this.#errorFor(effect.failure);
    return effect;
  }

  #tell(event: TurnEvent): TurnEffect {
    const { ledger, budget } = this.#parts.opened.context;
    const { stop } = this.#parts.stopper;
    if (stop?.why === 'failure' && event !== 'threw') throw stop.error;
    const cancelReason = this.#cancelReason();
    const exhaustion = ledger.exhaustion(budget);
    const input: TurnInput = {
      event,
      spent: spendingOf(ledger),
      cancelReason: cancelReason === null ? null : String(cancelReason),
      exhaustion: exhaustion === null ? null : String(exhaustion),
      isPaused: stop?.why === 'drain',
    };
    const output = this.#reducer.handle(stringify(input));
    const { notices, effect }: TurnOutput = unwrap(output, this.#parts.session.keyOfPart('turn'));
    for (const notice of notices) this.#calls.report(notice);
    return effect;
  }

  /** Why no further call may start. To the reducer, a cancel and a time limit are alike. */
  #cancelReason(): string | null {
    const { stop } = this.#parts.stopper;
    if (stop?.why === 'cancel') return 'cancelled';
    if (stop?.why === 'limit') return stop.reason;
    return this.#parts.opened.context.cancelReason;
  }

  async #perform(effect: Work): Promise<TurnEvent> {
    const { session } = this.#parts;
    const { conversation } = this.#parts.opened;
    switch (effect.do) {
      case 'append': {
        const added = await this.#append(effect);
        if (added === null) return 'refused';
        if (this.#parts.opened.hasIdempotencyKey && added[0]!.runId === null) {
          throw HarnessError.storeRefused('an idempotencyKey needs the run_id column of harness_thread_messages');
        }
        return {
          written: added.map((entry) => ({
            position: entry.position,
            runId: entry.runId,
            recordedAt: entry.recordedAt,
          })),
        };
      }
      case 'saveNotes':
        return (await swapNotes(session, effect.ifRevision, effect.notes)) ? { written: [] } : 'refused';
      case 'showStandIn':
        return (await session.thread().noteStart(effect.ifLast, effect.result)) ? { written: [] } : 'refused';
      case 'read': {
        const notes = effect.withNotes ? await readNotes(session) : null;
        return { read: { notes, added: await conversation.readAfter(effect.after) } };
      }
      case 'recall':
        return { recalled: await conversation.recall() };
      case 'openTools':
        return this.#calls.openTools();
      case 'askModel':
        return askModel(this.#parts, this.#calls);
      case 'runTools':
        return this.#calls.run(effect.calls);
    }
  }

  /** A tool that has run must get a result, so one that is too large for the store is recorded shortened. */
  async #append(effect: Extract<TurnEffect, { do: 'append' }>): Promise<ThreadMessage[] | null> {
    const { ifLast, rows } = effect;
    const marked = effect.marked || (effect.parks && this.#parts.session.thread().isVisibleToPhp);
    const { conversation, runId, continuesAfterSeq } = this.#parts.opened;
    // Two workers may both continue a parked run under its id. Any other run's id is new.
    const options = { marked, isSoleWriter: continuesAfterSeq === undefined };
    try {
      return await conversation.append(ifLast, rows, runId, options);
    } catch (error) {
      if (codeOf(error) !== 'limit_exceeded' || this.#calls.resultTexts.size === 0) throw error;
      const shorten = (_name: string, value: unknown): unknown =>
        typeof value === 'string' && this.#calls.resultTexts.has(value) ? shortenedText(value) : value;
      const shortened = JSON.parse(stringify(rows), shorten) as JsonObject[];
      return conversation.append(ifLast, shortened, runId, options);
    }
  }

  #errorFor(failure: TurnFailure): unknown {
    const key = this.#parts.session.key();
    switch (failure.why) {
      case 'unknownTool':
        return this.#calls.toolbox.notAvailable(failure);
      case 'modelFailed':
        return HarnessError.modelStepFailed(failure.finishReason);
      case 'thrown':
        return this.#calls.refusal;
      case 'paused':
        return HarnessError.runtimeDraining();
      case 'overtaken':
        return HarnessError.turnConflict(key, 'another worker has taken it on');
      case 'cleared':
        return HarnessError.turnConflict(key, 'its thread was cleared or truncated');
    }
  }
}
