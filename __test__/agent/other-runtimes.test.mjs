// Threads that another release or port has left unfinished.
import { recordApproval } from 'prism-harness-native';
import { describe, expect, it } from 'vitest';
import { STORES } from '../support/stores.mjs';
import { agent, call, calling, expectPaired, withCode } from '../support/agent.mjs';

const PROMPT = { type: 'user', content: 'refund me' };
const WAITING = { id: 'a', tool: 'refund', arguments: { order: 12 } };
const assistant = (calls, more) => ({ type: 'assistant', content: '', tool_calls: calls, ...more });
const request = (...approvals) => ({ type: 'tool_approval_request', approvals });
const answer = (approved) => ({ type: 'tool_approval_response', approval_id: 'a', approved, reason: null });

// 0.0.0 keeps the arguments only in the request.
const OLD_STEP = assistant([{ id: 'a', name: 'refund' }]);
const OLD_PARKED = [PROMPT, OLD_STEP, request(WAITING)];

const LATER_STEP = assistant([{ ...call('a', 'refund'), result_id: null }], {
  additional_content: {},
  tool_approval_requests: [{ approval_id: 'apr_5c', tool_call_id: 'a' }],
});
const batch = (more) => ({ type: 'tool_result', tool_results: [], tool_approval_responses: [], ...more });
const LATER_ANSWER = batch({ tool_approval_responses: [{ approval_id: 'apr_5c', approved: true, reason: null }] });
const LATER_RESULT = batch({ tool_results: [{ tool_call_id: 'a', tool_name: 'refund', args: {}, result: { ok: 1 } }] });

describe.each(STORES)('on the $name', ({ open }) => {
  async function holding(rows, ...script) {
    const shop = await agent({ store: open(), script });
    await shop.session.thread().record(rows, 'earlier-run');
    return shop;
  }

  describe('a thread of 0.0.0', () => {
    it('can be listed, approved and resumed, with the arguments that the person saw', async () => {
      const { send, session, ran } = await holding(OLD_PARKED, calling(call('a', 'refund', { order: 12 })));
      expect(await session.pendingApprovals()).toEqual([WAITING]);
      await recordApproval(session, 'a', true);
      expect(await send('')).toMatchObject({ text: 'done', steps: 3 });
      expect(ran).toEqual([['refund', { order: 12 }]]);
    });

    it.each([
      ['denied, then approved', [...OLD_PARKED, answer(false), answer(true)]],
      ['approved before it existed', [PROMPT, answer(true), OLD_STEP, request(WAITING)]],
      ['approved with something other than true', [...OLD_PARKED, answer('yes')]],
      ['approved before the conversation moved on', [...OLD_PARKED, answer(true), PROMPT]],
      ['approved and possibly running', [...OLD_PARKED, answer(true), OLD_STEP]],
      [
        'approved under an id that two calls share',
        [PROMPT, assistant([...OLD_STEP.tool_calls, ...OLD_STEP.tool_calls]), request(WAITING, WAITING), answer(true)],
      ],
    ])('does not run a call that was %s', async (_, rows) => {
      const { send, ran } = await holding(rows);
      expect((await send('')).toolCalls).toEqual([]);
      expect(ran).toEqual([]);
    });

    it('answers the ungated call that was left beside a gated one', async () => {
      const step = assistant([{ id: 'b', name: 'lookup' }, ...OLD_STEP.tool_calls]);
      const { send, results, messages } = await holding([PROMPT, step, request(WAITING), answer(true)]);
      await send('');
      expect(await results()).toMatchObject([
        { result: expect.stringContaining('did not run') },
        { result: 'refund ok' },
      ]);
      expectPaired(await messages());
    });

    it('is mended for the model where an old call has no result, and is not rewritten', async () => {
      const rows = [PROMPT, OLD_STEP, PROMPT, assistant([])];
      const { send, requests, messages } = await holding(rows);
      await send('hello');
      expect(requests[0].messages.map(({ type }) => type)).toEqual([
        'user',
        'assistant',
        'tool_result',
        'user',
        'assistant',
        'user',
      ]);
      expect((await messages()).slice(0, 4)).toEqual(rows);
    });
  });

  describe('a thread of a later release or of PHP', () => {
    it.each([
      ['parked here and answered there under an unknown id', [OLD_STEP, request(WAITING), LATER_ANSWER]],
      [
        'approved here and started there',
        [OLD_STEP, request(WAITING), answer(true), batch({ harness_started: ['a'] })],
      ],
      ['shown with other arguments than it has', [assistant([call('a', 'refund')]), request(WAITING), answer(true)]],
    ])('refuses a call that was %s, and writes nothing', async (_, rows) => {
      const { send, session, ran, messages } = await holding([PROMPT, ...rows]);
      const attempts = [
        () => send(''),
        () => send('hello'),
        () => recordApproval(session, 'a', true),
        () => session.pendingApprovals(),
      ];
      for (const attempt of attempts) await expect(attempt()).rejects.toEqual(withCode('parked_elsewhere'));
      expect([ran, await session.run()]).toEqual([[], null]);
      expect(await messages()).toHaveLength(rows.length + 1);
    });

    it.each([
      ['an object', LATER_STEP],
      ['text', { ...LATER_STEP, tool_calls: [call('a', 'refund', '{"order":1}')] }],
    ])('lists a call whose arguments are %s, and finishes it once denied', async (_, step) => {
      const { send, session, ran, messages } = await holding([PROMPT, step]);
      expect(await session.pendingApprovals()).toEqual([
        { id: 'apr_5c', toolCallId: 'a', tool: 'refund', arguments: { order: 1 } },
      ]);
      await recordApproval(session, 'apr_5c', false);
      expect((await send('')).text).toBe('done');
      expect((await messages())[2].tool_approval_responses).toMatchObject([{ approval_id: 'apr_5c', approved: false }]);
      expect(ran).toEqual([]);
    });

    describe('that records no starts', () => {
      /** The release parks under the run `parked`, and stores the answer under its last run. */
      async function approvedThere() {
        const shop = await agent({ store: open() });
        await shop.session.beginRun('parked', 'shop', 'p', 'm');
        await shop.session.thread().record([PROMPT, LATER_STEP, LATER_ANSWER], 'parked');
        return shop;
      }

      it('runs an approved call if no run has begun since the answer', async () => {
        const { send, ran } = await approvedThere();
        await send('');
        expect(ran).toEqual([['refund', { order: 1 }]]);
      });

      it.each([
        ['a later run has not ended', (session) => session.beginRun('died', 'shop', 'p', 'm')],
        ['a later run has failed', async (s) => (await s.beginRun('r', 'shop', 'p', 'm')).failRun('r', 'no')],
        ['the record of runs is gone', async (session) => (await session.forget()).usingMode('shop')],
      ])('records an approved call as interrupted if %s', async (_, happen) => {
        const { send, session, ran, requests } = await approvedThere();
        await happen(session);
        await send('');
        expect(ran).toEqual([]);
        expect(requests[0].messages.at(-1).result).toContain('interrupted');
      });

      it('runs a call that was approved here, with no record of runs', async () => {
        const { send, session, ran } = await holding([PROMPT, LATER_STEP]);
        await recordApproval(session, 'apr_5c', true);
        await send('');
        expect(ran).toHaveLength(1);
      });
    });

    it('stores an approval under a shared id as a denial', async () => {
      const step = { ...LATER_STEP, tool_calls: [call('a', 'lookup'), call('a', 'refund')] };
      const looked = batch({ tool_results: [{ tool_call_id: 'a', tool_name: 'lookup', result: 'found' }] });
      const { send, session, ran, messages } = await holding([PROMPT, step, looked]);
      expect(await session.pendingApprovals()).toMatchObject([{ id: 'apr_5c', tool: 'refund' }]);
      await recordApproval(session, 'apr_5c', true);
      expect((await messages())[3].tool_approval_responses).toMatchObject([{ approved: false }]);
      expect([(await send('')).text, ran]).toEqual(['done', []]);
    });

    it.each([
      ['lookup', 'refund'],
      ['refund', 'lookup'],
    ])('records %s and %s as interrupted if they share an id and only one was gated', async (...names) => {
      const step = { ...LATER_STEP, tool_calls: names.map((name) => call('a', name)) };
      const { send, session, ran, requests } = await holding([PROMPT, step]);
      expect(await session.pendingApprovals()).toEqual([]);
      await expect(recordApproval(session, 'apr_5c', false)).rejects.toEqual(withCode('approval_not_pending'));
      expect([(await send('')).text, ran]).toEqual(['done', []]);
      const interrupted = { result: expect.stringContaining('interrupted') };
      expect(requests[0].messages.slice(2)).toMatchObject([interrupted, interrupted]);
    });

    it.each([
      ['there', [LATER_ANSWER, LATER_RESULT]],
      ['by the application', [{ type: 'tool_result', tool_call_id: 'a', name: 'refund', result: 'dropped' }]],
    ])('continues once the call has been given a result %s', async (_, rows) => {
      const { send, session, ran } = await holding([PROMPT, LATER_STEP, ...rows]);
      expect(await session.pendingApprovals()).toEqual([]);
      expect((await send('')).text).toBe('done');
      expect(ran).toEqual([]);
    });
  });
});

it('shows the model each call with one result, whatever the thread holds', async () => {
  const result = (id) => ({ type: 'tool_result', tool_call_id: id, name: 'lookup', result: 'r' });
  const pieces = [
    [PROMPT],
    [assistant([])],
    [result('a')],
    [result('b')],
    [LATER_RESULT],
    [request(WAITING)],
    [assistant([call('a', 'lookup')])],
    [assistant([call('a', 'lookup'), call('b', 'lookup')]), result('a')],
  ];
  const triples = pieces.flatMap((a) => pieces.flatMap((b) => pieces.map((c) => [...a, ...b, ...c])));
  const said = (messages) => messages.filter(({ type }) => !type.startsWith('tool_'));
  for (const rows of triples) {
    // The scripted client checks the pairing of each request.
    const { send, session, requests, messages } = await agent({ script: [calling(call('z', 'lookup'))] });
    await session.thread().record([...rows, PROMPT]);
    await send('');
    expect(said(requests[1].messages)).toEqual(said(await messages()).slice(0, -1));
  }
});
