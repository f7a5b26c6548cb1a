// A request's messages as a prompt that any provider accepts.
//
// A thread is sent again on every turn, so one message that a provider refuses would end its session for good.
import { createHash } from 'node:crypto';
import type { LlmRequest } from '../../agent/llm.js';
import { asText, isBlank, readTranscript, type AssistantMessage } from '../transcript.js';
import { attachmentPart } from './attachments.js';
import { providerName, type PromptMessage, type PromptPart, type Target } from './model.js';
import { assistantParts } from './reasoning.js';

/** Stands where a provider needs a user's message, and there is no text for one. */
const NO_MESSAGE: PromptPart = { type: 'text', text: '(no message)' };
const NO_OUTPUT = '(no output)';

/** With `commonPast`, messages before the last prompt keep only the attachments that every provider takes. */
export function promptOf(request: LlmRequest, target: Target, commonPast: boolean): PromptMessage[] {
  const transcript = readTranscript(request.messages);
  const lastPrompt = transcript.findLast(({ role }) => role === 'user');
  const ids = new CallIds(target);
  const offered = new Set(request.tools.map(({ name }) => name));

  // Several providers take system text only at the start.
  const system = [asText(request.systemPrompt)];
  const messages: PromptMessage[] = [];
  for (const message of transcript) {
    if (message.role === 'system') {
      system.push(message.text);
    } else if (message.role === 'assistant') {
      messages.push(...stepMessages(message, target, ids, offered));
    } else {
      const commonOnly = commonPast && message !== lastPrompt;
      const attachments = message.parts.map((part) => attachmentPart(part, target.model, commonOnly));
      const parts = [...attachments, { type: 'text', text: message.text }];
      const content = parts.filter(({ type, text }) => type !== 'text' || !isBlank(text as string));
      messages.push({ role: 'user', content: content.length > 0 ? content : [NO_MESSAGE] });
    }
  }

  if (messages[0]?.role !== 'user') messages.unshift({ role: 'user', content: [NO_MESSAGE] });
  // A last message of the assistant's would be taken as the start of the answer, which many models refuse.
  if (messages.at(-1)!.role === 'assistant') messages.push({ role: 'user', content: [NO_MESSAGE] });
  const instructions = system.filter((text) => !isBlank(text)).join('\n\n');
  return instructions === '' ? messages : [{ role: 'system', content: instructions }, ...messages];
}

function stepMessages(message: AssistantMessage, target: Target, ids: CallIds, offered: Set<string>): PromptMessage[] {
  if (message.calls.length === 0 && isBlank(message.text)) return [];
  const calls: PromptPart[] = [];
  const results: PromptPart[] = [];
  for (const { resultId, name, input, result } of message.calls) {
    // A model can make up a name that its own provider then refuses.
    const toolName = offered.has(name) ? name : name.replace(/[^\w-]/g, '_').slice(0, 64) || '_';
    const names = { toolCallId: ids.next(resultId), toolName };
    const value = result === undefined || isBlank(result.text) ? NO_OUTPUT : result.text;
    calls.push({ type: 'tool-call', ...names, input });
    results.push({ type: 'tool-result', ...names, output: { type: result?.failed ? 'error-text' : 'text', value } });
  }
  const assistant: PromptMessage = { role: 'assistant', content: assistantParts(message, calls, target) };
  return calls.length === 0 ? [assistant] : [assistant, { role: 'tool', content: results }];
}

/**
 * Anthropic limits an id's characters and refuses a repeat, OpenAI limits its length, and Mistral fixes both.
 * A replacement depends only on the ids before it, so a prompt's start stays the same for the provider's cache.
 */
class CallIds {
  readonly #used = new Set<string>();
  readonly #acceptable: RegExp;

  constructor({ model }: Target) {
    this.#acceptable = providerName(model) === 'mistral' ? /^[a-zA-Z0-9]{9}$/ : /^[\w-]{1,40}$/;
  }

  next(stored: string): string {
    let id = stored;
    while (!this.#acceptable.test(id) || this.#used.has(id)) {
      id = createHash('sha256').update(`${this.#used.size} ${id}`).digest('hex').slice(0, 9);
    }
    this.#used.add(id);
    return id;
  }
}
