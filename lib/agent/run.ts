// One run, under its session's lock: what is recorded and announced before and after its turn.
import { codeOf, messageOf } from '../describe.js';
import { HarnessError } from '../errors.js';
import { isJsonObject, type JsonObject, type JsonValue } from '../json.js';
import { noteRunEnd } from '../session/run-ends.js';
import { completion, lastSeqEdit, type StateEdit } from '../session/run-state.js';
import { toApproval } from '../thread/approvals.js';
import { storeDecisions } from './approvals.js';
import { spendingIn, type AgentResponse } from './response.js';
import { RunReporter } from './run-reporter.js';
import type { AgentSetup } from './runtime-options.js';
import { Stopper } from './stopper.js';
import { schemaName, schemaProblems } from './structured.js';
import { Turn, type Ending, type Finish, type RunParts } from './turn.js';
import { setTurnContext } from './turn-context.js';
import { openTurn, type FinishedTurn } from './turn-opening.js';
import type { TurnRequest } from './turn-request.js';
import { TurnWriter } from './turn-writer.js';

/** Null if the request is optional and the turn cannot go on. `drain` tells the run to stop where it can be resumed. */
export async function performRun(
  setup: AgentSetup,
  request: TurnRequest,
  policy: RunParts['policy'],
  drain: AbortSignal,
): Promise<AgentResponse | null> {
  const { session, decisions, observer } = request;
  if (request.onlyIf && !(await request.onlyIf())) return null;
  if (decisions !== undefined) await storeDecisions(session, decisions);
  const opened = await openTurn(setup, request);
  if (opened === null) return null;
  const reporter = new RunReporter(setup, request, opened, policy);
  if (opened.answer !== undefined) return repeatAnswer(opened, request, reporter);

  observer?.runStarted(opened.runId, opened.settings);
  const stopper = new Stopper(session, opened, request.signal, drain);
  let run: Run | undefined;
  try {
    run = new Run({ setup, session, opened, reporter, stopper, observer, policy });
    return await run.perform();
  } finally {
    run?.close();
    stopper.close();
  }
}

/** A resume or a prompt may be retried, or race another. It then finds the turn over, and takes no step of its own. */
function repeatAnswer(finished: FinishedTurn, request: TurnRequest, reporter: RunReporter): AgentResponse {
  const { runId, answer } = finished;
  const text = typeof answer.content === 'string' ? answer.content : '';
  reporter.decisionsRecorded();
  // Whoever sends a prompt again has not seen its answer.
  if (request.prompt !== '') {
    reporter.steps?.modelAsked();
    reporter.steps?.modelAnswered(text, undefined);
    reporter.steps?.finishStep();
  }
  const spending = { steps: 0, usage: { inputTokens: 0, outputTokens: 0 }, costUsd: 0 };
  const ending = { finishReason: 'stop', pendingApprovals: [], stoppedBecause: null };
  return { runId, text, toolCalls: [], ...spending, ...ending, ...documentIn(answer, request.schema) };
}

class Run {
  readonly #parts: RunParts;
  readonly #writer: TurnWriter;
  readonly #turn: Turn;

  constructor(parts: RunParts) {
    this.#parts = parts;
    setTurnContext(parts.opened.context);
    this.#writer = new TurnWriter(parts);
    this.#turn = new Turn(parts, this.#writer);
  }

  close(): void {
    this.#writer.close();
  }

  async perform(): Promise<AgentResponse> {
    const { opened, reporter, stopper } = this.#parts;
    // `writeEarly` hands over its append before it first waits, so `begin` knows whether the two travel together.
    const written = this.#turn.writeEarly();
    const begun = this.#writer.begin();
    await Promise.allSettled([begun, written]);
    await begun;
    reporter.decisionsRecorded();
    reporter.runStarted(opened.settings);
    try {
      const ending = await this.#turn.run((finish) => this.#lastEdits(finish));
      // A cancel that comes once the answer is stored is too late.
      const hasAnswer = ending.do === 'finish' && ending.stoppedBecause === null;
      if (stopper.stop?.why === 'cancel' && !hasAnswer) throw stopper.stop.error;
      return await this.#finish(ending);
    } catch (error) {
      // Other calls of the step may still be running.
      stopper.stopWith({ why: 'failure', error });
      await this.#fail(error);
      throw error;
    }
  }

  /** The edits that `#finish` would make, if they are all that it would write. They can then go with the answer. */
  #lastEdits({ finishReason, stoppedBecause }: Finish): StateEdit[] | undefined {
    const { opened, reporter } = this.#parts;
    const { runId, schema } = opened;
    // A document may still prove not to fit its schema, and the run has then failed.
    if (stoppedBecause !== null || schema !== undefined) return undefined;
    const edits = [completion(runId, finishReason, this.#turn.toolCalls)];
    if (reporter.steps !== undefined) edits.push(lastSeqEdit(runId, reporter.steps.lastSeqOnceFinished));
    return edits;
  }

  async #finish(ending: Ending): Promise<AgentResponse> {
    const { session, opened, reporter } = this.#parts;
    const { runId, context, conversation, schema } = opened;
    const { toolCalls } = this.#turn;
    const response = { runId, text: ending.text, toolCalls, ...spendingIn(context.ledger) };

    if (ending.do === 'park') {
      reporter.steps?.parked(ending.approvals);
      reporter.steps?.finishStep();
      await this.#saveLastSeq();
      reporter.runParked(ending.approvals);
      const pendingApprovals = ending.approvals.map(toApproval);
      return { ...response, finishReason: 'awaiting_approval', pendingApprovals, stoppedBecause: null };
    }

    reporter.steps?.finishStep();
    const { finishReason, stoppedBecause } = ending;
    const document = stoppedBecause === null ? documentIn(conversation.entries.at(-1)!.message, schema) : undefined;
    const noted = stoppedBecause === null ? undefined : this.#noteEnd(null);
    if (!this.#writer.hasEndedRun) {
      await Promise.all([session.completeRun(runId, finishReason, toolCalls), noted, this.#saveLastSeq()]);
    }
    reporter.runFinished(finishReason, toolCalls);
    return { ...response, finishReason, pendingApprovals: [], stoppedBecause, ...document };
  }

  /** The store may be what failed, and its second error must not hide the first. */
  async #fail(error: unknown): Promise<void> {
    const { session, opened, reporter, stopper } = this.#parts;
    const { runId, earlierRunIds } = opened;
    const { why } = stopper.stop!;
    if (why === 'cancel') {
      await Promise.allSettled([session.markCancelled([runId, ...earlierRunIds], runId), this.#saveLastSeq()]);
      return reporter.runCancelled();
    }

    // The message of a refused document quotes it, and neither the run's record nor an event may hold content.
    const failure = error instanceof HarnessError && error.document !== undefined ? error.code : messageOf(error);
    if (codeOf(error) === 'model_step_failed') reporter.steps?.modelFailed();
    // A drained run stays `running`, as one does whose process has died, so that `recover` takes it on.
    const records = why === 'drain' ? [] : [session.failRun(runId, failure), this.#noteEnd(failure)];
    await Promise.allSettled([...records, this.#saveLastSeq()]);
    reporter.runFailed(failure);
  }

  #noteEnd(failure: string | null): Promise<void> {
    const { session, opened } = this.#parts;
    return noteRunEnd(session, { runIds: [opened.runId, ...opened.earlierRunIds], failure });
  }

  /** `streamDecision` continues this run, and numbers its steps from the last `seq` that was stored. */
  async #saveLastSeq(): Promise<void> {
    const { session, opened, reporter } = this.#parts;
    if (reporter.steps !== undefined) await session.rememberStepSeq(opened.runId, reporter.steps.lastSeq);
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
