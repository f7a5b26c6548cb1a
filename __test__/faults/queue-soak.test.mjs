// Workers are killed and stopped at random, and their server crashes, while jobs are being added.
import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { kill } from '../support/processes.mjs';
import { allJobs, eventually, freshPlace, QUEUE_KINDS, queueAt, startWithQueue } from '../support/queues.mjs';
import { seeded } from '../support/random.mjs';
import { scratchDirectory } from '../support/scratch.mjs';
import { NETWORK_KINDS, privateServer } from '../support/servers.mjs';

const IS_SOAK = Boolean(process.env.PRISM_SOAK);
const ROUNDS = IS_SOAK ? 80 : 5;
const GROUPS = 5;

// Each run of a job logs its start under a name of its own, and returns that name.
const WORKER = `
  const { appendFileSync } = await import('node:fs');
  let runs = 0;
  queue.work(async ({ payload }) => {
    const run = process.pid + '.' + (runs += 1);
    appendFileSync(input.log, JSON.stringify([payload, run]) + '\\n');
    await sleep(payload % 7 * 10);
    return run;
  }, { concurrency: 4, leaseSeconds: 1, prefetch: input.prefetch, onError() {} });
  say('ready');`;

test.each(QUEUE_KINDS)('on %s no acknowledged job is lost or finished twice', { timeout: 900_000 }, async (kind) => {
  const random = seeded(`queue ${kind}`);
  const args = () => (kind === 'redis' ? ['--appendfsync', 'always'] : []);
  // A server takes seconds to set up, so only the long run has one of its own to crash.
  const server = IS_SOAK && NETWORK_KINDS.includes(kind) ? await privateServer(kind, { args }) : undefined;
  const place = await freshPlace(kind, server);
  const queue = queueAt(place);
  const log = join(scratchDirectory(), 'runs');
  appendFileSync(log, '');
  const startWorker = () => startWithQueue(place, WORKER, { log, prefetch: random.pick([0, 6]) });
  const workers = [startWorker(), startWorker()];
  await Promise.all(workers.map(({ line }) => line()));

  const acknowledged = [];
  const finished = new Map();
  let next = 0;
  const addSome = async () => {
    for (let count = 0; count < 25; count += 1) {
      const payload = next++;
      const group = payload % 2 === 0 ? `g${payload % GROUPS}` : undefined;
      const added = await queue.add(payload, { group, attempts: 1000, backoffSeconds: 0 }).catch((error) => {
        expect(error.code).toBe('store_unavailable');
      });
      if (added) acknowledged.push(added.id);
    }
  };
  const noteFinished = async () => {
    for (const { id, result } of await allJobs(queue, { state: 'done', limit: 1000 })) {
      expect(finished.get(id) ?? result).toBe(result);
      finished.set(id, result);
    }
  };

  for (let round = 0; round < ROUNDS; round += 1) {
    const adding = addSome();
    await sleep(random.below(120));
    const victim = random.below(workers.length);
    if (server && round % 10 === 5) {
      await server.stop();
      await server.start();
    } else if (round % 3 === 1) {
      workers[victim].child.kill('SIGSTOP');
      await sleep(random.pick([200, 2200]));
      workers[victim].child.kill('SIGCONT');
    } else {
      expect((await kill(workers[victim])).stderr).toBe('');
      workers[victim] = startWorker();
      await workers[victim].line();
    }
    await adding;
    await noteFinished();
  }
  await eventually(async () => expect(await queue.counts()).toMatchObject({ todo: 0, claimed: 0, failed: 0 }), 120_000);
  await noteFinished();

  const jobs = await allJobs(queue, { limit: 1000 });
  expect(acknowledged.filter((id) => !finished.has(id))).toEqual([]);
  expect(new Set(jobs.map(({ payload }) => payload)).size).toBe(jobs.length);
  // A stopped worker can still begin a run that it has lost, so order is judged by the runs whose results stand.
  const runs = readFileSync(log, 'utf8').trimEnd().split('\n').map(JSON.parse);
  const results = new Map(jobs.map(({ payload, result }) => [payload, result]));
  const accepted = runs.filter(([payload, run]) => results.get(payload) === run).map(([payload]) => payload);
  expect(accepted).toHaveLength(jobs.length);
  for (let group = 0; group < GROUPS; group += 1) {
    const order = accepted.filter((payload) => payload % 2 === 0 && payload % GROUPS === group);
    expect(order).toEqual(order.toSorted((a, b) => a - b));
  }
  if (IS_SOAK) console.log(`${kind}: ${ROUNDS} faults, ${jobs.length} jobs, ${runs.length} runs`);
});
