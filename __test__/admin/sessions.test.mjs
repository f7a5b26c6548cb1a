// harness.sessions and harness.pendingApprovals.
import { recordApproval } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { withCode } from '../support/agent.mjs';
import { ALICE, BOB, BOT, deployment, harnessOn, LISTABLE_KINDS, said } from '../support/deployments.mjs';
import { allPages, oneOfEachStatus, shop } from '../support/turns.mjs';

const STATUSES = ['abandoned', 'answered', 'failed', 'idle', 'waiting', 'working'];

const sessionsOf = (harness, options) => allPages('sessions', (cursor) => harness.sessions({ ...options, cursor }));
const approvalsOf = (harness, options) =>
  allPages('approvals', (cursor) => harness.pendingApprovals({ ...options, cursor }));
const scopesOf = (listed) => listed.map(({ session }) => session.scope).toSorted();
const keysOf = (listed) => listed.map(({ key }) => key).toSorted();

describe.each(LISTABLE_KINDS)('on %s', (kind) => {
  test.each([
    ['classic', false],
    ['current', true],
  ])(
    'each status is listed and can be asked for (%s, ephemeral in memory: %s)',
    async (protocol, ephemeralInMemory) => {
      const { harness, session } = await deployment(kind, { ephemeralInMemory });
      const finish = await oneOfEachStatus(session, protocol);

      const all = await sessionsOf(harness, { limit: 4 });
      expect(all.map(({ scope, status }) => [scope, status]).toSorted()).toEqual(STATUSES.map((one) => [one, one]));
      expect(all.find(({ scope }) => scope === 'failed')).toMatchObject({
        key: session('failed').key(),
        participant: { type: ALICE.type, id: '7' },
        agent: null,
        reason: 'the model is down',
        lastActivity: expect.any(Date),
      });
      for (const status of STATUSES) expect(scopesOf(await sessionsOf(harness, { status }))).toEqual([status]);
      expect(scopesOf(await sessionsOf(harness, { status: ['failed', 'waiting'] }))).toEqual(['failed', 'waiting']);
      expect(await sessionsOf(harness, { idleSeconds: 3600 })).toEqual([]);
      expect(await sessionsOf(harness, { idleSeconds: 0 })).toHaveLength(6);
      expect(scopesOf(await approvalsOf(harness))).toEqual(['waiting']);
      await finish();
    },
  );

  test('every session is on exactly one page, whatever it holds and whoever it belongs to', async () => {
    const { harness } = await deployment(kind);
    const ways = [
      (session) => session.thread().record([said('hello')]),
      (session) => session.tasks().add('dig'),
      (session) =>
        Promise.all([session.usingMode('shop'), session.tasks().add('dig'), session.usingCapability('a', {})]),
    ];
    const made = [];
    for (const [who, agent] of [[ALICE], [BOB], [ALICE, 'billing'], [BOT], [{ ...ALICE, id: '7:eu' }]]) {
      for (const [index, scope] of ['a', 'a::sub::b', 'a::sub::tasks', 'A', 'a:é', 'a b'].entries()) {
        const session = harness.pending(who, agent ?? null).session(scope);
        await ways[((index + made.length / 6) % 3) | 0](session);
        made.push(session);
      }
    }
    await harness.sharedThread('lobby').record([said('hello')]);
    await harness.tasks('jobs', 'billing').add('dig');

    const keysWhere = (isWanted) => keysOf(made.filter(isWanted).map((session) => ({ key: session.key() })));
    for (const limit of [1, 7, 1000]) {
      const listed = await sessionsOf(harness, { limit });
      expect(keysOf(listed)).toEqual(keysWhere(() => true));
      expect(listed.map(({ session }) => session.key())).toEqual(listed.map(({ key }) => key));
    }
    for (const participant of [ALICE, BOB, BOT]) {
      const listed = await sessionsOf(harness, { participant, limit: 2 });
      expect(keysOf(listed)).toEqual(keysWhere((session) => session.participant.id === participant.id));
    }
    expect((await harness.sessions({ limit: made.length })).cursor).toBeNull();
  });

  test('a run that failed or died before it stored its prompt is found by its status', async () => {
    const { harness, session } = await deployment(kind);
    for (const scope of ['failed', 'abandoned', 'idle']) await shop().runtime.send(session(scope), 'hello');
    await session('failed').beginRun('run-2', 'shop', 'p', 'm');
    await session('failed').failRun('run-2', 'no');
    await session('abandoned').beginRun('run-2', 'shop', 'p', 'm');
    for (const status of ['failed', 'abandoned']) {
      expect(scopesOf(await sessionsOf(harness, { status }))).toEqual([status]);
    }
  });

  test.each(['classic', 'current'])('the inbox pages through calls that can be answered (%s)', async (protocol) => {
    const { harness, session } = await deployment(kind);
    const { runtime, ran } = shop({ protocol });
    const named = harness.forAgent('billing').for(ALICE).session('a');
    await runtime.send(session('a'), 'refund refund refund');
    for (const one of [named, session('a::sub::clerk'), session('ab'), session('a', BOB), session('cancelled')]) {
      await runtime.send(one, 'refund');
    }
    await session('cancelled').cancel();

    const everyOne = ['a', 'a', 'a', 'a', 'a', 'a::sub::clerk', 'ab'];
    for (const limit of [1, 2, 100]) expect(scopesOf(await approvalsOf(harness, { limit }))).toEqual(everyOne);
    expect(scopesOf(await approvalsOf(harness, { session: session('a') }))).toEqual(['a', 'a', 'a', 'a::sub::clerk']);
    expect(keysOf(await approvalsOf(harness, { participant: BOB }))).toEqual([session('a', BOB).key()]);
    expect(await session('ab').lock(() => approvalsOf(harness))).toHaveLength(7);

    // Answering each page before asking for the next skips nothing.
    await allPages('approvals', async (cursor) => {
      const page = await harness.pendingApprovals({ limit: 2, cursor });
      for (const approval of page.approvals) {
        expect(approval).toMatchObject({ tool: 'refund', arguments: { order: 1 } });
        await recordApproval(approval.session, approval.id, true);
      }
      return page;
    });
    expect(await harness.pendingApprovals()).toEqual({ approvals: [], cursor: null });
    await runtime.recover(harness);
    expect(ran.toSorted()).toEqual(everyOne.map((scope) => `refund ${scope}`));
  });

  test('a session with no stored address is listed, and opens once its type is known', async () => {
    const { harness, session, store } = await deployment(kind);
    const key = session('old').key();
    await store.put(`${key}:thread`, { messages: [{ position: 1, message: said('hello'), run_id: 'run-1' }] });

    const unknown = { key, participant: null, scope: 'old', status: 'abandoned', session: null };
    expect(await sessionsOf(harness, { status: 'abandoned' })).toMatchObject([unknown]);
    expect(scopesOf(await sessionsOf(harness, { participant: ALICE }))).toEqual(['old']);
    expect(scopesOf(await sessionsOf(harness, { types: ['Other', ALICE.type] }))).toEqual(['old']);

    const { runtime } = shop();
    expect((await runtime.recover(harness)).failed).toEqual([
      { key, session: null, error: withCode('invalid_argument') },
    ]);
    expect((await runtime.recover(harness, { types: [ALICE.type] })).resumed).toMatchObject([{ key }]);
  });
});

test('a damaged session, and one that this harness cannot open, hide no other', async () => {
  const { harness, session, store } = await deployment('sqlite');
  await store.put(`${session('bad').key()}:thread`, { messages: 7 });
  for (const one of [session('good'), session('bot', BOT)]) await shop().runtime.send(one, 'refund');

  const listed = await sessionsOf(harnessOn(store));
  expect(listed.map(({ scope, status, session: opened }) => [scope, status, opened !== null]).toSorted()).toEqual([
    ['bad', 'damaged', false],
    ['bot', 'waiting', false],
    ['good', 'waiting', true],
  ]);
  expect(scopesOf(await approvalsOf(harness))).toEqual(['bot', 'good']);
});

test('bad options are refused by name', async () => {
  const { harness } = await deployment('sqlite');
  const encoded = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const cursors = ['', 'x', 7, encoded([]), encoded({ after: { thread: '1 OR 1' } }), encoded({ given: 1 })];
  for (const [name, values] of Object.entries({
    limit: [0, 1001, 1.5, '5'],
    cursor: cursors,
    status: ['stuck', [null]],
    idleSeconds: [-1, NaN, '60'],
    participant: [null, { type: 'User' }],
    types: ['User'],
    stauts: ['idle'],
  })) {
    for (const value of values) await expect(harness.sessions({ [name]: value })).rejects.toThrow(name);
  }
  expect(await harness.sessions({ idleSeconds: 1e300 })).toEqual({ sessions: [], cursor: null });
});

test('a store that cannot be listed says so', async () => {
  const { harness } = await deployment('user-written');
  await expect(harness.sessions()).rejects.toEqual(withCode('store_cannot_list'));
  await expect(shop().runtime.recover(harness)).rejects.toEqual(withCode('store_cannot_list'));
});
