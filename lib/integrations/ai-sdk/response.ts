// What a model generated, as the runtime takes it.
import type { LlmResponse, LlmToolCall } from '../../agent/llm.js';
import type { FinishReason } from '../../agent/response.js';
import { isJsonObject, type JsonObject, type JsonValue } from '../../json.js';
import { parsedOrNull } from '../transcript.js';
import { providerName, type ModelUsage, type Target } from './model.js';
import { checkPricing, type AiSdkOptions } from './options.js';
import { additionalContentOf, idsOf } from './reasoning.js';
import type { Generation } from './stream.js';

export function responseOf(
  generation: Generation,
  target: Target,
  pricing: AiSdkOptions['pricing'],
  isStructured: boolean,
): LlmResponse<FinishReason> {
  const { finishReason, responseId, responseModel } = generation;
  // A filter can stop a response inside a call, and the runtime would run what is left of it.
  const blocks = generation.blocks.filter(({ type }) => type !== 'tool-call' || finishReason !== 'content_filter');
  const texts = blocks.flatMap((block) => (block.type === 'text' ? [block.text] : []));
  const toolCalls = blocks.flatMap((block): LlmToolCall[] => {
    if (block.type !== 'tool-call') return [];
    return [{ ...idsOf(block, blocks, target), name: block.name, arguments: argumentsOf(block.input) }];
  });

  const called = { provider: providerName(target.model), model: target.model.modelId };
  const tokens = tokensOf(generation.usage);
  const prices = typeof pricing === 'function' ? pricing(called) : pricing;
  return {
    text: texts.join(''),
    toolCalls,
    finishReason,
    usage: { inputTokens: tokens.input, outputTokens: tokens.output },
    costUsd: prices === null || prices === undefined ? null : costOf(tokens, prices),
    additionalContent: additionalContentOf(blocks, target),
    source: { ...called, responseId, responseModel },
    ...(isStructured && { structured: finishReason === 'length' ? null : documentIn(texts) }),
  };
}

/** What is not an object stays as the model wrote it, for the runtime to judge. */
function argumentsOf(input: string): JsonObject {
  const parsed = input.trim() === '' ? {} : parsedOrNull(input);
  return isJsonObject(parsed) ? parsed : (input as unknown as JsonObject);
}

/** A model may comment in one block before it answers in the next, or put a fence round its JSON. */
function documentIn(texts: string[]): JsonValue {
  const last = (texts.at(-1) ?? '').trim();
  const unfenced = /^```(?:json)?\n(.*)```$/s.exec(last)?.[1];
  return parsedOrNull(texts.join('')) ?? parsedOrNull(unfenced ?? last);
}

/** `input` includes the cached tokens. */
type Tokens = Partial<Record<'input' | 'output' | 'cacheRead' | 'cacheWrite', number>>;

function tokensOf({ inputTokens, outputTokens, cachedInputTokens }: ModelUsage): Tokens {
  const output = typeof outputTokens === 'object' ? outputTokens.total : outputTokens;
  if (typeof inputTokens !== 'object') return { input: inputTokens, output, cacheRead: cachedInputTokens };
  return { input: inputTokens.total, output, cacheRead: inputTokens.cacheRead, cacheWrite: inputTokens.cacheWrite };
}

function costOf({ input, output, cacheRead = 0, cacheWrite = 0 }: Tokens, given: unknown): number | null {
  const prices = checkPricing('pricing', given);
  if (input === undefined || output === undefined) return null;
  const uncached = Math.max(0, input - cacheRead - cacheWrite);
  const cached = cacheRead * (prices.cacheRead ?? prices.input) + cacheWrite * (prices.cacheWrite ?? prices.input);
  return (uncached * prices.input + cached + output * prices.output) / 1e6;
}
