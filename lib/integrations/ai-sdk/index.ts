// The entry point `prism-harness-native/ai-sdk`.
import type { LlmClient, LlmContext, LlmRequest, LlmResponse } from '../../agent/llm.js';
import type { FinishReason } from '../../agent/response.js';
import { isUnsupported } from './attachments.js';
import { checkModel, mergeByProvider, openAiName, usesResponsesApi } from './model.js';
import type { AiSdkModel, ByProvider, StreamPart } from './model.js';
import { checkOptions, checkProviderOptions, type AiSdkOptions, type ModelChoice } from './options.js';
import { promptOf } from './prompt.js';
import { responseOf } from './response.js';
import { withRetries } from './retry.js';
import { fitsStrictMode, responseFormatOf, toolDefinition } from './schemas.js';
import { readStream } from './stream.js';

export type { AiSdkModel } from './model.js';
export type { AiSdkOptions, ModelChoice, Pricing } from './options.js';

/** A client for `AgentRuntime`. A function is asked for the model of each call, and is told what the session chose. */
export function fromAiSdk(
  model: AiSdkModel | ((choice: ModelChoice) => AiSdkModel | PromiseLike<AiSdkModel>),
  options: AiSdkOptions = {},
): LlmClient<FinishReason> {
  if (typeof model !== 'function') checkModel('model', model);
  const checked = checkOptions(options);
  return async (request: LlmRequest, context?: LlmContext) => {
    if (typeof model !== 'function') return ask(model, checked, request, context);
    const chosen = await model({ provider: request.provider, model: request.model });
    return ask(checkModel('what the model function returns', chosen), checked, request, context);
  };
}

async function ask(
  model: AiSdkModel,
  options: AiSdkOptions,
  request: LlmRequest,
  context: LlmContext | undefined,
): Promise<LlmResponse<FinishReason>> {
  const { pricing, maxRetries = 2, ...settings } = options;
  const { schema } = request;
  const signal = context?.signal;
  const ofMode = checkProviderOptions('provider_options', request.providerOptions ?? {});
  const providerOptions = mergeByProvider(defaultOptions(model, request), options.providerOptions, ofMode);
  const storesItems = usesResponsesApi(model) && providerOptions[openAiName(model)!]?.store === true;
  const target = { model, storesItems };

  const limit = Math.min(options.maxOutputTokens ?? Infinity, request.maxOutputTokens ?? Infinity);
  const tools = await Promise.all(request.tools.map((tool) => toolDefinition(tool, model)));
  const call = {
    ...settings,
    providerOptions,
    maxOutputTokens: limit === Infinity ? undefined : limit,
    abortSignal: signal,
    ...(tools.length > 0 && { tools, toolChoice: { type: 'auto' } }),
    ...(schema !== undefined && { responseFormat: responseFormatOf(schema) }),
  };
  const open = (commonPast: boolean): Promise<{ stream: unknown }> =>
    withRetries(maxRetries, signal, async () =>
      model.doStream({ ...call, prompt: promptOf(request, target, commonPast) } as never),
    );
  // An attachment that the provider cannot take fails the turn that brought it, but not the turns after that.
  const { stream } = await open(false).catch((error: unknown) => {
    if (!isUnsupported(error)) throw error;
    return open(true);
  });

  const generation = await readStream(stream as AsyncIterable<StreamPart>, context?.delta ?? (() => {}), signal);
  return responseOf(generation, target, pricing, schema !== undefined);
}

function defaultOptions(model: AiSdkModel, { schema }: LlmRequest): ByProvider {
  const name = openAiName(model);
  if (name === undefined) return {};
  return {
    [name]: {
      // Stored items are sent back as references. OpenAI deletes them in time, and a thread must outlast that.
      ...(usesResponsesApi(model) && { store: false }),
      ...(schema !== undefined && { strictJsonSchema: fitsStrictMode(schema) }),
    },
  };
}
