// Workers in processes of their own, which die, hang and block. Each test runs on every store at once.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { clockWrongBy, needFakeTime } from '../support/fake-time.mjs';
import { kill } from '../support/processes.mjs';
import {
  allJobs,
  eventually,
  freshPlace,
  numbered,
  QUEUE_KINDS,
  queueAt,
  reaches,
  startWithQueue,
  working,
} from '../support/queues.mjs';
import { NETWORK_KINDS, onEachAtOnce } from '../support/servers.mjs';

function onEveryStore(check, kinds = QUEUE_KINDS) {
  return onEachAtOnce(kinds, async (kind) => {
    const place = await freshPlace(kind);
    await check(place, queueAt(place)).catch((error) => {
      error.message = `on ${kind}: ${error.message}`;
      throw error;
    });
  });
}

test('processes run each job once, and the jobs of a group one at a time in order', () =>
  onEveryStore(async (place, queue) => {
    const source = `
      const worker = queue.work(async () => {
        const began = process.hrtime.bigint();
        await sleep(1);
        say('ran');
        return [began, process.hrtime.bigint()].map(Number);
      }, { concurrency: 4, prefetch: input.prefetch });
      say('ready');
      process.stdin.resume().on('end', () => worker.stop());`;
    const workers = [0, 5].map((prefetch) => startWithQueue(place, source, { prefetch }));
    await Promise.all(workers.map(({ line }) => line()));
    // Jobs join their groups while the heads of those are finishing.
    for (let index = 0; index < 120; index += 1) await queue.add(index, { group: `g${index % 3}` });
    await reaches(queue, { done: 120 });
    for (const { child } of workers) child.stdin.end();
    for (const { exited } of workers) expect(await exited).toMatchObject({ code: 0, stderr: '' });

    expect(workers.flatMap(({ lines }) => lines.slice(1))).toHaveLength(120);
    const jobs = (await allJobs(queue)).toSorted((a, b) => a.payload - b.payload);
    for (const { payload, result } of jobs.slice(3)) expect(result[0]).toBeGreaterThan(jobs[payload - 3].result[1]);
  }));

test.each([0, 10])('a job that kills its worker ends as failed, and the next ones run (prefetch %i)', (prefetch) =>
  onEveryStore(async (place, queue) => {
    const options = { attempts: 2, backoffSeconds: 0, group: 'g' };
    await queue.addMany([
      { id: 'poison', payload: 0, ...options },
      { payload: 1, ...options },
    ]);
    // With one attempt each, these would fail if they were charged for being fetched ahead.
    await queue.addMany(numbered(4, { attempts: 1, priority: -1, delaySeconds: prefetch > 0 ? 0 : 3600 }));
    const source = `
      const worker = queue.work(async ({ id }) => {
        if (id === 'poison') process.kill(process.pid, 'SIGKILL');
      }, { leaseSeconds: 1, prefetch: input.prefetch });
      while ((await queue.counts()).failed === 0) await sleep(50);
      await worker.stop();`;
    const runWorker = async () => (await startWithQueue(place, source, { prefetch }).exited).signal;
    let deaths = 0;
    while ((await runWorker()) === 'SIGKILL') deaths += 1;
    working(queue, () => {});
    await reaches(queue, prefetch > 0 ? { done: 5, failed: 1 } : { todo: 4, done: 1, failed: 1 });
    expect(deaths).toBe(prefetch > 0 ? 3 : 2);
    expect(await queue.find('poison')).toMatchObject({ attempt: 2, error: expect.stringContaining('lease lapsed') });
  }),
);

test('a worker that was stopped past its lease gets its signal, and its result is refused', () =>
  onEveryStore(async (place, queue) => {
    await queue.add(1, { id: 'a', backoffSeconds: 0 });
    const source = `
      const worker = queue.work(async (job, { signal }) => {
        const aborted = new Promise((resolve) => signal.addEventListener('abort', resolve));
        process.kill(process.pid, 'SIGSTOP');
        await aborted;
        say(signal.reason.code);
        void worker.stop();
        return 'stale';
      }, { leaseSeconds: 1 });`;
    const stopped = startWithQueue(place, source);
    await reaches(queue, { claimed: 1 });
    const takeOver = async () => {
      stopped.child.kill('SIGCONT');
      return (await stopped.exited).lines;
    };
    working(queue, takeOver);
    await reaches(queue, { done: 1 });
    expect(await queue.find('a')).toMatchObject({ attempt: 2, result: ['job_lease_lost'] });
  }));

test('a lease is renewed while the event loop is blocked', () =>
  onEveryStore(async (place, queue) => {
    await queue.add(1, { id: 'a' });
    const source = `
      const worker = queue.work((job, { signal }) => {
        say('blocking');
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 4500);
        void worker.stop();
        return signal.aborted;
      }, { leaseSeconds: 2 });`;
    const blocked = startWithQueue(place, source);
    await blocked.line();
    working(queue, () => 'stolen');
    expect(await blocked.exited).toMatchObject({ code: 0 });
    expect(await queue.find('a')).toMatchObject({ state: 'done', attempt: 1, result: false });
  }));

test.for([3600, -3600])('a clock that is wrong by %i s changes no lease or delay', async (seconds, context) => {
  needFakeTime(context);
  await onEveryStore(async (place, queue) => {
    await queue.add('held', { id: 'held' });
    const holder = startWithQueue(place, `queue.work(() => new Promise(() => say('holding')), { leaseSeconds: 300 });`);
    await holder.line();
    await kill(holder);
    const source = `
      await queue.addMany([{ payload: 'later', delaySeconds: 300 }, { payload: 'now', delaySeconds: 0.01 }]);
      queue.work(({ payload }) => new Promise(() => say(payload)), { concurrency: 3, leaseSeconds: 300 });`;
    const skewed = startWithQueue(place, source, {}, { env: clockWrongBy(seconds) });
    expect(await skewed.line()).toBe('now');
    const ran = [];
    working(queue, ({ payload }) => void ran.push(payload));
    await sleep(1200);
    expect([skewed.lines, ran]).toEqual([['now'], []]);
    await reaches(queue, { todo: 1, claimed: 2 });
  }, NETWORK_KINDS);
});

test('the jobs of a worker thread that is terminated come free', async () => {
  const place = await freshPlace('sqlite');
  const queue = queueAt(place);
  await queue.add(1, { backoffSeconds: 0 });
  const source = `
    const { Worker } = await import('node:worker_threads');
    const inThread = \`
      import { parentPort, workerData } from 'node:worker_threads';
      const { DatabaseSessionStore, PrismHarness } = await import(workerData.entry);
      new PrismHarness({ drivers: { default: () => new DatabaseSessionStore(workerData.url) } })
        .queue('mail').work(() => new Promise(() => parentPort.postMessage('holding')), { leaseSeconds: 1 });\`;
    const workerData = { url, entry: import.meta.resolve('prism-harness-native') };
    const thread = new Worker(new URL('data:text/javascript,' + encodeURIComponent(inThread)), { workerData, execArgv: [] });
    thread.on('message', () => thread.terminate().then(() => say('terminated')));
    process.stdin.resume();`;
  const host = startWithQueue(place, source);
  await host.line();
  const attempts = [];
  working(queue, ({ attempt }) => void attempts.push(attempt));
  await eventually(() => expect(attempts).toEqual([2]));
  host.child.stdin.end();
  expect(await once(host.child, 'exit')).toEqual([0, null]);
});
