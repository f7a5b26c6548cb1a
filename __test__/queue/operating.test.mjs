// Queues under the operator's tools: the command, check, copy and erase.
import { readdirSync } from 'node:fs';
import { checkStore, copyStore } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { command, filesHolding } from '../support/deployments.mjs';
import { kill } from '../support/processes.mjs';
import {
  allJobs,
  freshPlace,
  harnessOver,
  numbered,
  QUEUE_KINDS,
  queueAt,
  reaches,
  startWithQueue,
  storeAt,
  working,
} from '../support/queues.mjs';
import { sql } from '../support/sql.mjs';
import { DurableMemoryStore } from '../support/stores.mjs';

const ALICE = { type: 'User', id: 7 };

describe.each(QUEUE_KINDS)('on %s', (kind) => {
  test("erase removes the jobs whose group is one of the person's sessions", async () => {
    const place = await freshPlace(kind);
    const harness = harnessOver(storeAt(place));
    const named = harness.forAgent('sales').for(ALICE).session('support');
    await named.thread().record([{ type: 'user', content: 'Hello' }]);
    // Nothing but its jobs is stored for the second.
    const erased = [named, harness.for(ALICE).session('support')].map((session) => session.key());
    const kept = [harness.for({ type: 'User', id: 70 }).session('support').key(), undefined];
    const ambiguous = harness.for({ type: 'User', id: '7:eu' }).session('a').key();
    const queues = ['mail', 'calls'].map((name) => harness.queue(name));
    for (const queue of queues) {
      const added = await queue.addMany(erased.flatMap((group) => numbered(3, { group, payload: 'SECRET' })));
      await queue.cancel(added[0].id);
      await queue.addMany([...kept, ambiguous].map((group) => ({ group, payload: 'kept' })));
    }

    const report = { jobs: 12, scopes: ['support'], ambiguous: ['eu:a'] };
    expect(await harness.for(ALICE).erase({ dryRun: true })).toMatchObject(report);
    expect(await harness.for(ALICE).erase()).toMatchObject(report);
    if (kind === 'files') expect(filesHolding(place.directory, 'SECRET')).toEqual([]);
    for (const queue of queues)
      expect((await allJobs(queue)).map(({ payload }) => payload)).toEqual(Array(3).fill('kept'));

    // The group starts afresh.
    await queues[0].add('new', { group: erased[1] });
    working(queues[0], () => {});
    await reaches(queues[0], { done: 4 });
  });

  test('copy carries every job there and back, and check reads them all', async () => {
    const place = await freshPlace('sqlite');
    const [source, middle, target] = [
      storeAt(place),
      storeAt(await freshPlace(kind)),
      storeAt(await freshPlace('files')),
    ];
    const queue = harnessOver(source).queue('mail');
    await queue.addMany([
      { id: 'done', payload: { n: 1 }, priority: 9 },
      { id: 'failed', payload: 2, priority: 9, attempts: 1 },
      { id: 'held', payload: 0, priority: 8, group: 'g', backoffSeconds: 0 },
      ...numbered(450, { group: 'g' }).slice(1),
      { id: 'later', payload: 3, delaySeconds: 600 },
    ]);
    const worker = startWithQueue(
      place,
      `queue.work(({ id }) => {
        if (id === 'failed') throw new Error('no');
        return id === 'done' ? 'sent' : new Promise(() => say('holding'));
      }, { leaseSeconds: 600 });`,
    );
    await worker.line();
    await kill(worker);
    // As if PHP had added these, among the others.
    await sql(place, 'UPDATE harness_jobs SET sort_key = 0 WHERE stage = 3 AND seq % 7 = 0');

    expect(await copyStore(source, middle)).toMatchObject({ copied: 453, unchanged: 0, left: [] });
    expect(await copyStore(source, middle)).toMatchObject({ copied: 0, unchanged: 453, left: [] });
    expect(await checkStore(middle, { fix: true })).toEqual({ checked: 453, problems: 0, findings: [] });
    expect(await copyStore(middle, target)).toMatchObject({ copied: 453, left: [] });

    const copied = harnessOver(target).queue('mail');
    for (const id of ['done', 'failed', 'later']) expect(await copied.find(id)).toEqual(await queue.find(id));
    expect(await copied.find('held')).toMatchObject({ state: 'todo', attempt: 1 });
    const order = [];
    working(copied, ({ payload }) => void order.push(payload), { concurrency: 4 });
    await reaches(copied, { todo: 1, done: 451, failed: 1 });
    expect(order).toEqual([...Array(450).keys()]);
  });
});

test('copy keeps a different job unless it may overwrite, and says when the target holds no queues', async () => {
  const [source, target] = [storeAt(await freshPlace('sqlite')), storeAt(await freshPlace('files'))];
  await harnessOver(source).queue('mail').add('new', { id: 'a' });
  const queue = harnessOver(target).queue('mail');
  await queue.add('old', { id: 'a', group: 'g' });
  expect((await copyStore(source, target)).left).toMatchObject([{ kind: 'conflict', name: 'job [a] of queue [mail]' }]);
  expect((await queue.find('a')).payload).toBe('old');
  expect(await copyStore(source, target, { overwrite: true })).toMatchObject({ copied: 1, left: [] });
  expect((await queue.find('a')).payload).toBe('new');
  expect((await copyStore(source, new DurableMemoryStore())).left).toMatchObject([
    { kind: 'failed', name: 'queue [mail]' },
  ]);
});

test('check names a damaged job', async () => {
  const place = await freshPlace('sqlite');
  await queueAt(place).addMany(['a', 'b', 'c'].map((id) => ({ id, payload: id })));
  await sql(
    place,
    `UPDATE harness_jobs SET payload = '{' WHERE id = 'a'; UPDATE harness_jobs SET stage = 2 WHERE id = 'b'`,
  );
  const { problems, findings } = await checkStore(storeAt(place));
  expect([problems, findings.map(({ name }) => name)]).toEqual([
    2,
    ['job [a] of queue [mail]', 'job [b] of queue [mail]'],
  ]);
});

test('the tools make no queue file in a directory that has none', async () => {
  const place = await freshPlace('files');
  const store = storeAt(place);
  await Promise.all([
    checkStore(store),
    harnessOver(store).for(ALICE).erase(),
    copyStore(store, new DurableMemoryStore()),
  ]);
  expect((await command(['jobs', place.directory])).code).toBe(0);
  expect(readdirSync(place.directory)).toEqual([]);
});

test('the command shows, cancels and retries jobs', async () => {
  const place = await freshPlace('files');
  const queue = queueAt(place);
  await queue.addMany(['a', 'b'].map((id) => ({ id, payload: `\u001b[2J${id}` })));
  const run = (verb, ...rest) => command([verb, place.directory, ...rest]);
  const json = async (...rest) => JSON.parse((await run('jobs', ...rest, '--json')).stdout);

  expect((await run('cancel-job', 'mail', 'a')).code).toBe(0);
  expect(await json()).toEqual([{ queue: 'mail', todo: 1, claimed: 0, done: 0, failed: 1 }]);
  expect(await json('mail', '--state', 'failed')).toEqual([await queue.find('a')]);
  expect(await json('mail', 'b')).toEqual(await queue.find('b'));
  const { stdout, stderr } = await run('jobs', 'mail', '--limit', '1');
  expect([stdout, stderr]).toEqual([
    expect.stringMatching(/^b +todo +0 +"\\u001b/m),
    expect.stringContaining('--limit'),
  ]);
  expect(await run('jobs', 'mail', '--limit', '0')).toMatchObject({ code: 2, stdout: '' });

  expect(await run('retry-job', 'mail', 'b')).toMatchObject({ code: 1, stderr: expect.stringContaining('is todo') });
  expect(await run('retry-job', 'post', 'a')).toMatchObject({ code: 1, stderr: expect.stringContaining('[post]') });
  expect((await run('retry-job', 'mail', 'a')).code).toBe(0);
  await reaches(queue, { todo: 2 });
});
