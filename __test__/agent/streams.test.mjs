import { RunContext } from 'prism-harness-native';
import { describe, expect, it, vi } from 'vitest';
import { agent, call, calling, deferred, readAll, saying, withCode } from '../support/agent.mjs';

const typesOf = (steps) => steps.map(({ type }) => type);

describe.each(['classic', 'current'])('in the %s protocol', (protocol) => {
  it('streams a turn to its approval, and the same run on from the decision', async () => {
    const first = { ...calling(call('a', 'lookup'), call('b', 'refund')), text: 'Looking.' };
    const script = [{ ...first, additionalContent: { thinking: 'Hm.' } }];
    const { runtime, session, emitted } = await agent({ protocol, script });
    const parked = await readAll(runtime.streamSteps(session, 'go'));
    expect(typesOf(parked.steps).join(' ')).toBe(
      'step_start thinking text tool_call tool_call tool_result approval_request step_finish',
    );

    const decision = { approvalId: parked.response.pendingApprovals[0].id, approved: true };
    const rest = await readAll(runtime.streamDecision(session, [decision], RunContext.metadata('t1', 'agent:3')));
    expect(rest.steps).toMatchObject([
      { type: 'decision_recorded', verdict: 'approved', actor: 'agent:3', turnId: 't1' },
      { type: 'tool_result', toolCallId: 'b', ok: true, result: 'refund ok', durationExact: false },
      { type: 'step_start' },
      { type: 'text', delta: 'done' },
      { type: 'step_finish', text: 'done' },
    ]);
    const all = [...parked.steps, ...rest.steps];
    expect(all.map(({ seq, runId }) => [seq, runId])).toEqual(all.map((_, n) => [n + 1, parked.response.runId]));
    expect(typesOf(emitted)).toEqual(['run.started', 'run.parked', 'run.resumed', 'run.finished']);
  });

  it('tells a failure from a denial', async () => {
    const handlers = { lookup: () => Promise.reject(new Error('no such order')) };
    const script = [calling(call('a', 'lookup'), call('b', 'refund'))];
    const { runtime, session } = await agent({ protocol, script, handlers });
    const parked = await readAll(runtime.streamSteps(session, 'go'));
    const approvalId = parked.response.pendingApprovals[0].id;
    const rest = await readAll(runtime.streamDecision(session, [{ approvalId, approved: false }]));
    expect([...parked.steps, ...rest.steps].filter(({ type }) => type === 'tool_result')).toMatchObject([
      { ok: false, refused: false, error: { code: 'tool_failed' } },
      { ok: false, refused: true, error: { code: 'approval_denied' } },
    ]);
  });

  it("throws a run's error after its last step", async () => {
    const { runtime, session } = await agent({ protocol, script: [{ text: 'Half', finishReason: 'error' }] });
    const steps = [];
    await expect(readAll(runtime.streamSteps(session, 'go'), steps)).rejects.toEqual(withCode('model_step_failed'));
    expect(typesOf(steps)).toEqual(['step_start', 'text', 'error']);
  });
});

it('does nothing until it is read, and finishes when its reader leaves', async () => {
  const { runtime, session, messages } = await agent({ script: [calling(call('a', 'lookup'))] });
  const stream = runtime.streamSteps(session, 'go');
  expect(await messages()).toEqual([]);
  await stream.next();
  await stream.return();
  await vi.waitFor(async () => expect((await session.run()).status).toBe('completed'), { timeout: 30_000 });
});

it('emits steps only when asked to, and frozen', async () => {
  const script = () => [calling(call('a', 'lookup', { deep: { order: 1 } })), saying('done')];
  const [quiet, told] = [await agent({ script: script() }), await agent({ script: script(), stepEvents: true })];
  await Promise.all([quiet.send('go'), told.send('go')]);
  expect(typesOf(quiet.emitted)).toEqual(['run.started', 'run.finished']);
  const { step } = told.emitted.find((event) => event.step?.type === 'tool_call');
  expect(Object.isFrozen(step.args.deep)).toBe(true);
  expect(Object.isFrozen(told.ran[0][1].deep)).toBe(false);
});

it.each([[[]], [[{ approvalId: '', approved: true }]], [[{ approvalId: 'a', approved: 1 }]], [[null]], ['a']])(
  'refuses the decisions %j at once',
  async (decisions) => {
    const { runtime, session } = await agent();
    expect(() => runtime.streamDecision(session, decisions)).toThrow(TypeError);
  },
);

it('resumes nothing on a decision that no call waits for', async () => {
  const { runtime, session, send, messages } = await agent({
    protocol: 'current',
    script: [calling(call('a', 'refund'))],
  });
  await send('go');
  const stream = runtime.streamDecision(session, [{ approvalId: 'apr_0', approved: true }]);
  await expect(readAll(stream)).rejects.toEqual(withCode('approval_not_pending'));
  expect(await messages()).toHaveLength(2);
});

describe('deltas', () => {
  const joined = (steps, type) => steps.flatMap((step) => (step.type === type ? step.delta : [])).join('');

  it('come out while the model is still answering, and the stored message is whole', async () => {
    const seen = deferred();
    const client = async (_, { delta }) => {
      delta('Hm.', 'thinking');
      delta('Hel');
      await seen.promise;
      delta('lo');
      setTimeout(() => delta(' too late'));
      return { ...saying('Hello.'), additionalContent: { thinking: 'Hm.' } };
    };
    const { runtime, session, messages } = await agent({ client });
    const deltas = [];
    for await (const { type, delta } of runtime.streamSteps(session, 'go')) {
      if (delta !== undefined) deltas.push([type, delta]);
      if (type === 'text') seen.resolve();
    }
    expect(deltas.map((pair) => pair.join(':'))).toEqual(['thinking:Hm.', 'text:Hel', 'text:lo', 'text:.']);
    expect((await messages())[1].content).toBe('Hello.');
  });

  it.each([
    ['many', 200_000, 'ab'],
    ['large', 2_000, 'x'.repeat(4000)],
  ])('are joined for a reader that is behind, if they are %s', async (_, count, piece) => {
    const answered = deferred();
    const client = async (_request, { delta }) => {
      for (let n = 0; n < count; n++) delta(piece);
      answered.resolve();
      return saying(piece.repeat(count));
    };
    const { runtime, session } = await agent({ client });
    const stream = runtime.streamSteps(session, 'go');
    const steps = [(await stream.next()).value];
    await answered.promise;
    await readAll(stream, steps);
    expect(steps.length).toBeLessThan(300);
    expect(joined(steps, 'text') === piece.repeat(count)).toBe(true);
    expect(steps.map(({ seq }) => seq)).toEqual(steps.map((_step, n) => n + 1));
  });

  it('reach a reader that has caught up, before the model ends', async () => {
    const seenAll = deferred();
    const client = async (_, { delta }) => {
      for (let n = 0; n < 1000; n++) delta('a');
      await seenAll.promise;
      return saying('a'.repeat(1000));
    };
    const { runtime, session } = await agent({ client });
    let text = '';
    for await (const { delta = '' } of runtime.streamSteps(session, 'go')) {
      text += delta;
      if (text.length === 1000) seenAll.resolve();
    }
    expect(text).toHaveLength(1000);
  });

  it.each([[[7]], [['a', 'image']]])('are checked: %j', async (given) => {
    const { send } = await agent({ client: async (_, { delta }) => delta(...given) });
    await expect(send('go')).rejects.toEqual(withCode('invalid_argument'));
  });
});
