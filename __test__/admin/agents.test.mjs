// Listing, erase and copy, for what has hashes as keys.
import { readdirSync } from 'node:fs';
import {
  checkStore,
  copyStore,
  FileSessionStore,
  IndexRecoveryRequired,
  StoreAddressIndex,
} from 'prism-harness-native';
import { describe, expect, test, vi } from 'vitest';
import { deferred } from '../support/agent.mjs';
import {
  ALICE,
  BOB,
  BOT,
  contentsOf,
  deployment,
  filesHolding,
  fill,
  harnessOn,
  LISTABLE_KINDS,
  NOTHING,
  said,
  SHARED_KINDS,
} from '../support/deployments.mjs';
import { scratchDirectory } from '../support/scratch.mjs';
import { SQL_KINDS } from '../support/servers.mjs';
import { sql } from '../support/sql.mjs';
import { userWrittenStore } from '../support/stores.mjs';

const LIVE_PLANS = 'prism-harness:plans:live';
const HEARTBEAT = 'prism-harness:plans:heartbeat';

const open = (harness, agent, scope, who = ALICE) => harness.forAgent(agent).for(who).session(scope);

async function indexed(store, who = ALICE) {
  const { entries } = await new StoreAddressIndex(store).page(who);
  return entries.map(({ address, position }) => `${position} ${address.agent} ${address.scope}`);
}

async function addPlan(store, session) {
  await store.put(`${session.key()}:plan`, { plan: { id: 'pl_1' } });
  await store.put(`${session.key()}:plan-budget`, { spend: 1 });
  await store.put(LIVE_PLANS, { ...(await store.get(LIVE_PLANS)), [session.key()]: 'pl_1' });
}

const planOf = (store, session) =>
  Promise.all(['plan', 'plan-budget'].map((part) => store.get(`${session.key()}:${part}`)));
const PLAN = [{ plan: { id: 'pl_1' } }, { spend: 1 }];

describe.each(LISTABLE_KINDS)('on %s', (kind) => {
  test("erase takes every agent's sessions and the index, and nothing that is shared or another's", async () => {
    const { harness, store } = await deployment(kind, { ephemeralInMemory: true });
    const hers = [open(harness, null, 'a'), open(harness, 'sales', 'a'), open(harness, 'support', 'b:1')];
    for (const session of hers) await fill(session, 'hers');
    const his = await contentsOf(await fill(open(harness, 'sales', 'a', BOB), 'his'));
    await harness.sharedThread('a', 'sales').record([said('shared')]);
    await new StoreAddressIndex(store).record(hers[1].address, 'durable', 'state', 'her upload');
    await store.put('her upload', { a: 1 });

    const alice = harness.for(ALICE);
    expect(await alice.scopes()).toEqual(['a', 'b:1']);
    const preview = await alice.erase({ dryRun: true });
    expect(preview).toMatchObject({ scopes: ['a', 'b:1'], ambiguous: [] });
    expect(preview.keys).toHaveLength(16);
    expect(await alice.erase()).toEqual(preview);

    for (const { agent, scope } of hers) expect(await contentsOf(open(harness, agent, scope))).toEqual(NOTHING);
    expect([await alice.scopes(), await indexed(store), await store.get('her upload')]).toEqual([[], [], null]);
    expect(await contentsOf(open(harness, 'sales', 'a', BOB))).toEqual(his);
    expect(await harness.sharedThread('a', 'sales').count()).toBe(1);
  });

  test('an agent or a scope narrows an erase, and the index closes the gap', async () => {
    const { harness, store } = await deployment(kind);
    for (const [agent, scope] of [
      ['sales', 'a'],
      ['support', 'a'],
      ['sales', 'a::sub::x'],
      ['sales', 'b'],
      [null, 'a'],
    ]) {
      await fill(open(harness, agent, scope), 'text');
    }
    const withSales = harness.forAgent('sales').for(ALICE);
    expect((await withSales.erase({ scopes: ['a'] })).scopes).toEqual(['a', 'a::sub::x']);
    expect(await withSales.scopes()).toEqual(['b']);
    expect(await indexed(store)).toEqual(['0 sales b', '1 support a']);
    expect(await open(harness, null, 'a').thread().count()).toBe(2);
  });

  test.for([null, 'sales'])("a reference's session with the agent %s is erased", async (agent) => {
    const { harness, store } = await deployment(kind);
    await fill(open(harness, agent, 'a', BOT), 'text');
    expect((await harness.for(BOT).erase()).keys).toHaveLength(5);
    expect([await contentsOf(open(harness, agent, 'a', BOT)), await indexed(store, BOT)]).toEqual([NOTHING, []]);
  });

  test.for([null, 'sales'])('a shared thread and a task list of the agent %s are erased by name', async (agent) => {
    const { harness, store } = await deployment(kind);
    const view = harness.forAgent(agent);
    for (const name of ['gone', 'kept']) {
      await view.sharedThread(name).record([said(name)]);
      await view.tasks(name).add(name);
    }
    await view.eraseShared('gone');
    await view.eraseTasks('gone');
    expect([await view.findShared('gone'), await view.tasks('gone').list()]).toEqual([null, []]);
    expect([await view.sharedThread('kept').count(), await view.tasks('kept').pending()]).toEqual([1, 1]);
    expect(await indexed(store, null)).toEqual(agent ? ['0 sales task-list:kept', '1 sales kept'] : []);
  });

  test("plans survive a session's writes, and erase takes only that participant's", async () => {
    const { harness, store } = await deployment(kind);
    const [hers, his] = [ALICE, BOB].map((who) => [null, 'sales'].map((agent) => open(harness, agent, 'a', who)));
    await store.put(HEARTBEAT, { at: 1 });
    for (const session of [...hers, ...his]) {
      await addPlan(store, session);
      await fill(session, 'text');
      await Promise.all([session.forget(), session.thread().clear()]);
      expect(await planOf(store, session)).toEqual(PLAN);
    }
    expect(await harness.for(ALICE).scopes()).toEqual(['a']);
    await harness.for(ALICE).erase();

    for (const session of hers) expect(await planOf(store, session)).toEqual([null, null]);
    for (const session of his) expect(await planOf(store, session)).toEqual(PLAN);
    expect(Object.keys(await store.get(LIVE_PLANS))).toEqual(his.map((session) => session.key()));
    expect(await store.get(HEARTBEAT)).toEqual({ at: 1 });
  });
});

describe.each(SHARED_KINDS)('from another process, on %s', (kind) => {
  test.for([
    ['a message', (session) => session.thread().record([said('later')])],
    ['a mode', (session) => session.usingMode('later')],
    ['a task under the lock', (session) => session.lock(() => session.tasks().add('later'))],
  ])('%s that follows an erase is indexed again', async ([, write]) => {
    const { harness, store, json } = await deployment(kind);
    const session = await fill(open(harness, 'sales', 'a'), 'text');
    const erase = () => json('erase', ALICE.type, '7', '--yes');
    expect(await erase()).toMatchObject({ code: 0, value: { scopes: ['a'] } });
    expect(await indexed(store)).toEqual([]);

    await write(session);
    expect(await indexed(store)).toEqual(['0 sales a']);
    await erase();
    expect(await contentsOf(open(harness, 'sales', 'a'))).toEqual(NOTHING);
  });

  test('sessions, thread and tasks show named sessions, shared threads and lists', async () => {
    const { harness, store, json, run } = await deployment(kind);
    const [ours, theirs] = [await fill(open(harness, 'sales', 'a'), 'text'), open(harness, 'sales', 'b')];
    // Another port stores no address beside a session.
    await theirs.usingMode('m');
    await harness.sharedThread('news', 'sales').record([said('text')]);
    await harness.tasks('jobs', 'sales').add('text');

    const { code, value } = await json('sessions');
    const byScope = Object.fromEntries(value.map((summary) => [summary.address.scope, summary]));
    expect([code, value.length]).toEqual([0, 4]);
    expect(byScope).toMatchObject({
      a: { key: ours.key(), address: { type: ALICE.type, id: '7', agent: 'sales' }, messages: 2, tasks: { todo: 1 } },
      b: { key: theirs.key(), address: { agent: 'sales' } },
      news: { address: { type: null, agent: 'sales' }, messages: 1 },
      'task-list:jobs': { tasks: { todo: 1 } },
    });
    expect((await run('sessions')).stdout).toMatch(/^shared +news +sales /m);
    for (const { key } of [byScope.a, byScope.news]) expect((await run('thread', key)).stdout).toContain('text');
    for (const { key } of [byScope.a, byScope['task-list:jobs']])
      expect((await run('tasks', key)).stdout).toContain('text');
    expect((await checkStore(store)).problems).toBe(0);
  });
});

test.each(SHARED_KINDS)('named sessions, the index and plans survive a trip through %s and back', async (kind) => {
  const [source, middle, back] = await Promise.all(['logs', kind, 'files'].map((one) => deployment(one)));
  const addresses = [
    ['sales', 'a', ALICE],
    ['sales', 'a', BOT],
    [null, 'a', BOT],
  ];
  for (const address of addresses) await addPlan(source.store, await fill(open(source.harness, ...address), 'text'));
  await source.harness.sharedThread('news', 'sales').record([said('text')]);
  await source.harness.tasks('jobs', 'sales').add('text');
  await source.store.put(HEARTBEAT, { at: 1 });
  await open(middle.harness, 'support', 'there already').usingMode('m');

  expect(await copyStore(source.store, middle.store)).toMatchObject({ left: [], documents: 0, unchanged: 0 });
  expect(await copyStore(source.store, middle.store)).toMatchObject({ left: [], copied: 0 });
  expect(await copyStore(middle.store, back.store)).toMatchObject({ left: [] });
  for (const { harness, store } of [middle, back]) {
    for (const address of addresses) {
      expect(await contentsOf(open(harness, ...address))).toEqual(await contentsOf(open(source.harness, ...address)));
      expect(await planOf(store, open(harness, ...address))).toEqual(PLAN);
    }
    expect([
      await harness.sharedThread('news', 'sales').count(),
      await harness.tasks('jobs', 'sales').pending(),
    ]).toEqual([1, 1]);
    expect(await indexed(store)).toEqual(['0 support there already', '1 sales a']);
    for (const key of [LIVE_PLANS, HEARTBEAT]) expect(await store.get(key)).toEqual(await source.store.get(key));
  }
  const [shared] = (await new StoreAddressIndex(back.store).page(null)).entries;
  expect(shared.resources).toMatchObject([{ kind: 'thread' }]);
  if (SQL_KINDS.includes(kind)) {
    expect(await sql(middle.database, 'SELECT COUNT(*), COUNT(participant_ref_id) FROM harness_threads')).toBe('4\t2');
  }
});

test.each(['files', 'logs', 'sqlite'])(
  "nothing of a named agent's session is left in the files of %s",
  async (kind) => {
    const { harness, directory } = await deployment(kind);
    const who = { type: 'User', id: 'secret-id' };
    await fill(open(harness, 'sales', 'secret-scope', who), 'secret-text');
    await harness.for(who).erase();
    expect(filesHolding(directory, 'secret')).toEqual([]);
  },
);

test.each(['files', 'sqlite'])(
  "a named session's cancels are indexed, copied, erased and pruned on %s",
  async (kind) => {
    const [source, target] = [await deployment(kind), await deployment('files')];
    const session = open(source.harness, 'sales', 'a');
    const key = `${session.key()}:cancel`;
    await session.thread().record([said('hello')], 'run-1');
    expect(await session.cancel()).toBe('ok');
    const { entries } = await new StoreAddressIndex(source.store).page(ALICE);
    expect(entries[0].resources).toContainEqual({ slot: 'durable', kind: 'state', key });

    await copyStore(source.store, target.store);
    expect(await target.store.get(key)).toHaveProperty('runs.run-1');
    await source.harness.for(ALICE).erase();
    await target.harness.prune({ idleSeconds: 0 });
    expect([await source.store.get(key), await target.store.get(key)]).toEqual([null, null]);
  },
);

test("a store that cannot be listed still gives up one agent's sessions", async () => {
  const harness = harnessOn({ ...userWrittenStore(), lockScope: () => 'process', sharingScope: () => 'process' });
  await fill(open(harness, 'sales', 'a'), 'text');
  expect((await harness.forAgent('sales').for(ALICE).erase()).scopes).toEqual(['a']);
  expect(await contentsOf(open(harness, 'sales', 'a'))).toEqual(NOTHING);
});

test('a write that lands just before the index entry goes is erased too', async () => {
  const directory = scratchDirectory();
  const [erasing, writing] = [new FileSessionStore(directory), new FileSessionStore(directory)];
  const session = await fill(open(harnessOn(writing), 'sales', 'a'), 'text');
  const [reached, resumed] = [deferred(), deferred()];
  vi.spyOn(erasing, 'withLock').mockImplementation(async (key, ...rest) => {
    if (key.startsWith('harness-address-index:')) {
      reached.resolve();
      await resumed.promise;
    }
    return writing.withLock(key, ...rest);
  });

  const erase = harnessOn(erasing).for(ALICE).erase();
  await reached.promise;
  await session.usingCapability('notes', { text: 'late' });
  resumed.resolve();
  await erase;
  expect(readdirSync(directory)).toEqual([]);
});

test.for([1, 2, 3, 4, 5, 6])('an erase that dies at write %i to the index is finished by the next', async (dyingAt) => {
  const { harness, store, directory } = await deployment('files');
  for (const scope of ['a', 'b', 'c']) await fill(open(harness, 'sales', scope), scope);
  const dying = new FileSessionStore(directory);
  let writes = 0;
  for (const method of ['put', 'forget']) {
    vi.spyOn(dying, method).mockImplementation(async (key, ...rest) => {
      if (key.startsWith('harness-address-index:')) writes += 1;
      if (writes === dyingAt) throw new Error('died');
      return store[method](key, ...rest);
    });
  }
  await expect(
    harnessOn(dying)
      .for(ALICE)
      .erase({ scopes: ['a'] }),
  ).rejects.toThrow('died');
  if (dyingAt > 1) await expect(indexed(store)).rejects.toThrow(IndexRecoveryRequired);
  expect(await harness.for(ALICE).scopes()).toEqual(['b', 'c']);

  await harness.for(ALICE).erase({ scopes: ['a'] });
  expect(await indexed(store)).toEqual(['0 sales c', '1 sales b']);
  await harness.for(ALICE).erase();
  expect(readdirSync(directory)).toEqual([]);
});

test('an erase moves an address across the boundary of a page', async () => {
  const { harness, store } = await deployment('memory');
  for (let n = 0; n <= 100; n += 1) await open(harness, 'sales', `s${n}`).usingMode('m');
  await harness.for(ALICE).erase({ scopes: ['s0'] });
  const { entries, next_cursor: next } = await new StoreAddressIndex(store).page(ALICE);
  expect([entries.length, entries[0].address.scope, next]).toEqual([100, 's100', null]);
});
