// The rows of the current format, for applications that write a thread or show one.
import * as check from '../internal/arguments.js';
import { isJsonObject, type JsonObject, type JsonValue } from '../json.js';
import { askRules } from './questions.js';

// These are aliases because an interface cannot be given where a `JsonObject` is wanted.

export type ToolCallRow = {
  id: string;
  name: string;
  arguments: JsonObject;
  result_id: string | null;
  reasoning_id: string | null;
  reasoning_summary: JsonValue[] | null;
};

export type ApprovalRequestEntry = {
  approval_id: string;
  tool_call_id: string;
  /** 1 if the call's arguments are stored as the model sent them. */
  arguments_format?: number;
};

export type AssistantRow = {
  type: 'assistant';
  content: string;
  tool_calls: ToolCallRow[];
  additional_content: JsonObject;
  tool_approval_requests: ApprovalRequestEntry[];
};

export type ToolResultEntry = {
  tool_call_id: string;
  tool_name: string;
  args: JsonObject;
  result: string;
  tool_call_result_id: string | null;
  artifacts: JsonValue[];
};

export type ApprovalDecisionEntry = { approval_id: string; approved: boolean; reason: string | null };

export type ToolResultRow = {
  type: 'tool_result';
  tool_results: ToolResultEntry[];
  tool_approval_responses: ApprovalDecisionEntry[];
};

export interface ToolCallInput {
  id: string;
  name: string;
  arguments: JsonObject;
  /** The id under which the provider wants the result, if that is not `id`. */
  resultId?: string | null;
  reasoningId?: string | null;
  reasoningSummary?: readonly JsonValue[] | null;
}

export function assistantRow(
  content: string,
  toolCalls: readonly ToolCallInput[],
  additionalContent: Readonly<JsonObject> = {},
  approvalRequests: readonly ApprovalRequestEntry[] = [],
): AssistantRow {
  return {
    type: 'assistant',
    content: check.text('content', content),
    tool_calls: check.list('toolCalls', toolCalls, checkCall).map((call) => ({
      id: call.id,
      name: call.name,
      arguments: { ...call.arguments },
      result_id: call.resultId ?? null,
      reasoning_id: call.reasoningId ?? null,
      reasoning_summary: Array.isArray(call.reasoningSummary) ? [...call.reasoningSummary] : null,
    })),
    additional_content: { ...check.object('additionalContent', additionalContent) },
    tool_approval_requests: copies('approvalRequests', approvalRequests),
  };
}

export function toolResultEntry(call: ToolCallInput, result: string): ToolResultEntry {
  checkCall('call', call);
  return {
    tool_call_id: call.id,
    tool_name: call.name,
    args: { ...call.arguments },
    result: check.text('result', result),
    tool_call_result_id: call.resultId ?? null,
    artifacts: [],
  };
}

export function toolResultRow(
  results: readonly ToolResultEntry[],
  decisions: readonly ApprovalDecisionEntry[] = [],
): ToolResultRow {
  return {
    type: 'tool_result',
    tool_results: copies('results', results),
    tool_approval_responses: copies('decisions', decisions),
  };
}

function checkCall(name: string, value: unknown): ToolCallInput {
  const call = check.object(name, value);
  check.text(`the id of ${name}`, call.id);
  check.text(`the name of ${name}`, call.name);
  check.object(`the arguments of ${name}`, call.arguments ?? {});
  return value as ToolCallInput;
}

function copies<Item extends object>(name: string, items: readonly Item[]): Item[] {
  return check.list(name, items, check.object).map((item) => ({ ...item }) as Item);
}

/**
 * Stored messages of either format, in the current one and without marks. Result rows that follow each other become
 * one, in which a later entry for a call or an approval takes the place of an earlier one.
 */
export function threadView(rows: readonly JsonObject[]): JsonObject[] {
  const view: JsonObject[] = [];
  let assistant: AssistantRow | undefined;
  let batches: ToolResultRow[] = [];
  const endBatches = (): void => {
    if (batches.length > 0) view.push(batches.length === 1 ? batches[0]! : merge(batches));
    batches = [];
  };

  for (const row of check.list('rows', rows, check.object)) {
    if (row.type === 'tool_approval_request') {
      assistant?.tool_approval_requests.push(...objectsIn(row.approvals).map(readClassicRequest));
    } else if (row.type === 'tool_approval_response') {
      batches.push({ type: 'tool_result', tool_results: [], tool_approval_responses: [readDecision(row)] });
    } else if (row.type === 'tool_result') {
      batches.push(readBatch(row));
    } else {
      endBatches();
      if (row.type === 'assistant') assistant = readAssistant(row);
      view.push(row.type === 'assistant' ? assistant! : row);
    }
  }
  endBatches();
  return view;
}

function merge(batches: ToolResultRow[]): ToolResultRow {
  const results = batches.flatMap((batch) => batch.tool_results);
  const decisions = batches.flatMap((batch) => batch.tool_approval_responses);
  return {
    type: 'tool_result',
    tool_results: [...new Map(results.map((result) => [result.tool_call_id, result])).values()],
    tool_approval_responses: [...new Map(decisions.map((decision) => [decision.approval_id, decision])).values()],
  };
}

function readAssistant(row: JsonObject): AssistantRow {
  return {
    type: 'assistant',
    content: textOrNull(row.content) ?? '',
    // A classic row keeps the provider's state under the names that the client gave it.
    tool_calls: objectsIn(row.tool_calls).map((call) => ({
      id: asText(call.id),
      name: asText(call.name),
      arguments: readArguments(call.arguments),
      result_id: textOrNull(call.result_id ?? call.resultId),
      reasoning_id: textOrNull(call.reasoning_id ?? call.reasoningId),
      reasoning_summary: listOrNull(call.reasoning_summary ?? call.reasoningSummary),
    })),
    additional_content: isJsonObject(row.additional_content) ? row.additional_content : {},
    tool_approval_requests: objectsIn(row.tool_approval_requests).map((request) => ({
      approval_id: asText(request.approval_id),
      tool_call_id: asText(request.tool_call_id),
      ...(request.arguments_format === 1 ? { arguments_format: 1 } : undefined),
    })),
  };
}

/** PHP writes no arguments as `[]`, and may keep others as a string of JSON. @internal */
export function readArguments(stored: JsonValue | undefined): JsonObject {
  if (isJsonObject(stored)) return stored;
  return (typeof stored === 'string' ? askRules({ arguments: { given: stored } }) : null) ?? {};
}

function readClassicRequest(approval: JsonObject): ApprovalRequestEntry {
  return { approval_id: asText(approval.id), tool_call_id: asText(approval.tool_call_id ?? approval.id) };
}

function readBatch(row: JsonObject): ToolResultRow {
  const isClassic = !Array.isArray(row.tool_results) && !Array.isArray(row.tool_approval_responses);
  return {
    type: 'tool_result',
    tool_results: (isClassic ? [row] : objectsIn(row.tool_results)).map((result) => ({
      tool_call_id: asText(result.tool_call_id),
      tool_name: asText(isClassic ? result.name : result.tool_name),
      args: isJsonObject(result.args) ? result.args : {},
      result: asText(result.result),
      tool_call_result_id: textOrNull(result.tool_call_result_id),
      artifacts: listOrNull(result.artifacts) ?? [],
    })),
    tool_approval_responses: objectsIn(row.tool_approval_responses).map(readDecision),
  };
}

function readDecision({ approval_id: id, approved, reason }: JsonObject): ApprovalDecisionEntry {
  return { approval_id: asText(id), approved: approved === true, reason: textOrNull(reason) };
}

function objectsIn(value: JsonValue | undefined): JsonObject[] {
  return listOrNull(value)?.filter(isJsonObject) ?? [];
}

function listOrNull(value: JsonValue | undefined): JsonValue[] | null {
  return Array.isArray(value) ? value : null;
}

function textOrNull(value: JsonValue | undefined): string | null {
  return typeof value === 'string' ? value : null;
}

function asText(value: JsonValue | undefined): string {
  return textOrNull(value ?? '') ?? JSON.stringify(value);
}
