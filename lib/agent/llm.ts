// What the runtime needs from a model.
import type { Usage } from '../budget.js';
import * as check from '../internal/arguments.js';
import type { Gate, ModelResponse } from '../internal/protocol.js';
import type { JsonObject, JsonValue } from '../json.js';
import type { Session } from '../session/session.js';
import { withBytesAsBase64 } from '../thread/bytes.js';
import type { ToolCallInput } from '../thread/rows.js';
import type { HarnessTool } from './tools/registry.js';

export interface LlmRequest {
  systemPrompt: string;
  /** The thread's messages, oldest first. Each tool call has one result before the next user or assistant message. */
  messages: readonly JsonObject[];
  tools: readonly HarnessTool[];
  provider: string;
  model: string;
  /** The mode's `provider_options`, or `{}`. */
  providerOptions: Readonly<JsonObject>;
  /** Present in a structured turn. The client returns the parsed answer as `structured`. */
  schema?: Readonly<JsonObject>;
  /** Present if the budget or the runtime's `config` sets one. */
  maxOutputTokens?: number;
}

export interface LlmToolCall extends ToolCallInput {}

export interface LlmResponse<Reason extends string = string> {
  /** Null or absent is taken as `''`. */
  text: string;
  /** The classic protocol also stores any further properties that they have. */
  toolCalls?: readonly LlmToolCall[];
  /** The provider's own word. After `error`, `unknown` or `length` no tool runs. */
  finishReason: Reason;
  /** Null or absent is unknown, which is not the same as free. */
  costUsd?: number | null;
  usage?: Partial<Usage> | null;
  /** What the provider needs sent back, such as `thinking`. It is stored as the message's `additional_content`. */
  additionalContent?: Readonly<JsonObject>;
  /** In a structured turn, the document in `text`, or null if there is none. */
  structured?: JsonValue | null;
  /** Who was asked and who answered, for tracing. It is not stored. */
  source?: { provider: string; model: string; responseId?: string; responseModel?: string };
}

export interface LlmContext {
  /** Fires when the turn has stopped waiting for this call. */
  signal: AbortSignal;
  session: Session;
  runId: string;
  /** Streams a piece of the response. The response must still have the whole of it. */
  delta(text: string, kind?: 'text' | 'thinking'): void;
}

/** The runtime always passes the context. The second signature lets an application call a client without one. */
export interface LlmClient<Reason extends string = string> {
  (request: LlmRequest, context: LlmContext): Promise<LlmResponse<Reason>>;
  (request: LlmRequest, ...none: never[]): Promise<LlmResponse<Reason>>;
}

/** Deeper than the rules accept, and well inside the call stack. A cycle ends here too. */
const MAX_ARGUMENT_DEPTH = 512;

/** A call with no id or name could never be given its result, so it is refused before it is stored. @internal */
export function readResponse(
  response: LlmResponse,
  gateOf: (tool: string) => Gate,
  isStructured: boolean,
): ModelResponse {
  check.object("the model's response", response);
  const calls = check.list("the model's toolCalls", response.toolCalls ?? [], check.object);
  let additionalContent = response.additionalContent ?? null;
  // PHP writes an empty map as `[]`, and a client may hand back what it was given.
  if (Array.isArray(additionalContent) && additionalContent.length === 0) additionalContent = null;
  if (additionalContent !== null) check.object("the model's additionalContent", additionalContent);
  if (isStructured && calls.length === 0) {
    additionalContent = { ...additionalContent, structured: response.structured ?? null };
  }
  return {
    additionalContent: withBytesAsBase64(additionalContent),
    text: check.text("the model's text", response.text ?? ''),
    finishReason: String(response.finishReason ?? 'stop'),
    calls: calls.map(({ id, name, arguments: given = null, ...providerState }) => ({
      id: check.text("a tool call's id", id),
      name: check.text("a tool call's name", name),
      // JSON would quietly change such a value, so the rules are given one that they refuse.
      arguments: survivesJson(given, 0) ? (given as JsonValue) : false,
      providerState: withBytesAsBase64(providerState),
      gate: gateOf(name as string),
      problem: null,
    })),
  };
}

function survivesJson(value: unknown, depth: number): boolean {
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return true;
  if (typeof value === 'number') return Number.isFinite(value);
  if (typeof value !== 'object' || depth > MAX_ARGUMENT_DEPTH) return false;
  if (Array.isArray(value)) return Array.from(value).every((item) => survivesJson(item, depth + 1));

  // Another realm has an `Object.prototype` of its own, so a plain object is known by the length of its chain.
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype !== null && Object.getPrototypeOf(prototype) !== null) return false;
  return Object.values(value).every((member) => member === undefined || survivesJson(member, depth + 1));
}
