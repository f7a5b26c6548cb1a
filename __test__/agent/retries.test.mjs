// Prompts that are sent again, and resumes that may have nothing to do.
import { setTimeout as sleep } from 'node:timers/promises';
import { recordApproval } from 'prism-harness-native';
import { describe, expect, it } from 'vitest';
import { agent, call, calling, contextOf, readAll, saying, withCode } from '../support/agent.mjs';
import { DurableMemoryStore, STORES } from '../support/stores.mjs';

const KEY = { idempotencyKey: 'message-1' };
const prompts = async (shop) => (await shop.messages()).filter(({ type }) => type === 'user').length;

describe.each(['classic', 'current'])('in the %s protocol', (protocol) => {
  describe.each(STORES)('on the $name', ({ open }) => {
    it('has one turn for an idempotency key, through a failure, an approval and later turns', async () => {
      const down = () => Promise.reject(new Error('the provider is down'));
      const script = [down, calling(call('a', 'refund')), saying('Refunded.')];
      const shop = await agent({ store: open(), protocol, script });
      await expect(shop.send('Refund me', KEY)).rejects.toThrow('down');

      const [parked, again] = await Promise.all([shop.send('Refund me', KEY), shop.send('Refund me', KEY)]);
      expect(again.pendingApprovals).toEqual(parked.pendingApprovals);
      await recordApproval(shop.session, parked.pendingApprovals[0].id, true);
      const { runId } = await shop.send('Refund me', KEY);

      await shop.send('Thanks', { idempotencyKey: 'message-2' });
      expect(await shop.send('Refund me', KEY)).toMatchObject({ runId, text: 'Refunded.', steps: 0 });
      expect([await prompts(shop), shop.ran.length, shop.requests.length]).toEqual([2, 1, 4]);
    });
  });

  it("leaves a waiting call open with ifParked: 'reject'", async () => {
    const shop = await agent({ protocol, script: [calling(call('a', 'refund'))] });
    const { pendingApprovals, runId } = await shop.send('go');
    await expect(shop.send('Any news?', { ifParked: 'reject' })).rejects.toEqual(withCode('approval_pending'));
    expect([await shop.session.pendingApprovals(), await prompts(shop)]).toEqual([pendingApprovals, 1]);
    expect((await shop.session.run()).id).toBe(runId);

    await recordApproval(shop.session, pendingApprovals[0].id, true);
    await shop.send('Any news?', { ifParked: 'reject' }).catch(() => shop.send(''));
    expect(shop.ran).toHaveLength(1);
  });

  it('resumes only what can go on, and closes no unanswered call', async () => {
    const script = [calling(call('a', 'refund'), call('b', 'refund', { order: 2 }))];
    const { runtime, session, send, ran, emitted } = await agent({ protocol, script });
    expect(await runtime.resume(session)).toBeNull();
    const [first, second] = (await send('go')).pendingApprovals;
    expect([await runtime.resume(session), emitted.length]).toEqual([null, 2]);

    await recordApproval(session, first.id, true);
    expect((await runtime.resume(session)).pendingApprovals).toEqual([second]);
    await recordApproval(session, second.id, false);
    expect((await runtime.resume(session)).text).toBe('done');
    expect([await runtime.resume(session), ran.length]).toEqual([null, 1]);
  });

  it("keeps a structured turn's schema for whoever resumes it", async () => {
    const schema = { type: 'object', required: ['total'] };
    const script = [calling(call('a', 'refund')), { ...saying('{"total":1}'), structured: { total: 1 } }];
    const { runtime, session, requests } = await agent({ protocol, script });
    await recordApproval(session, (await runtime.sendStructured(session, 'go', schema)).pendingApprovals[0].id, true);
    expect([(await runtime.resume(session)).structured, requests[1].schema]).toEqual([{ total: 1 }, schema]);
  });

  it('asks for a plain answer when an empty prompt resumes a structured turn', async () => {
    const { runtime, session, send } = await agent({ protocol, script: [{ text: '', finishReason: 'error' }] });
    await expect(runtime.sendStructured(session, 'go', { type: 'object' })).rejects.toMatchObject({
      code: 'model_step_failed',
    });
    expect((await send('')).text).toBe('done');
  });
});

it('streams the answer again to a repeated prompt', async () => {
  const { runtime, session, send } = await agent();
  await send('go', KEY);
  const { steps } = await readAll(runtime.streamSteps(session, 'go', KEY));
  expect(steps).toMatchObject([{ type: 'step_start' }, { type: 'text', delta: 'done' }, { type: 'step_finish' }]);
});

it('refuses a key that was used for another prompt, or whose turn a later prompt ended', async () => {
  const shop = await agent({ script: [calling(call('a', 'refund'))] });
  await shop.send('go', KEY);
  await expect(shop.send('stop', KEY)).rejects.toEqual(withCode('invalid_argument'));
  await shop.send('Never mind');
  await expect(shop.send('go', KEY)).rejects.toEqual(withCode('turn_conflict'));
  expect(await prompts(shop)).toBe(2);
});

it('forgets a key with its prompt', async () => {
  const shop = await agent();
  const { runId } = await shop.send('go', KEY);
  await shop.session.thread().clear();
  expect((await shop.send('go', KEY)).runId).not.toBe(runId);
  expect(shop.requests).toHaveLength(2);
});

it.each([
  [[{ idempotencyKey: '' }]],
  [[{ idempotencyKey: 7 }]],
  [[{ ifParked: 'wait' }]],
  [[{ signal: {} }]],
  [[{ idempotency_key: 'a' }]],
  [[{}, undefined, []]],
])('refuses the options %j, and writes nothing', async (options) => {
  const shop = await agent();
  await expect(shop.send('go', ...options)).rejects.toEqual(withCode('invalid_argument'));
  expect([await shop.messages(), await shop.session.run()]).toEqual([[], null]);
});

it('repeats the answer of a turn during which the application recorded a user message', async () => {
  const shop = await agent({ script: [calling(call('a', 'lookup'))] });
  shop.handlers.lookup = () => shop.session.thread().record([{ type: 'user', content: 'It is urgent.' }]);
  const { runId } = await shop.send('go', KEY);
  expect(await shop.send('go', KEY)).toMatchObject({ runId, text: 'done', steps: 0 });
});

it("resumes another host's turn, although the last run on this host reached its limit", async () => {
  const store = new DurableMemoryStore();
  const here = await agent({ store, script: [calling(call('a', 'lookup'))] });
  const there = await agent({ store, script: [() => Promise.reject(new Error('down'))] });
  expect((await here.send('first', { context: contextOf(1) })).finishReason).toBe('budget_exhausted');
  expect(await here.runtime.resume(here.session)).toBeNull();

  await sleep(2);
  await expect(there.send('second')).rejects.toThrow('down');
  expect(await here.runtime.resume(here.session)).toMatchObject({ text: 'done' });
});
