// harness.prune.
import { describe, expect, test } from 'vitest';
import {
  ALICE,
  BOB,
  BOT,
  contentsOf,
  deployment,
  harnessOn,
  LISTABLE_KINDS,
  NOTHING,
  said,
} from '../support/deployments.mjs';
import { holding } from '../support/holding.mjs';
import { proxyTo } from '../support/proxy.mjs';
import { freshDatabase, openStore, SQL_KINDS } from '../support/servers.mjs';
import { oneOfEachStatus, shop } from '../support/turns.mjs';

const scopesLeft = async (harness) => (await harness.sessions()).sessions.map(({ scope }) => scope).toSorted();
const keysOf = (sessions) => sessions.map((session) => session.key()).toSorted();

async function finished(session) {
  await shop().runtime.send(session, 'hello');
  await session.usingCapability('notes', { text: 'kept' });
  await session.tasks().add('dig');
  await session.tasks().release(await session.tasks().claim('w'), 'w', 'done');
  return session;
}

describe.each(LISTABLE_KINDS)('on %s', (kind) => {
  test('only old sessions with no unfinished work go, and a dry run removes nothing', async () => {
    const { harness, session } = await deployment(kind, { ephemeralInMemory: kind === 'sqlite' });
    const finish = await oneOfEachStatus(session);
    const named = harness.forAgent('billing').for(BOB).session('waiting');
    const old = await Promise.all([named, session('bot', BOT), session('a:b', BOB)].map(finished));
    for (const scope of ['todo', 'claimed']) await (await finished(session(scope))).tasks().add('more');
    await session('claimed').tasks().claim('w');
    await harness.sharedThread('lobby').record([said('hello')]);

    expect(await harness.prune({ idleSeconds: 3600 })).toEqual({ sessions: [], expired: 0, problems: [] });
    const report = { sessions: keysOf([...old, session('idle'), session('failed')]), expired: 0, problems: [] };
    expect(await harness.prune({ idleSeconds: 0, dryRun: true })).toEqual(report);
    expect(await harness.prune({ idleSeconds: 0 })).toEqual(report);

    expect(await scopesLeft(harness)).toEqual(['abandoned', 'answered', 'claimed', 'todo', 'waiting', 'working']);
    expect(await contentsOf(harness.forAgent('billing').for(BOB).session('waiting'))).toEqual(NOTHING);
    for (const who of [BOB, BOT]) expect((await harness.for(who).erase({ dryRun: true })).keys).toEqual([]);
    expect(await harness.sharedThread('lobby').count()).toBe(1);
    await finish();
  });

  test('a session and its subagents go together or not at all', async () => {
    const { harness, session } = await deployment(kind);
    const billing = harness.forAgent('billing').for(ALICE);
    const gone = [session('done'), billing.session('done::sub::clerk')];
    for (const one of [...gone, session('a'), session('a::sub::b'), session('p::sub::q')]) {
      await shop().runtime.send(one, 'hello');
    }
    for (const one of [billing.session('a::sub::b::sub::c'), session('p')]) await shop().runtime.send(one, 'refund');
    expect((await harness.prune({ idleSeconds: 0 })).sessions).toEqual(keysOf(gone));
  });

  test('a session that is put to use while it is being pruned stays whole', async () => {
    const { harness, session, store } = await deployment(kind);
    const uses = {
      turn: (one) => shop().runtime.send(one, 'refund'),
      task: (one) => one.tasks().add('late'),
      mode: (one) => one.usingMode('brief'),
      'parent::sub::child': (one) => shop().runtime.send(one, 'refund'),
    };
    for (const scope of [...Object.keys(uses), 'parent', 'locked', 'unused']) {
      await shop().runtime.send(session(scope), 'hello');
    }
    const leave = await holding((inside) => session('locked').lock(inside));

    // The prune takes its first lock once it has chosen, so these come between its two readings.
    let using;
    const ephemeral = {
      durability: () => 'durable',
      lockScope: () => store.lockScope(),
      get: (key) => store.get(key),
      put: (...args) => store.put(...args),
      forget: (key) => store.forget(key),
      async withLock(...args) {
        await (using ??= Promise.all(Object.entries(uses).map(([scope, use]) => use(session(scope)))));
        return store.withLock(...args);
      },
    };
    const report = await harnessOn(store, ephemeral).prune({ idleSeconds: 0 });
    await leave();
    expect(report).toEqual({ sessions: [session('unused').key()], expired: 0, problems: [] });
    expect(await scopesLeft(harness)).toEqual(['locked', 'mode', 'parent', 'parent::sub::child', 'task', 'turn']);
  });

  test('no task is lost to a prune that runs as it is added', async () => {
    const { harness, session } = await deployment(kind);
    const sessions = Array.from({ length: 12 }, (_, index) => session(`s${index}`));
    for (const one of sessions) await one.thread().record([said('hello')]);
    const pruning = harness.prune({ idleSeconds: 0 });
    for (const one of sessions) await one.tasks().add('late');
    expect((await pruning).problems).toEqual([]);
    for (const one of sessions) expect(await one.tasks().counts()).toMatchObject({ todo: 1 });
  });

  test.skipIf(kind === 'redis')('expired values are cleared, and others are not', async () => {
    const { harness, store } = await deployment(kind);
    await store.put('expired', { a: 1 }, -5);
    await store.put('expiring', { a: 1 }, 600);
    for (const [dryRun, expired] of [
      [true, 1],
      [false, 1],
      [false, 0],
    ]) {
      expect(await harness.prune({ idleSeconds: 3600, dryRun })).toMatchObject({ expired });
    }
    expect(await store.get('expiring')).toEqual({ a: 1 });
  });
});

test('a session with damaged tasks or a live plan stays, and so does a part that has the key of a longer scope', async () => {
  const { harness, session, store } = await deployment('sqlite');
  for (const scope of ['damaged', 'planned', 'a:tasks']) await shop().runtime.send(session(scope), 'hello');
  await store.put(`${session('damaged').key()}:tasks`, { tasks: 7 });
  await store.put('prism-harness:plans:live', { [session('planned').key()]: 'plan-1' });
  await session('a').tasks().add('dig');

  const { sessions, problems } = await harness.prune({ idleSeconds: 0 });
  expect(sessions).toEqual([session('a:tasks').key()]);
  expect(problems).toEqual([expect.stringContaining('damaged:tasks')]);
  expect(await session('a').tasks().counts()).toMatchObject({ todo: 1 });
});

test.each([undefined, {}, { idleSeconds: -1 }, { idleSeconds: '0' }, { idleSeconds: 0, dryrun: true }])(
  'prune(%j) is refused',
  async (options) => {
    const { harness, session } = await deployment('memory');
    await finished(session('a'));
    await expect(harness.prune(options)).rejects.toMatchObject({ code: 'invalid_argument' });
    expect(await scopesLeft(harness)).toEqual(['a']);
  },
);

test.each(SQL_KINDS.filter((kind) => kind !== 'sqlite'))(
  'a message recorded just before the removal stays, on %s',
  async (kind) => {
    const database = await freshDatabase(kind);
    const proxy = await proxyTo(database);
    const session = harnessOn(openStore(database)).for(ALICE).session('support');
    await session.thread().record([said('old')]);

    // The removal starts with this statement.
    const quote = kind === 'postgres' ? '"' : '`';
    const removal = 'SELECT "key" FROM "harness_session_state" WHERE "key" = '.replaceAll('"', quote);
    const recorded = new Promise((resolve) => {
      proxy.holdUp(removal, () =>
        session
          .thread()
          .record([said('new')])
          .then(resolve),
      );
    });
    const report = await harnessOn(openStore(proxy.database)).prune({ idleSeconds: 0 });
    await recorded;
    expect([report.sessions, await session.thread().count()]).toEqual([[], 2]);
  },
);
