import {
  AddressLimitExceeded,
  AgentRuntime,
  FileSessionStore,
  IndexLockScopeUnsupported,
  MemorySessionStore,
  ModeRegistry,
  ParticipantAdapters,
  ParticipantRef,
  recordApproval,
  Session,
  SessionAddress,
  StoreAddressIndex,
  ToolRegistry,
} from 'prism-harness-native';
import { describe, expect, test, vi } from 'vitest';
import { call, calling, saying } from '../support/agent.mjs';
import { ALICE, BOB, BOT, contentsOf, fill, harnessOn, NOTHING, said, withBots } from '../support/deployments.mjs';
import { rejectsWith } from '../support/refusals.mjs';
import { scratchDirectory } from '../support/scratch.mjs';
import { emptyStore } from '../support/servers.mjs';
import { BUILT_IN_STORES, DurableMemoryStore, userWrittenStore } from '../support/stores.mjs';

const declared = () => ({ ...userWrittenStore(), lockScope: () => 'process', sharingScope: () => 'process' });
const STORES = [...BUILT_IN_STORES, { name: 'user-written store', open: declared }];

const scopesIn = ({ entries }) => entries.map(({ address }) => address.scope);

describe.each(STORES)('on a $name', ({ open }) => {
  async function setUp(options) {
    const store = await open();
    return { store, harness: harnessOn(store, store, withBots(options)), index: new StoreAddressIndex(store) };
  }

  test('each agent has its own session with a participant', async () => {
    const { harness } = await setUp();
    const sessions = [null, 'sales', 'support'].flatMap((agent) =>
      [ALICE, BOT].map((who) => harness.forAgent(agent).for(who).session('desk:1')),
    );
    for (const session of sessions) await fill(session, session.key());
    for (const session of sessions) {
      const text = session.key();
      const again = harness.pending(session.participant, session.agent).session('desk:1');
      expect(await contentsOf(again)).toMatchObject({ mode: text, notes: { text }, tasks: [text] });
      expect(await again.thread().count()).toBe(2);
    }
  });

  test('each agent has its own shared threads and task lists', async () => {
    const { harness, index } = await setUp();
    const agents = [null, 'sales', 'support'].map((agent) => harness.forAgent(agent));
    for (const view of agents) {
      expect(await view.findShared('news')).toBeNull();
      await view.sharedThread('news').record([said(`${view.agent}`)]);
      await view.tasks('jobs').add(`${view.agent}`);
    }
    for (const view of agents) {
      expect(await (await view.findShared('news')).messages()).toMatchObject([{ message: said(`${view.agent}`) }]);
      expect((await view.tasks('jobs').list()).map((task) => task.instruction())).toEqual([`${view.agent}`]);
    }
    expect(scopesIn(await index.page(null))).toEqual(['news', 'task-list:jobs', 'news', 'task-list:jobs']);
  });

  test("a named agent's turn parks and resumes, and an erase leaves none of it", async () => {
    const [tools, modes, handle] = [new ToolRegistry(), new ModeRegistry(), vi.fn(() => 'refunded')];
    tools.forAgent('support').register({ name: 'refund', handle }, 'shop');
    modes
      .forAgent('support')
      .register('shop', { tools: ['refund'], requires_approval: ['refund'] }, 'shop')
      .setDefault('shop');
    const script = [calling(call('c1', 'refund')), saying('done')];
    const runtime = new AgentRuntime({ tools, modes, client: async () => script.shift() });
    const { harness, store } = await setUp({ runtime });
    const support = harness.forAgent('support');
    const session = () => support.for(BOT).session();
    expect(await support.effectiveTools('shop', BOT)).toEqual([{ name: 'refund', owner: 'shop', source: 'static' }]);

    const { pendingApprovals } = await runtime.send(session(), 'Refund me');
    expect(await session().status()).toBe('waiting');
    await recordApproval(session(), pendingApprovals[0].id, true);
    expect((await runtime.send(session(), '')).text).toBe('done');
    expect(handle).toHaveBeenCalledOnce();

    expect((await support.for(BOT).erase()).keys).toContain(`${session().key()}:turn`);
    expect([await contentsOf(session()), await store.get(`${session().key()}:turn`)]).toEqual([NOTHING, null]);
  });

  test('reading and polling index nothing', async () => {
    const { harness, index } = await setUp();
    const session = harness.forAgent('support').for(ALICE).session('desk');
    expect(await contentsOf(session)).toEqual(NOTHING);
    expect(await session.findThread()).toBeNull();
    expect(await session.tasks().claim('worker')).toBeNull();
    expect(await index.page(ALICE)).toEqual({ entries: [], next_cursor: null });
  });

  test('a thread exists from its first message', async () => {
    const { harness } = await setUp();
    const thread = harness.for(ALICE).session('desk').thread();
    expect(await thread.exists()).toBe(false);
    await thread.record([said('one')]);
    expect(await thread.exists()).toBe(true);
  });

  test('the index pages through the addresses in the order of their first writes', async () => {
    const { harness, index } = await setUp();
    const sessions = ['a', 'b', 'c'].map((scope) => harness.forAgent('support').for(ALICE).session(scope));
    for (const session of sessions) await session.lock(() => {});
    await harness.for(ALICE).session('unnamed').usingMode('m');
    await index.record(sessions[2].address, 'durable', 'state', 'my key');

    const first = await index.page(ALICE, 0, 2);
    expect([scopesIn(first), first.next_cursor]).toEqual([['a', 'b'], 2]);
    expect(await index.page(ALICE, 2, 2)).toEqual({
      entries: [
        {
          address_key: sessions[2].address.indexKey(),
          address: { agent: 'support', participant_type: ALICE.type, participant_id: '7', scope: 'c' },
          position: 2,
          resources: expect.arrayContaining([
            { slot: 'durable', kind: 'state', key: 'my key' },
            { slot: 'ephemeral', kind: 'lock', key: sessions[2].key() },
          ]),
        },
      ],
      next_cursor: null,
    });
  });

  test('the limit holds when new addresses come at once, and the refused write nothing', async () => {
    const { harness, index } = await setUp({ maxAddressesPerParticipant: 3 });
    const support = harness.forAgent('support');
    const sessions = ['a', 'b', 'c', 'd', 'e', 'f'].map((scope) => support.for(ALICE).session(scope));
    const outcomes = await Promise.allSettled(sessions.map((session) => fill(session, 'text')));

    const refused = sessions.filter((_, n) => outcomes[n].reason instanceof AddressLimitExceeded);
    expect(refused).toHaveLength(3);
    for (const session of refused) expect(await contentsOf(session)).toEqual(NOTHING);
    await rejectsWith('address_limit_exceeded', refused[0].lock(expect.unreachable));
    expect((await index.page(ALICE)).entries).toHaveLength(3);
    await fill(support.for(BOB).session('a'), 'his');
  });

  test('calls that wait for the index keep their order and their values', async () => {
    const { harness } = await setUp();
    const session = harness.forAgent('support').for(ALICE).session('desk');
    const message = said('first');
    const calls = [session.thread().record([message]), session.thread().record([said('second')])];
    message.content = 'changed';
    const [, task] = await Promise.all([session.tasks().add('dig'), session.tasks().claim('worker'), ...calls]);
    expect((await contentsOf(session)).messages).toEqual([said('first'), said('second')]);
    expect(task.instruction()).toBe('dig');
  });
});

test("a named agent's session is locked in the slot whose locks reach further", async () => {
  const [files, database] = [new FileSessionStore(scratchDirectory()), await emptyStore('sqlite')];
  vi.spyOn(database, 'lockScope').mockReturnValue('distributed');
  const session = harnessOn(database, files).forAgent('support').for(ALICE).session();
  await session.lock(() => rejectsWith('session_locked', database.withLock(session.key(), expect.unreachable, 1, 0)));
});

test('an address has the hashes that the other ports compute', () => {
  const address = new SessionAddress({ type: 'User', id: 7 }, 'same', 'support');
  const starts = [address.sessionKey().slice(0, 20), address.threadKey().slice(0, 12), address.indexKey().slice(0, 12)];
  expect(starts).toEqual(['session:5172459034f2', '94dfdf4406d7', '2c7449724b7a']);
  expect(new SessionAddress(ALICE, 'support').threadKey()).toMatch(/^ff48d1eeafaa5fffca89/);
});

test("an agent's settings override the harness's", async () => {
  const store = new DurableMemoryStore();
  const agents = { support: { defaultScope: 'inbox', defaultTaskList: 'tickets', ttlSeconds: 0 } };
  const harness = harnessOn(store, store, { defaultScope: 'home', agents });
  const open = (agent) => harness.forAgent(agent).for(ALICE).session();
  const ids = [null, 'constructor', 'support'];
  expect(ids.map((agent) => open(agent).scope)).toEqual(['home', 'home', 'inbox']);
  for (const agent of ids) await open(agent).usingMode('m');
  expect(await Promise.all(ids.map((agent) => open(agent).mode()))).toEqual(['m', 'm', null]);
  await harness.forAgent('support').tasks().add('dig');
  expect(await harness.tasks('tickets', 'support').pending()).toBe(1);
});

test('the actor is the participant, the one given, or what the adapter says', () => {
  const store = new DurableMemoryStore();
  const harness = harnessOn(store, store, withBots());
  const admin = { admin: true };
  expect(harness.for(ALICE).session().actor).toBe(ALICE);
  expect(harness.for(ALICE).asActor(admin).session().actor).toBe(admin);
  expect(harness.for(BOT).session().actor).toEqual({ bot: BOT.id });
  expect(harness.pending(BOT, null, admin).session().actor).toBe(admin);
});

describe('bad input', () => {
  const store = new DurableMemoryStore();
  const harness = harnessOn(store, store, withBots());
  const support = harness.forAgent('support');
  const index = new StoreAddressIndex(store);
  const address = new SessionAddress(ALICE, 'desk', 'support');
  const withOptions = (options) => harnessOn(store, store, options);

  test.for([
    [() => harness.forAgent('Support'), /agent id/],
    [() => harness.forAgent(), /agent id/],
    [() => harness.tasks('jobs', 'a:b'), /agent id/],
    [() => harness.tasks(7), /list/],
    [() => harness.eraseTasks(), /list/],
    [() => harness.sharedThread(), /scope/],
    [() => harness.effectiveTools(null, 'chat', ALICE), /runtime/],
    [() => support.tasks('\ud83d'), /list.*UTF-8/],
    [() => support.for(ALICE).session('\ud83d'), /scope.*UTF-8/],
    [() => support.for({ type: 'User', id: 1.5 }).session(), /participant.id.*integer/],
    [() => support.for(null).session(), /participant/],
    [() => support.for().session(), /participant/],
    [() => harness.for(ALICE).asActor('admin'), /actor/],
    [() => harness.for(BOT).asActor({}), /adapter/],
    [() => harness.for(new ParticipantRef('unknown', 1)).session(), /adapter.*unknown/],
    [() => new Session({ participant: BOT, scope: 's', ephemeral: store, durable: store }), /actor/],
    [() => new ParticipantRef('', 1), /type.*1 to 255/],
    [() => new ParticipantRef('bot', 'é'.repeat(128)), /id.*1 to 255/],
    [() => new ParticipantAdapters().register('bot', {}), /function/],
    [() => new SessionAddress(null, 'desk').sessionKey(), /participant/],
    [() => withOptions({ agents: { Support: {} } }), /agent id/],
    [() => withOptions({ agents: { support: { scope: 'x' } } }), /agents.support has no \[scope]/],
    [() => withOptions({ agents: { support: { ttlSeconds: -1 } } }), /agents.support.ttlSeconds/],
    [() => withOptions({ defaultTaskList: '' }), /defaultTaskList/],
    [() => withOptions({ maxAddressesPerParticipant: 0 }), /maxAddressesPerParticipant/],
    [() => withOptions({ participantAdapters: {} }), /participantAdapters/],
    [() => new StoreAddressIndex(new MemorySessionStore()), /durable/],
    [() => harnessOn(userWrittenStore()).forAgent('support').for(ALICE).session(), IndexLockScopeUnsupported],
    [() => index.record({ ...address }, 'durable', 'state', 'key'), /SessionAddress/],
    [() => index.record(address, 'cache', 'state', 'key'), /slot/],
    [() => index.record(address, 'durable', 'value', 'key'), /kind/],
    [() => index.page(), /participant/],
    [() => index.page(ALICE, -1), /cursor/],
    [() => index.page(ALICE, 0, 101), /limit/],
  ])('%s', async ([misuse, expected]) => {
    const put = vi.spyOn(store, 'put');
    await expect(Promise.resolve().then(misuse)).rejects.toThrow(expected);
    expect(put).not.toHaveBeenCalled();
  });
});
