// A turn whose model and tools answer at once, so that all of its time is the package's.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { seedThread } from './common.mjs';
import { listOf } from '../support/fixtures.mjs';
import { openSession, threadStores } from '../support/stores.mjs';
import { grouped } from '../support/table.mjs';

const PROMPT = 'Where is order 1017?';
const RESULT = 'It is at the depot.';
const CALLS = listOf(3, (index) => ({ id: `call-${index}`, name: 'find_order', arguments: { order: 1017 } }));
const ANSWER = 'Your order is on its way.';

const WINDOW = 40;

const TRANSCRIPT = [
  { type: 'user', content: PROMPT },
  ...CALLS.flatMap((call) => [
    { type: 'assistant', content: '', tool_calls: [call] },
    { type: 'tool_result', tool_call_id: call.id, name: call.name, result: RESULT },
  ]),
  { type: 'assistant', content: ANSWER, tool_calls: [] },
];

async function instantModel({ messages }) {
  const call = CALLS[CALLS.findIndex(({ id }) => id === messages.at(-1).tool_call_id) + 1];
  return call ? { text: '', finishReason: 'tool_calls', toolCalls: [call] } : { text: ANSWER, finishReason: 'stop' };
}

function throughRuntime(api, mode = {}) {
  const runtime = new api.AgentRuntime({
    client: instantModel,
    modes: new api.ModeRegistry({ default: 'support', modes: { support: { tools: ['find_order'], ...mode } } }),
    tools: new api.ToolRegistry().register({ name: 'find_order', handle: () => RESULT }),
  });
  return (session, options) => runtime.send(session, PROMPT, options);
}

/** Takes no session lock, so that the runtime is charged for it. */
const byHand = () => async (session) => {
  const runId = crypto.randomUUID();
  const thread = session.thread();
  await thread.messages();
  await session.beginRun(runId, 'support', 'unknown', 'unknown');
  for (const message of TRANSCRIPT) await thread.record([message], runId);
  await session.completeRun(
    runId,
    'stop',
    CALLS.map(({ name }) => name),
  );
};

/** Each turn gets a new session, since it adds eight messages to the thread. */
const turnsOn = (length, makeTurn) => (trial) => {
  const takeTurn = makeTurn(trial.api);
  let [sessions, session] = [0];
  trial.beforeStep(() => {
    session = openSession(trial, `scope-${sessions++}`);
    return seedThread(session.thread(), length);
  });
  trial.check(async () => {
    const added = await session.thread().messages({ after: length });
    assert.deepEqual(
      added.map(({ message }) => message),
      TRANSCRIPT,
    );
    assert.equal((await session.run()).status, 'completed');
  });
  return () => takeTurn(session);
};

/** The thread is of whole turns. With a window or a summary, the few that the steps add change little. */
const shortenedTurnsOn =
  (length, { mode, summarizes, hasKeys }) =>
  async (trial) => {
    const takeTurn = throughRuntime(trial.api, mode);
    const session = openSession(trial);
    const thread = session.thread();
    if (hasKeys) await recordTurnByTurn(thread, length);
    else await seedThread(thread, length, (index) => TRANSCRIPT[index % TRANSCRIPT.length]);
    if (summarizes) await thread.summarize({ through: length - WINDOW, summary: 'They asked after order 1017.' });
    const step = () => takeTurn(session, hasKeys ? { idempotencyKey: crypto.randomUUID() } : {});
    // The first turn with a key reads the whole thread, which a session that has always used keys never has to.
    await step();
    trial.check(async (_, stepsRun) => assert.equal(await thread.count(), length + (stepsRun + 1) * TRANSCRIPT.length));
    return step;
  };

/** Gives each turn a run id of its own, as the runtime does, since a session keeps a digest of each. */
async function recordTurnByTurn(thread, length) {
  const runId = () => `run_${randomBytes(12).toString('hex')}`;
  await Promise.all(listOf(length / TRANSCRIPT.length, () => thread.record(TRANSCRIPT, runId())));
}

/** Each step answers all of a newly parked turn's approvals at once. */
const answering = (count) => (trial) => {
  const { api } = trial;
  const toolCalls = listOf(count, (order) => ({ id: `call-${order}`, name: 'refund', arguments: { order } }));
  const runtime = new api.AgentRuntime({
    client: async () => ({ text: '', finishReason: 'tool_calls', toolCalls }),
    modes: new api.ModeRegistry({
      default: 'support',
      modes: { support: { tools: ['refund'], requires_approval: ['refund'] } },
    }),
    tools: new api.ToolRegistry().register({ name: 'refund', handle: () => RESULT }),
  });
  let [sessions, session, pending] = [0];
  trial.beforeStep(async () => {
    session = openSession(trial, `scope-${sessions++}`);
    pending = (await runtime.send(session, PROMPT)).pendingApprovals;
  });
  trial.check(async () => {
    const entries = await session.thread().messages();
    assert.equal(entries.filter(({ message }) => message.type === 'tool_approval_response').length, count);
  });
  return () => Promise.all(pending.map(({ id }) => api.recordApproval(session, id, true)));
};

export function runtimeWorkloads(urls) {
  const turn = (length, steps) => ({
    name: `turn of 3 tool steps, ${grouped(length)} messages`,
    variants: threadStores(urls),
    steps,
    prepare: turnsOn(length, throughRuntime),
    reference: { name: 'its writes plus one messages()', prepare: turnsOn(length, byHand) },
  });
  const approvals = {
    name: '60 approvals at once',
    variants: threadStores(urls),
    steps: 4,
    prepare: answering(60),
    reference: { name: '6 approvals at once', prepare: answering(6) },
  };
  const shortened = (how, options) => ({
    name: `turn with ${how}, 20,000 messages`,
    variants: threadStores(urls),
    steps: 10,
    prepare: shortenedTurnsOn(20_000, options),
    reference: { name: 'the same with 200 messages', prepare: shortenedTurnsOn(200, options) },
  });
  return [
    turn(20, 20),
    turn(2000, 4),
    turn(20_000, 1),
    shortened(`keep_recent: ${WINDOW}`, { mode: { keep_recent: WINDOW } }),
    shortened(`keep_recent: ${WINDOW} and a key`, { mode: { keep_recent: WINDOW }, hasKeys: true }),
    shortened('a summary', { summarizes: true }),
    approvals,
  ];
}
