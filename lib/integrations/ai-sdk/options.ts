// What `fromAiSdk` can be told.
import * as check from '../../internal/arguments.js';
import type { JsonObject } from '../../json.js';
import type { ByProvider } from './model.js';

/** US dollars for a million tokens. */
export interface Pricing {
  input: number;
  output: number;
  /** The default for each is the price of `input`. */
  cacheRead?: number;
  cacheWrite?: number;
}

export interface ModelChoice {
  provider: string;
  model: string;
}

export interface AiSdkOptions {
  /** Under each provider's name, as in the AI SDK. A mode's `provider_options` go over these. */
  providerOptions?: Readonly<Record<string, Readonly<JsonObject>>>;
  /** A lower limit of the request's wins. */
  maxOutputTokens?: number;
  /** Gives `costUsd`, which a cost limit needs. A function is told of the AI SDK model that was called. */
  pricing?: Pricing | ((called: ModelChoice) => Pricing | null | undefined);
  /** For a rate limit, an overload or a failed connection, before any output. Default 2. */
  maxRetries?: number;
  temperature?: number;
  topP?: number;
  topK?: number;
  presencePenalty?: number;
  frequencyPenalty?: number;
  seed?: number;
  stopSequences?: readonly string[];
  headers?: Readonly<Record<string, string>>;
}

type Check = (name: string, value: unknown) => unknown;

const CHECKS: Record<keyof AiSdkOptions, Check> = {
  providerOptions: checkProviderOptions,
  maxOutputTokens(name, value) {
    if (!Number.isSafeInteger(value) || (value as number) < 1)
      throw check.mustBe(name, 'a whole number above 0', value);
  },
  pricing: (name, value) => typeof value === 'function' || checkPricing(name, value),
  maxRetries: check.wholeNumber,
  temperature: check.number,
  topP: check.number,
  topK: check.number,
  presencePenalty: check.number,
  frequencyPenalty: check.number,
  seed: check.number,
  stopSequences: (name, value) => check.list(name, value, check.text),
  headers: check.object,
};

export function checkOptions(options: AiSdkOptions): AiSdkOptions {
  check.knownOptions('options', options, Object.keys(CHECKS));
  for (const [name, value] of Object.entries(options)) {
    if (value !== undefined) CHECKS[name as keyof AiSdkOptions](name, value);
  }
  return { ...options };
}

export function checkProviderOptions(name: string, value: unknown): ByProvider {
  for (const [provider, members] of Object.entries(check.object(name, value))) {
    check.object(`[${provider}] in ${name}, where options go under a provider's name such as openai,`, members);
  }
  return value as ByProvider;
}

export function checkPricing(name: string, value: unknown): Pricing {
  check.knownOptions(name, value, ['input', 'output', 'cacheRead', 'cacheWrite']);
  const { input, output, cacheRead = input, cacheWrite = input } = value as Pricing;
  for (const [kind, price] of Object.entries({ input, output, cacheRead, cacheWrite })) {
    if (!(Number.isFinite(price) && price >= 0)) throw check.mustBe(`${name}.${kind}`, 'a number, 0 or more', price);
  }
  return value as Pricing;
}
