// What a page of sessions costs on a database, and sessions that have only PHP's rows.
import { recordApproval, SessionAddress } from 'prism-harness-native';
import { expect, test } from 'vitest';
import { ALICE, deployment, harnessOn } from '../../support/deployments.mjs';
import { proxyTo } from '../../support/proxy.mjs';
import { freshDatabase, openStore, SQL_KINDS } from '../../support/servers.mjs';
import { migrate, schemaOf, sql } from '../../support/sql.mjs';
import { allPages, shop } from '../../support/turns.mjs';

const ROUND_TRIPS = { first: 2, waiting: 3, failed: 5, participant: 6, approvals: 3 };

/** Adds threads as PHP writes them, with no value in the state table. Each ends in an answer. */
async function addAnsweredThreads(database, firstId, count, hasLiveKeys = false) {
  const ids = Array.from({ length: count }, (_, index) => String(firstId + index));
  const liveKey = (id) => (hasLiveKeys ? `, '${new SessionAddress({ type: 'User', id }, 'php').threadKey()}'` : '');
  const threads = ids.map((id) => `('User', '${id}', 'php'${liveKey(id)})`);
  await sql(
    database,
    `INSERT INTO harness_threads (participant_type, participant_id, scope${hasLiveKeys ? ', live_key' : ''}) VALUES ${threads.join()};
     INSERT INTO harness_thread_messages (thread_id, \`position\`, type, payload, created_at)
     SELECT id, 1, 'assistant', '{"content":"bye","tool_calls":[]}', '2020-01-01 00:00:00' FROM harness_threads
     WHERE scope = 'php' AND id NOT IN (SELECT thread_id FROM harness_thread_messages)`,
  );
}

test.each(['postgres', 'mariadb'])('a page costs the same on %s, whatever the size of the store', async (kind) => {
  const database = await freshDatabase(kind);
  const proxy = await proxyTo(database);
  const harness = harnessOn(openStore(proxy.database));
  const pages = {
    first: () => harness.sessions({ limit: 2 }),
    waiting: () => harness.sessions({ status: 'waiting' }),
    failed: () => harness.sessions({ status: 'failed' }),
    participant: () => harness.sessions({ participant: ALICE }),
    approvals: () => harness.pendingApprovals(),
  };
  /** The fewest of several runs, since reading the schema again or a pipeline split in transit adds some. */
  async function roundTrips() {
    const fewest = {};
    for (const [name, page] of Object.entries(pages)) {
      for (let run = 0; run < 4; run += 1) {
        const before = proxy.roundTrips;
        expect(Object.values(await page())[0].length).toBeGreaterThan(0);
        fewest[name] = Math.min(fewest[name] ?? Infinity, proxy.roundTrips - before);
      }
    }
    return fewest;
  }
  async function addSessions(first, count) {
    for (let n = first; n < first + count; n += 1) {
      await shop()
        .runtime.send(harness.for(ALICE).session(`s${n}`), ['refund', 'fail', 'hello'][n % 3])
        .catch(() => {});
    }
  }

  await addSessions(0, 3);
  const small = await roundTrips();
  await addAnsweredThreads(database, 100, 1500);
  await addSessions(3, 27);
  const large = await roundTrips();
  expect([small, large]).toEqual([ROUND_TRIPS, ROUND_TRIPS]);
});

test.each(SQL_KINDS.flatMap((kind) => [1, 8].map((migration) => [kind, migration])))(
  "PHP's sessions are listed, answered and pruned on %s at migration %i, and no table is altered",
  async (kind, migration) => {
    const database = await freshDatabase(kind);
    await migrate(database, { migration });
    const schema = await schemaOf(database);
    const harness = harnessOn(openStore(database));
    await addAnsweredThreads(database, 100, 20, migration >= 5);
    const parked = harness.for({ type: 'User', id: 1 }).session('php');
    await shop({ protocol: 'current' }).runtime.send(parked, 'refund');
    await sql(database, 'DELETE FROM harness_session_state');
    await harness.for(ALICE).session('values').tasks().add('dig');

    const listed = (options) => allPages('sessions', (cursor) => harness.sessions({ ...options, limit: 7, cursor }));
    expect(await listed()).toHaveLength(22);
    expect(await listed({ idleSeconds: 86_400 })).toHaveLength(20);
    expect(await listed({ participant: { type: 'User', id: 100 } })).toMatchObject([{ scope: 'php', status: 'idle' }]);
    expect(await listed({ participant: { type: 'user', id: 100 } })).toEqual([]);
    const [{ session, id }] = (await harness.pendingApprovals()).approvals;
    await recordApproval(session, id, true);
    expect(await listed({ status: 'answered' })).toMatchObject([{ key: parked.key() }]);
    expect((await harness.prune({ idleSeconds: 86_400 })).sessions).toHaveLength(20);
    expect(await listed()).toHaveLength(2);
    expect(await schemaOf(database)).toBe(schema);
  },
);

test("scopes() finds a participant's keys by an index in the table that we create on PostgreSQL", async () => {
  const { database } = await deployment('postgres');
  const plan = await sql(
    database,
    `INSERT INTO harness_session_state (\`key\`, payload)
       SELECT 'session:23bd5c8949f6:' || n || ':a:ephemeral', '{}' FROM generate_series(1, 5000) n;
     ANALYZE harness_session_state;
     SELECT collation_name FROM information_schema.columns WHERE column_name = 'key';
     EXPLAIN SELECT * FROM harness_session_state WHERE \`key\` LIKE 'session:23bd5c8949f6:7:%' ESCAPE '!'`,
  );
  // Under any other collation, the index serves a prefix only if the whole database happens to use this one.
  expect(plan).toMatch(/^C$/m);
  expect(plan).toMatch(/Index Cond: .*key.* >= 'session:23bd5c8949f6:7:'/);
});
