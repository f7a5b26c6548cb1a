// The messages of a turn as a union. A thread holds any object, so a stored message has this type only once tested.
import type { JsonObject, JsonValue } from '../json.js';
import { threadView, type AssistantRow, type ToolResultRow } from './rows.js';

export type UserRow = {
  type: 'user';
  content: string;
  /** Each attachment, and then the prompt as `{ text }`. */
  additional_content?: JsonValue;
};

export type SystemRow = { type: 'system'; content: string };

export type Message = UserRow | SystemRow | AssistantRow | ToolResultRow;

/**
 * `threadView`, without the messages that an application made up for itself. Messages of both protocols come out in
 * one shape, which `type` discriminates.
 */
export function typedMessages(messages: readonly JsonObject[]): Message[] {
  return threadView(messages).filter(isMessage);
}

function isMessage(row: JsonObject): row is Message {
  // The view has rebuilt these two, so their members are as declared.
  if (row.type === 'assistant' || row.type === 'tool_result') return true;
  return (row.type === 'user' || row.type === 'system') && typeof row.content === 'string';
}
