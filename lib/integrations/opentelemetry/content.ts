// The attributes that hold content, in the shapes of the GenAI conventions' JSON schemas.
import type { Attributes } from '@opentelemetry/api';
import type { LlmRequest, LlmResponse } from '../../agent/llm.js';
import { faithfulJson } from '../../faithful-json.js';
import { asText, readTranscript, type TranscriptMessage } from '../transcript.js';

export function requestContent({ systemPrompt, messages }: LlmRequest): Attributes {
  return {
    'gen_ai.system_instructions': systemPrompt ? json(textParts(systemPrompt)) : undefined,
    'gen_ai.input.messages': json(readTranscript(messages).flatMap(inputMessages)),
  };
}

export function promptContent(prompt: string): Attributes {
  return prompt === '' ? {} : { 'gen_ai.input.messages': json([{ role: 'user', parts: textParts(prompt) }]) };
}

export function responseContent(response: Omit<LlmResponse, 'usage'>): Attributes {
  const { text, toolCalls, additionalContent, finishReason } = response;
  const thinking = asText(additionalContent?.thinking);
  const parts = [
    ...(thinking === '' ? [] : [{ type: 'reasoning', content: thinking }]),
    ...textParts(text),
    ...(toolCalls ?? []).map(({ id, name, arguments: given }) => ({ type: 'tool_call', id, name, arguments: given })),
  ];
  const reason = finishReason === 'tool_calls' ? 'tool_call' : finishReason;
  return { 'gen_ai.output.messages': json([{ role: 'assistant', parts, finish_reason: reason }]) };
}

function inputMessages(message: TranscriptMessage): object[] {
  const { role } = message;
  const text = textParts(message.text);
  if (message.role === 'system') return [{ role, parts: text }];
  if (message.role === 'user') {
    // An attachment's bytes would be in the span of every later call.
    const attachments = message.parts.map(({ kind, mime_type }) => ({ type: 'attachment', modality: kind, mime_type }));
    return [{ role, parts: [...attachments, ...text] }];
  }
  const calls = message.calls.map(({ id, name, input }) => ({ type: 'tool_call', id, name, arguments: input }));
  const results = message.calls.map(({ id, result }) => ({ type: 'tool_call_response', id, response: result?.text }));
  return [{ role, parts: [...text, ...calls] }, ...(results.length > 0 ? [{ role: 'tool', parts: results }] : [])];
}

function textParts(content: string): object[] {
  return content ? [{ type: 'text', content }] : [];
}

/** A span's attribute cannot hold an object. */
export function json(value: unknown): string {
  return faithfulJson(value, Infinity);
}
