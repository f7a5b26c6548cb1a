// A turn's first reads travel with its lock.
import { AgentRuntime, ModeRegistry, ToolRegistry } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { deferred, saying } from '../../support/agent.mjs';
import { proxyTo } from '../../support/proxy.mjs';
import { said, sessionOn, twoToolRuntime } from '../../support/server-sessions.mjs';
import {
  available,
  freshDatabase,
  NETWORK_KINDS,
  openStore,
  privateServer,
  sharedServer,
} from '../../support/servers.mjs';
import { sql } from '../../support/sql.mjs';

/** Its model answers with the contents of the messages that it was shown. */
function echoing(modes = { chat: {} }) {
  const client = async ({ messages }) => saying(messages.map(({ content }) => content.slice(-5)).join());
  return new AgentRuntime({ client, modes: new ModeRegistry({ modes }), tools: new ToolRegistry() });
}

describe.each(NETWORK_KINDS)('a turn on %s', (kind) => {
  test('sees what the last holder of its lock wrote just before it let go', async () => {
    const database = await freshDatabase(kind);
    const proxy = await proxyTo(database);
    const [session, other] = [sessionOn(openStore(proxy.database)), sessionOn(openStore(database))];
    await session.thread().record([said('first')]);
    const [isHeld, hasTried] = [deferred(), deferred()];
    const holding = other.lock(async () => {
      isHeld.resolve();
      await hasTried.promise;
      await other.thread().record([said('later')]);
    });
    await isHeld.promise;
    proxy.holdUp(`lock:${session.key()}`, () => void proxy.holdUp(`lock:${session.key()}`, hasTried.resolve));

    expect((await echoing().send(session, 'go')).text).toBe('first,later,go');
    await holding;
  });

  const LARGE = said('x'.repeat(40_000));
  test.each([
    ['a summary covers', (session) => session.thread().summarize({ through: 3, summary: 'brief' }), 'brief,short,go'],
    ["is outside its own mode's window", (session) => session.usingMode('narrow'), 'short,go'],
  ])('is not sent a message that %s', async (_, prepare, shown) => {
    const proxy = await proxyTo(await freshDatabase(kind));
    const session = sessionOn(openStore(proxy.database));
    await session.thread().record([LARGE, said('cover'), said('cover'), said('short')]);
    await prepare(session);
    proxy.cutAnswerAt(LARGE.content.length);

    const { text } = await echoing({ chat: {}, narrow: { keep_recent: 2 } }).send(session, 'go');
    expect([text, proxy.cuts]).toEqual([shown, 0]);
  });

  test('is shown a thread that is many pages long, in order', async () => {
    const session = sessionOn(openStore(await freshDatabase(kind)));
    const numbers = Array.from({ length: 600 }, (_, index) => String(index).padStart(5, '0'));
    await session.thread().record(numbers.map((number) => said(number.padStart(1000))));
    expect((await echoing().send(session, 'go')).text).toBe([...numbers, 'go'].join());
  });

  test('is shown a thread that is still a document', async () => {
    const store = openStore(await freshDatabase(kind));
    const session = sessionOn(store);
    await store.put(`${session.key()}:thread`, { messages: [{ position: 1, message: said('older') }] });
    expect((await echoing().send(session, 'go')).text).toBe('older,go');
  });
});

describe.runIf(available('postgres'))('turns on PostgreSQL', () => {
  async function takeTurns(session, count) {
    for (let turn = 0; turn < count; turn += 1) {
      expect(await twoToolRuntime().send(session, 'go')).toMatchObject({ text: 'done' });
    }
  }

  test('stop sending the text of their statements', async () => {
    const proxy = await proxyTo(await freshDatabase('postgres'));
    const session = sessionOn(openStore(proxy.database, { connections: 1 }));
    await takeTurns(session, 4);
    proxy.sent = [];
    await takeTurns(session, 1);
    expect(Buffer.concat(proxy.sent).includes('INSERT INTO')).toBe(false);
  });

  test('commit their lock before a long thread is sent, so that it can expire if the reader vanishes', async () => {
    const database = await freshDatabase('postgres');
    const proxy = await proxyTo(database);
    const longThread = Array(200).fill(said('x'.repeat(60_000)));
    await sessionOn(openStore(database)).thread().record(longThread);
    const session = sessionOn(openStore(proxy.database));
    const paused = deferred();
    proxy.holdUp(`lock:${session.key()}`, (relay) => paused.resolve(relay.server.pause()));

    const sent = echoing().send(session, 'go');
    const fromServer = await paused.promise;
    const countLocks = () => database.query(`SELECT COUNT(*) FROM harness_session_state WHERE key LIKE 'lock:%'`);
    await expect.poll(countLocks, { timeout: 5000 }).toBe('1');
    fromServer.resume();
    expect((await sent).text).toMatch(/,go$/);
  });

  test('go on when a column changes its type under those statements', async () => {
    const database = await freshDatabase('postgres');
    const session = sessionOn(openStore(database, { connections: 1 }));
    await takeTurns(session, 4);
    await sql(database, 'ALTER TABLE harness_thread_messages ALTER payload TYPE jsonb, ALTER position TYPE bigint');
    await takeTurns(session, 2);
    expect(await session.thread().count()).toBe(6 * 6);
  });

  test.runIf(available('pgbouncer'))('prepare nothing through PgBouncer', async () => {
    const pooler = await privateServer('pgbouncer', { upstreamPort: (await sharedServer('postgres')).port });
    const database = await freshDatabase('postgres', pooler);
    await takeTurns(sessionOn(openStore(database)), 5);
    for (let look = 0; look < 3; look += 1) {
      expect(await database.query('SELECT COUNT(*) FROM pg_prepared_statements')).toBe('0');
    }
  });
});
