import { readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import OtherSqlite from 'libsql';
import { PrismHarness } from 'prism-harness-native';
import { expect, test } from 'vitest';
import { seeded } from '../../support/random.mjs';
import { freshDatabase, openStore } from '../../support/servers.mjs';
import { said, sessionOn, startWorker } from '../../support/server-sessions.mjs';
import { sql } from '../../support/sql.mjs';

const PEOPLE = Array.from({ length: 60 }, (_, id) => id);
const secretOf = (id) => `secret-${id}-of-many`;
const personIn = (store, id) => new PrismHarness({ drivers: { default: () => store } }).for({ type: 'Guest', id });

function peopleInFiles({ path }) {
  const bytes = readdirSync(dirname(path)).map((name) => readFileSync(join(dirname(path), name), 'latin1'));
  return PEOPLE.filter((id) => bytes.some((text) => text.includes(secretOf(id))));
}

/** How many leaf pages, the first aside, have anything between their cell pointers and their cells. */
function pagesWithLeftovers({ path }) {
  const [INDEX_LEAF, TABLE_LEAF] = [10, 13];
  const file = readFileSync(path);
  const size = file.readUInt16BE(16);
  return Array.from({ length: file.length / size }, (_, number) => file.subarray(number * size, (number + 1) * size))
    .filter(([type]) => type === INDEX_LEAF || type === TABLE_LEAF)
    .filter((page) => page.subarray(8 + 2 * page.readUInt16BE(3), page.readUInt16BE(5)).some(Boolean)).length;
}

/** Values that grow and shrink make SQLite move rows between pages, which leaves copies behind. */
async function churn(write) {
  const { below } = seeded('churn');
  for (let round = 0; round < 25; round += 1) {
    await Promise.all(PEOPLE.map((id) => write(id, secretOf(id).repeat(1 + below(60)))));
  }
}

async function expectErasedWhole(database, store) {
  const kept = PEOPLE.filter((id) => id % 3 === 0);
  for (const id of PEOPLE.filter((one) => !kept.includes(one))) await personIn(store, id).erase();
  expect(peopleInFiles(database)).toEqual(kept);
  // Whether a leftover is part of an erased row is down to chance, so there must be none at all.
  expect(pagesWithLeftovers(database)).toBe(0);
  await store.close();
  expect(await sql(database, 'PRAGMA integrity_check')).toBe('ok');
}

test('erasing leaves the text in no file, and does not rebuild the file', async () => {
  const database = await freshDatabase('sqlite');
  const store = openStore(database);
  await churn(async (id, text) => {
    const session = personIn(store, id).session('support');
    await Promise.all([session.usingCapability('notes', { text }), session.thread().record([said(text)])]);
  });
  await expectErasedWhole(database, store);
  expect(Number(await sql(database, 'PRAGMA freelist_count'))).toBeGreaterThan(0);
});

test('the same holds for a file whose pages were written with old text in them', async () => {
  const database = await freshDatabase('sqlite');
  const store = openStore(database);
  await store.get('any');
  await store.close();
  // Another SQLite writes pages as releases up to 0.2.0 did, and those left the header unmarked.
  const other = new OtherSqlite(database.path);
  other.exec('PRAGMA secure_delete = ON; PRAGMA application_id = 0; PRAGMA synchronous = OFF');
  const put = other.prepare(
    'INSERT INTO harness_session_state (key, payload) VALUES (?, ?) ON CONFLICT DO UPDATE SET payload = excluded.payload',
  );
  await churn((id, text) => put.run(`${sessionOn(store, { id }).key()}:durable`, JSON.stringify({ text })));
  other.exec('PRAGMA wal_checkpoint(TRUNCATE)');
  other.close();
  await expectErasedWhole(database, store);
});

test('other connections can write while an unmarked file is cleared', async () => {
  const database = await freshDatabase('sqlite');
  const store = openStore(database);
  // Small pages give a small file many of them.
  const other = new OtherSqlite(database.path);
  other.exec(`PRAGMA page_size = 512; PRAGMA synchronous = OFF; PRAGMA busy_timeout = 0;
    CREATE TABLE ballast AS SELECT zeroblob(1e8); PRAGMA journal_mode = WAL`);
  await personIn(store, 1).session('support').usingMode('chat');

  const tries = { free: 0, busy: 0 };
  const trying = setInterval(() => {
    try {
      other.exec('BEGIN IMMEDIATE; ROLLBACK');
      tries.free += 1;
    } catch {
      tries.busy += 1;
    }
  }, 1);
  await personIn(store, 1)
    .erase()
    .finally(() => clearInterval(trying));
  other.close();
  expect(tries.free).toBeGreaterThan(tries.busy / 3);
  await store.close();
  expect(Number(await sql(database, 'PRAGMA application_id'))).toBe(0x50724831);
});

test.skipIf(process.platform === 'win32').each([
  ['022', '640'],
  ['007', '660'],
  ['077', '600'],
])('under umask %s a new file and its side files have mode %s', async (umask, mode) => {
  const database = await freshDatabase('sqlite');
  const source = `process.umask('${umask}'); await store.put('shelf', {}); console.log('open'); process.stdin.resume();`;
  await startWorker(database, source).line();
  const modes = ['', '-wal', '-shm'].map((suffix) => (statSync(database.path + suffix).mode & 0o777).toString(8));
  expect(modes).toEqual([mode, mode, mode]);
});

test('a file that another connection has locked holds up neither reads nor another file', async () => {
  const [locked, free] = [await freshDatabase('sqlite'), await freshDatabase('sqlite')];
  const store = openStore(locked);
  await store.put('shelf', { jars: 1 });
  const other = new OtherSqlite(locked.path);
  other.exec('BEGIN IMMEDIATE');
  const waiting = store.put('shelf', { jars: 2 });
  await openStore(free).put('shelf', {});
  expect(await store.get('shelf')).toEqual({ jars: 1 });
  other.exec('ROLLBACK');
  other.close();
  await waiting;
});

// PHP's transactions read before they write, and SQLite fails such a one at once if anyone has the write lock.
test("waiting for a session's lock does not take the file's write lock", async () => {
  const database = await freshDatabase('sqlite');
  const session = sessionOn(openStore(database));
  await session.usingMode('chat');
  const other = new OtherSqlite(database.path);
  other.exec(`INSERT INTO harness_session_state (key, payload, expires_at)
    VALUES ('lock:${session.key()}', '{"locked":true}', '2999-01-01 00:00:00'); BEGIN IMMEDIATE`);

  await expect(session.lock(() => {}, 10, 0.1)).rejects.toMatchObject({ code: 'session_locked' });
  other.exec('ROLLBACK');
  other.close();
});

test('a claim that has given up waiting does not open the file again after close()', async () => {
  const database = await freshDatabase('sqlite');
  const store = openStore(database);
  expect(await sessionOn(store).tasks().claim('w', 60, { waitSeconds: 0.1 })).toBeNull();
  await store.close();
  rmSync(database.path);
  await sleep(200);
  expect(readdirSync(dirname(database.path))).toEqual([]);
});
