import { ToolAuthorizer } from 'prism-harness-native';
import { describe, expect, it, vi } from 'vitest';
import { STORES } from '../support/stores.mjs';
import {
  agent,
  call,
  calling,
  contextOf,
  costing,
  expectPaired,
  saying,
  spyOnThread,
  withCode,
} from '../support/agent.mjs';

describe.each(STORES)('a turn on the $name', ({ open }) => {
  it("stores every message under its run, with each call's arguments and provider state", async () => {
    const lookup = { ...call('a', 'lookup'), signature: 'opaque' };
    const { send, session, messages, requests } = await agent({ store: open(), script: [calling(lookup)] });
    const response = await send('hello');

    expect(response).toEqual({
      runId: expect.any(String),
      usage: { inputTokens: 0, outputTokens: 0 },
      costUsd: null,
      text: 'done',
      steps: 2,
      toolCalls: ['lookup'],
      finishReason: 'stop',
      pendingApprovals: [],
      stoppedBecause: null,
    });
    expect(await messages()).toEqual([
      { type: 'user', content: 'hello' },
      { type: 'assistant', content: '', tool_calls: [lookup] },
      { type: 'tool_result', tool_call_id: 'a', name: 'lookup', result: 'lookup ok' },
      { type: 'assistant', content: 'done', tool_calls: [] },
    ]);
    expect(requests[1]).toMatchObject({ systemPrompt: 'Serve.', provider: 'unknown', model: 'unknown' });
    expect(requests[1].messages).toEqual((await messages()).slice(0, 3));
    expect((await session.thread().messages()).map(({ runId }) => runId)).toEqual(Array(4).fill(response.runId));
    expect(await session.run()).toMatchObject({ id: response.runId, status: 'completed', tool_calls: ['lookup'] });
  });

  it('reads the thread once, however many steps it takes', async () => {
    const script = ['a', 'b', 'c'].map((id) => calling(call(id, 'lookup')));
    const { send } = await agent({ store: open(), script });
    const reads = spyOnThread('messages');
    expect((await send('go')).steps).toBe(4);
    expect(reads).toHaveBeenCalledTimes(1);
  });

  it.each(['user', 'assistant', 'system'])(
    'shows the model a %s message from a tool after the result',
    async (type) => {
      const { send, session, handlers, requests } = await agent({
        store: open(),
        script: [calling(call('a', 'lookup'))],
      });
      handlers.lookup = () =>
        session
          .thread()
          .record([{ type, content: 'aside' }])
          .then(() => 'found');
      await send('go');
      expect(requests[1].messages.slice(2)).toMatchObject([{ result: 'found' }, { type, content: 'aside' }]);
    },
  );

  it('answers every call of a step that names an unknown tool, and then rejects', async () => {
    const step = calling(call('a', 'lookup'), call('b', 'refund'), call('c', 'teleport'), call('d', 'lookup'));
    const { send, session, ran, messages, results } = await agent({ store: open(), script: [step] });
    await expect(send('go')).rejects.toEqual(withCode('tool_not_available'));

    expect(ran).toHaveLength(1);
    expect((await results()).map(({ failed }) => failed)).toEqual([undefined, true, true, true]);
    expectPaired(await messages());
    expect(await session.pendingApprovals()).toEqual([]);
    expect((await send('again')).text).toBe('done');
  });

  it('answers every call of a step that the policy refuses, and then rejects', async () => {
    const authorizer = new ToolAuthorizer({ enabled: true, call: () => false });
    const script = [calling(call('a', 'refund'), call('b', 'lookup'), call('c', 'lookup'))];
    const { send, session, ran, messages } = await agent({ store: open(), script, authorizer });
    await expect(send('go')).rejects.toEqual(withCode('call_not_authorized'));
    expect(ran).toEqual([]);
    expectPaired(await messages());
    expect(await session.run()).toMatchObject({ status: 'failed' });
  });

  it('answers the rest of a step that is cancelled part way', async () => {
    const context = contextOf(9);
    const script = [calling(call('a', 'lookup'), call('b', 'lookup'), call('c', 'refund'))];
    const handlers = { lookup: () => context.ledger.cancel('the customer left') };
    const { send, ran, messages } = await agent({ store: open(), script, handlers });

    expect(await send('go', undefined, context)).toMatchObject({
      finishReason: 'budget_exhausted',
      stoppedBecause: 'the customer left',
      pendingApprovals: [],
    });
    expect(ran).toHaveLength(1);
    expectPaired(await messages());
  });

  it('does not run a tool again when its result could not be stored', async () => {
    const script = [calling(call('a', 'lookup')), calling(call('a', 'lookup'))];
    const { send, handlers, ran, results, messages } = await agent({ store: open(), script });
    const writes = spyOnThread('recordIf');
    handlers.lookup = () => void writes.mockRejectedValueOnce(new Error('disk full'));
    await expect(send('go')).rejects.toThrow('disk full');

    await send('');
    expect(ran).toHaveLength(1);
    expect(await results()).toMatchObject([{ interrupted: true }, { interrupted: true }]);
    expectPaired(await messages());
  });
});

describe('what a model returns', () => {
  it.each([null, undefined])('has the text "" if it gives %s', async (text) => {
    const { send, messages } = await agent({ script: [{ text, finishReason: 'stop' }] });
    expect((await send('go')).text).toBe('');
    expect((await messages())[1]).toEqual({ type: 'assistant', content: '', tool_calls: [] });
  });

  it.each(['error', 'unknown'])('is no answer if it finishes as %s, and can be retried', async (finishReason) => {
    const { send, session } = await agent({ script: [{ text: 'Half a', finishReason }] });
    await expect(send('go')).rejects.toMatchObject({ code: 'model_step_failed', finishReason });
    expect(await session.run()).toMatchObject({ status: 'failed' });
    expect((await send('')).text).toBe('done');
  });

  it('runs no call that the length limit may have cut short, and tells the model', async () => {
    const step = { ...calling(call('a', 'lookup'), call('b', 'refund')), finishReason: 'length' };
    const { send, ran, results } = await agent({ script: [step] });
    expect(await send('go')).toMatchObject({ text: 'done', pendingApprovals: [] });
    expect(ran).toEqual([]);
    const cutShort = { result: expect.stringContaining('cut short') };
    expect(await results()).toMatchObject([cutShort, cutShort]);
  });

  it.each([
    ...[undefined, null, '', '0', []].map((given) => [given, {}]),
    ['{ "note": "two\nlines" }', { note: 'two\nlines' }],
  ])('reads the arguments %j as %j', async (given, read) => {
    const { send, ran, messages } = await agent({ script: [calling({ id: 'a', name: 'lookup', arguments: given })] });
    await send('go');
    expect(ran).toEqual([['lookup', read]]);
    expect((await messages())[1].tool_calls).toEqual([call('a', 'lookup', read)]);
  });

  it.each(['error', 'unknown'])('runs no tool after the finish %s, and counts the step', async (finishReason) => {
    const step = costing(0.5, { ...calling(call('a', 'lookup'), call('b', 'refund')), finishReason });
    const { send, ran, messages } = await agent({ script: [step] });
    const context = contextOf(9);
    await expect(send('go', undefined, context)).rejects.toEqual(withCode('model_step_failed'));
    expect([ran, context.ledger.steps, context.ledger.costUsd]).toEqual([[], 1, 0.5]);
    expectPaired(await messages());
  });

  it.each([[[1]], ['{"order":'], [4], [{ 0: 'a' }], [{ n: NaN }], [{ at: new Date(0) }]])(
    'asks nobody about the arguments %j',
    async (args) => {
      const policy = vi.fn(() => true);
      const script = [calling(...['lookup', 'refund'].map((name) => ({ id: name, name, arguments: args })))];
      const authorizer = new ToolAuthorizer({ enabled: true, call: policy });
      const { send, ran, results } = await agent({ script, authorizer });

      expect(await send('go')).toMatchObject({ text: 'done', pendingApprovals: [], toolCalls: [] });
      expect([ran, policy.mock.calls]).toEqual([[], []]);
      expect(await results()).toMatchObject([{ failed: true }, { failed: true }]);
    },
  );

  it.each([[null], [calling({ name: 'lookup' })], [calling({ id: 'a' })], [{ text: '', toolCalls: 'a' }]])(
    'stores nothing of the response %j',
    async (response) => {
      const { send, messages } = await agent({ script: [response] });
      await expect(send('go')).rejects.toEqual(withCode('invalid_argument'));
      expect(await messages()).toEqual([{ type: 'user', content: 'go' }]);
    },
  );

  it('cannot control a terminal through the error about an unknown tool', async () => {
    const { send } = await agent({ script: [calling(call('a', 'x\x1b\u202e\u2028'))] });
    await expect(send('go')).rejects.toThrow('[x\\u001b\\u202e\\u2028]');
  });

  it('pairs the results of ungated calls that share an id by their order', async () => {
    const script = [calling(call('a', 'lookup', { order: 1 }), call('a', 'lookup', { order: 2 }))];
    const { send, results } = await agent({ script, handlers: { lookup: ({ order }) => order } });
    await send('go');
    expect(await results()).toMatchObject([{ result: '1' }, { result: '2' }]);
  });
});

describe('what a tool does', () => {
  it.each([
    ['text', () => 'plain', { result: 'plain' }],
    ['an object', async () => ({ n: 1 }), { result: '{"n":1}' }],
    ['nothing', () => {}, { result: 'null' }],
    ['an error', () => Promise.reject(new Error('no stock')), { result: 'The tool failed: no stock', failed: true }],
  ])('stores %s as its result', async (_, lookup, stored) => {
    const { send, results } = await agent({ script: [calling(call('a', 'lookup'))], handlers: { lookup } });
    await send('go');
    expect(await results()).toEqual([{ type: 'tool_result', tool_call_id: 'a', name: 'lookup', ...stored }]);
  });

  it('cannot change the history by changing its arguments', async () => {
    const handlers = { lookup: (args) => (args.order = 99) };
    const { send, requests } = await agent({ script: [calling(call('a', 'lookup'))], handlers });
    await send('go');
    expect(requests[1].messages[1].tool_calls).toEqual([call('a', 'lookup')]);
  });
});

describe('a run that fails', () => {
  it("gives the error's message to the run and the event, and rethrows the error itself", async () => {
    const error = new Error('provider down');
    const { send, session, emitted } = await agent({ script: [() => Promise.reject(error)] });
    await expect(send('go')).rejects.toBe(error);
    expect(await session.run()).toMatchObject({ status: 'failed', failure: 'provider down' });
    expect(emitted).toMatchObject([
      { type: 'run.started' },
      { type: 'run.failed', failure: 'provider down', steps: 0 },
    ]);
  });

  it('is marked failed when the prompt cannot be stored', async () => {
    const { send, session } = await agent();
    spyOnThread('recordIf').mockRejectedValueOnce(new Error('disk full'));
    await expect(send('go')).rejects.toThrow('disk full');
    expect(await session.run()).toMatchObject({ status: 'failed' });
  });

  it('is marked failed when what was thrown has no text', async () => {
    const thrown = Object.create(null);
    const { send, session } = await agent({ script: [() => Promise.reject(thrown)] });
    await expect(send('go')).rejects.toBe(thrown);
    expect(await session.run()).toMatchObject({ status: 'failed', failure: expect.any(String) });
  });

  it('can be retried with an empty prompt', async () => {
    const { send, messages } = await agent({ script: [() => Promise.reject(new Error('busy')), saying('hi')] });
    await expect(send('go')).rejects.toThrow('busy');
    await send('');
    expect(await messages()).toMatchObject([{ content: 'go' }, { content: 'hi' }]);
  });

  it.each([
    ['an unknown mode', 'mode_not_configured', { mode: 'gone' }, ['go']],
    ['a prompt that is not text', 'invalid_argument', {}, [undefined]],
    ['toolNames that are not a list', 'invalid_argument', {}, ['go', 'lookup']],
  ])('writes and emits nothing for %s', async (_, code, options, args) => {
    const { send, session, messages, emitted } = await agent(options);
    await expect(send(...args)).rejects.toEqual(withCode(code));
    expect([await messages(), await session.run(), emitted]).toEqual([[], null, []]);
  });
});
