// The model: a real one if the environment has a key for it, and otherwise a script.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { anthropic } from '@ai-sdk/anthropic';
import { openai } from '@ai-sdk/openai';
import { typedMessages } from 'prism-harness-native';
import { fromAiSdk } from 'prism-harness-native/ai-sdk';

const { ANTHROPIC_API_KEY, OPENAI_API_KEY, CHAT_MODEL } = process.env;

function realModel() {
  if (ANTHROPIC_API_KEY) return anthropic(CHAT_MODEL ?? 'claude-sonnet-4-5');
  if (OPENAI_API_KEY) return openai(CHAT_MODEL ?? 'gpt-5');
  return null;
}

function scriptedReply(last) {
  if (last.type === 'tool_result') {
    return { text: `${last.tool_results[0].result} Is there anything else that I can do for you today?` };
  }
  const order = Number(/\d{1,9}/.exec(last.content)?.[0]);
  if (!order) {
    return {
      text:
        'Hello! I am a scripted model, and I type slowly so that you have time to stop me, or to kill the instance ' +
        'that I run in. Ask me where order 12 is, or ask me to refund it.',
    };
  }
  const name = /refund/i.test(last.content) ? 'refund' : 'lookup';
  const text = name === 'refund' ? 'I will ask a colleague to approve that.' : 'Let me look.';
  return { text, toolCalls: [{ id: randomUUID(), name, arguments: { order } }] };
}

async function scriptedClient({ messages }, { delta, signal }) {
  const reply = scriptedReply(typedMessages(messages).at(-1));
  for (const word of reply.text.split(/(?<= )/)) {
    await sleep(100, undefined, { signal });
    delta(word);
  }
  return { ...reply, finishReason: reply.toolCalls ? 'tool_calls' : 'stop' };
}

const model = realModel();
export const modelName = model?.modelId ?? 'a scripted model';
export const client = model === null ? scriptedClient : fromAiSdk(model, { maxOutputTokens: 4096 });
