// A client's `messages` in one shape, whichever protocol shows them and whoever wrote them.
import { isJsonObject, type JsonObject, type JsonValue } from '../json.js';

export interface TranscriptCall {
  id: string;
  /** The id under which the provider pairs the call with its result. */
  resultId: string;
  name: string;
  input: JsonObject;
  reasoningId: string | undefined;
  reasoningSummary: string[];
  result?: { text: string; failed: boolean };
}

export type AssistantMessage = { role: 'assistant'; text: string; calls: TranscriptCall[]; additional: JsonObject };

export type TranscriptMessage =
  { role: 'system'; text: string } | { role: 'user'; text: string; parts: JsonObject[] } | AssistantMessage;

/** Each result is put on its call. Rows about approvals, and rows of an application's own types, are left out. */
export function readTranscript(rows: readonly JsonObject[]): TranscriptMessage[] {
  const messages: TranscriptMessage[] = [];
  let calls: TranscriptCall[] = [];
  for (const row of rows) {
    const role = row.type ?? row.role;
    const text = asText(row.content);
    if (role === 'system') {
      messages.push({ role, text });
    } else if (role === 'user') {
      const parts = objectsIn(row.additional_content).filter((part) => part.text !== row.content);
      messages.push({ role, text, parts });
    } else if (role === 'assistant') {
      calls = objectsIn(row.tool_calls).map(readCall);
      messages.push({ role, text, calls, additional: asObject(row.additional_content) });
    } else if (role === 'tool_result') {
      for (const result of Array.isArray(row.tool_results) ? objectsIn(row.tool_results) : [row]) {
        const call = calls.find(({ id, result: known }) => id === asText(result.tool_call_id) && known === undefined);
        if (call !== undefined) call.result = { text: asText(result.result), failed: result.failed === true };
      }
    }
  }
  return messages;
}

/** A classic row keeps the provider's state under the names that the client gave it. */
function readCall(call: JsonObject): TranscriptCall {
  const id = asText(call.id);
  return {
    id,
    resultId: asText(call.result_id ?? call.resultId) || id,
    name: asText(call.name),
    // PHP writes no arguments as `[]`, and may keep others as a string of JSON.
    input: asObject(typeof call.arguments === 'string' ? parsedOrNull(call.arguments) : call.arguments),
    reasoningId: asText(call.reasoning_id ?? call.reasoningId) || undefined,
    reasoningSummary: objectsIn(call.reasoning_summary ?? call.reasoningSummary).map(({ text }) => asText(text)),
  };
}

export function parsedOrNull(text: string): JsonValue {
  try {
    return JSON.parse(text) as JsonValue;
  } catch {
    return null;
  }
}

export function objectsIn(value: JsonValue | undefined): JsonObject[] {
  return Array.isArray(value) ? value.filter(isJsonObject) : [];
}

export function asObject(value: JsonValue | undefined): JsonObject {
  return isJsonObject(value) ? value : {};
}

/** Providers refuse a request that has half of a surrogate pair in it. */
export function asText(value: JsonValue | undefined): string {
  if (value === undefined || value === null) return '';
  return typeof value === 'string' ? value.toWellFormed() : JSON.stringify(value);
}

export function isBlank(text: string): boolean {
  return text.trim() === '';
}
