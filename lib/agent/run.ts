// One run, under its session's lock: what is recorded and announced before and after its turn.
import { codeOf, messageOf } from '../describe.js';
import { HarnessError } from '../errors.js';
import { isJsonObject, type JsonObject, type JsonValue } from '../json.js';
import { toApproval } from '../thread/approvals.js';
import { recordDecisions } from './approvals.js';
import type { AgentResponse } from './response.js';
import { RunReporter } from './run-reporter.js';
import type { AgentSetup } from './runtime-options.js';
import { schemaName, schemaProblems } from './structured.js';
import type { ToolPolicy } from './tools/policy.js';
import { Turn, type Ending } from './turn.js';
import { setTurnContext } from './turn-context.js';
import { openTurn, type OpenedTurn } from './turn-opening.js';
import type { TurnRequest } from './turn-request.js';

export class Run {
  readonly #request: TurnRequest;
  readonly #opened: OpenedTurn;
  readonly #reporter: RunReporter;
  readonly #turn: Turn;

  /** `policy` gives the tool policy as it is at that moment, if the runtime has ever been given one. */
  static async perform(
    setup: AgentSetup,
    request: TurnRequest,
    policy: () => ToolPolicy | undefined,
  ): Promise<AgentResponse> {
    const { session, decisions } = request;
    if (decisions !== undefined) await recordDecisions(session, decisions);
    const opened = await openTurn(setup, request);
    const reporter = new RunReporter(setup, request, opened, policy);
    if (opened.answer === undefined) return new Run(setup, request, opened, reporter, policy).#perform();

    // A resume may be retried, or race another. It then finds the turn over, and takes no step of its own.
    reporter.decisionsRecorded();
    const { runId, answer } = opened;
    const text = typeof answer.content === 'string' ? answer.content : '';
    const response = { runId, text, steps: 0, toolCalls: [], finishReason: 'stop' };
    return { ...response, pendingApprovals: [], stoppedBecause: null, ...documentIn(answer, request.schema) };
  }

  private constructor(
    setup: AgentSetup,
    request: TurnRequest,
    opened: OpenedTurn,
    reporter: RunReporter,
    policy: () => ToolPolicy | undefined,
  ) {
    this.#request = request;
    this.#opened = opened;
    this.#reporter = reporter;
    this.#turn = new Turn(setup, request, opened, reporter, policy);
  }

  async #perform(): Promise<AgentResponse> {
    const { session } = this.#request;
    const { runId, context, settings } = this.#opened;
    setTurnContext(context);

    await session.beginRun(runId, settings.mode, settings.provider, settings.model);
    this.#reporter.decisionsRecorded();
    this.#reporter.runStarted(settings);
    try {
      return await this.#finish(await this.#turn.run());
    } catch (error) {
      // The message of a refused document quotes it, and neither the run's record nor an event may hold content.
      const failure = error instanceof HarnessError && error.document !== undefined ? error.code : messageOf(error);
      if (codeOf(error) === 'model_step_failed') this.#reporter.steps?.modelFailed();
      // The store may be what failed, and its second error must not hide the first.
      await Promise.allSettled([session.failRun(runId, failure), this.#saveLastSeq()]);
      this.#reporter.runFailed(failure);
      throw error;
    }
  }

  async #finish(ending: Ending): Promise<AgentResponse> {
    const { session, schema } = this.#request;
    const { runId, context, conversation } = this.#opened;
    const { toolCalls } = this.#turn;
    const { steps } = this.#reporter;
    const response = { runId, steps: context.ledger.steps, toolCalls, text: ending.text };

    if (ending.do === 'park') {
      steps?.parked(ending.approvals);
      steps?.finishStep();
      await this.#saveLastSeq();
      const pendingApprovals = ending.approvals.map(toApproval);
      return { ...response, finishReason: 'awaiting_approval', pendingApprovals, stoppedBecause: null };
    }

    steps?.finishStep();
    const { finishReason, stoppedBecause } = ending;
    const document = stoppedBecause === null ? documentIn(conversation.entries.at(-1)!.message, schema) : undefined;
    await Promise.all([session.completeRun(runId, finishReason, toolCalls), this.#saveLastSeq()]);
    this.#reporter.runFinished(finishReason, toolCalls);
    return { ...response, finishReason, pendingApprovals: [], stoppedBecause, ...document };
  }

  /** A streamed decision goes on counting from it. */
  async #saveLastSeq(): Promise<void> {
    const { steps } = this.#reporter;
    if (steps !== undefined) await this.#request.session.rememberStepSeq(this.#opened.runId, steps.lastSeq);
  }
}

/** The checked document of a stored answer, if the caller asked for one. */
function documentIn(
  answer: JsonObject,
  schema: Readonly<JsonObject> | undefined,
): { structured: JsonValue } | undefined {
  if (schema === undefined) return undefined;
  const text = String(answer.content ?? '');
  const structured = isJsonObject(answer.additional_content) ? (answer.additional_content.structured ?? null) : null;
  if (structured === null) throw HarnessError.structuredUnreadable(text);

  const problems = schemaProblems(schema, structured, schemaName(schema));
  if (problems.length > 0) throw HarnessError.structuredSchemaViolation(text, problems);
  return { structured };
}
