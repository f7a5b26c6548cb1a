// What is stored with an assistant's message so that its provider can be given it back, and how it is given back.
//
// `additional_content.ai_sdk` has the response's blocks in order, each with the provider's metadata. The text and the
// calls are in the message itself, so a block only points at them. PHP reads none of that, so what it can carry is
// also stored under its names: `thinking` and `thinking_signature`, and a call's result id and reasoning id.
import type { LlmToolCall } from '../../agent/llm.js';
import { isJsonObject, type JsonObject } from '../../json.js';
import { asObject, asText, isBlank, objectsIn, type AssistantMessage } from '../transcript.js';
import { isClaude, openAiName, usesResponsesApi, type ByProvider, type PromptPart, type Target } from './model.js';
import type { Block, CallBlock, TextBlock } from './stream.js';

export function additionalContentOf(blocks: Block[], { model }: Target): JsonObject {
  const content: JsonObject = {};
  const reasoning = blocks.filter((block): block is TextBlock => block.type === 'reasoning');
  // A signature covers the text of one block, and PHP sends one.
  const signed = reasoning.find(({ metadata }) => typeof metadata.anthropic?.signature === 'string');
  const texts = reasoning.map(({ text }) => text).filter((text) => text !== '');
  if (signed !== undefined) {
    content.thinking = signed.text;
    content.thinking_signature = signed.metadata.anthropic!.signature!;
  } else if (texts.length > 0) {
    content.thinking = texts.join('\n\n');
  }

  if (reasoning.length > 0 || blocks.some(({ metadata }) => Object.keys(metadata).length > 0)) {
    content.ai_sdk = { provider: model.provider, model: model.modelId, blocks: blocks.map(storedBlock) };
  }
  return content;
}

function storedBlock(block: Block): JsonObject {
  const { type } = block;
  // Metadata may have members that are undefined.
  const metadata = JSON.parse(JSON.stringify(block.metadata)) as JsonObject;
  if (block.type === 'tool-call') return { type, metadata };
  if (block.type === 'custom') return { type, kind: block.kind, metadata };
  return type === 'text' ? { type, length: block.text.length, metadata } : { type, text: block.text, metadata };
}

/** In the Responses API a call has two ids. PHP takes the item's as `id`, and the one that pairs as `resultId`. */
export function idsOf(call: CallBlock, blocks: Block[], target: Target): Omit<LlmToolCall, 'name' | 'arguments'> {
  const itemIdOf = ({ metadata }: Block): string => asText(metadata[openAiName(target.model)!]?.itemId);
  const id = usesResponsesApi(target.model) ? itemIdOf(call) : '';
  if (id === '' || blocks.some((other) => other !== call && itemIdOf(other) === id)) return { id: call.id };

  const reasoning = blocks.slice(0, blocks.indexOf(call)).filter((block) => block.type === 'reasoning') as TextBlock[];
  // PHP sends the reasoning by its id alone, which finds nothing unless the provider has kept it.
  if (reasoning.length === 0 || !target.storesItems) return { id, resultId: call.id };
  const reasoningId = itemIdOf(reasoning.at(-1)!);
  const summary = reasoning.filter((block) => itemIdOf(block) === reasoningId && block.text !== '');
  const reasoningSummary = summary.map(({ text }) => ({ type: 'summary_text', text }));
  return { id, resultId: call.id, reasoningId, reasoningSummary };
}

/** `calls` are the message's, as parts. */
export function assistantParts(message: AssistantMessage, calls: PromptPart[], target: Target): PromptPart[] {
  const parts = asGenerated(message, calls, target) ?? [
    ...portableReasoning(message, target),
    { type: 'text', text: message.text },
    ...calls,
  ];
  return parts.filter(({ type, text }) => type !== 'text' || !isBlank(text as string));
}

/** Undefined if the blocks are another model's, or no longer match the message. */
function asGenerated(message: AssistantMessage, calls: PromptPart[], target: Target): PromptPart[] | undefined {
  const { model } = target;
  const stored = asObject(message.additional.ai_sdk);
  const isSameFamily = stored.model === model.modelId || isClaude(model);
  if (stored.provider !== model.provider || !isSameFamily) return undefined;

  const parts: PromptPart[] = [];
  const unplaced = [...calls];
  let offset = 0;
  for (const block of objectsIn(stored.blocks)) {
    // PHP rewrites an empty map as `[]`.
    const metadata = Object.entries(asObject(block.metadata)).filter(([, members]) => isJsonObject(members));
    const providerOptions = Object.fromEntries(metadata) as ByProvider;
    if (block.type === 'text') {
      const end = offset + Number(block.length);
      parts.push({ type: 'text', text: message.text.slice(offset, end).toWellFormed(), providerOptions });
      offset = end;
    } else if (block.type === 'tool-call') {
      const call = unplaced.shift();
      if (call === undefined) return undefined;
      parts.push({ ...call, providerOptions });
    } else if (block.type === 'reasoning') {
      parts.push({ type: 'reasoning', text: asText(block.text), providerOptions });
    } else if (block.type === 'custom' && model.specificationVersion === 'v4') {
      parts.push({ type: 'custom', kind: block.kind, providerOptions });
    }
  }
  return offset === message.text.length && unplaced.length === 0 ? parts : undefined;
}

function portableReasoning({ additional, calls }: AssistantMessage, { model, storesItems }: Target): PromptPart[] {
  const { thinking, thinking_signature: signature } = additional;
  if (isClaude(model) && typeof signature === 'string' && signature !== '') {
    return [{ type: 'reasoning', text: asText(thinking), providerOptions: { anthropic: { signature } } }];
  }
  // Where there are blocks, the reasoning ids are those of another model.
  if (!storesItems || additional.ai_sdk !== undefined) return [];
  const summaries = new Map(calls.map(({ reasoningId, reasoningSummary }) => [reasoningId, reasoningSummary]));
  return [...summaries].flatMap(([itemId, summary]) => {
    if (itemId === undefined) return [];
    return [{ type: 'reasoning', text: summary.join('\n\n'), providerOptions: { [openAiName(model)!]: { itemId } } }];
  });
}
