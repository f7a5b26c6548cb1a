// A thread as a person reads it, in either row format.
//
// Only a message's heading starts at the margin, and only a note about a call or an attachment starts two columns in.
// What anybody said is further in than both, so it cannot pass for either.
import type { ThreadEntry } from '../../internal/protocol.js';
import { isJsonObject, type JsonObject, type JsonValue } from '../../json.js';
import { timeCell } from './table.js';

const LONGEST_TEXT = 2000;
const SHORTEST_BASE64 = 256;
const NOT_BASE64 = /[^A-Za-z0-9+/=]/;
const DATA_URL = /^data:[^,]{0,100};base64,/;

/** The members that `linesOf` shows in words, or that only matter to a runtime. */
const KNOWN = new Set([
  'type',
  'content',
  'additional_content',
  'tool_calls',
  'tool_approval_requests',
  'approvals',
  'tool_results',
  'tool_approval_responses',
]);

export class ConversationPrinter {
  /** The tool of each call and approval so far, by its id. */
  readonly #tools = new Map<unknown, JsonValue | undefined>();

  /** With `isFull`, nothing is shortened. */
  constructor(private readonly isFull: boolean) {}

  linesOf({ position, message, recorded_at: recordedAt }: ThreadEntry): string[] {
    const speaker = this.#word(message.type ?? message.role ?? 'message').replaceAll('_', ' ');
    const heading = `#${position ?? '?'} ${speaker}  ${timeCell(Date.parse(recordedAt ?? '')) ?? ''}`.trimEnd();
    return [heading, ...this.#bodyOf(message), ''];
  }

  #bodyOf(message: JsonObject): string[] {
    if (message.type === 'tool_approval_response') return this.#decision(message);
    if (message.type === 'tool_result' && message.tool_results === undefined) return this.#result(message);
    const others = Object.entries(message).filter(([name]) => !KNOWN.has(name) && !name.startsWith('harness_'));
    return [
      ...this.#said(message.content),
      ...this.#additions(message.additional_content),
      ...objectsIn(message.tool_calls).map((call) => this.#call(call)),
      ...objectsIn(message.tool_approval_requests ?? message.approvals).map((request) => this.#request(request)),
      ...objectsIn(message.tool_approval_responses).flatMap((decision) => this.#decision(decision)),
      ...objectsIn(message.tool_results).flatMap((result) => this.#result(result)),
      ...others.flatMap(([name, value]) => this.#member(name, value)),
    ];
  }

  #additions(additions: JsonValue | undefined): string[] {
    if (isJsonObject(additions)) return Object.entries(additions).flatMap(([name, value]) => this.#member(name, value));
    return objectsIn(additions).map((attachment) => `  attaches ${this.#json(attachment)}`);
  }

  #call({ id, name, arguments: args }: JsonObject): string {
    this.#tools.set(id, name);
    return `  calls ${this.#word(name)} ${this.#json(args ?? {})}`;
  }

  #request(request: JsonObject): string {
    const id = request.approval_id ?? request.id;
    const tool = request.tool ?? this.#tools.get(request.tool_call_id);
    this.#tools.set(id, tool);
    return `  ${this.#word(tool ?? 'a call')} needs approval ${this.#word(id)}`;
  }

  #decision({ approval_id: id, approved, reason, by }: JsonObject): string[] {
    const who = isBlank(by) ? '' : ` by ${this.#word(by)}`;
    const subject = this.#word(this.#tools.get(id) ?? id);
    return [`  ${subject} is ${approved === true ? 'approved' : 'denied'}${who}`, ...this.#said(reason)];
  }

  #result({ tool_call_id: id, tool_name: toolName, name, result }: JsonObject): string[] {
    return [`  ${this.#word(toolName ?? name ?? this.#tools.get(id) ?? id)} returns`, ...this.#said(result)];
  }

  #member(name: string, value: JsonValue | undefined): string[] {
    return isBlank(value) ? [] : [`  with ${this.#word(name)}: ${this.#json(value!)}`];
  }

  #said(value: JsonValue | undefined): string[] {
    if (isBlank(value)) return [];
    const text = typeof value === 'string' ? this.#shortened(value) : this.#json(value!);
    return text.split(/\r?\n/).map((line) => `    ${line.replaceAll('\t', '    ')}`);
  }

  #word(value: JsonValue | undefined): string {
    return typeof value === 'string' ? this.#shortened(value) : this.#json(value ?? null);
  }

  #json(value: JsonValue): string {
    const shorten = (_name: string, item: unknown): unknown =>
      typeof item === 'string' ? this.#shortened(item) : item;
    return this.#shortened(JSON.stringify(value, shorten));
  }

  #shortened(text: string): string {
    if (this.isFull || text.length < SHORTEST_BASE64) return text;
    const start = DATA_URL.exec(text)?.[0] ?? '';
    if (!NOT_BASE64.test(text.slice(start.length))) return `${start}[${sizeOf((text.length * 3) / 4)} in base64]`;
    if (text.length <= LONGEST_TEXT) return text;
    return `${text.slice(0, LONGEST_TEXT).toWellFormed()}… [${text.length - LONGEST_TEXT} more characters]`;
  }
}

function sizeOf(bytes: number): string {
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function objectsIn(list: JsonValue | undefined): JsonObject[] {
  return Array.isArray(list) ? list.filter(isJsonObject) : [];
}

function isBlank(value: JsonValue | undefined): boolean {
  if (value === undefined || value === null || value === '') return true;
  return typeof value === 'object' && Object.keys(value).length === 0;
}
