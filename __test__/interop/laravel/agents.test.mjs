import { ParticipantRef, StoreAddressIndex } from 'prism-harness-native';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { messagesOf } from '../../support/agent.mjs';
import { BOT, command, parsed, said } from '../../support/deployments.mjs';
import { rejectsWith } from '../../support/refusals.mjs';
import { SQL_KINDS } from '../../support/servers.mjs';
import { schemaOf } from '../../support/sql.mjs';
import { deploy, needLaravel, USER } from './deployment.mjs';

const INDEX_TABLES = ['harness_address_heads', 'harness_addresses', 'harness_address_resources'];
const ESCAPED = 'a/é😀"\u2028\x7f';

const contents = (messages) => messages.map(({ content }) => content);
const counts = async (php, tables) => Promise.all(tables.map((table) => php.ask('countRows', table)));

beforeEach(needLaravel);

describe.each(SQL_KINDS)('%s', (kind) => {
  describe.each([
    ['a named agent', { agent: 'support', scope: ESCAPED }],
    ['a reference', { participant: BOT, scope: ESCAPED }],
    ['a reference with a named agent, under a table prefix', { agent: 'support', participant: BOT, prefix: 'app_' }],
  ])('%s', (_, options) => {
    test.for(['Node', 'PHP'])('has one session and one index entry when %s writes first', async (first) => {
      const { php, session } = await deploy(kind, options);
      const writes = [
        () => session.usingMode('plan').then(() => session.thread().record([said('Node')])),
        () => php.ask('put', 'durable', { capabilities: { a: { b: 1 } } }).then(() => php.ask('append', said('PHP'))),
      ];
      for (const write of first === 'Node' ? writes : writes.toReversed()) await write();

      const order = first === 'Node' ? ['Node', 'PHP'] : ['PHP', 'Node'];
      expect(contents(await php.ask('replay'))).toEqual(order);
      expect(await messagesOf(session)).toEqual(order.map(said));
      expect(await php.ask('get', 'ephemeral')).toEqual({ mode: 'plan' });
      expect(await session.capability('a')).toEqual({ b: 1 });
      expect(await php.ask('table', 'harness_threads')).toMatchObject([{ address_key: session.address.indexKey() }]);
      expect(await php.ask('indexedScopes')).toEqual([session.scope]);
      // PHP's one resource is among Node's seven.
      expect(await counts(php, INDEX_TABLES)).toEqual([1, 1, 7]);
    });

    test('is listed and erased, with its retired threads and its index rows, when only PHP has written', async () => {
      const { php, harness, session, database } = await deploy(kind, options);
      await php.ask('append', said('old'));
      await php.ask('retire');
      await php.ask('append', said('new'));
      await php.ask('put', 'ephemeral', { mode: 'plan' });

      const listed = parsed(await command(['sessions', database.url, '--json', `--prefix=${options.prefix ?? ''}`]));
      expect(listed.value).toMatchObject([{ key: session.key(), messages: 1, address: { scope: session.scope } }]);
      const participant = harness.for(session.participant);
      expect(await participant.scopes()).toEqual([session.scope]);
      expect((await participant.erase()).keys).toEqual([`${session.key()}:ephemeral`, `${session.key()}:thread`]);
      const tables = [...INDEX_TABLES, 'harness_threads', 'harness_thread_messages', 'harness_session_state'];
      expect(await counts(php, tables)).toEqual([0, 0, 0, 0, 0, 0]);
    });
  });

  test("a named agent's rows are not the unnamed agent's, by address or by key", async () => {
    const { php, harness, store } = await deploy(kind, { agent: 'support' });
    await php.ask('append', said('named'));
    const unnamed = harness.for(USER).session('support');
    expect(await unnamed.findThread()).toBeNull();
    expect(await store.get(`${unnamed.key()}:thread`)).toBeNull();
  });

  test('a store with a spy on it finds the rows that PHP started', async () => {
    const { php, session, store } = await deploy(kind, { agent: 'support' });
    await php.ask('append', said('one'));
    vi.spyOn(store, 'put');
    await session.thread().record([said('two')]);
    expect(contents(await php.ask('replay'))).toEqual(['one', 'two']);
  });

  test.for([
    ['a named agent', { agent: 'support' }],
    ['the unnamed agent', {}],
    ['the unnamed agent, on a schema without live keys', { migration: 4 }],
  ])('a shared thread of %s is the same thread', async ([, options]) => {
    const { php, harness, session } = await deploy(kind, { ...options, scope: ESCAPED, shared: true });
    await session.thread().record([said('private')]);
    expect(await harness.findShared(ESCAPED, options.agent)).toBeNull();
    await harness.sharedThread(ESCAPED, options.agent).record([said('one')]);
    await php.ask('append', said('two'));
    expect(contents(await php.ask('replay'))).toEqual(['one', 'two']);
    expect(await (await harness.findShared(ESCAPED, options.agent)).count()).toBe(2);
  });

  test('both add addresses at once, and go on after one is erased, with no gap in the positions', async () => {
    const { php, harness, store } = await deploy(kind, { agent: 'support' });
    const user = harness.forAgent('support').for(USER);
    const scopes = (side) => Array.from({ length: 10 }, (_, n) => `${side} ${n}`);
    const fromPhp = async () => {
      for (const scope of scopes('php')) await php.ask('index', scope);
    };
    const fromNode = () => Promise.all(scopes('node').map((scope) => user.session(scope).usingMode('m')));
    await Promise.all([fromPhp(), fromNode()]);

    const [erased, ...kept] = await php.ask('indexedScopes');
    await user.erase({ scopes: [erased] });
    await php.ask('index', 'later');
    const indexed = await php.ask('indexedScopes');
    expect(indexed.toSorted()).toEqual([...kept, 'later'].toSorted());
    expect(indexed).toHaveLength(20);
    const { entries } = await new StoreAddressIndex(store).page(USER);
    expect(entries.map(({ address }) => address.scope)).toEqual(indexed);
  });

  test('PHP can use the index tables that Node creates beside its own', async () => {
    const { php, session } = await deploy(kind, { migration: null, agent: 'support' });
    await session.thread().record([said('one')]);
    await php.ask('put', 'ephemeral', { mode: 'plan' });
    await php.ask('index', 'second');
    expect(await php.ask('indexedScopes')).toEqual(['support', 'second']);
    expect(contents(await php.ask('replay'))).toEqual(['one']);
  });

  test.for([{ agent: 'support' }, { participant: new ParticipantRef('bot', 1) }])(
    'an app without the migration is told to run it, and is left as it was: %o',
    async (options) => {
      const { php, harness, session, database } = await deploy(kind, { ...options, migration: 5 });
      const before = await schemaOf(database);
      for (const use of [
        () => session.usingMode('m'),
        () => session.thread().record([said('x')]),
        () => session.findThread(),
      ]) {
        expect((await rejectsWith('store_refused', use())).message).toContain('000006_add_agent_addresses');
      }
      expect(await schemaOf(database)).toBe(before);
      expect(await counts(php, ['harness_session_state', 'harness_threads'])).toEqual([0, 0]);
      expect((await harness.for(session.participant).erase()).keys).toEqual([]);
    },
  );
});
