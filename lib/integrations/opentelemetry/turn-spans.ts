// The spans of one turn.
import { context, INVALID_SPAN_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Attributes, Context, Span, SpanOptions, Tracer } from '@opentelemetry/api';
import type { LlmRequest, LlmResponse } from '../../agent/llm.js';
import type { ObservedTurn, TurnObserver } from '../../agent/observer.js';
import type { AgentResponse } from '../../agent/response.js';
import type { CallOutcome } from '../../agent/toolbox.js';
import type { HarnessTool } from '../../agent/tools/tool.js';
import { codeOf, messageOf } from '../../describe.js';
import { isError } from '../../faithful-json.js';
import type { ToolRun } from '../../internal/protocol.js';
import { json, promptContent, requestContent, responseContent } from './content.js';

/** The conventions' names for providers that the AI SDK or PHP call something else. */
const PROVIDER_NAMES = new Map([
  ['amazon-bedrock', 'aws.bedrock'],
  ['azure', 'azure.ai.openai'],
  ['gemini', 'gcp.gemini'],
  ['google', 'gcp.gen_ai'],
  ['mistral', 'mistral_ai'],
  ['vertex', 'gcp.vertex_ai'],
  ['xai', 'x_ai'],
]);

const TOOL_ERRORS: Record<string, string> = { notOffered: 'tool_not_available', unauthorized: 'call_not_authorized' };

/** @internal */
export class TurnSpans implements TurnObserver {
  readonly #tracer: Tracer;
  readonly #capturesContent: boolean;
  readonly #turn: ObservedTurn;
  readonly #span: Span;
  /** Of this span's own model calls. A response's usage also counts subagents and earlier runs, which have spans. */
  readonly #totals: Record<string, number> = {};

  constructor(tracer: Tracer, capturesContent: boolean, turn: ObservedTurn) {
    this.#tracer = tracer;
    this.#capturesContent = capturesContent;
    this.#turn = turn;
    const attributes = {
      'gen_ai.operation.name': 'invoke_agent',
      'gen_ai.agent.name': turn.agent ?? undefined,
      'gen_ai.conversation.id': turn.sessionKey,
      'gen_ai.output.type': turn.isStructured ? 'json' : undefined,
    };
    const name = turn.agent === null ? 'invoke_agent' : `invoke_agent ${turn.agent}`;
    this.#span = this.#start(name, { kind: SpanKind.INTERNAL, attributes }, context.active());
  }

  run<Response extends AgentResponse | null>(work: () => Promise<Response>): Promise<Response> {
    const span = this.#span;
    this.#capture(span, () => promptContent(this.#turn.prompt));
    return this.#within(span, work, (response) => {
      if (response === null) return;
      const { runId, text, finishReason } = response;
      span.setAttributes({ 'prism.run.id': runId, 'gen_ai.response.finish_reasons': [finishReason] });
      this.#capture(span, () => responseContent({ text, finishReason }));
    });
  }

  runStarted(runId: string, { mode, provider, model }: { mode: string; provider: string; model: string }): void {
    this.#span.setAttributes({ 'prism.run.id': runId, 'prism.mode': mode, ...modelAttributes(provider, model) });
  }

  model<Stopped extends symbol>(
    request: LlmRequest,
    work: () => Promise<LlmResponse | Stopped>,
  ): Promise<LlmResponse | Stopped> {
    const span = this.#startChild(chatName(request.model), SpanKind.CLIENT, {
      'gen_ai.operation.name': 'chat',
      ...modelAttributes(request.provider, request.model),
      'gen_ai.request.max_tokens': request.maxOutputTokens,
      'gen_ai.output.type': request.schema === undefined ? undefined : 'json',
    });
    this.#capture(span, () => requestContent(request));
    return this.#within(span, work, (response) => {
      if (typeof response === 'symbol') this.#fail(span, 'interrupted');
      else this.#modelAnswered(span, response);
    });
  }

  tool(call: ToolRun, tool: HarnessTool | undefined, work: () => Promise<CallOutcome>): Promise<CallOutcome> {
    // A name that no tool has is the model's own text, and so is content.
    const name = tool === undefined ? 'execute_tool' : `execute_tool ${call.name}`;
    const span = this.#startChild(name, SpanKind.INTERNAL, {
      'gen_ai.operation.name': 'execute_tool',
      'gen_ai.tool.name': tool?.name,
      'gen_ai.tool.call.id': call.id,
      'gen_ai.tool.type': 'function',
    });
    // A factory's tool can have a description that is about its session.
    this.#capture(span, () => ({
      'gen_ai.tool.name': call.name,
      'gen_ai.tool.description': tool?.description,
      'gen_ai.tool.call.arguments': json(call.arguments),
    }));
    return this.#within(span, work, ({ end, isRefused }) => {
      if (typeof end === 'string') this.#fail(span, TOOL_ERRORS[end] ?? end);
      else if (isRefused) this.#fail(span, 'tool_call_refused', Object.values(end)[0]);
      else if ('returned' in end) this.#capture(span, () => ({ 'gen_ai.tool.call.result': end.returned }));
      else this.#fail(span, 'tool_error', Object.values(end)[0]);
    });
  }

  #modelAnswered(span: Span, response: LlmResponse): void {
    const { source, usage, costUsd } = response;
    const finishReason = String(response.finishReason ?? 'stop');
    if (source !== undefined) {
      const called = modelAttributes(source.provider, source.model);
      span.updateName(chatName(source.model)).setAttributes(called);
      span.setAttributes({ 'gen_ai.response.id': source.responseId, 'gen_ai.response.model': source.responseModel });
      this.#span.setAttributes(called);
    }
    const tokens = {
      'gen_ai.usage.input_tokens': usage?.inputTokens,
      'gen_ai.usage.output_tokens': usage?.outputTokens,
    };
    for (const [name, count] of Object.entries(tokens)) {
      if (typeof count === 'number') this.#totals[name] = (this.#totals[name] ?? 0) + count;
    }
    this.#span.setAttributes(this.#totals);
    span.setAttributes({
      ...tokens,
      'gen_ai.response.finish_reasons': [finishReason],
      'prism.cost_usd': costUsd ?? undefined,
    });
    if (finishReason === 'error' || finishReason === 'unknown') this.#fail(span, 'model_step_failed');
    this.#capture(span, () => responseContent(response));
  }

  /** The parent is named, so that spans nest even where no context manager is registered. */
  #startChild(name: string, kind: SpanKind, attributes: Attributes): Span {
    const options = { kind, attributes: { ...attributes, 'gen_ai.conversation.id': this.#turn.sessionKey } };
    return this.#start(name, options, trace.setSpan(context.active(), this.#span));
  }

  #start(name: string, options: SpanOptions, parent: Context): Span {
    const span = quietly(() => this.#tracer.startSpan(name, options, parent));
    return span ?? trace.wrapSpanContext(INVALID_SPAN_CONTEXT);
  }

  async #within<T>(span: Span, work: () => Promise<T>, describe: (result: T) => void): Promise<T> {
    try {
      const result = await context.with(trace.setSpan(context.active(), span), work);
      quietly(() => describe(result));
      return result;
    } catch (error) {
      quietly(() => this.#fail(span, errorType(error), messageOf(error)));
      throw error;
    } finally {
      quietly(() => span.end());
    }
  }

  /** A message can quote a prompt, an argument or an answer. */
  #fail(span: Span, type: string, message?: string): void {
    span.setAttribute('error.type', type);
    span.setStatus({ code: SpanStatusCode.ERROR, message: this.#capturesContent ? message : undefined });
  }

  #capture(span: Span, content: () => Attributes): void {
    if (this.#capturesContent && span.isRecording()) quietly(() => span.setAttributes(content()));
  }
}

/** A tool that has run must get its result, so neither a malformed response nor a span processor may throw here. */
function quietly<T>(record: () => T): T | undefined {
  try {
    return record();
  } catch (error) {
    process.emitWarning(`A span could not be recorded: ${messageOf(error)}`);
    return undefined;
  }
}

function modelAttributes(provider: string, model: string): Attributes {
  return {
    'gen_ai.provider.name': PROVIDER_NAMES.get(provider) ?? provider,
    'gen_ai.request.model': model === 'unknown' ? undefined : model,
  };
}

function chatName(model: string): string {
  return model === 'unknown' ? 'chat' : `chat ${model}`;
}

/** Only an identifier is taken, since an application can put any text in a code or a name. */
function errorType(error: unknown): string {
  const names = [codeOf(error), isError(error) ? error.name : undefined];
  return names.find((name) => name !== undefined && /^[\w.-]{1,64}$/.test(name)) ?? '_OTHER';
}
