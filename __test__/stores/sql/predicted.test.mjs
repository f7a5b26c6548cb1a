// On a database server a turn writes without reading first, and turns that run at once share their commits.
import { setTimeout as sleep } from 'node:timers/promises';
import { AgentRuntime, ModeRegistry, ToolRegistry } from 'prism-harness-native';
import { describe, expect, onTestFinished, test } from 'vitest';
import { proxyTo } from '../../support/proxy.mjs';
import { rejectsWith } from '../../support/refusals.mjs';
import { said, sessionOn, twoToolRuntime } from '../../support/server-sessions.mjs';
import { available, freshDatabase, openStore, privateServer } from '../../support/servers.mjs';
import { migrate, sql } from '../../support/sql.mjs';

const TURN = ['user', 'assistant', 'tool_result', 'assistant', 'tool_result', 'assistant'];
const typesIn = async (session) => (await session.thread().messages()).map(({ message }) => message.type);

/** Only the request of a group has this, and it has it once. */
const GROUP = { postgres: 'lock_timeout', mariadb: 'innodb_lock_wait_timeout = 1' };

/** MySQL's `json` type gives this back with other last digits. */
const FLOAT = 0.013926258991918683;

const PATIENCE = { timeout: 30_000 };

const timesSent = (proxy, text) => Buffer.concat(proxy.sent).toString().split(text).length - 1;
const groupsSent = (proxy) => timesSent(proxy, GROUP[proxy.database.kind]);

async function appDatabase(kind, server) {
  const database = await freshDatabase(kind, server);
  await migrate(database);
  return database;
}

async function seededSessions(store, count) {
  const sessions = Array.from({ length: count }, (_, index) => sessionOn(store, { scope: `scope-${index}` }));
  await Promise.all(sessions.map((session) => session.thread().record([said('first')])));
  return sessions;
}

/** Calls `act` in the turn's second tool, after which the turn has two writes left. */
const runtimeThatMeddles = (act) =>
  twoToolRuntime(async (_, { callId }) => {
    if (callId === 'call-3') await act();
    return 'found';
  });

/** A pause or a renewal can make the server refuse any one group, so this tries several turns. */
async function expectPredictionsToHold(proxy, session) {
  const takeTurn = async () => {
    proxy.sent = [];
    await twoToolRuntime().send(session, 'go');
    return { groups: groupsSent(proxy), rollbacks: timesSent(proxy, 'ROLLBACK') };
  };
  await expect.poll(takeTurn, PATIENCE).toEqual({ groups: 3, rollbacks: 0 });
}

describe.each(['postgres', 'mariadb'].filter(available))('predicted commits on %s', (kind) => {
  test('are shared by turns that run at once', async () => {
    const proxy = await proxyTo(await freshDatabase(kind));
    const [sessions, runtime] = [await seededSessions(openStore(proxy.database), 30), twoToolRuntime()];
    proxy.sent = [];
    await Promise.all(sessions.map((session) => runtime.send(session, 'go')));

    expect(groupsSent(proxy)).toBeGreaterThan(0);
    expect(groupsSent(proxy)).toBeLessThan(sessions.length * 3);
    for (const session of sessions) expect(await typesIn(session)).toEqual(['user', ...TURN]);
  });

  test.each(['cutBefore', 'cutAfter'])('apply once when any request of a turn meets %s', async (cut) => {
    const database = await freshDatabase(kind);
    // Each request is known by the texts that the proxy sees on the way to it: the lock's, and then each group's.
    const requests = [0, 1, 2, 3].map((groups) => ['lock:', ...Array(groups).fill(GROUP[kind])]);
    await seededSessions(openStore(database), requests.length);
    const cutOne = async (texts, nth) => {
      const proxy = await proxyTo(database);
      const session = sessionOn(openStore(proxy.database), { scope: `scope-${nth}` });
      const cutLast = ([text, ...rest]) =>
        rest.length > 0 ? proxy.holdUp(text, () => cutLast(rest)) : proxy[cut](text);
      let ran = 0;
      await session.thread().record([said('second')]);
      cutLast(texts);
      expect(await twoToolRuntime(() => (ran += 1)).send(session, 'go')).toMatchObject({ text: 'done' });

      expect([proxy.cuts, ran, await typesIn(session)]).toEqual([1, 2, ['user', 'user', ...TURN]]);
      expect((await sessionOn(openStore(database), { scope: `scope-${nth}` }).run()).status).toBe('completed');
    };
    await Promise.all(requests.map(cutOne));
  });

  test('are found after a lost answer, though a JSON column has rewritten them', async () => {
    const proxy = await proxyTo(await appDatabase(kind));
    const [session] = await seededSessions(openStore(proxy.database), 1);
    const answers = [
      { text: '', toolCalls: [{ id: 'call', name: 'rank', arguments: {} }] },
      { text: '', toolCalls: [{ id: 'doubtful', name: 'rank', arguments: { score: FLOAT } }] },
      { text: 'done', toolCalls: [] },
    ];
    // The second call's row is the last of its request, so it is the one that the store looks for.
    const client = async () => {
      if (answers.length === 2) proxy.cutAfter('doubtful');
      return { finishReason: 'stop', ...answers.shift() };
    };
    const modes = new ModeRegistry({ modes: { chat: { tools: ['rank'] } } });
    const tools = new ToolRegistry().register({ name: 'rank', handle: () => 'ranked' });

    expect(await new AgentRuntime({ client, modes, tools }).send(session, 'go')).toMatchObject({ text: 'done' });
    expect([proxy.cuts, await typesIn(session)]).toEqual([1, ['user', ...TURN]]);
  });

  test('are found after a lost answer to the end of a run, though another run is waiting to begin', async () => {
    const database = await freshDatabase(kind);
    const proxy = await proxyTo(database);
    const [session] = await seededSessions(openStore(proxy.database), 1);
    const direct = openStore(database);
    const other = () => sessionOn(direct, { scope: 'scope-0' });
    const loseAnswer = (relay) => {
      relay.swallowsAnswers = proxy.isRefusing = true;
      for (const one of proxy.relays) if (one !== relay) one.cut();
    };
    // An answer of this length is stored first, and the run's end follows by itself.
    const text = 'x'.repeat(40_000);
    const client = async () => (proxy.holdUp('completed', loseAnswer), { text, finishReason: 'stop' });
    const modes = new ModeRegistry({ modes: { chat: {} } });
    const sent = new AgentRuntime({ client, modes, tools: new ToolRegistry() }).send(session, 'go');

    await expect.poll(async () => (await other().run())?.status, PATIENCE).toBe('completed');
    await Promise.allSettled([other().lock(() => other().beginRun('next', 'chat', 'provider', 'model'), 10, 0)]);
    proxy.isRefusing = false;
    expect(await sent).toMatchObject({ text });
  });

  test('write nothing when they arrive after their deadline', async () => {
    const proxy = await proxyTo(await freshDatabase(kind));
    const [session] = await seededSessions(openStore(proxy.database), 1);
    proxy.holdUp(GROUP[kind], () => sleep(1500));
    proxy.sent = [];

    expect(await twoToolRuntime().send(session, 'go')).toMatchObject({ text: 'done' });
    expect(timesSent(proxy, 'ROLLBACK')).toBeGreaterThan(0);
    expect(await typesIn(session)).toEqual(['user', ...TURN]);
  });

  test('notice what another process has done, and fail no other turn for it', async () => {
    const database = await freshDatabase(kind);
    // A store at another address has its own predictions, as another process would.
    const proxy = await proxyTo(database);
    const [sessions, other] = [await seededSessions(openStore(proxy.database), 12), openStore(database)];
    const meddling = {
      'scope-0': (session) => session.thread().record([{ type: 'note' }]),
      'scope-1': (session) => session.thread().clear(),
      'scope-2': (session) => session.usingModel('large'),
      'scope-3': (session) =>
        sql(database, `DELETE FROM harness_session_state WHERE \`key\` = 'lock:${session.key()}'`),
    };
    const runtime = twoToolRuntime(async (_, { session: { scope }, callId }) => {
      if (callId === 'call-3') await meddling[scope]?.(sessionOn(other, { scope }));
    });
    const endings = await Promise.all(
      sessions.map((session) =>
        runtime.send(session, 'go').then(
          ({ text }) => text,
          ({ code }) => code,
        ),
      ),
    );

    expect(groupsSent(proxy)).toBeGreaterThan(0);
    expect(endings).toEqual(['done', 'turn_conflict', 'done', 'session_lock_lost', ...Array(8).fill('done')]);
    expect(await typesIn(sessions[0])).toEqual(['user', ...TURN.toSpliced(4, 0, 'note')]);
    expect(await typesIn(sessions[1])).toEqual([]);
    expect(await sessionOn(other, { scope: 'scope-2' }).state()).toMatchObject({
      model: 'large',
      run: { status: 'completed' },
    });
    expect(await typesIn(sessions[3])).toEqual(['user', ...TURN.slice(0, 4)]);
    for (const session of sessions.slice(4)) expect(await typesIn(session)).toEqual(['user', ...TURN]);
  });

  test('add nothing to a thread that has been given to another participant', async () => {
    const database = await freshDatabase(kind);
    const [session] = await seededSessions(openStore(database), 1);
    const runtime = twoToolRuntime(async () => {
      await sql(database, `UPDATE harness_threads SET participant_id = '8', live_key = 'of another address'`);
    });

    await expect(runtime.send(session, 'go')).rejects.toMatchObject({ code: 'turn_conflict' });
    expect(await sql(database, 'SELECT COUNT(*) FROM harness_thread_messages')).toBe('3');
  });

  test('notice a state that has changed only in case', async () => {
    const database = await appDatabase(kind);
    const store = openStore(database);
    const [session] = await seededSessions(store, 1);
    const key = `${session.key()}:ephemeral`;
    await store.put(key, { note: 'quiet' });
    const [asText, asJson] = kind === 'postgres' ? ['::text', '::json'] : ['', ''];
    const shout = `UPDATE harness_session_state SET payload = REPLACE(payload${asText}, 'quiet', 'QUIET')${asJson}`;
    await runtimeThatMeddles(() => sql(database, shout)).send(session, 'go');

    expect(await store.get(key)).toMatchObject({ note: 'QUIET', run: { status: 'completed' } });
  });

  test.each(['UPPER(run_id)', `CONCAT(run_id, ' ')`])('notice a last row whose run id is now %s', async (runId) => {
    const database = await appDatabase(kind);
    const [session] = await seededSessions(openStore(database), 1);
    const runtime = runtimeThatMeddles(() => sql(database, `UPDATE harness_thread_messages SET run_id = ${runId}`));

    await rejectsWith('turn_conflict', runtime.send(session, 'go'));
  });

  test('keep no copy of a state that has been forgotten', async () => {
    const proxy = await proxyTo(await freshDatabase(kind));
    const store = openStore(proxy.database);
    const [session] = await seededSessions(store, 1);
    await session.usingModel('a-secret');
    const runtime = runtimeThatMeddles(async () => {
      await store.forget(`${session.key()}:ephemeral`);
      proxy.sent = [];
    });
    await runtime.send(session, 'go');

    expect(timesSent(proxy, 'a-secret')).toBe(0);
  });

  test('store large values, in a group that needs several packets', async () => {
    const store = openStore(await appDatabase(kind));
    const sessions = await seededSessions(store, 20);
    const [result, note] = [`'\\é`.repeat(4000), 'n'.repeat(100_000)];
    const key = `${sessions[0].key()}:ephemeral`;
    await store.put(key, { note });
    const runtime = twoToolRuntime(() => result);
    await Promise.all(sessions.map((session) => runtime.send(session, 'go')));

    for (const session of sessions) {
      const results = (await session.thread().messages()).flatMap(({ message }) => message.result ?? []);
      expect(results).toEqual([result, result]);
    }
    expect(await store.get(key)).toMatchObject({ note, run: { status: 'completed' } });
  });
});

describe.runIf(available('mariadb'))('predicted commits, only on mariadb,', () => {
  /** Runs `text` in a transaction of another client's. Gives a function that rolls it back. */
  async function leaveOpen(database, text) {
    const ended = sql(database, `START TRANSACTION; ${text}; SELECT SLEEP(600)`).catch(() => {});
    const findSleeper = () =>
      sql(
        database,
        `SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'SELECT SLEEP%'`,
      );
    await expect.poll(findSleeper, PATIENCE).not.toBe('');
    const sleeper = await findSleeper();
    let ending;
    const rollBack = () => (ending ??= sql(database, `KILL ${sleeper}`).then(() => ended));
    onTestFinished(rollBack);
    return rollBack;
  }

  test.each([undefined, 'America/New_York'])("hold in an app's tables, with timezone %s", async (timezone) => {
    const server = await privateServer('mariadb', { args: () => ['--default-time-zone=+09:00'] });
    const proxy = await proxyTo(await appDatabase('mariadb', server));
    const store = openStore(proxy.database, { timezone });
    const session = sessionOn(store, { ttlSeconds: 3600 });
    await store.put(`${session.key()}:ephemeral`, { score: FLOAT, name: `é😀'\\` }, 3600);
    await session.thread().record([said('first')]);

    await expectPredictionsToHold(proxy, session);
  });

  test.each([
    ['its thread', () => 'SELECT id FROM harness_threads FOR UPDATE'],
    ['its state', (key) => `SELECT 1 FROM harness_session_state WHERE \`key\` = '${key}:ephemeral' FOR UPDATE`],
    [
      "its state's lock",
      (key) => `INSERT INTO harness_session_state (\`key\`, payload) VALUES ('lock:${key}:ephemeral', '{}')`,
    ],
  ])('leave a write to wait by itself while another transaction has %s', async (_, lockRow) => {
    const database = await appDatabase('mariadb');
    const proxy = await proxyTo(database);
    const [session] = await seededSessions(openStore(proxy.database, { connections: 1 }), 1);
    await session.usingModel('large');
    const rollBack = await leaveOpen(database, lockRow(session.key()));
    proxy.sent = [];
    const turn = twoToolRuntime().send(session, 'go');
    await expect.poll(() => timesSent(proxy, 'ROLLBACK'), PATIENCE).toBeGreaterThan(0);
    // This is longer than a group would wait, and the write has the connection that the group had.
    await sleep(1500);
    await rollBack();

    expect(await turn).toMatchObject({ text: 'done' });
    expect(await typesIn(session)).toEqual(['user', ...TURN]);
  });

  // Two inserts that wait there deadlock when the row goes, and the one that fails may be PHP's.
  test("follow a lock whose insert does not wait behind the last holder's release", async () => {
    const database = await appDatabase('mariadb');
    const [session] = await seededSessions(openStore(database), 1);
    const key = `'lock:${session.key()}'`;
    await sql(database, `INSERT INTO harness_session_state (\`key\`, payload) VALUES (${key}, '{"locked":true}')`);
    await leaveOpen(database, `DELETE FROM harness_session_state WHERE \`key\` = ${key}`);

    await rejectsWith('session_locked', twoToolRuntime().send(session, 'go'));
  });
});

describe.runIf(available('postgres'))('predicted commits, only on postgres,', () => {
  const WITH_ZONES = `
    ALTER TABLE harness_thread_messages ALTER created_at TYPE timestamptz(0), ALTER payload TYPE jsonb;
    ALTER TABLE harness_session_state ALTER expires_at TYPE timestamptz(0), ALTER updated_at TYPE timestamptz(0);
    DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET timezone = %L', current_database(), 'Asia/Tokyo'); END $$`;
  test.each([undefined, 'Asia/Tokyo'])('hold on jsonb and timestamptz columns, with timezone %s', async (timezone) => {
    const database = await appDatabase('postgres');
    await sql(database, WITH_ZONES);
    const proxy = await proxyTo(database);
    const [session] = await seededSessions(openStore(proxy.database, { timezone }), 1);
    const [recorded] = await session.thread().record([said('second')]);

    await expectPredictionsToHold(proxy, session);
    expect((await session.thread().messages())[1].recordedAt).toBe(recorded.recordedAt);
  });

  test('leave values and locks to expire on time in timestamptz columns', async () => {
    const database = await appDatabase('postgres');
    await sql(database, WITH_ZONES);
    const store = openStore(database);
    await store.put('shelf', { kept: true }, 60);
    await sql(
      database,
      `INSERT INTO harness_session_state (key, payload, expires_at)
       VALUES ('lock:door', '{"locked":true,"owner":"a-dead-worker"}', '2001-01-01 00:00:00')`,
    );

    expect.soft(await store.get('shelf')).toEqual({ kept: true });
    expect(await store.withLock('door', () => 'taken', 10, 0)).toBe('taken');
  });
});
