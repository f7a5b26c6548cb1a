import { recordApproval, RunContext } from 'prism-harness-native';
import { describe, expect, it } from 'vitest';
import { agent, call, calling, readAll, saying } from '../support/agent.mjs';

const using = (inputTokens, response) => ({ ...response, usage: { inputTokens, outputTokens: 1 }, costUsd: 0.5 });
const spent = (inputTokens, steps) => ({ steps, usage: { inputTokens, outputTokens: steps }, costUsd: steps / 2 });

describe.each(['classic', 'current'])('in the %s protocol', (protocol) => {
  it("adds up a turn's usage and cost across a park, a failure and a resume", async () => {
    const script = [
      using(10, calling(call('a', 'refund'))),
      using(20, { text: '', finishReason: 'error' }),
      using(30, saying('done')),
    ];
    const { send, session, emitted } = await agent({ protocol, script });
    const parked = await send('go');
    expect(parked).toMatchObject(spent(10, 1));
    await recordApproval(session, parked.pendingApprovals[0].id, true);
    await expect(send('')).rejects.toThrow('error');
    expect(await send('')).toMatchObject(spent(60, 3));
    expect(emitted.filter(({ type }) => type !== 'run.started')).toMatchObject([
      { type: 'run.parked', pendingApprovals: [{ tool: 'refund' }], ...spent(10, 1) },
      { type: 'run.failed', ...spent(30, 2) },
      { type: 'run.finished', ...spent(60, 3) },
    ]);
  });

  it('records who gave an answer', async () => {
    const script = [calling(call('a', 'refund'), call('b', 'refund'))];
    const { send, session, runtime, messages } = await agent({ protocol, script });
    const [first, second] = (await send('go')).pendingApprovals;
    await recordApproval(session, first.id, true, null, { by: 'staff:1' });
    const decisions = [{ approvalId: second.id, approved: false }];
    await readAll(runtime.streamDecision(session, decisions, RunContext.metadata(null, 'staff:2')));
    const answers = (await messages()).flatMap((row) => row.tool_approval_responses ?? row);
    expect(answers.flatMap(({ by }) => by ?? [])).toEqual(['staff:1', 'staff:2']);
  });
});

it('counts no tokens and no known cost for a client that reports none', async () => {
  const { send } = await agent({ script: [{ ...saying('done'), usage: { inputTokens: NaN, outputTokens: -1 } }] });
  expect(await send('go')).toMatchObject({ usage: { inputTokens: 0, outputTokens: 0 }, costUsd: null });
});
