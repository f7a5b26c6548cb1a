// Answers and resumes that are repeated, late, or many at once.
import { recordApproval } from 'prism-harness-native';
import { describe, expect, it, vi } from 'vitest';
import { agent, call, calling, CUSTOMER, saying, spyOnThread } from '../support/agent.mjs';
import { DurableMemoryStore, STORES } from '../support/stores.mjs';

const refundOf = (cents) => calling(call('call_0', 'refund', { cents }));
const FRESH = expect.stringMatching(/^apr_[0-9a-f]{32}$/);
const times = (length, make) => Array.from({ length }, (_, index) => make(index));

describe.each(STORES)('on the $name', ({ open }) => {
  it.each([false, true])('a retried answer does not reach a later call with its id (cleared: %s)', async (clears) => {
    const script = [refundOf(500), saying('done'), refundOf(500_000)];
    const { send, session, ran } = await agent({ store: open(), script });
    expect((await send('Refund $5.')).pendingApprovals).toMatchObject([{ id: 'call_0' }]);
    await recordApproval(session, 'call_0', true);
    await send('');
    if (clears) await session.thread().clear();

    const { pendingApprovals } = await send('Refund $5,000.');
    expect(pendingApprovals).toEqual([
      { id: FRESH, toolCallId: 'call_0', tool: 'refund', arguments: { cents: 500_000 } },
    ]);
    const retried = await recordApproval(session, 'call_0', true).catch(({ code }) => code);
    expect(retried).toBe(clears ? 'approval_not_pending' : undefined);
    expect((await send('')).pendingApprovals).toEqual(pendingApprovals);
    expect(ran).toHaveLength(1);

    await recordApproval(session, pendingApprovals[0].id, true);
    await send('');
    expect(ran[1]).toEqual(['refund', { cents: 500_000 }]);
  });

  it('a turn that fails before it parks keeps its mode and gates', async () => {
    const script = [calling(call('a', 'lookup')), () => Promise.reject(new Error('killed')), refundOf(500)];
    const { send, session, ran } = await agent({ store: open(), script });
    await expect(send('go')).rejects.toThrow('killed');
    await session.forget();
    expect((await send('')).finishReason).toBe('awaiting_approval');
    expect(ran).toHaveLength(1);
  });

  it('ten racing approvers add one reply, and all are given it', async () => {
    const { send, harness, runtime, requests, messages } = await agent({ store: open(), script: [refundOf(500)] });
    await send('go');
    const approve = async () => {
      const session = harness.for(CUSTOMER).session('support');
      await recordApproval(session, 'call_0', true);
      return (await runtime.send(session, '')).text;
    };
    expect(await Promise.all(times(10, approve))).toEqual(times(10, () => 'done'));
    expect(requests).toHaveLength(2);
    expect((await messages()).filter(({ content }) => content === 'done')).toHaveLength(1);
  });

  it('a resume of a finished turn returns its answer and writes nothing', async () => {
    const { send, session, requests, emitted, messages } = await agent({ store: open(), script: [saying('Hello.')] });
    const { runId } = await send('');
    const traces = async () => [requests.length, emitted.length, await messages(), await session.run()];
    const before = await traces();
    expect(await send('')).toMatchObject({ runId, text: 'Hello.', finishReason: 'stop', toolCalls: [] });
    expect(await traces()).toEqual(before);
  });

  it('sixty answers at once are stored together', async () => {
    const calls = times(60, (order) => call(`c${order}`, 'refund', { order }));
    const { send, session } = await agent({ store: open(), script: [calling(...calls)] });
    await send('go');
    const appends = spyOnThread('recordIf');
    await Promise.all(calls.map(({ id }) => recordApproval(session, id, true)));
    expect(appends).toHaveBeenCalledTimes(1);
    expect(await session.pendingApprovals()).toEqual([]);
  });
});

it('runs the second test of "test, fix, test" under one id', async () => {
  const modes = { modes: { shop: { tools: ['lookup', 'refund'], requires_approval: ['*'] } } };
  const script = ['lookup', 'refund', 'lookup'].map((name) => calling(call('call_0', name)));
  const { send, session, ran } = await agent({ modes, script });
  for (let response = await send('go'); response.pendingApprovals.length > 0; response = await send('')) {
    await recordApproval(session, response.pendingApprovals[0].id, true);
  }
  expect(ran.map(([name]) => name)).toEqual(['lookup', 'refund', 'lookup']);
});

it('keeps a bounded record of approval ids, and never gives one twice', async () => {
  const store = new DurableMemoryStore();
  const step = (from) => calling(...times(300, (index) => call(`c${from + index}`, 'refund')));
  const { send, session } = await agent({ store, script: [step(0), step(300), step(0)] });
  const ids = [];
  for (const prompt of ['first', 'second', 'third']) {
    ids.push(...(await send(prompt)).pendingApprovals.map(({ id }) => id));
    expect(JSON.stringify(await store.get(`${session.key()}:turn`)).length).toBeLessThan(8000);
    await session.thread().clear();
  }
  expect(new Set(ids).size).toBe(900);
});

it.each([
  ['the default mode', { mode: 'open' }, 0],
  ['a mode that is in the durable store', { ephemeral: 'durable' }, 0],
  ['a mode that is only in memory', {}, 1],
])('writes the notes of a plain turn in %s no more than it must', async (_, options, writes) => {
  const store = new DurableMemoryStore();
  const { send } = await agent({ store, script: times(3, (n) => calling(call(`c${n}`, 'lookup'))), ...options });
  const put = vi.spyOn(store, 'put');
  await send('go');
  expect(put.mock.calls.filter(([key]) => key.endsWith(':turn'))).toHaveLength(writes);
});
