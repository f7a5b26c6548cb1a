// What the runtime adds to a turn's writes, and how that grows.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { seedThread } from './common.mjs';
import { listOf } from '../support/fixtures.mjs';
import { PROMPT, RESULT, scriptedTurn, throughRuntime, turnsOn } from '../support/scripted-turn.mjs';
import { openSession, threadStores } from '../support/stores.mjs';
import { grouped } from '../support/table.mjs';

const WINDOW = 40;
const TURN = scriptedTurn(3);
const { calls: CALLS, transcript: TRANSCRIPT } = TURN;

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

/** The thread is of whole turns. With a window or a summary, the few that the steps add change little. */
const shortenedTurnsOn =
  (length, { mode, summarizes, hasKeys }) =>
  async (trial) => {
    const takeTurn = throughRuntime(trial.api, TURN, mode);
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
    prepare: turnsOn({ tools: 3, length }),
    reference: { name: 'its writes plus one messages()', prepare: turnsOn({ tools: 3, length }, byHand) },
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
