// What the model is shown of a long thread, and how much of it a turn reads.
import { writeFileSync } from 'node:fs';
import { copyStore, FileSessionStore, ModeRegistry, recordApproval, Thread } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { agent, call, calling, CUSTOMER, lookups, spyOnThread, withCode } from '../support/agent.mjs';
import { deployment, filesHolding, LISTABLE_KINDS } from '../support/deployments.mjs';
import { fileOf, scratchDirectory } from '../support/scratch.mjs';
import { DurableMemoryStore, STORES } from '../support/stores.mjs';

const SHOP = { tools: ['lookup', 'refund'], requires_approval: ['refund'] };
const keeping = (count) => ({ default: 'open', modes: { open: {}, shop: { ...SHOP, keep_recent: count } } });

/** Each turn is four messages, so turn `n` ends at position `4n`. */
const turns = (count) =>
  Array.from({ length: count }, (_, index) => [
    { type: 'user', content: `q${index + 1}` },
    { type: 'assistant', content: `c${index + 1}`, tool_calls: [call(`c${index + 1}`, 'lookup')] },
    { type: 'tool_result', tool_call_id: `c${index + 1}`, name: 'lookup', result: 'ok' },
    { type: 'assistant', content: `a${index + 1}` },
  ]).flat();

async function agentAfter(count, options) {
  const made = await agent(options);
  const thread = made.session.thread();
  await thread.record(turns(count), 'run-0');
  const shown = () => made.requests.at(-1).messages.map(({ type, content }) => (content ?? type).split('\n').at(-1));
  return { ...made, thread, shown };
}

async function entriesReadBy(work) {
  const { messages } = Thread.prototype;
  let count = 0;
  const spy = spyOnThread('messages').mockImplementation(async function (page) {
    const entries = await messages.call(this, page);
    count += entries.length;
    return entries;
  });
  await work();
  spy.mockRestore();
  return count;
}

describe.each(['classic', 'current'])('%s protocol', (protocol) => {
  describe.each(STORES)('$name', ({ open }) => {
    test('keep_recent gives a window that starts at a user message, and only that is read', async () => {
      const { send, shown } = await agentAfter(100, { protocol, store: open(), modes: keeping(8) });
      expect(await entriesReadBy(() => send('next'))).toBe(8);
      expect(shown()).toEqual(['q100', 'c100', 'tool_result', 'a100', 'next']);
    });

    test('a new idempotency key costs a few entries, and an old one is still found', async () => {
      const { send, thread, requests } = await agentAfter(0, { protocol, store: open(), modes: keeping(8) });
      await send('first', { idempotencyKey: 'first' });
      await thread.record(turns(100), 'run-0');
      await send('second', { idempotencyKey: 'second' });
      await thread.truncate({ after: 402 });

      expect(await entriesReadBy(() => send('edited', { idempotencyKey: 'second' }))).toBeLessThan(30);
      expect(await send('first', { idempotencyKey: 'first' })).toMatchObject({ text: 'done', steps: 0 });
      expect([requests.length, await thread.count()]).toEqual([3, 404]);
    });

    test('a summary replaces the past for the model only, and that past is not read', async () => {
      const { send, shown, thread } = await agentAfter(100, { protocol, store: open() });
      await thread.summarize({ through: 8, summary: 'early' });
      await thread.summarize({ through: 396, summary: 'late' });
      expect(await entriesReadBy(() => send('next'))).toBe(5);
      expect(shown()).toEqual(['late', 'q100', 'c100', 'tool_result', 'a100', 'next']);
      expect(await thread.count()).toBe(402);

      await thread.truncate({ after: 396 });
      expect(await thread.summary()).toEqual({ through: 396, summary: 'late' });
      await thread.truncate({ after: 392 });
      expect(await thread.summary()).toBeNull();
      await send('next');
      expect(shown()).toHaveLength(393);
    });

    test('a parked turn is not disturbed by a summary of all of it', async () => {
      const script = [calling(call('r', 'refund'))];
      const { send, shown, thread, session, ran } = await agentAfter(2, { protocol, store: open(), script });
      const { pendingApprovals } = await send('refund me');
      await thread.summarize({ through: await thread.count(), summary: 'all' });
      expect(await session.pendingApprovals()).toEqual(pendingApprovals);
      await recordApproval(session, pendingApprovals[0].id, true);
      expect((await send('')).text).toBe('done');
      expect([shown()[0], shown()[1], shown().at(-1), ran.length]).toEqual(['all', '', 'tool_result', 1]);
    });
  });

  test.each([
    [1, ['s', 'c1', 'tool_result', 'a1', 'next']],
    [2, ['s', 'c1', 'tool_result', 'a1', 'next']],
    [3, ['s', 'a1', 'next']],
    [4, ['s', 'next']],
  ])('a summary through %i splits no step', async (through, expected) => {
    const { send, shown, thread } = await agentAfter(1, { protocol });
    await thread.summarize({ through, summary: 's' });
    await send('next');
    expect(shown()).toEqual(expected);
  });

  test('a window has the whole current turn, however long, and after a resume too', async () => {
    const script = [...lookups(3), calling(call('r', 'refund'))];
    const { send, session, requests } = await agentAfter(30, { protocol, modes: keeping(2), script });
    await recordApproval(session, (await send('long')).pendingApprovals[0].id, true);
    await send('');
    expect(requests.map(({ messages }) => messages[0].content)).toEqual(Array(5).fill('long'));
    expect(requests.at(-1).messages.filter(({ type }) => type === 'assistant')).toHaveLength(4);
  });

  test('a window does not start at a user message that is inside a step', async () => {
    const { send, shown, thread } = await agentAfter(0, { protocol, modes: keeping(4) });
    await thread.record(turns(1).toSpliced(2, 0, { type: 'user', content: 'hello?' }));
    await send('next');
    expect(shown()).toEqual(['next']);
  });

  test('a summary goes ahead of a window, whether or not they meet', async () => {
    const { send, shown, thread } = await agentAfter(50, { protocol, modes: keeping(5) });
    await thread.summarize({ through: 8, summary: 'far' });
    expect(await entriesReadBy(() => send('next'))).toBe(6);
    expect(shown()).toEqual(['far', 'q50', 'c50', 'tool_result', 'a50', 'next']);
    await thread.summarize({ through: 201, summary: 'near' });
    await send('more');
    expect(shown()).toEqual(['near', 'done', 'more']);
  });

  test('a summary that another port’s clear has left behind is ignored', async () => {
    const store = new DurableMemoryStore();
    const { send, shown, thread, session } = await agentAfter(1, { protocol, store });
    await thread.summarize({ through: 4, summary: 'old' });
    await store.forget(`${session.key()}:thread`);
    await thread.record(turns(1), 'run-1');
    await send('next');
    expect([shown()[0], await thread.summary()]).toEqual(['q1', null]);
  });

  test.each([keeping(2), undefined])('an idempotency key is found however old it is', async (modes) => {
    const { send, thread, requests } = await agentAfter(20, { protocol, modes });
    const sendAll = async (count) => {
      for (let key = 0; key < count; key += 1) await send(`p${key}`, { idempotencyKey: `k${key}` });
    };
    for (let count = 1; count <= 6; count += 1) {
      await sendAll(count);
      await thread.record(turns(count * 3));
      await thread.summarize({ through: await thread.count(), summary: 's' });
    }
    const length = await thread.count();
    await sendAll(6);
    await expect(send('another', { idempotencyKey: 'k0' })).rejects.toEqual(withCode('invalid_argument'));
    expect([requests.length, await thread.count()]).toEqual([6, length]);
  });

  test('digests of prompts that another port’s clear has left behind hide no key', async () => {
    const store = new DurableMemoryStore();
    const { send, thread, session, requests } = await agentAfter(20, { protocol, store, modes: keeping(2) });
    await send('old', { idempotencyKey: 'old' });
    await store.forget(`${session.key()}:thread`);
    await send('once', { idempotencyKey: 'k' });
    await thread.record(turns(20), 'run-1');
    await send('once', { idempotencyKey: 'k' });
    expect(requests).toHaveLength(2);
  });

  test('damage to the key that holds the digests stops no turn', async () => {
    const directory = scratchDirectory();
    const store = new FileSessionStore(directory, { sync: false });
    const { send, session, requests } = await agentAfter(20, { protocol, store, modes: keeping(2) });
    const key = `${session.key()}:durable`;
    writeFileSync(fileOf(directory, key), JSON.stringify({ key, payload: 'damaged', expires_at: null }));
    await send('once', { idempotencyKey: 'k' });
    await send('once', { idempotencyKey: 'k' });
    expect(requests).toHaveLength(1);
  });

  test('with an idempotency key, all that follows an old summary is still shown', async () => {
    const { send, shown, thread } = await agentAfter(100, { protocol });
    await thread.summarize({ through: 6, summary: 's' });
    await send('next', { idempotencyKey: 'k' });
    expect([shown().slice(0, 2), shown().length]).toEqual([['s', 'c2'], 397]);
  });
});

test('an approval id from before the window is not used again', async () => {
  const { send, thread } = await agentAfter(0, { modes: keeping(4), script: [calling(call('r', 'refund'))] });
  await thread.record([
    { type: 'assistant', content: '', tool_calls: [call('r', 'refund')] },
    { type: 'tool_approval_request', approvals: [{ id: 'r', tool: 'refund', arguments: { order: 1 } }] },
    ...turns(20),
  ]);
  expect((await send('refund me')).pendingApprovals[0].id).toMatch(/^apr_/);
});

test.each(LISTABLE_KINDS)('a summary survives a copy to %s, and goes with clear and erase', async (kind) => {
  const [source, target] = [await deployment('files'), await deployment(kind)];
  for (const scope of ['cleared', 'erased']) {
    const thread = source.session(scope, CUSTOMER).thread();
    await thread.record(turns(2));
    await thread.summarize({ through: 4, summary: 'secret' });
  }
  await copyStore(source.store, target.store);
  const cleared = target.session('cleared', CUSTOMER);
  expect(await cleared.thread().summary()).toEqual({ through: 4, summary: 'secret' });
  await new Thread(target.store, `${cleared.key()}:thread`).clear();
  expect(await target.store.get(`${cleared.key()}:durable`)).toEqual({});

  await source.harness.for(CUSTOMER).erase();
  expect(filesHolding(source.directory, 'secret')).toEqual([]);
});

test.each([
  undefined,
  { through: 0, summary: 's' },
  { through: 5, summary: 's' },
  { through: '1', summary: 's' },
  { through: 1 },
  { through: 1, summary: ' ' },
  { through: 1, summary: 's', after: 1 },
])('summarize refuses %j', async (bad) => {
  const { thread } = await agentAfter(1);
  await expect(thread.summarize(bad)).rejects.toEqual(withCode('invalid_argument'));
  expect(await thread.summary()).toBeNull();
});

test('a thread of no session takes no summary', async () => {
  const thread = new Thread(new DurableMemoryStore(), 'voyage');
  await thread.record(turns(1));
  await expect(thread.summarize({ through: 1, summary: 's' })).rejects.toThrow(/only a session's thread/);
});

test.each([0, -1, 1.5, '10', true])('keep_recent of %j is refused', (bad) => {
  expect(() => new ModeRegistry(keeping(bad)).resolve('shop')).toThrow(/keep_recent/);
});
