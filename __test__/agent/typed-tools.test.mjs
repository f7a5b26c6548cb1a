import { defineTool, recordApproval, RunBudget, Subagent, SubagentRunner } from 'prism-harness-native';
import * as v from 'valibot';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { agent, call, calling, contextOf, deferred, MODES, withCode } from '../support/agent.mjs';

const resultsIn = (request) =>
  request.messages.flatMap((row) => row.tool_results ?? row).flatMap((r) => r.result ?? []);
const shopWith = (more) => ({ modes: { shop: { ...MODES.modes.shop, ...more } } });

const SCHEMAS = {
  'a JSON Schema': {
    type: 'object',
    properties: { cents: { $ref: '#/$defs/amount' } },
    required: ['cents'],
    $defs: { amount: { type: 'integer', maximum: 100 } },
  },
  zod: z.object({ cents: z.number().max(100) }),
  valibot: v.object({ cents: v.pipe(v.number(), v.maxValue(100)) }),
};

describe.each(['classic', 'current'])('in the %s protocol', (protocol) => {
  it.each(Object.keys(SCHEMAS))('gives arguments that fail %s back to the model, before the gate', async (kind) => {
    const script = [calling(call('a', 'refund', { cents: 101 })), calling(call('b', 'refund', '{"cents":100}'))];
    const { send, session, tools, requests, ran } = await agent({ protocol, script });
    tools.register(defineTool({ name: 'refund', parameters: SCHEMAS[kind], handle: (args) => ran.push(args) }));
    const { pendingApprovals } = await send('go');
    expect(resultsIn(requests[1])).toEqual([expect.stringMatching(/do not fit.*\/cents: .*100/)]);
    expect(pendingApprovals).toMatchObject([{ arguments: { cents: 100 } }]);

    await recordApproval(session, pendingApprovals[0].id, true);
    await send('');
    expect(ran).toEqual([{ cents: 100 }]);
  });

  it('checks an approved call against the parameters that its tool has when it runs', async () => {
    const { send, session, tools, requests, ran } = await agent({ protocol, script: [calling(call('a', 'refund'))] });
    await recordApproval(session, (await send('go')).pendingApprovals[0].id, true);
    tools.register({ name: 'refund', parameters: SCHEMAS.zod, handle: (args) => ran.push(args) });
    await send('');
    expect([ran, resultsIn(requests[1])]).toEqual([[], [expect.stringContaining('do not fit')]]);
  });

  it("runs a step's calls together with parallel_tools, approved ones too", async () => {
    const calls = ['lookup', 'lookup', 'refund', 'refund'].map((name, order) => call(`c${order}`, name, { order }));
    const meetings = [deferred(), deferred()];
    // The first call of each pair ends only once the second has begun.
    const meet = async ({ order }) => {
      if (order % 2 === 1) meetings[order >> 1].resolve();
      await meetings[order >> 1].promise;
      return `order ${order}`;
    };
    const options = { modes: shopWith({ parallel_tools: true }), handlers: { lookup: meet, refund: meet } };
    const { send, session, ran, requests } = await agent({ protocol, script: [calling(...calls)], ...options });
    for (const { id } of (await send('go')).pendingApprovals) await recordApproval(session, id, true);
    await send('');
    expect(ran).toHaveLength(4);
    expect(resultsIn(requests[1]).toSorted()).toEqual(['order 0', 'order 1', 'order 2', 'order 3']);
  });

  it("lets the model correct a made-up name with unknown_tools: 'report'", async () => {
    const script = [calling(call('a', 'look_up'), call('b', 'lookup'))];
    const { send, requests } = await agent({ protocol, script, modes: shopWith({ unknown_tools: 'report' }) });
    expect((await send('go')).toolCalls).toEqual(['lookup']);
    expect(resultsIn(requests[1])).toEqual([expect.stringContaining('The tools are lookup, refund.'), 'lookup ok']);
  });
});

it("gives a tool its schema's output, and its context", async () => {
  const { send, tools, session, ran } = await agent({ script: [calling(call('a', 'lookup', { order: '7' }))] });
  const parameters = z.object({ order: z.coerce.number(), full: z.boolean().default(false) });
  tools.register({ name: 'lookup', parameters, handle: (...given) => ran.push(given) });
  const { runId } = await send('go');
  expect(ran).toEqual([
    [
      { order: 7, full: false },
      { signal: expect.any(AbortSignal), session, runId, callId: 'a' },
    ],
  ]);
});

it.each([
  ['is not valid', { type: 'object', required: 'order' }],
  ['refers to a file', { type: 'object', properties: { order: { $ref: 'file:///schemas/order.json' } } }],
])('runs no tool whose JSON Schema %s', async (_, parameters) => {
  const { send, tools, ran } = await agent({ script: [calling(call('a', 'lookup'))] });
  tools.register({ name: 'lookup', parameters, handle: () => ran.push(1) });
  await expect(send('go')).rejects.toThrow('the parameters of [lookup]');
  expect(ran).toEqual([]);
});

it('passes on parameters that are no schema, unchecked', async () => {
  const { send, tools } = await agent({ script: [calling(call('a', 'lookup'))] });
  tools.register({ name: 'lookup', parameters: [{ name: 'city' }], handle: () => 'ok' });
  expect((await send('go')).toolCalls).toEqual(['lookup']);
});

it("tells the model of a subagent's task", async () => {
  const { harness, runtime, session } = await agent();
  const helper = new Subagent('helper', '', 'shop', new RunBudget(1));
  const { parameters } = new SubagentRunner(harness, runtime).tool(helper, session, contextOf(2), 'root');
  expect(parameters).toMatchObject({ properties: { task: { type: 'string' } }, required: ['task'] });
});

it.each([{ parallel_tools: 'yes' }, { unknown_tools: 'ignore' }, { parallel_tool: true }])(
  'refuses a mode with %j',
  async (more) => {
    const { send } = await agent({ modes: shopWith(more) });
    await expect(send('go')).rejects.toEqual(withCode('mode_malformed'));
  },
);

it.each([0, -1, '5', NaN])('refuses %s as timeoutSeconds', async (timeoutSeconds) => {
  const { tools } = await agent();
  expect(() => tools.register({ name: 'slow', timeoutSeconds, handle() {} })).toThrow(withCode('invalid_argument'));
});
