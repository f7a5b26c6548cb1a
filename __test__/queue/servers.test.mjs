// Queues across a network: lost answers, outages, poolers, permissions, and what an idle worker sends.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { expectOneQueryASecondAtMost, proxyTo } from '../support/proxy.mjs';
import {
  allJobs,
  eventually,
  freshPlace,
  gate,
  harnessOver,
  numbered,
  queueAt,
  reaches,
  startWithQueue,
  working,
} from '../support/queues.mjs';
import { rejectsWith } from '../support/refusals.mjs';
import { ON_MYSQL, PASSWORD } from '../support/server-processes.mjs';
import {
  available,
  freshDatabase,
  NETWORK_KINDS,
  onEachAtOnce,
  openStore,
  privateServer,
  sharedServer,
  SQL_KINDS,
} from '../support/servers.mjs';
import { sql } from '../support/sql.mjs';

const manual = (page) => readFileSync(new URL(`../../docs/${page}.md`, import.meta.url), 'utf8');

/** Text that is sent with a write of this marker, and reaches the server together with the commit. */
const commitOf = (kind, marker) => (kind === 'mariadb' ? 'COMMIT' : marker);

describe.each(NETWORK_KINDS)('on %s', (kind) => {
  async function throughProxy() {
    const place = await freshPlace(kind);
    const proxy = await proxyTo(place);
    const [direct, queue] = [queueAt(place), queueAt(proxy.database)];
    await queue.add('first');
    const worker = queue.work(() => {}, { keepSeconds: 0 });
    await reaches(direct, {});
    await worker.stop();
    return { proxy, direct, queue };
  }

  test.each(['cutBefore', 'cutAfter'])('an add is made once, even if its job is gone at once (%s)', async (cut) => {
    const { proxy, direct, queue } = await throughProxy();
    const ran = [];
    working(direct, ({ payload }) => void ran.push(payload), { keepSeconds: 0 });
    proxy[cut](commitOf(kind, 'marker'));
    proxy.isRefusing = true;
    const adding = queue.add('marker');
    await eventually(() => expect([proxy.cuts, ran.length]).toEqual([1, cut === 'cutAfter' ? 1 : 0]));
    await reaches(direct, {});
    proxy.isRefusing = false;
    await adding;
    await reaches(direct, {});
    expect(ran).toEqual(['marker']);
  });

  test('a claim whose answer is lost costs no attempt and does not wait for its lease', async () => {
    const { proxy, direct, queue } = await throughProxy();
    const { open, opened } = gate();
    const ran = [];
    await direct.addMany(numbered(3, { attempts: 1 }));
    const handler = async ({ payload }) => {
      ran.push(payload);
      return payload === 0 ? opened : null;
    };
    working(queue, handler, { leaseSeconds: 600 });
    await eventually(() => expect(ran).toEqual([0]));
    // This result travels with the claim of the next job.
    proxy.cutAfter(commitOf(kind, 'marker'));
    open('marker');
    await reaches(direct, { done: 3 });
    expect([proxy.cuts, ran.toSorted()]).toEqual([1, [0, 1, 2]]);
  });

  test('a holder that cannot reach the server gets its signal when its lease ends', async () => {
    const { proxy, direct, queue } = await throughProxy();
    await direct.add(1, { id: 'a', backoffSeconds: 0 });
    const errors = [];
    const handler = async ({ attempt, error }, { signal }) => {
      if (attempt > 1) return error;
      proxy.isRefusing = true;
      proxy.cutAll();
      await once(signal, 'abort');
      await eventually(() => expect(errors).toEqual(['store_unavailable']));
      proxy.isRefusing = false;
      return 'stale';
    };
    working(queue, handler, { leaseSeconds: 1, onError: ({ code }) => errors.push(code) });
    await reaches(direct, { done: 1 });
    expect(await direct.find('a')).toMatchObject({ attempt: 2, result: expect.stringContaining('lapsed') });
  });

  test('adds made at once share round trips, and so do the jobs of a worker', async () => {
    const { proxy, queue, direct } = await throughProxy();
    const before = proxy.sent.length;
    const commits = () =>
      Buffer.concat(proxy.sent.slice(before))
        .toString()
        .match(/COMMIT(?!TED)|EVALSHA/g).length;
    await Promise.all(numbered(320).map(({ payload }) => queue.add(payload)));
    const afterAdding = commits();
    expect(afterAdding).toBeLessThan(64);
    working(queue, () => {}, { concurrency: 32 });
    await reaches(direct, { done: 320 });
    expect(commits() - afterAdding).toBeLessThan(32);
  });
});

test('an idle worker makes at most one query a second', () =>
  onEachAtOnce(NETWORK_KINDS, async (kind) => {
    // PostgreSQL's notifications reach a whole database, so in a shared one other tests would wake this one.
    const proxy = await proxyTo(await freshDatabase(kind));
    const queue = queueAt(proxy.database);
    await queue.addMany([{ payload: 1 }, { payload: 2, delaySeconds: 600 }]);
    working(queue, () => {}, { concurrency: 8, leaseSeconds: 1 });
    await reaches(queue, { todo: 1, done: 1 });
    await expectOneQueryASecondAtMost(proxy);
  }));

test('a job from another process wakes a worker, where the store can', () =>
  onEachAtOnce(
    ['files', 'sqlite', 'postgres', 'redis'].filter((kind) => kind === 'files' || available(kind)),
    async (kind) => {
      const place = await freshPlace(kind);
      // Each is added once the worker is idle again. A worker that only looked once a second would not get through.
      const source = `
      for (let count = 0; count < 70; count += 1) {
        const { id } = await queue.add(count);
        while ((await queue.find(id)).state !== 'done') await sleep(5);
      }`;
      working(queueAt(place), () => {});
      expect(await startWithQueue(place, source).exited).toMatchObject({ code: 0 });
    },
  ));

test('workers and their jobs outlast a crash of the server', () =>
  onEachAtOnce(NETWORK_KINDS, async (kind) => {
    const args = () => (kind === 'redis' ? ['--appendfsync', 'always'] : []);
    const server = await privateServer(kind, { args });
    const queue = queueAt(await freshPlace(kind, server));
    await queue.addMany(numbered(60).map((job) => ({ ...job, attempts: 1, group: `g${job.payload % 6}` })));
    const ran = [];
    let restarted;
    const handler = async ({ payload }) => {
      if (ran.push(payload) === 20) restarted = server.stop().then(server.start);
      await sleep(2);
    };
    working(queue, handler, { concurrency: 4, leaseSeconds: 600, onError: () => {} });
    await eventually(() => expect(restarted).toBeDefined());
    await restarted;
    await reaches(queue, { done: 60 });
    expect(ran).toHaveLength(60);
  }));

test.runIf(available('postgres') && available('pgbouncer'))('a queue works through PgBouncer', async () => {
  const pooler = await privateServer('pgbouncer', { upstreamPort: (await sharedServer('postgres')).port });
  const database = await freshDatabase('postgres', pooler);
  // With two server connections in turn, a client's first and third queries reach the same one, as with no pooler.
  await Promise.all([1, 2].map(() => database.query('SELECT pg_sleep(0.3)')));
  const queue = queueAt(database);
  for (const prefetch of [0, 8]) working(queue, ({ payload }) => payload, { concurrency: 4, prefetch });
  const source = `await queue.addMany(Array.from({ length: 90 }, (_, payload) => ({ payload, group: 'g' + (payload % 9) })));`;
  await startWithQueue(database, source).exited;
  await reaches(queue, { done: 90 });
  for (const { payload, result, attempt } of await allJobs(queue)) expect([result, attempt]).toEqual([payload, 1]);
  for (let look = 0; look < 3; look += 1) expect(await database.query('SELECT pg_listening_channels()')).toBe('');
});

test.runIf(available('postgres'))('a worker that claims a job again after its lapse runs it once', async () => {
  const database = await freshDatabase('postgres');
  const queue = queueAt(database);
  const { open, opened } = gate();
  const ran = [];
  const handler = async ({ id }) => {
    ran.push(id);
    await opened;
  };
  working(queue, handler, { prefetch: 2, leaseSeconds: 600 });
  onTestFinished(() => open());
  // Renewals go out on ticks that count from the worker's start. Claims made between two ticks are renewed together.
  await sleep(200);
  await queue.addMany(['running', 'ahead'].map((id) => ({ id, payload: id })));
  await reaches(queue, { claimed: 2 });

  // This is what another worker does on finding the lease over. The holder has room for one more job, so it claims
  // this one again, and its next renewal has both the old claim and the new.
  await sql(database, `UPDATE harness_jobs SET stage = 0, sort_key = 0, claim = '', lapsed = 1 WHERE id = 'ahead'`);
  await queue.add('last', { id: 'last' });

  // There is room for the last job only once the old claim has been given up.
  await reaches(queue, { claimed: 3 });
  open();
  await reaches(queue, { done: 3 });
  expect(ran).toEqual(['running', 'ahead', 'last']);
});

test.runIf(available('redis'))('a job whose record Redis has lost fails, and does not stay claimed', async () => {
  const database = await freshDatabase('redis');
  const queue = queueAt(database);
  await queue.addMany(['a', 'b'].map((id) => ({ id, payload: id })));
  await database.query(['HDEL', `${database.options.prefix}jobs:1:records:mail`, 'a']);
  working(queue, () => {});
  await reaches(queue, { done: 1, failed: 1 });
});

describe.each(SQL_KINDS)('the tables on %s', (kind) => {
  test('come from the documented migration when createTables is false', async () => {
    const database = await freshDatabase(kind);
    const queue = harnessOver(openStore(database, { createTables: false })).queue('mail');
    expect((await rejectsWith('store_refused', queue.add(1))).message).toContain('docs/queues.md');
    const heading = { postgres: 'PostgreSQL', mariadb: 'MariaDB', sqlite: 'SQLite' }[kind];
    const migration = new RegExp(`\`\`\`sql\\n-- ${heading}[^\\n]*\\n([^\`]*);\\n\`\`\``).exec(manual('queues'))[1];
    await sql(database, ON_MYSQL ? migration.replaceAll('nopad_bin', '0900_bin') : migration);
    await queue.addMany(numbered(2, { group: 'g' }));
    working(queue, () => {});
    await reaches(queue, { done: 2 });
  });

  test('are refused if a later release has changed them', async () => {
    const database = await freshDatabase(kind);
    await queueAt(database).add(1);
    await sql(database, `UPDATE harness_job_meta SET value = 2 WHERE name = 'version'`);
    const later = harnessOver(openStore(database, { createTables: false })).queue('mail');
    expect((await rejectsWith('store_refused', later.add(2))).message).toContain('format 2');
  });

  test('may hold a damaged job, which fails without holding up the next', async () => {
    const database = await freshDatabase(kind);
    const queue = queueAt(database);
    await queue.addMany(['a', 'b'].map((id) => ({ id, payload: id, group: 'g' })));
    await sql(database, `UPDATE harness_jobs SET payload = '{' WHERE id = 'a'`);
    working(queue, () => {});
    await reaches(queue, { done: 1, failed: 1 });
    await rejectsWith('unmappable_content', queue.find('a'));
  });
});

test.runIf(available('redis'))('a Redis user with the documented commands can do everything', async () => {
  const database = await freshDatabase('redis', await privateServer('redis'));
  const [, listed] = /A restricted user needs([^]*?)\n\n/.exec(manual('stores').replace('\n\nQueues need', ' '));
  const commands = [...listed.matchAll(/`([A-Z ]+)`/g)].map(([, name]) => `+${name.replace(' ', '|')}`);
  const { prefix } = database.options;
  await database.query([
    'ACL',
    'SETUSER',
    'worker',
    'on',
    `>${PASSWORD}`,
    `~${prefix}*`,
    `&${prefix}wake`,
    ...commands,
  ]);
  const queue = queueAt({ ...database, url: database.url.replace('//:', '//worker:') });
  const [first] = await queue.addMany([...numbered(2, { group: 'g', delaySeconds: 0.01 }), { payload: 2 }]);
  expect([await queue.cancel(first.id), await queue.retry(first.id)]).toEqual([true, true]);
  expect(await allJobs(queue, { limit: 1 })).toHaveLength(3);
  working(queue, () => {}, { keepSeconds: 0.01 });
  await reaches(queue, {});
  expect(await database.query(['ACL', 'LOG'])).toBe('');
});
