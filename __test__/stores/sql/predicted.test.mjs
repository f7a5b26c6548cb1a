// On PostgreSQL a turn writes without reading first, and turns that run at once share their commits.
import { describe, expect, test } from 'vitest';
import { proxyTo } from '../../support/proxy.mjs';
import { said, sessionOn, twoToolRuntime } from '../../support/server-sessions.mjs';
import { available, freshDatabase, openStore } from '../../support/servers.mjs';
import { sql } from '../../support/sql.mjs';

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

  const nthGroup = [0, 1, 2, 3, 4, 5, 6];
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
});
