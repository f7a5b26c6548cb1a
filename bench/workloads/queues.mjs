// Our queue against the ones that a user would pick instead, each pair on one server and so at one durability.
// Handlers do nothing. A drain is timed from the worker's start until every outcome is stored.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { distantUrl, hear, startChild } from '../support/children.mjs';
import { instruction, listOf } from '../support/fixtures.mjs';
import { installRivals } from '../support/install-rivals.mjs';
import { interleave, median } from '../support/measure.mjs';
import { openQueue } from '../support/queues.mjs';
import { databases } from '../support/stores.mjs';
import { grouped, printRow } from '../support/table.mjs';
import { OURS, withTrial } from '../support/trial.mjs';

const JOBS = 20_000;
const PREFETCHING = 'ours, prefetch: 500, keepSeconds: 0';

/** By the store's kind: each of our settings with a rival. The first pair is the one that the shorter workloads use. */
const PAIRS = {
  sqlite: [['ours', 'plainjob, synced']],
  postgres: [
    ['ours', 'graphile-worker'],
    ['ours', 'pg-boss, fetching in batches'],
    [PREFETCHING, 'graphile-worker, local queue and batching'],
  ],
  mysql: [['ours']],
  redis: [['ours', 'BullMQ']],
};

const payloads = (count) => listOf(count, (ticket) => ({ ticket, text: instruction(ticket) }));

async function perSecond(count, work) {
  const start = performance.now();
  await work();
  return (count * 1000) / (performance.now() - start);
}

async function untilDrained(queue, pauseMillis) {
  while (!(await queue.isDrained())) await sleep(pauseMillis);
}

function assertEachRanOnce(tickets, count) {
  assert.deepEqual([tickets.length, new Set(tickets).size], [count, count]);
}

/** A rival on PostgreSQL gets fresh statistics. Ours has none. */
async function seed(queue, count) {
  await queue.addMany(payloads(count));
  await queue.analyze?.();
}

const drain = (count) => async (queue) => {
  await seed(queue, count);
  const ran = [];
  const rate = await perSecond(count, async () => {
    await new Promise((resolve) => queue.work(async ({ ticket }) => void (ran.push(ticket) === count && resolve())));
    await untilDrained(queue, 1);
  });
  assertEachRanOnce(ran, count);
  return rate;
};

async function startWorkers(trial, queueName, processes, details) {
  const workers = listOf(processes, () => startChild(trial, 'queue-worker.mjs', { queueName, processes, ...details }));
  await Promise.all(workers.map(hear));
  return workers;
}

async function stopWorkers(workers) {
  for (const worker of workers) worker.send('stop');
  return (await Promise.all(workers.map(hear))).flat();
}

async function drainInFourProcesses(queue, trial, queueName) {
  await seed(queue, JOBS);
  const workers = await startWorkers(trial, queueName, 4);
  const rate = await perSecond(JOBS, () => {
    for (const worker of workers) worker.send('work');
    return untilDrained(queue, 25);
  });
  assertEachRanOnce(await stopWorkers(workers), JOBS);
  return rate;
}

/** The first add connects and makes the tables, and is not timed. */
const adding = (count, addAll) => async (queue) => {
  await queue.add(payloads(1)[0]);
  const jobs = payloads(count);
  return perSecond(count, () => addAll(queue, jobs));
};

async function oneByOne(queue, jobs) {
  for (const payload of jobs) await queue.add(payload);
}

const WORKLOADS = [
  { name: `Drain ${grouped(JOBS)} jobs`, measure: drain(JOBS), isMain: true },
  { name: `Four processes drain ${grouped(JOBS)}`, measure: drainInFourProcesses },
  { name: 'Drain 5,000, 2 ms away', measure: drain(5000), roundTripMillis: 2 },
  { name: 'Add 1,000, one by one', measure: adding(1000, oneByOne) },
  { name: 'Add 2,000 at once', measure: adding(2000, (queue, jobs) => Promise.all(jobs.map(queue.add))) },
  { name: `Add ${grouped(JOBS)} in bulk`, measure: adding(JOBS, (queue, jobs) => queue.addMany(jobs)) },
];

function withQueue(queueName, options, parent, use) {
  return withTrial({ module: OURS, options }, parent, async (trial) => {
    const queue = await openQueue(queueName, trial);
    trial.defer(() => queue.close({ remove: true }));
    return use(queue, trial, queueName);
  });
}

/** From the call of `add` to the start of the handler, in a worker that is idle in another process. */
async function wakeUpMillis(queue, trial) {
  const [worker] = await startWorkers(trial, 'ours', 1, { reportsEach: true });
  worker.send('work');
  const delays = [];
  for (const payload of payloads(trial.options.kind === 'mysql' ? 4 : 41)) {
    await sleep(delays.length === 0 ? 500 : 25);
    const [started, calledAt] = [hear(worker), Number(process.hrtime.bigint())];
    await queue.add(payload);
    delays.push(((await started) - calledAt) / 1e6);
  }
  await stopWorkers([worker]);
  return { 'Median (ms)': median(delays), 'Longest (ms)': Math.max(...delays) };
}

/** Only the main workload is repeated, which keeps a run to a few minutes. */
export async function reportQueues(urls, { only, rounds, parent }) {
  installRivals();
  const stores = Object.entries(databases(urls));
  for (const { name, measure, isMain, roundTripMillis } of WORKLOADS) {
    for (const [store, near] of stores) {
      if (!`${name} ${store}`.includes(only) || (roundTripMillis && !near.url)) continue;
      const options = roundTripMillis ? { ...near, url: await distantUrl(near.url, roundTripMillis) } : near;
      const pairs = isMain ? PAIRS[near.kind] : PAIRS[near.kind].slice(0, 1);
      const names = [...new Set(pairs.flat())];
      const samples = await interleave(names, isMain ? rounds : 1, (one) => withQueue(one, options, parent, measure));
      for (const pair of pairs) {
        const [ours, theirs] = [0, 1].map((side) => median(samples[names.indexOf(pair[side])] ?? []));
        printRow(
          { Workload: pair[0] === PREFETCHING ? `${name}, prefetching` : name, Store: store, Against: pair[1] ?? '' },
          { 'Ours (jobs/s)': ours, 'Theirs (jobs/s)': theirs, 'Times faster': ours / theirs },
        );
      }
    }
  }
  for (const [store, options] of stores.filter(([label]) => `Wake an idle worker ${label}`.includes(only))) {
    printRow({ Workload: 'Wake an idle worker', Store: store }, await withQueue('ours', options, parent, wakeUpMillis));
  }
}

/** Runs `count` jobs of our queue, and leaves any others. */
async function runSome(queue, count, settings) {
  let [ran, worker] = [0];
  await new Promise((resolve) => {
    worker = queue.work(async () => void ((ran += 1) === count && resolve()), settings);
  });
  await worker.stop();
}

/** What stands in the way, as the options of its jobs and what is then done to them. */
const BACKLOGS = {
  waiting: { options: {} },
  delayed: { options: { delaySeconds: 86_400 } },
  'held up in one group': { options: { group: 'busy', delaySeconds: 86_400 } },
  finished: { options: {}, prepare: (queue, count) => runSome(queue, count, { concurrency: 500, prefetch: 2000 }) },
};

/** The same drain with and without a backlog of `operations` jobs, taking turns. */
export async function reportBacklogs(urls, { only, rounds, parent, operations }) {
  const addJobs = (queue, count, options) => queue.addMany(payloads(count).map((payload) => ({ payload, ...options })));
  async function timeDrain({ queue }) {
    await addJobs(queue, JOBS);
    return perSecond(JOBS, () => runSome(queue, JOBS, { concurrency: 32 }));
  }
  for (const [kind, { options: jobOptions, prepare }] of Object.entries(BACKLOGS)) {
    for (const [store, options] of Object.entries(databases(urls))) {
      const name = `Behind ${grouped(operations)} ${kind}`;
      if (!`${name} ${store}`.includes(only)) continue;
      const compareWith = async (crowded) => {
        for (let left = operations; left > 0; left -= JOBS)
          await addJobs(crowded.queue, Math.min(left, JOBS), jobOptions);
        await prepare?.(crowded.queue, operations);
        const sample = (queue) => (queue ? timeDrain(queue) : withQueue('ours', options, parent, timeDrain));
        const [empty, behind] = (await interleave([null, crowded], rounds, sample)).map(median);
        return { 'Alone (jobs/s)': empty, 'Behind (jobs/s)': behind, 'Cost ratio': empty / behind };
      };
      const figures = await withQueue('ours', options, parent, compareWith);
      printRow({ Workload: name, Store: store }, { ...figures, 'Process (MB)': process.memoryUsage.rss() / 1e6 });
    }
  }
}
