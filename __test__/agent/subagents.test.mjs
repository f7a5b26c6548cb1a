import {
  MAX_DEPTH,
  recordApproval,
  RunBudget,
  RunContext,
  RunLedger,
  subagentFromConfig,
  SubagentRunner,
} from 'prism-harness-native';
import { describe, expect, it } from 'vitest';
import { STORES } from '../support/stores.mjs';
import {
  agent,
  call,
  calling,
  contextOf,
  costing,
  CUSTOMER,
  deferred,
  lookups,
  messagesOf,
  saying,
  withCode,
} from '../support/agent.mjs';

const DELEGATE = calling(call('d', 'clerk', { task: 'check it' }));

/** The parent, in the open mode, has a `clerk` tool that was built with `context`. */
async function withClerk({ config, context = contextOf(20), ...options } = {}) {
  const shop = await agent({ mode: 'open', ...options });
  const clerk = subagentFromConfig('clerk', { mode: 'shop', ...config });
  const runner = new SubagentRunner(shop.harness, shop.runtime);
  shop.tools.register(runner.tool(clerk, shop.session, context, 'parent-run'));
  const child = shop.harness.for(CUSTOMER).session('support::sub::clerk');
  const run = (task) => runner.run(clerk, shop.session, context, 'parent-run', task);
  return { ...shop, child, context, run };
}

describe.each(STORES)('a subagent on the $name', ({ open }) => {
  it("works in a session of its own, with the parent's provider and model", async () => {
    const { send, session, child, context, results, emitted } = await withClerk({
      store: open(),
      script: [DELEGATE, saying('checked')],
    });
    await session.usingProvider('acme');
    expect((await send('go', undefined, context)).steps).toBe(3);
    expect(await results()).toMatchObject([{ name: 'clerk', result: 'checked' }]);
    expect(await messagesOf(child)).toMatchObject([{ content: 'check it' }, { content: 'checked' }]);
    expect(await child.state()).toMatchObject({ mode: 'shop', provider: 'acme', model: 'unknown' });
    expect(emitted[1]).toMatchObject({ type: 'run.started', sessionKey: child.key(), rootRunId: 'root', depth: 1 });
  });

  it('is not completed while it waits for approval, and takes no new task until it is resumed', async () => {
    const { run, runtime, child, ran } = await withClerk({ store: open(), script: [calling(call('a', 'refund'))] });
    const parked = await run('refund it');
    expect(parked).toMatchObject({ outcome: 'awaiting_approval', pendingApprovals: [{ id: 'a', tool: 'refund' }] });
    expect(parked.toToolResult()).toContain('waiting for approval');

    expect((await run('another')).outcome).toBe('denied');
    await recordApproval(child, 'a', true);
    expect((await run('another')).outcome).toBe('denied');
    expect(await messagesOf(child)).toHaveLength(4);

    await runtime.send(child, '');
    expect(ran).toHaveLength(1);
    expect((await run('another')).outcome).toBe('completed');
  });

  it('takes no second task while it runs', async () => {
    const [entered, answer] = [deferred(), deferred()];
    const { run, child } = await withClerk({ store: open(), script: [() => (entered.resolve(), answer.promise)] });
    const first = run('first');
    await entered.promise;
    expect(await run('second')).toMatchObject({ outcome: 'denied', text: expect.stringContaining('still running') });
    answer.resolve(saying('one'));
    expect((await first).outcome).toBe('completed');
    expect(await messagesOf(child)).toHaveLength(2);
  });

  it('is denied at once when it delegates to itself', async () => {
    const { run, child } = await withClerk({ store: open(), config: { mode: 'open' }, script: [DELEGATE] });
    expect((await run('first')).outcome).toBe('completed');
    expect((await messagesOf(child))[2].result).toContain('still running');
  });

  it('keeps its ceiling, depth and tree when it is resumed directly', async () => {
    const script = [calling(call('a', 'refund')), ...lookups(5)];
    const { run, runtime, child, emitted } = await withClerk({ store: open(), config: { max_steps: 2 }, script });
    await run('refund it');
    await recordApproval(child, 'a', true);
    await child.forget();
    expect(await runtime.send(child, '')).toMatchObject({ finishReason: 'budget_exhausted', steps: 2 });
    expect(emitted[2]).toMatchObject({ type: 'run.started', mode: 'shop', rootRunId: 'root', depth: 1 });
  });

  it('gets no new budget from being resumed after it ran out', async () => {
    const { run, runtime, child, requests } = await withClerk({
      store: open(),
      config: { max_steps: 1 },
      script: lookups(5),
    });
    const result = await run('look');
    expect(result.outcome).toBe('exhausted');
    expect(result.toToolResult()).toMatch(/stopped early: step budget.*Partial answer/);
    expect((await runtime.send(child, '')).finishReason).toBe('budget_exhausted');
    expect(requests).toHaveLength(1);
  });
});

describe("a subagent's budget", () => {
  it('comes from the calling turn, whatever context its tool was built with', async () => {
    const { send, requests } = await withClerk({ script: [DELEGATE, ...lookups(5)] });
    expect(await send('go', undefined, contextOf(3))).toMatchObject({ finishReason: 'budget_exhausted', steps: 3 });
    expect(requests).toHaveLength(3);
  });

  it('is narrowed by that context, which is charged too', async () => {
    const script = [DELEGATE, ...lookups(1, 0.5), DELEGATE];
    const { send, context, results } = await withClerk({ context: contextOf(1), script });
    await send('go');
    expect((await results()).map(({ result }) => result)).toEqual([
      expect.stringContaining('stopped early'),
      expect.stringContaining('did not run'),
    ]);
    expect([context.ledger.steps, context.ledger.costUsd]).toEqual([1, 0.5]);
  });

  it("still counts on a retry, after the parent's step has failed", async () => {
    const step = calling(...DELEGATE.toolCalls, call('t', 'teleport'));
    const { send, requests } = await withClerk({ script: [costing(0, step), costing(2, saying('checked'))] });
    await expect(send('go', undefined, contextOf(9, 1))).rejects.toEqual(withCode('tool_not_available'));
    expect((await send('')).stoppedBecause).toMatch(/^cost budget exhausted/);
    expect(requests).toHaveLength(2);
  });

  it('ends when that context is cancelled part way, while the parent goes on', async () => {
    const { send, context, handlers, ran, results } = await withClerk({ script: [DELEGATE, ...lookups(1)] });
    handlers.lookup = () => context.ledger.cancel('enough');
    expect((await send('go')).text).toBe('done');
    expect(await results()).toMatchObject([{ result: expect.stringContaining('stopped early: enough') }]);
    expect(ran).toHaveLength(1);
  });
});

describe('a subagent that does not run', () => {
  it.each([[undefined], [7], [''], [' \n']])('is denied the task %j, which would be a resume', async (task) => {
    const { send, child, results } = await withClerk({ script: [calling(call('d', 'clerk', { task }))] });
    await send('go');
    expect(await results()).toMatchObject([{ result: expect.stringContaining('did not run') }]);
    expect([await child.state(), await messagesOf(child)]).toEqual([{}, []]);
  });

  const cancelled = contextOf(5);
  cancelled.ledger.cancel('closing');
  it.each([
    ['exhausted', contextOf(0), 'step budget'],
    ['cancelled', cancelled, 'closing'],
    ['denied', new RunContext(RunLedger.start('root'), new RunBudget(5), 'up', MAX_DEPTH - 1), 'maximum depth'],
  ])('is %s before the model is asked', async (outcome, context, reason) => {
    const { run, requests } = await withClerk({ context });
    const result = await run('go');
    expect(result).toMatchObject({
      subagent: 'clerk',
      parentRunId: 'parent-run',
      outcome,
      text: result.toToolResult(),
    });
    expect(result.runId).toMatch(/^run_[0-9a-f]{12}$/);
    expect(result.text).toContain(reason);
    expect(requests).toEqual([]);
  });
});

it('tells the parent why a subagent failed, and that its tools may have taken effect', async () => {
  const { run, ran } = await withClerk({ script: [...lookups(1), () => Promise.reject(new Error('provider down'))] });
  const result = await run('go');
  expect([result.outcome, ran.length]).toEqual(['failed', 1]);
  expect(result.toToolResult()).toMatch(/subagent failed: provider down.*may have taken effect/);
  expect(result.toToolResult()).not.toContain('did not run');
});

it('reads a subagent from its configuration, with defaults', () => {
  const plain = subagentFromConfig('clerk', { description: '', mode: '' });
  expect(plain).toMatchObject({
    mode: 'clerk',
    description: expect.stringContaining('[clerk]'),
    budget: { maxSteps: 8 },
  });
  expect(plain.scopeUnder('desk')).toBe('desk::sub::clerk');
  expect(subagentFromConfig('clerk', { scope: 'shared' }).scopeUnder('desk')).toBe('desk::sub::shared');
});
