// On PostgreSQL a turn writes without reading first, and turns that run at once share their commits.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { proxyTo } from '../../support/proxy.mjs';
import { said, sessionOn, twoToolRuntime } from '../../support/server-sessions.mjs';
import { available, freshDatabase, openStore } from '../../support/servers.mjs';
import { migrate, sql } from '../../support/sql.mjs';

const TURN = ['user', 'assistant', 'tool_result', 'assistant', 'tool_result', 'assistant'];
const typesIn = async (session) => (await session.thread().messages()).map(({ message }) => message.type);

/** Only the request of a group has this. */
const GROUP = 'lock_timeout';

async function seededSessions(store, count) {
  const sessions = Array.from({ length: count }, (_, index) => sessionOn(store, { scope: `scope-${index}` }));
  await Promise.all(sessions.map((session) => session.thread().record([said('first')])));
  return sessions;
}

describe.runIf(available('postgres'))('predicted commits', () => {
  test('are shared by turns that run at once', async () => {
    const proxy = await proxyTo(await freshDatabase('postgres'));
    const [sessions, runtime] = [await seededSessions(openStore(proxy.database), 30), twoToolRuntime()];
    proxy.sent = [];
    await Promise.all(sessions.map((session) => runtime.send(session, 'go')));

    const commits = Buffer.concat(proxy.sent).toString().split('; COMMIT').length - 1;
    expect(commits).toBeLessThan(sessions.length * 4);
    for (const session of sessions) expect(await typesIn(session)).toEqual(['user', ...TURN]);
  });

  const nthGroup = [0, 1, 2, 3];
  test.each(['cutBefore', 'cutAfter'])('apply once when any of them meets %s', async (cut) => {
    const database = await freshDatabase('postgres');
    await seededSessions(openStore(database), nthGroup.length);
    const cutOne = async (nth) => {
      const proxy = await proxyTo(database);
      const session = sessionOn(openStore(proxy.database), { scope: `scope-${nth}` });
      const skip = (left) => (left === 0 ? proxy[cut]('; COMMIT') : proxy.holdUp('; COMMIT', () => skip(left - 1)));
      let ran = 0;
      await session.thread().record([said('second')]);
      skip(nth);
      expect(await twoToolRuntime(() => (ran += 1)).send(session, 'go')).toMatchObject({ text: 'done' });

      expect([proxy.cuts, ran, await typesIn(session)]).toEqual([1, 2, ['user', 'user', ...TURN]]);
      expect((await sessionOn(openStore(database), { scope: `scope-${nth}` }).run()).status).toBe('completed');
    };
    await Promise.all(nthGroup.map(cutOne));
  });

  test('notice what another process has done, and fail no other turn for it', async () => {
    const database = await freshDatabase('postgres');
    // A store at another address has its own predictions, as another process would.
    const proxy = await proxyTo(database);
    const [sessions, other] = [await seededSessions(openStore(proxy.database), 12), openStore(database)];
    const meddling = {
      'scope-0': (session) => session.thread().record([{ type: 'note' }]),
      'scope-1': (session) => session.thread().clear(),
      'scope-2': (session) => session.usingModel('large'),
      'scope-3': (session) => sql(database, `DELETE FROM harness_session_state WHERE key = 'lock:${session.key()}'`),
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

    expect(Buffer.concat(proxy.sent).includes(GROUP)).toBe(true);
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
    const database = await freshDatabase('postgres');
    const [session] = await seededSessions(openStore(database), 1);
    const runtime = twoToolRuntime(async () => {
      await sql(database, `UPDATE harness_threads SET participant_id = '8', live_key = 'of another address'`);
    });

    await expect(runtime.send(session, 'go')).rejects.toMatchObject({ code: 'turn_conflict' });
    expect(await sql(database, 'SELECT COUNT(*) FROM harness_thread_messages')).toBe('3');
  });

  test('do not take a state that was already stored for proof that a lost request arrived', async () => {
    const database = await freshDatabase('postgres');
    const proxy = await proxyTo(database);
    const store = openStore(proxy.database, { connections: 1 });
    const sessionIn = (scope) => sessionOn(store, { scope });
    const [unchanged, finishing] = [sessionIn('unchanged'), sessionIn('finishing')];
    await finishing.beginRun('run-1', 'chat', 'acme', 'small');
    await unchanged.usingModel('large');
    await Promise.all([sessionIn('unchanged').state(), sessionIn('finishing').state()]);

    // While the first write and then a read have the only connection, the other writes gather into one group.
    let later;
    proxy.holdUp('; COMMIT', async () => {
      const read = store.get('slow-read');
      await sleep(50);
      later = Promise.all([
        read,
        unchanged.completeRun('an-older-run', 'stop'),
        unchanged.usingModel('large'),
        finishing.completeRun('run-1', 'stop'),
      ]);
      await sleep(50);
      proxy.holdUp('slow-read', () => sleep(50).then(() => proxy.cutBefore('; COMMIT')));
    });
    await unchanged.beginRun('run-2', 'chat', 'acme', 'large');
    await later;

    expect(proxy.cuts).toBe(1);
    expect((await sessionOn(openStore(database), { scope: 'finishing' }).run()).status).toBe('completed');
  });

  test('keep no copy of a state that has been forgotten', async () => {
    const proxy = await proxyTo(await freshDatabase('postgres'));
    const store = openStore(proxy.database);
    const session = await sessionOn(store).usingModel('a-secret');
    await sessionOn(store).state();
    await store.forget(`${session.key()}:ephemeral`);
    proxy.sent = [];
    await session.beginRun('run-1', 'chat', 'acme', 'small');

    expect(Buffer.concat(proxy.sent).includes('a-secret')).toBe(false);
  });

  const WITH_ZONES = `
    ALTER TABLE harness_thread_messages ALTER created_at TYPE timestamptz(0), ALTER payload TYPE jsonb;
    ALTER TABLE harness_session_state ALTER expires_at TYPE timestamptz(0), ALTER updated_at TYPE timestamptz(0);
    DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET timezone = %L', current_database(), 'Asia/Tokyo'); END $$`;
  test.each([undefined, 'Asia/Tokyo'])('hold on jsonb and timestamptz columns, with timezone %s', async (timezone) => {
    const database = await freshDatabase('postgres');
    await migrate(database);
    await sql(database, WITH_ZONES);
    const proxy = await proxyTo(database);
    const [session] = await seededSessions(openStore(proxy.database, { timezone }), 1);
    const [recorded] = await session.thread().record([said('second')]);
    proxy.sent = [];

    expect(await twoToolRuntime().send(session, 'go')).toMatchObject({ text: 'done' });
    expect((await session.thread().messages())[1].recordedAt).toBe(recorded.recordedAt);
    const sent = Buffer.concat(proxy.sent);
    expect([sent.includes(GROUP), sent.includes('ROLLBACK')]).toEqual([true, false]);
  });

  test('leave values and locks to expire on time in timestamptz columns', async () => {
    const database = await freshDatabase('postgres');
    await migrate(database);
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
