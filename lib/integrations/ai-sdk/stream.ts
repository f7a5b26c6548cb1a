// Reads a model's stream into its blocks.
import type { FinishReason } from '../../agent/response.js';
import { messageOf } from '../../describe.js';
import { HarnessError } from '../../errors.js';
import { isError } from '../../faithful-json.js';
import { mergeByProvider, type ByProvider, type ModelUsage, type StreamPart } from './model.js';

export type TextBlock = { type: 'text' | 'reasoning'; text: string; metadata: ByProvider };
export type CallBlock = { type: 'tool-call'; id: string; name: string; input: string; metadata: ByProvider };
export type Block = TextBlock | CallBlock | { type: 'custom'; kind: string; metadata: ByProvider };

export interface Generation {
  /** In the order in which they began. */
  blocks: Block[];
  finishReason: FinishReason;
  usage: ModelUsage;
  responseId?: string;
  responseModel?: string;
}

const FINISH_REASONS = new Map<string, FinishReason>([
  ['stop', 'stop'],
  ['tool-calls', 'tool_calls'],
  ['length', 'length'],
  ['content-filter', 'content_filter'],
  ['error', 'error'],
  ['other', 'other'],
]);

export async function readStream(
  stream: AsyncIterable<StreamPart>,
  delta: (text: string, kind: 'text' | 'thinking') => void,
  signal: AbortSignal | undefined,
): Promise<Generation> {
  const blocks: Block[] = [];
  const open = new Map<string, TextBlock>();
  const response: Pick<Generation, 'responseId' | 'responseModel'> = {};
  let finish: Extract<StreamPart, { type: 'finish' }> | undefined;

  for await (const part of stream) {
    signal?.throwIfAborted();
    const metadata = part.providerMetadata ?? {};
    switch (part.type) {
      case 'text-start':
      case 'text-delta':
      case 'text-end':
      case 'reasoning-start':
      case 'reasoning-delta':
      case 'reasoning-end': {
        const type = part.type.startsWith('text') ? 'text' : 'reasoning';
        const key = `${type} ${part.id}`;
        let block = open.get(key);
        // Some providers use an id again for a later block.
        if (block === undefined || part.type.endsWith('start')) {
          block = { type, text: '', metadata: {} };
          open.set(key, block);
          blocks.push(block);
        }
        if (part.providerMetadata) block.metadata = mergeByProvider(block.metadata, metadata);
        block.text += part.delta ?? '';
        if (part.delta) delta(part.delta, type === 'text' ? 'text' : 'thinking');
        break;
      }
      case 'tool-call':
        // The provider has already run such a call on its own side.
        if (part.providerExecuted) break;
        blocks.push({ type: 'tool-call', id: part.toolCallId, name: part.toolName, input: part.input, metadata });
        break;
      case 'custom':
        blocks.push({ type: 'custom', kind: part.kind, metadata });
        break;
      case 'response-metadata':
        response.responseId = part.id ?? response.responseId;
        response.responseModel = part.modelId ?? response.responseModel;
        break;
      case 'finish':
        finish = part;
        break;
      case 'error':
        throw isError(part.error) ? part.error : streamError(part.error);
    }
  }

  signal?.throwIfAborted();
  if (finish === undefined || wasCutOff(finish.finishReason)) {
    const message = "The model's stream ended before its response did.";
    throw new HarnessError('model_step_failed', message, { finishReason: 'unknown' });
  }
  const reason = typeof finish.finishReason === 'string' ? finish.finishReason : finish.finishReason.unified;
  return { blocks, finishReason: FINISH_REASONS.get(reason) ?? 'unknown', usage: finish.usage ?? {}, ...response };
}

/** When a connection closes early, AI SDK 6 still reports a finish: `other`, with no reason of the provider's. */
function wasCutOff(reason: string | { unified: string; raw?: string }): boolean {
  if (typeof reason === 'string') return false;
  return reason.unified === 'interrupted' || (reason.unified === 'other' && !reason.raw);
}

/** A provider's error event is plain data. */
function streamError(cause: unknown): HarnessError {
  const message = `The model's stream failed: ${messageOf(cause)}`;
  return new HarnessError('model_step_failed', message, { finishReason: 'error', cause });
}
