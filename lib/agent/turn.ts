// Performs the effects that src/rules/turn/reducer/ asks for, one at a time, and tells it what came of each.
// The order of a turn's writes, which is what makes it safe, is decided there and not here.
import { codeOf } from '../describe.js';
import { HarnessError } from '../errors.js';
import { addon, type TurnReducer } from '../internal/addon.js';
import { verifySessionLocks } from '../internal/held-locks.js';
import { unwrap } from '../internal/outcome.js';
import type {
  Gate,
  ToolEnd,
  ToolRun,
  TurnEffect,
  TurnEvent,
  TurnFailure,
  TurnInput,
  TurnOutput,
} from '../internal/protocol.js';
import { stringify, type JsonObject } from '../json.js';
import type { ThreadMessage } from '../thread/thread.js';
import { readResponse } from './llm.js';
import type { RunReporter } from './run-reporter.js';
import type { AgentSetup } from './runtime-options.js';
import { Toolbox } from './toolbox.js';
import type { ToolPolicy } from './tools/policy.js';
import { shortenedText } from './tools/result-text.js';
import { readNotes, spendingOf, swapNotes } from './turn-notes.js';
import type { OpenedTurn } from './turn-opening.js';
import type { TurnRequest } from './turn-request.js';

export type Ending = Extract<TurnEffect, { do: 'park' | 'finish' }>;

type Work = Exclude<TurnEffect, { do: 'park' | 'finish' | 'fail' }>;

/** One `send`, under the session's lock. */
export class Turn {
  /** The names of the tools that were run, in order. */
  readonly toolCalls: string[] = [];
  readonly #setup: AgentSetup;
  readonly #request: TurnRequest;
  readonly #opened: OpenedTurn;
  readonly #reporter: RunReporter;
  readonly #policy: () => ToolPolicy | undefined;
  readonly #reducer: TurnReducer;
  /** The calls that have started, by index, until the reducer has been told of their end. */
  readonly #running = new Map<number, Promise<Extract<TurnEvent, { toolEnded: unknown }>>>();
  /** What this turn's tools have returned or thrown. */
  readonly #resultTexts = new Set<string>();
  /** The calls that ran and marked themselves as refused, by index, until they have been reported. */
  readonly #refusedCalls = new Set<number>();
  #toolbox = Toolbox.EMPTY;
  /** What the turn rejects with, if the reducer fails it for a call that was refused. */
  #refusal: unknown;

  constructor(
    setup: AgentSetup,
    request: TurnRequest,
    opened: OpenedTurn,
    reporter: RunReporter,
    policy: () => ToolPolicy | undefined,
  ) {
    this.#setup = setup;
    this.#request = request;
    this.#opened = opened;
    this.#reporter = reporter;
    this.#policy = policy;
    this.#reducer = new addon.TurnReducer(stringify({ ...opened.start, isObserved: reporter.wantsCalls }));
  }

  async run(): Promise<Ending> {
    let effect = this.#tell('began');
    try {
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
    const { ledger, budget, cancelReason } = this.#opened.context;
    const exhaustion = ledger.exhaustion(budget);
    const input: TurnInput = {
      event,
      spent: spendingOf(ledger),
      cancelReason: cancelReason === null ? null : String(cancelReason),
      exhaustion: exhaustion === null ? null : String(exhaustion),
    };
    const output = this.#reducer.handle(stringify(input));
    const { notices, effect }: TurnOutput = unwrap(output, this.#request.session.keyOfPart('turn'));
    for (const notice of notices) {
      const tool = this.#toolbox.find(notice.call.name);
      if (notice.is === 'made') this.#reporter.callMade(notice.call, tool);
      else this.#reporter.callEnded(notice, tool, this.#refusedCalls.delete(notice.call.index));
    }
    return effect;
  }

  async #perform(effect: Work): Promise<TurnEvent> {
    const { session } = this.#request;
    const { conversation } = this.#opened;
    switch (effect.do) {
      case 'append': {
        const added = await this.#append(effect);
        if (added === null) return 'refused';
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
        return { recalled: conversation.entries };
      case 'openTools':
        return this.#openTools();
      case 'askModel':
        return this.#askModel();
      case 'runTools':
        return this.#runTools(effect.calls);
    }
  }

  /** A tool that has run must get a result, so one that is too large for the store is recorded shortened. */
  async #append(effect: Extract<TurnEffect, { do: 'append' }>): Promise<ThreadMessage[] | null> {
    const { ifLast, rows } = effect;
    const marked = effect.marked || (effect.parks && this.#request.session.thread().isVisibleToPhp);
    const { conversation } = this.#opened;
    try {
      return await conversation.append(ifLast, rows, this.#opened.runId, marked);
    } catch (error) {
      if (codeOf(error) !== 'limit_exceeded' || this.#resultTexts.size === 0) throw error;
      const shorten = (_name: string, value: unknown): unknown =>
        typeof value === 'string' && this.#resultTexts.has(value) ? shortenedText(value) : value;
      const shortened = JSON.parse(stringify(rows), shorten) as JsonObject[];
      return conversation.append(ifLast, shortened, this.#opened.runId, marked);
    }
  }

  async #openTools(): Promise<TurnEvent> {
    const { mode, settings, offered } = this.#opened;
    const toolbox = await Toolbox.open(this.#setup, this.#request.session, mode, settings.tools);
    this.#toolbox = offered === null ? toolbox : toolbox.only(offered);
    return { toolsOpened: this.#toolbox.names };
  }

  async #askModel(): Promise<TurnEvent> {
    const { conversation, mode, settings, context } = this.#opened;
    const { client } = this.#setup;
    const { schema } = this.#request;
    const maxOutputTokens = context.budget.maxOutputTokensPerCall ?? null;
    this.#reporter.steps?.modelAsked();
    const response = await client({
      systemPrompt: mode.systemPrompt,
      messages: conversation.forModel(),
      tools: [...this.#toolbox.offered],
      provider: settings.provider,
      model: settings.model,
      providerOptions: mode.providerOptions ?? {},
      ...(maxOutputTokens === null ? undefined : { maxOutputTokens }),
      ...(schema === undefined ? undefined : { schema }),
    });
    context.ledger.recordSteps(1);
    context.ledger.recordCost(response?.costUsd ?? null);
    const modelAnswered = readResponse(response, (tool) => this.#gateOf(tool), schema !== undefined);
    this.#reporter.steps?.modelAnswered(modelAnswered.text, modelAnswered.additionalContent?.thinking);
    return { modelAnswered };
  }

  #gateOf(name: string): Gate {
    if (!this.#toolbox.isGated(name)) return 'none';
    const tool = this.#toolbox.find(name);
    return tool !== undefined && this.#policy()?.allows(tool) ? 'waived' : 'closed';
  }

  async #runTools(calls: ToolRun[]): Promise<TurnEvent> {
    if (calls.length > 0) verifySessionLocks();
    for (const call of calls) {
      const ended = this.#runTool(call).then((end) => ({ toolEnded: { index: call.index, end } }));
      this.#running.set(call.index, ended);
    }
    const first = await Promise.race(this.#running.values());
    this.#running.delete(first.toolEnded.index);
    return first;
  }

  async #runTool(call: ToolRun): Promise<ToolEnd> {
    // The policy may have been replaced since the model answered, and a revocation holds at once.
    const gate = call.isGated ? undefined : this.#gateOf(call.name);
    if (gate === 'closed') return 'revoked';
    if (gate !== 'none') this.#reporter.callAllowed(call, this.#toolbox.find(call.name));

    this.toolCalls.push(call.name);
    const { end, failure, isRefused } = await this.#toolbox.run(call);
    if (failure !== undefined) this.#refusal = failure;
    if (isRefused) this.#refusedCalls.add(call.index);
    if (typeof end === 'object') this.#resultTexts.add('returned' in end ? end.returned : end.threw);
    return end;
  }

  #errorFor(failure: TurnFailure): unknown {
    const key = this.#request.session.key();
    switch (failure.why) {
      case 'unknownTool':
        return this.#toolbox.notAvailable(failure);
      case 'modelFailed':
        return HarnessError.modelStepFailed(failure.finishReason);
      case 'thrown':
        return this.#refusal;
      case 'overtaken':
        return HarnessError.turnConflict(key, 'another worker has taken it on');
      case 'cleared':
        return HarnessError.turnConflict(key, 'its thread was cleared');
    }
  }
}
