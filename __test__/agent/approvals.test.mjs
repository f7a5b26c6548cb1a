import { writeFileSync } from 'node:fs';
import { FileSessionStore, recordApproval } from 'prism-harness-native';
import { describe, expect, it } from 'vitest';
import { fileOf, scratchDirectory } from '../support/scratch.mjs';
import { STORES } from '../support/stores.mjs';
import { agent, call, calling, expectPaired, spyOnThread, withCode } from '../support/agent.mjs';

const REFUND = call('a', 'refund', { order: 1, cents: 500 });
const WAITING = { id: 'a', tool: 'refund', arguments: REFUND.arguments };
const FRESH = expect.stringMatching(/^apr_/);
const NOT_PENDING = withCode('approval_not_pending');

describe.each(STORES)('approvals on the $name', ({ open }) => {
  async function parked(calls = [REFUND], ...later) {
    const shop = await agent({ store: open(), script: [calling(...calls), ...later] });
    return { ...shop, response: await shop.send('refund me') };
  }

  it('parks a gated call, and runs the ungated ones beside it at once', async () => {
    const { response, session, ran, messages, emitted } = await parked([REFUND, call('b', 'lookup')]);
    expect(response).toMatchObject({ finishReason: 'awaiting_approval', pendingApprovals: [WAITING] });
    expect(await session.pendingApprovals()).toEqual([WAITING]);
    expect(ran).toEqual([['lookup', { order: 1 }]]);
    expect((await messages()).slice(2)).toEqual([
      { type: 'tool_result', tool_call_id: 'b', name: 'lookup', result: 'lookup ok' },
      { type: 'tool_approval_request', approvals: [WAITING] },
    ]);
    expect(await session.run()).toMatchObject({ status: 'running' });
    expect(emitted).toMatchObject([{ type: 'run.started' }, { type: 'run.parked' }]);
  });

  it('runs the stored call before it asks the model', async () => {
    const { send, session, ran, requests, messages } = await parked();
    await recordApproval(session, 'a', true, 'fine');
    expect((await messages()).at(-1)).toEqual({
      type: 'tool_approval_response',
      approval_id: 'a',
      approved: true,
      reason: 'fine',
    });
    expect(await session.pendingApprovals()).toEqual([]);

    expect(await send('')).toMatchObject({ text: 'done', toolCalls: ['refund'], steps: 2 });
    expect(ran).toEqual([['refund', REFUND.arguments]]);
    expect(requests[1].messages.at(-1)).toMatchObject({ tool_call_id: 'a', result: 'refund ok' });
  });

  it('gives a repeat of that very call the recorded result, in the next step only', async () => {
    const repeat = calling(call('a', 'refund', { cents: 500, order: 1 }));
    const { send, session, ran, results } = await parked([REFUND], repeat, repeat);
    await recordApproval(session, 'a', true);
    expect((await send('')).finishReason).toBe('awaiting_approval');
    expect(ran).toHaveLength(1);
    expect((await results()).map(({ result }) => result)).toEqual(Array(2).fill('refund ok'));
  });

  it.each([
    ['other arguments', call('a', 'refund', { order: 1, cents: 9000 })],
    ['another tool', call('a', 'lookup', REFUND.arguments)],
    ['another id', call('b', 'refund', REFUND.arguments)],
  ])('asks again for a call with %s', async (_, other) => {
    const { send, session, ran } = await parked([REFUND], calling(other));
    await recordApproval(session, 'a', true);
    const [waiting] = (await send('')).pendingApprovals;
    const ids = other.id === 'a' ? { id: FRESH, toolCallId: 'a' } : { id: other.id };
    expect(waiting).toEqual({ ...ids, tool: other.name, arguments: other.arguments });
    expect((await send('')).finishReason).toBe('awaiting_approval');
    expect(ran).toHaveLength(1);

    await recordApproval(session, waiting.id, true);
    await send('');
    expect(ran[1]).toEqual([other.name, other.arguments]);
  });

  it('asks again for the same call in a later turn', async () => {
    const { send, session, script, ran } = await parked();
    await recordApproval(session, 'a', true);
    await send('');
    script.push(calling(REFUND));
    expect((await send('once more')).pendingApprovals).toEqual([{ ...WAITING, id: FRESH, toolCallId: 'a' }]);
    expect(ran).toHaveLength(1);
  });

  it('never runs a denied call, even when the model repeats it', async () => {
    const { send, session, ran, results } = await parked([REFUND], calling(REFUND));
    await recordApproval(session, 'a', false, 'too much');
    expect(await send('')).toMatchObject({ text: 'done', toolCalls: [] });
    const denial = { failed: true, result: expect.stringMatching(/denied.*too much/) };
    expect(await results()).toMatchObject([denial, denial]);
    expect(ran).toEqual([]);
  });

  it.each([true, false])(
    'keeps a first answer of %s: a repeat is harmless and the opposite is refused',
    async (first) => {
      const { send, session, messages } = await parked();
      await recordApproval(session, 'a', first);
      for (const proceed of [() => {}, () => send('')]) {
        await proceed();
        const before = await messages();
        await recordApproval(session, 'a', first, 'again');
        await expect(recordApproval(session, 'a', !first)).rejects.toEqual(NOT_PENDING);
        expect(await messages()).toEqual(before);
      }
    },
  );

  it('stores one of many racing answers', async () => {
    const { send, session, ran, messages } = await parked();
    const answers = [false, true, true, false];
    const outcomes = await Promise.allSettled(answers.map((approved) => recordApproval(session, 'a', approved)));
    const stored = (await messages()).filter(({ type }) => type === 'tool_approval_response');
    expect(stored).toHaveLength(1);
    const [{ approved }] = stored;
    expect(outcomes.map(({ status }) => status === 'fulfilled')).toEqual(answers.map((one) => one === approved));
    await send('');
    expect(ran).toHaveLength(approved ? 1 : 0);
  });

  it('refuses an answer for a call that does not exist yet, or is not gated', async () => {
    const { send, session, messages } = await agent({ store: open(), script: [calling(REFUND, call('b', 'lookup'))] });
    await expect(recordApproval(session, 'a', true)).rejects.toEqual(NOT_PENDING);
    expect(await messages()).toEqual([]);
    expect((await send('go')).pendingApprovals).toEqual([WAITING]);
    await expect(recordApproval(session, 'b', true)).rejects.toEqual(NOT_PENDING);
  });

  it('acts on the answers so far, and asks the model only once all are in', async () => {
    const { send, session, ran, requests } = await parked([REFUND, call('b', 'refund'), call('c', 'refund')]);
    await recordApproval(session, 'b', true);
    await recordApproval(session, 'c', false);
    expect((await send('')).pendingApprovals).toEqual([WAITING]);
    expect([ran.length, requests.length]).toEqual([1, 1]);

    await recordApproval(session, 'a', true);
    expect((await send('')).text).toBe('done');
    expect(ran.map(([, args]) => args)).toEqual([{ order: 1 }, REFUND.arguments]);
  });

  it('runs an approved call once when two resumes race', async () => {
    const { send, session, ran } = await parked();
    await recordApproval(session, 'a', true);
    await Promise.all([send(''), send('')]);
    expect(ran).toHaveLength(1);
  });

  it('does not run an approved call again when its result could not be stored', async () => {
    const { send, session, handlers, ran, results } = await parked();
    await recordApproval(session, 'a', true);
    const writes = spyOnThread('recordIf');
    handlers.refund = () => void writes.mockRejectedValueOnce(new Error('disk full'));
    await expect(send('')).rejects.toThrow('disk full');

    await send('');
    expect(ran).toHaveLength(1);
    expect(await results()).toMatchObject([{ interrupted: true, failed: true }]);
  });

  it('refuses gated calls that share an id, since one answer would cover both', async () => {
    const { response, ran, results } = await parked([REFUND, call('a', 'refund', { order: 2 })]);
    expect(response).toMatchObject({ text: 'done', pendingApprovals: [] });
    expect(await results()).toMatchObject([{ failed: true }, { failed: true }]);
    expect(ran).toEqual([]);
  });

  it('closes waiting and approved calls when a new prompt arrives', async () => {
    const { send, session, ran, messages } = await parked([REFUND, call('b', 'refund')]);
    await recordApproval(session, 'b', true);
    await send('never mind');
    await expect(recordApproval(session, 'a', true)).rejects.toEqual(NOT_PENDING);
    await send('');
    expect([ran, await session.pendingApprovals()]).toEqual([[], []]);
    expectPaired(await messages());
  });

  it('does not take an earlier start for that of a like call in a cleared thread', async () => {
    const { send, session, script, ran } = await parked();
    await recordApproval(session, 'a', true);
    await send('');
    await session.thread().clear();
    script.push(calling(REFUND));
    const [waiting] = (await send('refund me')).pendingApprovals;
    await recordApproval(session, waiting.id, true);
    await send('');
    expect(ran).toHaveLength(2);
  });
});

it.each(['"damaged"', '[1]', '{"step":7}'])(
  'does not run an approved call again when the record of its start is %s',
  async (payload) => {
    const directory = scratchDirectory();
    const store = new FileSessionStore(directory, { sync: false });
    const { send, session, handlers, ran } = await agent({ store, script: [calling(REFUND)] });
    await send('go');
    await recordApproval(session, 'a', true);
    const writes = spyOnThread('recordIf');
    handlers.refund = () => void writes.mockRejectedValueOnce(new Error('disk full'));
    await expect(send('')).rejects.toThrow('disk full');

    const key = `${session.key()}:turn`;
    writeFileSync(fileOf(directory, key), `{"key":"${key}","payload":${payload},"expires_at":null}`);
    await expect(send('')).rejects.toEqual(withCode('unmappable_content'));
    expect(ran).toHaveLength(1);
  },
);

it('lists a waiting call that is far from the end of the thread', async () => {
  const { send, session } = await agent({ script: [calling(REFUND)] });
  await send('go');
  await session.thread().record(Array.from({ length: 100 }, () => ({ type: 'system', content: 'note' })));
  expect(await session.pendingApprovals()).toEqual([WAITING]);
});

it.each(['false', 1, undefined])('does not take %j for an answer', async (approved) => {
  const { send, session } = await agent({ script: [calling(REFUND)] });
  await send('go');
  await expect(recordApproval(session, 'a', approved)).rejects.toEqual(withCode('invalid_argument'));
  expect(await session.pendingApprovals()).toEqual([WAITING]);
});
