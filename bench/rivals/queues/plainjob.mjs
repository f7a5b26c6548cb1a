// One of its workers runs one job at a time.
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { better, defineQueue, defineWorker, JobStatus } from 'plainjob';
import { listOf } from '../../support/fixtures.mjs';
import { IN_FLIGHT } from '../../support/queues.mjs';
import { requireFullSync } from '../full-sync.mjs';

// By default it prints several lines for each job.
const logger = { debug() {}, info() {}, warn: console.warn, error: console.error };

export function open({ directory }) {
  const database = new Database(join(directory, 'jobs.sqlite'));
  const queue = defineQueue({ connection: better(database), logger });
  requireFullSync(database, { check: (assertSettings) => assertSettings() });
  // Its default of 5 s is too short for a process that others keep out of the file.
  database.pragma('busy_timeout = 120000');
  let workers = [];
  return {
    add: async (payload) => queue.add('ticket', payload),
    addMany: async (payloads) => queue.addMany('ticket', payloads),
    work(handler) {
      workers = listOf(IN_FLIGHT, () =>
        defineWorker('ticket', (job) => handler(JSON.parse(job.data)), { queue, logger }),
      );
      for (const worker of workers) void worker.start();
    },
    isDrained: async () =>
      [JobStatus.Pending, JobStatus.Processing].every((status) => queue.countJobs({ status }) === 0),
    async close() {
      await Promise.all(workers.map((worker) => worker.stop()));
      queue.close();
    },
  };
}
