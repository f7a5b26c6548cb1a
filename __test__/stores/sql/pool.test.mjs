import { AgentRuntime, DatabaseSessionStore, ModeRegistry, ToolRegistry } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { rejectsWith, throwsWith } from '../../support/refusals.mjs';
import { available, freshDatabase, NETWORK_KINDS, openStore, privateServer } from '../../support/servers.mjs';
import { farFrom, proxyTo } from '../../support/proxy.mjs';
import { sessionOn } from '../../support/server-sessions.mjs';
import { sql } from '../../support/sql.mjs';

const SQL_SERVERS = NETWORK_KINDS.filter((kind) => kind !== 'redis');
const numbers = (length) => Array.from({ length }, (_, number) => number);
const putAll = (store, count) => Promise.all(numbers(count).map((number) => store.put(`shelf ${number}`, { number })));

/** The database, reached as a new user who may have only so many connections. */
async function limitedTo(database, limit) {
  const { kind, name, user, password } = database;
  await sql(
    database,
    kind === 'postgres'
      ? `CREATE ROLE ${name} LOGIN PASSWORD '${password}' CONNECTION LIMIT ${limit}; GRANT ALL ON SCHEMA public TO ${name}`
      : `CREATE USER ${name}@'127.0.0.1' IDENTIFIED BY '${password}' WITH MAX_USER_CONNECTIONS ${limit};
         GRANT ALL ON ${name}.* TO ${name}@'127.0.0.1'`,
  );
  return { ...database, url: database.url.replace(`//${user}:`, `//${name}:`) };
}

test.runIf(available('postgres'))(
  'turns that wait longer than a timeout for a connection all succeed',
  async () => {
    const [turns, connections] = process.env.PRISM_SOAK ? [500, undefined] : [400, 1];
    const store = openStore(await farFrom(await freshDatabase('postgres'), 25), { connections });
    const client = async () => ({ text: 'Hello.', finishReason: 'stop' });
    const runtime = new AgentRuntime({
      client,
      modes: new ModeRegistry({ modes: { chat: {} } }),
      tools: new ToolRegistry(),
    });
    // With one connection, the puts alone keep the turns waiting for over 10 s.
    const sessions = numbers(connections ? 10 : turns).map((id) => sessionOn(store, { id }));
    const sending = Promise.all(sessions.map((session) => runtime.send(session, 'Hi')));
    const [responses] = await Promise.all([sending, putAll(store, turns)]);
    expect(new Set(responses.map(({ text }) => text))).toEqual(new Set(['Hello.']));
  },
  180_000,
);

describe.each(SQL_SERVERS)('%s', (kind) => {
  test.each([1, 12])('connections: %i sizes the pool', async (connections) => {
    const proxy = await proxyTo(await freshDatabase(kind));
    await putAll(openStore(proxy.database, { connections }), 40);
    expect(proxy.connections).toBe(connections);
  });

  test('calls wait when the server allows 4 connections', async () => {
    const store = openStore(await limitedTo(await freshDatabase(kind), 4));
    await putAll(store, 50);
    expect(await store.get('shelf 49')).toEqual({ number: 49 });
  });

  test('a lock is renewed when the work has every connection that the server allows', async () => {
    const database = await freshDatabase(kind);
    const store = openStore(await limitedTo(database, 2));
    await store.withLock(
      'cellar',
      async () => {
        const contend = openStore(database).withLock('cellar', expect.unreachable, 10, 5);
        const contender = { hasGivenUp: false };
        const refused = rejectsWith('session_locked', contend).finally(() => (contender.hasGivenUp = true));
        while (!contender.hasGivenUp) await putAll(store, 20);
        await refused;
      },
      3,
    );
  });
});

test.each([0, 1.5, -1, 1e6, '8'])('connections: %o is refused', (connections) => {
  throwsWith('invalid_argument', () => new DatabaseSessionStore('postgres://localhost/app', { connections }));
});

const DEMOTE = {
  // An open session takes this up when the server reloads its settings.
  postgres: async (database) => {
    await sql(database, 'ALTER SYSTEM SET default_transaction_read_only = on');
    await sql(database, 'SELECT pg_reload_conf()');
    await expect.poll(() => sql(database, 'SHOW default_transaction_read_only'), { timeout: 30_000 }).toBe('on');
  },
  mariadb: (database) => sql(database, 'SET GLOBAL read_only = ON'),
  redis: (database) => database.query(['REPLICAOF', '127.0.0.1', String(database.newPort)]),
};

test.each(NETWORK_KINDS)('on %s, writes that reach a former primary reconnect and succeed', async (kind) => {
  const servers = await Promise.all([privateServer(kind), privateServer(kind)]);
  const [former, current] = await Promise.all(servers.map((server) => freshDatabase(kind, server, 'app')));
  // Unlike the servers' own user, this one is bound by read_only.
  const [asUser] = kind === 'redis' ? [former] : await Promise.all([former, current].map((one) => limitedTo(one, 50)));
  const proxy = await proxyTo(asUser);
  const store = openStore(proxy.database);
  await putAll(store, 20);

  await DEMOTE[kind]({ ...former, newPort: current.port });
  proxy.upstreamPort = current.port;
  await Promise.all([putAll(store, 20), sessionOn(store).tasks().add('dig')]);

  expect(await openStore(current).get('shelf 19')).toEqual({ number: 19 });
  expect(await sessionOn(openStore(current)).tasks().pending()).toBe(1);
});

test.runIf(available('postgres'))('a write is synced on a server whose synchronous_commit is off', async () => {
  const database = await freshDatabase('postgres');
  const store = openStore(database);
  await store.put('shelf', {});
  await sql(
    database,
    `ALTER DATABASE ${database.name} SET synchronous_commit = off;
     ALTER TABLE harness_session_state ADD setting text DEFAULT current_setting('synchronous_commit')`,
  );
  await store.close();
  await store.put('cellar', {});
  expect(await sql(database, "SELECT setting FROM harness_session_state WHERE `key` = 'cellar'")).toBe('local');
});

test.runIf(available('mariadb'))('a server that logs statements is refused by name', async () => {
  const server = await privateServer('mariadb', { args: () => ['--log-bin=changes', '--binlog-format=STATEMENT'] });
  const store = openStore(await freshDatabase('mariadb', server));
  expect((await rejectsWith('store_refused', store.put('shelf', {}))).message).toContain('ROW or MIXED');
});
