// Performs the effects that src/rules/turn/reducer/ asks for, one at a time, and tells it what came of each.
// The order of a turn's writes, which is what makes it safe, is decided there and not here.
import { codeOf } from '../describe.js';
import { HarnessError } from '../errors.js';
import { addon, type TurnReducer } from '../internal/addon.js';
import { unwrap } from '../internal/outcome.js';
import type { TurnEffect, TurnEvent, TurnFailure, TurnInput, TurnOutput } from '../internal/protocol.js';
import { stringify, type JsonObject } from '../json.js';
import type { StateEdit } from '../session/run-state.js';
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
import type { Append, TurnWriter } from './turn-writer.js';

export type Ending = Extract<TurnEffect, { do: 'park' | 'finish' }>;

export type Finish = Extract<TurnEffect, { do: 'finish' }>;

type AppendEffect = Extract<TurnEffect, { do: 'append' }>;
type Work = Exclude<TurnEffect, { do: 'append' | 'park' | 'finish' | 'fail' }>;

/** Where to go back to if a deferred append is refused. */
interface Checkpoint {
  /** It has asked for the append, and has not been told that it was made. */
  reducer: TurnReducer;
  effect: AppendEffect;
  /** What the model has answered or thrown since. */
  answer?: Promise<TurnEvent>;
}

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
  readonly #writer: TurnWriter;
  readonly #calls: Calls;
  #reducer: TurnReducer;
  #afterEarlyWrite: Promise<TurnEffect> | undefined;
  #checkpoint: Checkpoint | undefined;
  /** An answer from before the turn went back to its checkpoint. It is paid for, so the model is not asked again. */
  #keptAnswer: Promise<TurnEvent> | undefined;

  constructor(parts: RunParts, writer: TurnWriter) {
    this.#parts = parts;
    this.#writer = writer;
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
    const writeFirst = async (): Promise<TurnEffect> => {
      const effect = this.#tell('began');
      if (effect.do !== 'append') return this.#tell(await this.#perform(effect as Work));
      // Whoever hears that a run has started may ask another process about it, so it must be recorded by then.
      return this.#append({ ...effect, mayDefer: effect.mayDefer && !this.#parts.reporter.wantsCalls });
    };
    this.#afterEarlyWrite = writeFirst();
    await Promise.allSettled([this.#afterEarlyWrite]);
  }

  /** `lastEdits` gives what may be written together with the answer. */
  async run(lastEdits: (finish: Finish) => StateEdit[] | undefined): Promise<Ending> {
    const writer = this.#writer;
    let effect: TurnEffect;
    try {
      effect = (await this.#afterEarlyWrite) ?? this.#tell('began');
      for (;;) {
        if (effect.do === 'append') {
          effect = await this.#append(effect);
        } else if ((effect.do === 'openTools' || effect.do === 'askModel') && !writer.isRefused) {
          effect = await this.#performBesideWrite(effect);
        } else if (!(await writer.flush(effect.do === 'finish' ? lastEdits(effect) : undefined))) {
          effect = await this.#goBack();
        } else if (effect.do === 'park' || effect.do === 'finish' || effect.do === 'fail') {
          break;
        } else {
          effect = this.#tell(await this.#perform(effect));
        }
      }
    } catch (error) {
      // The store may be what failed, and its second error must not hide the first.
      if (!(await writer.flush().catch(() => false))) this.#reducer = this.#checkpoint!.reducer;
      const last = this.#tell('threw');
      if (last.do === 'saveNotes') await this.#perform(last).catch(() => {});
      throw error;
    }

    if (effect.do === 'fail') throw this.#errorFor(effect.failure);
    return effect;
  }

  /** Makes the append, defers it, or joins it to the one that has been deferred. */
  async #append(effect: AppendEffect): Promise<TurnEffect> {
    const writer = this.#writer;
    const append = this.#appendOf(effect);
    if (writer.hasDeferred && !writer.canJoin(append) && !(await writer.flush())) return this.#goBack();
    if (!writer.hasDeferred) {
      if (!effect.mayDefer || !writer.mayDefer) return this.#tell(await this.#appendNow(append));
      this.#checkpoint = { reducer: this.#reducer.copy(), effect };
    }
    const entries = writer.defer(append);
    if (!effect.mayDefer && !(await writer.flush())) return this.#goBack();
    return this.#tell(writtenAs(entries));
  }

  /** These two effects need not wait for a deferred append. */
  async #performBesideWrite(effect: Work): Promise<TurnEffect> {
    if (!this.#writer.hasDeferred) return this.#tell(await this.#perform(effect));
    const performed = this.#perform(effect);
    const [outcome] = await Promise.allSettled([performed]);
    const isAbandoned = outcome.status === 'fulfilled' && outcome.value === 'modelAbandoned';
    if (effect.do === 'askModel' && !isAbandoned) this.#checkpoint!.answer = performed;

    try {
      return this.#tell(await performed);
    } catch (error) {
      // A result must be stored even if the model then fails, or its answer is unusable.
      if (await this.#writer.flush()) throw error;
      return this.#goBack();
    }
  }

  /** The deferred append was refused, so it is made again as if it had never been deferred. */
  async #goBack(): Promise<TurnEffect> {
    const { reducer, effect, answer } = this.#checkpoint!;
    this.#writer.takeBack();
    this.#reducer = reducer;
    this.#keptAnswer = answer;
    return this.#tell(await this.#appendNow(this.#appendOf(effect)));
  }

  #tell(event: TurnEvent): TurnEffect {
    const { ledger, budget } = this.#parts.opened.context;
    const { stop } = this.#parts.stopper;
    if (stop?.why === 'failure' && event !== 'threw') throw stop.error;
    const cancelReason = this.#cancelReason();
    // The ledger has counted a kept answer already.
    const exhaustion = this.#keptAnswer ? null : ledger.exhaustion(budget);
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
      case 'askModel': {
        const kept = this.#keptAnswer;
        this.#keptAnswer = undefined;
        return kept ?? askModel(this.#parts, this.#calls, this.#writer);
      }
      case 'runTools':
        return this.#calls.run(effect.calls);
    }
  }

  #appendOf({ ifLast, rows, marked, parks }: AppendEffect): Append {
    return { ifLast, rows, marked: marked || (parks && this.#parts.session.thread().isVisibleToPhp) };
  }

  async #appendNow(append: Append): Promise<TurnEvent> {
    const added = await this.#appendWithinLimit(append);
    return added === null ? 'refused' : writtenAs(added);
  }

  /** A tool that has run must get a result, so one that is too large for the store is recorded shortened. */
  async #appendWithinLimit(append: Append): Promise<ThreadMessage[] | null> {
    try {
      return await this.#writer.append(append);
    } catch (error) {
      if (codeOf(error) !== 'limit_exceeded' || this.#calls.resultTexts.size === 0) throw error;
      const shorten = (_name: string, value: unknown): unknown =>
        typeof value === 'string' && this.#calls.resultTexts.has(value) ? shortenedText(value) : value;
      return this.#writer.append({ ...append, rows: JSON.parse(stringify(append.rows), shorten) as JsonObject[] });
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

function writtenAs(entries: ThreadMessage[]): TurnEvent {
  return { written: entries.map(({ position, runId, recordedAt }) => ({ position, runId, recordedAt })) };
}
