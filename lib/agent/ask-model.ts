// One call to the model.
import * as check from '../internal/arguments.js';
import type { TurnEvent } from '../internal/protocol.js';
import { watchForBlocking } from './blocking-clients.js';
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

  let isWaiting = true;
  // If the deferred append is refused, the thread has messages that this request lacks, and the model is asked again.
  // Text that a reader has been given could not be taken back, so the deltas wait for the append.
  const ownStop = writer.hasDeferred ? stopper.newController() : undefined;
  const { signal } = ownStop ?? stopper;
  writer.onOutcome = (isStored) => {
    if (!isWaiting) return;
    if (isStored) steps?.resumeDeltas();
    else ownStop?.abort();
  };

  const delta: LlmContext['delta'] = (text, kind = 'text') => {
    check.text('a delta', text);
    if (kind !== 'text' && kind !== 'thinking') throw check.mustBe("a delta's kind", "'text' or 'thinking'", kind);
    if (isWaiting) steps?.delta(kind, text);
  };

  steps?.modelAsked();
  if (writer.hasDeferred) steps?.pauseDeltas();
  const stopWatching = watchForBlocking(client);
  try {
    const request = requestFor(parts, calls);
    const ask = () => unlessStopped(signal, () => client(request, { signal, session, runId, delta }));
    const response = await (observer?.model(request, ask) ?? ask());
    // An answer is paid for, so it is kept whatever becomes of the append.
    isWaiting = false;
    if (response === STOPPED) return 'modelAbandoned';

    ledger.recordSteps(1);
    ledger.recordCost(response?.costUsd ?? null);
    ledger.recordUsage(response?.usage);
    const answer = readResponse(response, (tool) => calls.gateOf(tool), schema !== undefined);
    steps?.modelAnswered(answer.text, answer.additionalContent?.thinking);
    if (answer.calls.length === 0) return { modelAnswered: answer };

    const checked = await unlessStopped(stopper.signal, () => calls.withProblems(answer.calls));
    return checked === STOPPED ? 'modelAbandoned' : { modelAnswered: { ...answer, calls: checked } };
  } finally {
    isWaiting = false;
    stopWatching();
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
