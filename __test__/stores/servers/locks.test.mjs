import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { FileSessionStore } from 'prism-harness-native';
import { deployment } from '../../support/deployments.mjs';
import { holding } from '../../support/holding.mjs';
import { rejectsWith } from '../../support/refusals.mjs';
import { scratchDirectory } from '../../support/scratch.mjs';
import { ALL_KINDS, available, freshDatabase, onEachAtOnce, openStore, SQL_KINDS } from '../../support/servers.mjs';
import { contentsOf, said, sessionOn, startWorker } from '../../support/server-sessions.mjs';
import { sql } from '../../support/sql.mjs';

const redisLock = (database, key) => `${database.options.prefix}lock:${key}`;

/** Does what a peer does to a lock that it finds expired. */
function steal(database, key) {
  if (database.kind === 'redis') return database.query(['SET', redisLock(database, key), 'thief']);
  const payload = '{"locked":true,"owner":"thief"}';
  return sql(database, `UPDATE harness_session_state SET payload = '${payload}' WHERE \`key\` = 'lock:${key}'`);
}

function readLock(database, key, column = 'payload') {
  if (database.kind === 'redis') {
    return database.query([column === 'payload' ? 'GET' : 'PEXPIRETIME', redisLock(database, key)]);
  }
  return sql(database, `SELECT ${column} FROM harness_session_state WHERE \`key\` = 'lock:${key}'`);
}

const onEveryKindAtOnce = (check) => onEachAtOnce(ALL_KINDS, async (kind) => check(await freshDatabase(kind)));

test('a lock is renewed while its holder blocks the event loop, and runs out once the holder is killed', () =>
  onEveryKindAtOnce(async (database) => {
    const holder = startWorker(
      database,
      `await store.withLock('shelf', () => {
        console.log('inside');
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
      }, 4);`,
    );
    await holder.line();
    const store = openStore(database);
    await rejectsWith('session_locked', store.withLock('shelf', expect.unreachable, 10, 5.5));
    holder.child.kill('SIGKILL');
    expect(await store.withLock('shelf', () => 'entered', 10, 30)).toBe('entered');
  }));

test("renewal never extends another holder's lock", () =>
  onEveryKindAtOnce(async (database) => {
    const leave = await holding((stay) => openStore(database).withLock('shelf', stay, 2));
    await steal(database, 'shelf');
    const expiry = await readLock(database, 'shelf', 'expires_at');
    await sleep(1800);
    expect(await readLock(database, 'shelf', 'expires_at')).toBe(expiry);
    await rejectsWith('session_lock_lost', leave());
  }));

test.each(ALL_KINDS)(
  'on %s, a holder that lost its lock writes nothing, and leaves the new lock alone',
  async (kind) => {
    const database = await freshDatabase(kind);
    const store = openStore(database);
    const session = await sessionOn(store).usingMode('plan');
    await session.thread().record([said('before')]);
    const writes = [
      () => session.usingMode('act'),
      () => session.usingCapability('wallet', {}),
      () => session.tasks().add('dig'),
      () => session.thread().record([said('after')]),
      () => session.thread().clear(),
      () => session.thread().truncate({ after: 0 }),
      () => session.thread().summarize({ through: 1, summary: 'after' }),
      () => store.put(`${session.key()}:ephemeral`, {}),
      () => store.forget(`${session.key()}:ephemeral`),
    ];
    const codes = [];
    const stay = async () => {
      await steal(database, session.key());
      for (const write of writes) codes.push(await write().catch(({ code }) => code));
    };
    await rejectsWith('session_lock_lost', session.lock(stay, 600));

    expect(codes).toEqual(writes.map(() => 'session_lock_lost'));
    const fresh = sessionOn(store);
    expect([await fresh.mode(), await fresh.capability('wallet'), await fresh.tasks().pending()]).toEqual([
      'plan',
      null,
      0,
    ]);
    expect(await contentsOf(fresh.thread())).toEqual(['before']);
    expect(await readLock(database, session.key())).toContain('thief');
  },
);

test.runIf(available('redis')).each([
  ['database', async () => openStore(await freshDatabase('sqlite'))],
  ['directory', () => new FileSessionStore(scratchDirectory())],
])('a lock lost in Redis fences writes to the %s beside it', async (_, open) => {
  const redis = await freshDatabase('redis');
  const session = sessionOn(openStore(redis), { durable: await open() });
  const stay = async () => {
    await steal(redis, session.key());
    await session.thread().record([said('late')]);
  };
  await rejectsWith('session_lock_lost', session.lock(stay, 600));
  expect(await session.thread().count()).toBe(0);
});

test.each(ALL_KINDS)('on %s, check reports a lock that is stamped years ahead, and leaves it', async (kind) => {
  const { database, store, json } = await deployment(kind);
  await (kind === 'redis'
    ? database.query(['SET', redisLock(database, 'shelf'), 'dead', 'EX', '100000000'])
    : sql(
        database,
        `INSERT INTO harness_session_state (\`key\`, payload, expires_at)
         VALUES ('lock:shelf', '{"locked":true,"owner":"dead"}', '2037-01-01 00:00:00')`,
      ));
  const leave = await holding((stay) => store.withLock('cellar', stay, 1e9));
  const findings = [{ kind: 'unprovenLock', name: 'lock:shelf', removed: false }];
  expect(await json('check', '--fix')).toMatchObject({ code: 1, value: { findings } });
  await leave();
});

test.runIf(available('postgres'))('two schemas of one database have separate locks', async () => {
  const database = await freshDatabase('postgres');
  await database.query('CREATE SCHEMA north; CREATE SCHEMA south');
  const [north, south] = ['north', 'south'].map((schema) =>
    openStore({ ...database, url: `${database.url}?options=-csearch_path%3D${schema}` }),
  );
  await north.withLock('shelf', () => south.withLock('shelf', () => south.put('shelf', { jars: 1 }), 10, 0));
  expect([await north.get('shelf'), await south.get('shelf')]).toEqual([null, { jars: 1 }]);
});

describe.each(SQL_KINDS)('time zones on %s', (kind) => {
  const ZONES = [
    ['Asia/Tokyo', 9],
    ['Pacific/Honolulu', -10],
  ];
  const wallTime = (hours, seconds) =>
    new Date(Date.now() + (hours * 3600 + seconds) * 1000).toISOString().slice(0, 19).replace('T', ' ');

  test.each(ZONES)('a lock is stamped in %s, and a worker in another zone still waits', async (timezone, hours) => {
    const database = await freshDatabase(kind);
    const earliest = wallTime(hours, 599);
    const leave = await holding((stay) => openStore(database, { timezone }).withLock('shelf', stay, 600));
    const stamp = await readLock(database, 'shelf', 'expires_at');
    expect([earliest, stamp, wallTime(hours, 602)].toSorted()[1]).toBe(stamp);
    const peer = startWorker(
      database,
      `console.log(await store.withLock('shelf', () => 1, 10, 0).catch((e) => e.code));`,
    );
    expect(await peer.line()).toBe('session_locked');
    await leave();
  });

  test.each(ZONES)(
    "a legacy PHP lock is read in %s, and a fenced one by the database's clock",
    async (timezone, hours) => {
      const database = await freshDatabase(kind);
      const store = openStore(database, { timezone });
      await store.get('shelf');
      const [legacy, fenced] = ['{"locked":true}', '{"locked":true,"owner":"php"}'];
      const locks = [
        ['legacy-live', legacy, wallTime(hours, 600)],
        ['legacy-expired', legacy, wallTime(hours, -5)],
        ['fenced-live', fenced, wallTime(0, 600)],
        ['fenced-expired', fenced, wallTime(0, -5)],
      ];
      const rows = locks.map(([key, payload, expiry]) => `('lock:${key}', '${payload}', '${expiry}')`);
      await sql(database, `INSERT INTO harness_session_state (\`key\`, payload, expires_at) VALUES ${rows}`);
      const knock = ([key]) => store.withLock(key, () => 'entered', 10, 0).catch(({ code }) => code);
      expect(await Promise.all(locks.map(knock))).toEqual(['session_locked', 'entered', 'session_locked', 'entered']);
    },
  );
});
