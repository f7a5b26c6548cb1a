// Our stores against the packages that a user would pick instead. Each label states that side's durability.
import { drain, readLast, readMessages, record, recordOnMany, seedTasks } from './common.mjs';
import { listOf } from '../support/fixtures.mjs';
import { assertEachRanOnce, TASKS, WORKERS } from '../rivals/drain.mjs';
import { FULL_SYNC } from '../rivals/full-sync.mjs';
import { installRivals } from '../support/install-rivals.mjs';
import { databases, SQLITE } from '../support/stores.mjs';
import { grouped } from '../support/table.mjs';

const drainTasks = (variants) => ({
  name: `${WORKERS} workers drain ${grouped(TASKS)} tasks`,
  variants,
  steps: 1,
  warmUp: false,
  async prepare(trial) {
    const tasks = await seedTasks(trial, TASKS);
    const ran = [];
    trial.check(async () => assertEachRanOnce(ran, (await tasks.counts()).done));
    const work = async (task) => ran.push(task.id());
    return () => Promise.all(listOf(WORKERS, (worker) => drain(tasks, `worker-${worker}`, work)));
  },
});

async function redisWorkloads(url) {
  if (!url) {
    console.error('BullMQ is left out: give --redis URL.');
    return [];
  }
  const { bullmqDrain, persistenceOf } = await import('../rivals/bullmq.mjs');
  const persistence = await persistenceOf(url);
  const variants = { [`Redis (${persistence})`]: databases({ redis: url }).Redis };
  return [{ ...drainTasks(variants), reference: { name: `BullMQ (${persistence})`, prepare: bullmqDrain } }];
}

export async function rivalWorkloads(urls) {
  installRivals();
  const saver = await import('../rivals/sqlite-saver.mjs');
  const { plainjobDrain } = await import('../rivals/plainjob.mjs');
  const sqlite = { [`SQLite (${FULL_SYNC})`]: SQLITE.SQLite };
  const against = (workload, name, prepare) => ({
    ...workload,
    reference: { name: `${name} (${FULL_SYNC})`, prepare },
  });
  const appends = (length, steps) => [
    against(record(length, steps, sqlite), 'SqliteSaver get + put', saver.loadAndAppend(length)),
    against(record(length, steps, sqlite), 'SqliteSaver put alone', saver.appendFromMemory(length)),
  ];
  return [
    ...appends(20, 10),
    ...appends(2000, 10),
    against(recordOnMany(32, 5, sqlite), 'SqliteSaver get + put', saver.loadAndAppend(20, 32)),
    against(readMessages(2000, 10, sqlite), 'SqliteSaver', saver.loadLast(2000, 2000)),
    against(readLast(50, 2000, 10, sqlite), 'SqliteSaver', saver.loadLast(50, 2000)),
    against(drainTasks(sqlite), 'plainjob', plainjobDrain),
    ...(await redisWorkloads(urls.redis)),
  ];
}
