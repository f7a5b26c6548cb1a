// One call to the model.
import * as check from '../internal/arguments.js';
import type { TurnEvent } from '../internal/protocol.js';
import type { Calls } from './calls.js';
import { readResponse, type LlmContext, type LlmRequest } from './llm.js';
import { STOPPED, unlessStopped } from './stopper.js';
import type { RunParts } from './turn.js';
import type { TurnWriter } from './turn-writer.js';

export async function askModel(parts: RunParts, calls: Calls, writer: TurnWriter): Promise<TurnEvent> {
  const { setup, session, opened, reporter, stopper, observer } = parts;
  const { client } = setup;
  const { runId, schema } = opened;
  const { ledger } = opened.context;
  const { steps } = reporter;

  let [isWaiting, hasStreamed] = [true, false];
  const ownStop = writer.hasDeferred ? stopper.newController() : undefined;
  const { signal } = ownStop ?? stopper;
  // If the deferred append is refused, the thread has messages that this request lacks, and the model is asked again.
  // But text that a reader has been given cannot be taken back.
  writer.onRefused = () => {
    if (isWaiting && !hasStreamed) ownStop?.abort();
  };

  const delta: LlmContext['delta'] = (text, kind = 'text') => {
    check.text('a delta', text);
    if (kind !== 'text' && kind !== 'thinking') throw check.mustBe("a delta's kind", "'text' or 'thinking'", kind);
    if (!isWaiting || steps === undefined) return;
    hasStreamed = true;
    steps.delta(kind, text);
  };

  steps?.modelAsked();
  try {
    const request = requestFor(parts, calls);
    const ask = () => unlessStopped(signal, () => client(request, { signal, session, runId, delta }));
    const response = await (observer?.model(request, ask) ?? ask());
    if (response === STOPPED) return 'modelAbandoned';

    ledger.recordSteps(1);
    ledger.recordCost(response?.costUsd ?? null);
    ledger.recordUsage(response?.usage);
    const answer = readResponse(response, (tool) => calls.gateOf(tool), schema !== undefined);
    steps?.modelAnswered(answer.text, answer.additionalContent?.thinking);
    if (answer.calls.length === 0) return { modelAnswered: answer };

    const checked = await unlessStopped(signal, () => calls.withProblems(answer.calls));
    return checked === STOPPED ? 'modelAbandoned' : { modelAnswered: { ...answer, calls: checked } };
  } finally {
    isWaiting = false;
    steps?.endDeltas();
  }
}

function requestFor({ opened }: RunParts, { toolbox }: Calls): LlmRequest {
  const { conversation, mode, settings, context, schema } = opened;
  const maxOutputTokens = context.budget.maxOutputTokensPerCall ?? null;
  return {
    systemPrompt: mode.systemPrompt,
    messages: conversation.forModel(),
    tools: [...toolbox.offered],
    provider: settings.provider,
    model: settings.model,
    providerOptions: mode.providerOptions ?? {},
    ...(maxOutputTokens === null ? undefined : { maxOutputTokens }),
    ...(schema === undefined ? undefined : { schema }),
  };
}
