// The features that applications use most, each at a small size, a usual one, and ten times that.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { setImmediate as nextTick } from 'node:timers/promises';
import { fromAiSdk } from 'prism-harness-native/ai-sdk';
import { z } from 'zod';
import { listOf, message } from '../support/fixtures.mjs';
import { PROMPT, RESULT } from '../support/scripted-turn.mjs';
import { databases, LOGS, openSession } from '../support/stores.mjs';
import { grouped } from '../support/table.mjs';

const ANSWER = { text: 'It is on its way.', finishReason: 'stop' };
const FIND_ORDER = { name: 'find_order', handle: () => RESULT };
const USER = { type: 'User', id: 0 };

function runtimeOf({ api }, client, tools = [], mode = {}) {
  return new api.AgentRuntime({
    client,
    modes: new api.ModeRegistry({ modes: { chat: { tools: tools.map(({ name }) => name), ...mode } } }),
    tools: new api.ToolRegistry().registerMany(tools),
  });
}

const harnessOf = ({ api, store }) => new api.PrismHarness({ drivers: { default: () => store } });
const newSession = (trial) => openSession(trial, crypto.randomUUID());
const checkAnswer = ({ text }) => assert.equal(text, ANSWER.text);

/** A client that calls the tool `count` times in its first step, and then answers. */
function calling(count) {
  const toolCalls = listOf(count, (order) => ({ id: `call-${order}`, name: FIND_ORDER.name, arguments: { order } }));
  return async ({ messages }) => (messages.length === 1 ? { text: '', finishReason: 'tool_calls', toolCalls } : ANSWER);
}

const AI_SDK_MODEL = {
  specificationVersion: 'v3',
  provider: 'bench',
  modelId: 'instant',
  doStream: async () => ({
    stream: [
      { type: 'text-delta', id: '0', delta: ANSWER.text },
      { type: 'finish', finishReason: 'stop' },
    ],
  }),
};

const streaming = (count) => (trial) => {
  const text = 'word '.repeat(count);
  const runtime = runtimeOf(trial, async (_, { delta }) => {
    for (let sent = 0; sent < count; sent++) delta(await nextTick('word '));
    return { ...ANSWER, text };
  });
  trial.check((read) => assert.equal(read, text));
  return async () => {
    let read = '';
    for await (const step of runtime.streamSteps(newSession(trial), PROMPT)) read += step.delta ?? '';
    return read;
  };
};

const attaching = (kilobytes) => (trial) => {
  const attachments = [{ kind: 'image', mime_type: 'image/png', base64: randomBytes(kilobytes * 1000) }];
  const runtime = runtimeOf(trial, fromAiSdk(AI_SDK_MODEL));
  trial.check(checkAnswer);
  return () => runtime.send(newSession(trial), PROMPT, { attachments });
};

const offering = (count) => (trial) => {
  const parameters = () => z.object({ order: z.int(), lines: z.array(z.object({ sku: z.string() })).optional() });
  const tools = listOf(count, (index) => ({ ...FIND_ORDER, name: `tool_${index}`, parameters: parameters() }));
  const runtime = runtimeOf(trial, fromAiSdk(AI_SDK_MODEL), tools);
  trial.check(checkAnswer);
  return () => runtime.send(newSession(trial), PROMPT);
};

const callingAtOnce = (count) => (trial) => {
  const runtime = runtimeOf(trial, calling(count), [FIND_ORDER], { parallel_tools: true });
  trial.check(checkAnswer);
  return () => runtime.send(newSession(trial), PROMPT);
};

const approving = (count) => (trial) => {
  const runtime = runtimeOf(trial, calling(count), [FIND_ORDER], { requires_approval: [FIND_ORDER.name] });
  trial.check(checkAnswer);
  return async () => {
    const session = newSession(trial);
    const { pendingApprovals } = await runtime.send(session, PROMPT);
    const decisions = pendingApprovals.map(({ id }) => ({ approvalId: id, approved: true }));
    await trial.api.recordDecisions(session, decisions);
    return runtime.resume(session);
  };
};

const seed = (count, sessionAt) =>
  Promise.all(
    listOf(count, (index) =>
      sessionAt(index)
        .thread()
        .record([message(1)]),
    ),
  );

const listingOwn = (count) => async (trial) => {
  const harness = harnessOf(trial);
  await seed(count, (id) => harness.for({ ...USER, id }).session('support'));
  trial.check(({ sessions }) => assert.equal(sessions.length, 1));
  return () => harness.sessions({ participant: USER });
};

const erasing = (count) => (trial) => {
  const user = harnessOf(trial).forAgent('support').for(USER);
  trial.beforeStep(() => seed(count, (index) => user.session(`chat-${index}`)));
  trial.check(({ scopes }) => assert.equal(scopes.length, count));
  return () => user.erase();
};

export function featureWorkloads(urls) {
  const variants = { ...LOGS, ...databases(urls) };
  const atSizes = (name, sizes, steps, prepareFor) =>
    sizes.map((size) => ({
      name: name.replace('#', grouped(size)),
      variants,
      steps,
      alone: true,
      prepare: prepareFor(size),
    }));
  return [
    atSizes('stream # deltas', [50, 1000, 10_000], 2, streaming),
    atSizes('turn with an image of # KB', [20, 400, 4000], 1, attaching),
    atSizes('turn that offers # Zod tools', [3, 30, 300], 5, offering),
    atSizes('turn with # parallel calls', [2, 5, 50], 3, callingAtOnce),
    atSizes('park, approve and resume, calls: #', [1, 3, 30], 2, approving),
    atSizes("one user's sessions, among #", [5, 50, 500], 5, listingOwn),
    atSizes("erase a user, named agent's sessions: #", [1, 3, 30], 1, erasing),
  ].flat();
}
