// Every way in which a turn is stopped, with a tool or a model that never comes back.
import { setTimeout as sleep } from 'node:timers/promises';
import { recordApproval, RunBudget, Subagent, SubagentRunner, ToolAuthorizer } from 'prism-harness-native';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { agent, call, calling, contextOf, CUSTOMER, deferred, saying, withCode } from '../support/agent.mjs';
import { DurableMemoryStore, STORES } from '../support/stores.mjs';

const CANCELLED = withCode('run_cancelled');
const resultsIn = (request) =>
  request.messages.flatMap((row) => row.tool_results ?? row).flatMap((r) => r.result ?? []);

/** `lookup` hangs until `late` is resolved, and `entered` gives its context. */
async function hanging(options = {}, tool = {}) {
  const shop = await agent({ script: [calling(call('a', 'lookup'), call('b', 'lookup'))], ...options });
  const [entered, late] = [deferred(), deferred()];
  const handle = (_, context) => (shop.ran.push(context.callId), entered.resolve(context), late.promise);
  shop.tools.register({ name: 'lookup', handle, ...tool });
  return { ...shop, entered: entered.promise, late };
}

describe.each(['classic', 'current'])('in the %s protocol', (protocol) => {
  describe.each(STORES)('on the $name', ({ open }) => {
    it('is cancelled from a host that shares only the durable store', async () => {
      const store = await open();
      const shop = await hanging({ store, protocol });
      const other = await agent({ store, protocol });
      const ended = shop.send('go').catch((error) => error);
      const { signal, runId } = await shop.entered;
      expect(runId).toMatch(/^run_[0-9a-f]{24}$/);

      expect(await other.session.cancel(runId)).toBe('ok');
      expect(await ended).toEqual(CANCELLED);
      expect([signal.aborted, shop.ran]).toEqual([true, ['a']]);
      expect(await shop.session.run()).toMatchObject({ id: runId, status: 'cancelled' });
      expect(shop.emitted.map(({ type }) => type)).toEqual(['run.started', 'run.cancelled']);

      shop.late.resolve('too late');
      expect([await other.session.status(), await other.runtime.resume(other.session)]).toEqual(['idle', null]);
      await expect(other.send('')).rejects.toEqual(CANCELLED);
      await other.send('Well?');
      expect(resultsIn(other.requests[0])).toEqual([
        expect.stringContaining('interrupted'),
        expect.stringContaining('cancelled'),
      ]);
    });

    it.each([false, true])(
      'never runs the call of a parked turn that is cancelled (approved: %s)',
      async (approved) => {
        const { send, session, ran } = await agent({ store: open(), protocol, script: [calling(call('a', 'refund'))] });
        const [{ id }] = (await send('go')).pendingApprovals;
        if (approved) await recordApproval(session, id, true);

        expect([await session.cancel(), await session.cancel()]).toEqual(['ok', 'not-running']);
        expect([await session.pendingApprovals(), await session.status()]).toEqual([[], 'idle']);
        expect((await session.run()).status).toBe('cancelled');
        if (!approved)
          await expect(recordApproval(session, id, true)).rejects.toEqual(withCode('approval_not_pending'));
        await expect(send('')).rejects.toEqual(CANCELLED);
        expect((await send('Hello?', { ifParked: 'reject' })).text).toBe('done');
        expect(ran).toEqual([]);
      },
    );
  });

  it("stops waiting for the model on the caller's signal", async () => {
    const [stop, asked] = [new AbortController(), deferred()];
    const client = (_, context) => (asked.resolve(context), new Promise(() => {}));
    const { send, session, runtime, messages } = await agent({ protocol, client });
    const ended = send('go', { signal: stop.signal }).catch((error) => error);
    const { signal } = await asked.promise;
    stop.abort('the tab was closed');
    expect(await ended).toMatchObject({ code: 'run_cancelled', cause: 'the tab was closed' });
    expect([signal.aborted, await messages()]).toEqual([true, [{ type: 'user', content: 'go' }]]);
    expect(await runtime.resume(session)).toBeNull();
  });

  it.each([
    ['its time is up', () => contextOf(9, null, 1), () => {}, /time/],
    ['its ledger is cancelled', () => contextOf(9), ({ ledger }) => ledger.cancel('enough'), /enough/],
  ])('ends as budget_exhausted when %s', async (_, makeContext, act, reason) => {
    const shop = await hanging({ protocol });
    const context = makeContext();
    const ended = shop.send('go', { context });
    const { signal } = await shop.entered;
    act(context);
    expect(await ended).toMatchObject({
      finishReason: 'budget_exhausted',
      stoppedBecause: expect.stringMatching(reason),
    });
    expect([signal.aborted, shop.ran, (await shop.session.run()).status]).toEqual([true, ['a'], 'completed']);
  });

  it('gives up on a tool after its timeoutSeconds, and tells the model', async () => {
    const shop = await hanging({ protocol }, { timeoutSeconds: 0.02 });
    expect((await shop.send('go')).text).toBe('done');
    expect((await shop.entered).signal.reason.name).toBe('TimeoutError');
    expect(resultsIn(shop.requests[1])).toEqual(Array(2).fill(expect.stringContaining('interrupted')));
  });

  it('is drained where another runtime can finish it, with no call run twice', async () => {
    const store = new DurableMemoryStore();
    const script = [calling(call('a', 'refund'), call('b', 'refund', { order: 2 }))];
    const entered = deferred();
    const old = await agent({
      store,
      protocol,
      script,
      handlers: { refund: () => (entered.resolve(), deferred().promise) },
    });
    for (const { id } of (await old.send('go')).pendingApprovals) await recordApproval(old.session, id, true);
    const ended = old.send('').catch((error) => error);
    await entered.promise;

    await old.runtime.drain({ timeoutSeconds: 0 });
    expect(await ended).toEqual(withCode('runtime_draining'));
    await expect(old.send('more')).rejects.toEqual(withCode('runtime_draining'));

    const next = await agent({ store, protocol });
    expect(await next.session.status()).toBe('answered');
    expect((await next.runtime.resume(next.session)).text).toBe('done');
    expect([old.ran, next.ran]).toEqual([[['refund', { order: 1 }]], [['refund', { order: 2 }]]]);
  });
});

it('lets a turn finish during a drain', async () => {
  const shop = await hanging();
  const ended = shop.send('go');
  await shop.entered;
  const drained = shop.runtime.drain({ timeoutSeconds: Infinity });
  shop.late.resolve('found');
  await drained;
  expect((await shop.session.run()).status).toBe('completed');
  expect((await ended).text).toBe('done');
});

it('leaves a turn abandoned when a drain stops its model call', async () => {
  const asked = deferred();
  const { send, runtime, session } = await agent({ script: [() => (asked.resolve(), deferred().promise)] });
  const ended = send('go').catch((error) => error);
  await asked.promise;
  await runtime.drain({ timeoutSeconds: 0 });
  expect([await ended, await session.status()]).toEqual([withCode('runtime_draining'), 'abandoned']);
});

it('stores nothing for a signal that fires before the turn has its lock', async () => {
  const shop = await hanging();
  const first = shop.send('first');
  await shop.entered;
  const stop = new AbortController();
  const second = shop.send('second', { signal: stop.signal });
  stop.abort();
  await expect(second).rejects.toEqual(CANCELLED);
  await expect(shop.send('third', { signal: stop.signal })).rejects.toEqual(CANCELLED);

  shop.late.resolve('found');
  await first;
  await shop.session.lock(() => {});
  expect((await shop.messages()).filter(({ type }) => type === 'user')).toHaveLength(1);
});

it('does not start a tool whose call policy answers after the turn was stopped', async () => {
  const [asked, allowed, stop] = [deferred(), deferred(), new AbortController()];
  const authorizer = new ToolAuthorizer({ enabled: true, call: () => (asked.resolve(), allowed.promise) });
  const { send, ran } = await agent({ authorizer, script: [calling(call('a', 'lookup'))] });
  const ended = send('go', { signal: stop.signal }).catch((error) => error);
  await asked.promise;
  stop.abort();
  expect(await ended).toEqual(CANCELLED);
  allowed.resolve(true);
  await sleep(0);
  expect(ran).toEqual([]);
});

it("stops a subagent with its parent's turn", async () => {
  const script = [calling(call('s', 'helper', { task: 'Find it' })), calling(call('a', 'lookup'))];
  const shop = await hanging({ mode: 'open', script });
  const [helper, context] = [new Subagent('helper', '', 'shop', new RunBudget(5)), contextOf(9)];
  shop.tools.register(new SubagentRunner(shop.harness, shop.runtime).tool(helper, shop.session, context, 'root'));
  const ended = shop.send('go').catch((error) => error);
  const { signal } = await shop.entered;
  await shop.session.cancel();
  expect([await ended, signal.aborted]).toEqual([CANCELLED, true]);
  const child = () => shop.harness.for(CUSTOMER).session(helper.scopeUnder('support'));
  await vi.waitFor(async () => expect((await child().run()).status).toBe('cancelled'), { timeout: 30_000 });
});

it('cancels nothing but the turn that was meant', async () => {
  const shop = await hanging();
  shop.script.unshift(saying('Hello'));
  expect(await shop.session.cancel()).toBe('no-turn');
  const { runId } = await shop.send('Hi');
  expect(await shop.session.cancel()).toBe('not-running');

  const ended = shop.send('go');
  await shop.entered;
  expect(await shop.session.cancel(runId)).toBe('not-running');
  shop.late.resolve('found');
  expect((await ended).text).toBe('done');
});

it('starts no subagent for a call that the turn has stopped waiting for', async () => {
  const shop = await agent({ mode: 'open', script: [calling(call('s', 'slow'))] });
  const [entered, late, delegated, stop] = [deferred(), deferred(), deferred(), new AbortController()];
  const helper = new Subagent('helper', '', 'shop', new RunBudget(5));
  const runner = new SubagentRunner(shop.harness, shop.runtime);
  const handle = async (_, { session, runId }) => {
    entered.resolve();
    await late.promise;
    delegated.resolve(await runner.run(helper, session, contextOf(9), runId, 'Find it'));
  };
  shop.tools.register({ name: 'slow', handle });
  const ended = shop.send('go', { signal: stop.signal }).catch((error) => error);
  await entered.promise;
  stop.abort();
  expect(await ended).toEqual(CANCELLED);

  late.resolve();
  expect((await delegated.promise).outcome).toBe('failed');
  expect(shop.requests).toHaveLength(1);
});

it('gives no warning of a leak when many calls listen to the signal at once', async () => {
  const warn = vi.spyOn(process, 'emitWarning');
  onTestFinished(() => warn.mockRestore());
  const calls = Array.from({ length: 20 }, (_, order) => call(`c${order}`, 'lookup', { order }));
  const modes = { modes: { shop: { tools: ['lookup'], parallel_tools: true } } };
  const { send, ran } = await agent({ modes, script: [calling(...calls)] });
  await send('go');
  expect([ran.length, warn.mock.calls]).toEqual([20, []]);
});

it('does not cancel a later turn for a run that parked here and was finished on another host', async () => {
  const store = new DurableMemoryStore();
  const here = await agent({ store, script: [calling(call('a', 'refund'))] });
  const there = await agent({ store, script: [saying('Refunded.'), calling(call('b', 'refund', { order: 2 }))] });
  const { runId, pendingApprovals } = await here.send('Refund order 1');
  await sleep(2);
  await recordApproval(there.session, pendingApprovals[0].id, true);
  await there.send('');
  expect(await here.session.cancel()).toBe('not-running');

  await there.send('Refund order 2');
  expect(await here.session.cancel(runId)).toBe('not-running');
  expect(await there.session.pendingApprovals()).toHaveLength(1);
  expect(await here.session.cancel()).toBe('ok');
});
