import { recordApproval } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { agent, call, calling, offeredIn, readAll, saying, withCode } from '../support/agent.mjs';
import { STORES } from '../support/stores.mjs';

const refunding = () => calling(call('a', 'refund'));

describe.each(['classic', 'current'])('%s protocol', (protocol) => {
  describe.each(STORES)('$name', ({ open }) => {
    test('a prompt is edited, and an answer regenerated', async () => {
      const script = [saying('one'), saying('two'), saying('three')];
      const { session, send, requests, messages } = await agent({ protocol, store: open(), script });
      await send('first');
      await session.thread().truncate({ after: 0 });
      await send('edited');
      await session.thread().truncate({ after: 1 });
      expect((await send('')).text).toBe('three');
      expect(requests.at(-1).messages).toEqual([{ type: 'user', content: 'edited' }]);
      expect((await messages()).map(({ content }) => content)).toEqual(['edited', 'three']);
    });

    test('a running turn stops, and stores nothing more', async () => {
      const script = [calling(call('a', 'lookup'))];
      const { session, send, handlers, messages } = await agent({ protocol, store: open(), script });
      handlers.lookup = () => session.thread().truncate({ after: 1 });
      await expect(send('go')).rejects.toEqual(withCode('turn_conflict'));
      expect(await messages()).toEqual([{ type: 'user', content: 'go' }]);
    });

    test('no cut lets an approved call run again', async () => {
      const script = [refunding(), saying('refunded'), calling(call('b', 'refund'))];
      const { session, send, ran } = await agent({ protocol, store: open(), script });
      const thread = session.thread();
      const [{ id }] = (await send('refund me')).pendingApprovals;
      await recordApproval(session, id, true);
      await send('');
      const lastResult = (await thread.count()) - 1;
      await send('again');

      const before = await thread.messages();
      for (let after = 2; after < lastResult; after += 1) {
        await expect(thread.truncate({ after })).rejects.toThrow(/truncate after 1 to remove its whole step/);
      }
      expect(await thread.messages()).toEqual(before);

      await thread.truncate({ after: lastResult });
      expect((await send('')).text).toBe('done');
      await thread.truncate({ after: 1 });
      script.push(refunding());
      const [again] = (await send('')).pendingApprovals;
      expect(again.id).not.toBe(id);
      await expect(recordApproval(session, id, true)).rejects.toEqual(withCode('approval_not_pending'));
      expect(ran).toHaveLength(1);
    });
  });

  test('an ungated call whose result is cut off is interrupted, and is not run again', async () => {
    const { session, send, ran, results } = await agent({ protocol, script: [calling(call('a', 'lookup'))] });
    await send('go');
    await session.thread().truncate({ after: 2 });
    await send('');
    expect(ran).toHaveLength(1);
    expect(JSON.stringify(await results())).not.toContain('lookup ok');
  });

  test('a turn that is cut back to its prompt keeps its narrowed tools', async () => {
    const script = [refunding(), calling(call('b', 'refund'))];
    const { session, send, requests } = await agent({ protocol, script });
    await recordApproval(session, (await send('refund me', ['refund'])).pendingApprovals[0].id, true);
    await send('');
    await session.thread().truncate({ after: 1 });
    await send('');
    expect(offeredIn(requests.at(-1))).toEqual(['refund']);
  });

  test('a turn does not take the tools of a later one that was removed', async () => {
    const { session, send, requests } = await agent({ protocol });
    await send('first');
    await send('second', ['refund']);
    await session.thread().truncate({ after: 1 });
    await send('');
    expect(offeredIn(requests.at(-1))).toEqual(['lookup', 'refund']);
  });

  test('a cancelled turn stays cancelled until its prompt goes, and then its key can be used again', async () => {
    const { session, send, ran } = await agent({ protocol, script: [refunding()] });
    const key = { idempotencyKey: 'k' };
    await recordApproval(session, (await send('refund me', key)).pendingApprovals[0].id, true);
    await session.cancel();
    await session.thread().truncate({ after: 1 });
    await expect(send('')).rejects.toEqual(withCode('run_cancelled'));

    await session.thread().truncate({ after: 0 });
    expect([(await send('refund me', key)).text, ran, await session.status()]).toEqual(['done', [], 'idle']);
  });

  test('a session is idle once its parked turn has been removed', async () => {
    const { session, send } = await agent({ protocol, script: [saying('hello'), refunding(), refunding()] });
    await send('hi');
    await send('refund me');
    await session.thread().truncate({ after: 2 });
    expect(await session.status()).toBe('idle');

    await send('refund me');
    await session.thread().clear();
    expect(await session.status()).toBe('idle');
  });

  test('a resume that has yet to claim its call does not run it', async () => {
    const { session, send, ran, messages } = await agent({ protocol, script: [refunding()] });
    const [{ id }] = (await send('refund me')).pendingApprovals;
    await recordApproval(session, id, true);
    const beginRun = session.beginRun.bind(session);
    session.beginRun = (...args) =>
      session
        .thread()
        .truncate({ after: 1 })
        .then(() => beginRun(...args));
    await expect(send('')).rejects.toEqual(withCode('turn_conflict'));
    expect([ran, (await messages()).length]).toEqual([[], 1]);
  });

  test('the id of an approval that another runtime asked for is not used again', async () => {
    const { session, send } = await agent({ protocol, script: [refunding()] });
    await session.thread().record([
      { type: 'user', content: 'refund me' },
      { type: 'assistant', content: '', tool_calls: [call('a', 'refund')] },
      { type: 'tool_approval_request', approvals: [{ id: 'a', tool: 'refund', arguments: { order: 1 } }] },
    ]);
    await session.thread().truncate({ after: 1 });
    expect((await send('')).pendingApprovals[0].id).toMatch(/^apr_/);
  });

  test('a step that a later message has closed is not reopened', async () => {
    const { session, send } = await agent({ protocol, script: [refunding()] });
    const [{ id }] = (await send('refund me')).pendingApprovals;
    await recordApproval(session, id, true);
    const [note] = await session.thread().record([{ type: 'note' }, { type: 'user', content: 'never mind' }]);
    await expect(session.thread().truncate({ after: note.position })).rejects.toEqual(withCode('invalid_argument'));
  });

  test('a run that reaches the same step again gives it a new approval id', async () => {
    const second = () => calling(call('a', 'refund', { order: 2 }));
    const { session, send, runtime } = await agent({ protocol, script: [refunding(), second(), second()] });
    const decisions = [{ approvalId: (await send('refund me')).pendingApprovals[0].id, approved: true }];
    const decide = async () => {
      await readAll(runtime.streamDecision(session, decisions));
      return (await session.pendingApprovals())[0].id;
    };
    const before = await decide();
    const step = (await session.thread().messages()).findLast(({ message }) => message.type === 'assistant');
    await session.thread().truncate({ after: step.position - 1 });
    expect(await decide()).not.toBe(before);
  });
});
