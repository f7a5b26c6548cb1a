// The part of the AI SDK's language model specification (versions 2 to 4) that is used here.
//
// The model is called directly. `streamText` would validate and repair tool calls, and download URLs.
import * as check from '../../internal/arguments.js';
import type { JsonObject } from '../../json.js';

/** What a provider package makes, such as `anthropic('claude-sonnet-4-5')`. */
export interface AiSdkModel {
  readonly specificationVersion: string;
  readonly provider: string;
  readonly modelId: string;
  doStream(options: never): PromiseLike<{ stream: unknown }>;
}

/** Options or metadata, under the name of the provider that they are for. */
export type ByProvider = Record<string, JsonObject>;

export type PromptPart = { type: string; providerOptions?: ByProvider; [member: string]: unknown };

export type PromptMessage =
  { role: 'system'; content: string } | { role: 'user' | 'assistant' | 'tool'; content: PromptPart[] };

export interface ModelUsage {
  inputTokens?: number | { total?: number; cacheRead?: number; cacheWrite?: number };
  outputTokens?: number | { total?: number };
  cachedInputTokens?: number;
}

export type StreamPart = { providerMetadata?: ByProvider } & (
  | { type: 'text-start' | 'text-end' | 'reasoning-start' | 'reasoning-end'; id: string; delta?: undefined }
  | { type: 'text-delta' | 'reasoning-delta'; id: string; delta: string }
  | { type: 'tool-call'; toolCallId: string; toolName: string; input: string; providerExecuted?: boolean }
  | { type: 'custom'; kind: string }
  | { type: 'response-metadata'; id?: string; modelId?: string }
  | { type: 'finish'; finishReason: string | { unified: string; raw?: string }; usage?: ModelUsage }
  | { type: 'error'; error: unknown }
);

export function checkModel(name: string, value: unknown): AiSdkModel {
  const model = value as AiSdkModel | null | undefined;
  if (typeof model?.doStream !== 'function' || typeof model.provider !== 'string') {
    throw check.mustBe(name, "an AI SDK language model, such as anthropic('…') or gateway('…')", value);
  }
  if (!['v2', 'v3', 'v4'].includes(model.specificationVersion)) {
    throw check.mustBe(`the specificationVersion of ${name}`, "'v2', 'v3' or 'v4'", model.specificationVersion);
  }
  return model;
}

/** `openai`, of `openai.responses`. */
export function providerName({ provider }: AiSdkModel): string {
  return provider.split('.')[0]!;
}

/** The name that the model's options go under, if it is one of `@ai-sdk/openai`'s. */
export function openAiName(model: AiSdkModel): 'openai' | 'azure' | undefined {
  if (model.provider === 'azure.responses') return 'azure';
  return /^(openai|azure)\./.test(model.provider) || usesResponsesApi(model) ? 'openai' : undefined;
}

export function usesResponsesApi({ provider }: AiSdkModel): boolean {
  return provider.endsWith('.responses');
}

/** Anthropic's signatures hold across its models, and across the clouds that serve them. */
export function isClaude({ provider, modelId }: AiSdkModel): boolean {
  return provider.includes('anthropic') || modelId.includes('claude');
}

export function mergeByProvider(...layers: (ByProvider | undefined)[]): ByProvider {
  const merged = new Map<string, JsonObject>();
  for (const [provider, members] of layers.flatMap((layer) => Object.entries(layer ?? {}))) {
    merged.set(provider, { ...merged.get(provider), ...members });
  }
  return Object.fromEntries(merged);
}

/** The model of one call, and whether its provider is asked to keep the items of the response. */
export interface Target {
  model: AiSdkModel;
  storesItems: boolean;
}
