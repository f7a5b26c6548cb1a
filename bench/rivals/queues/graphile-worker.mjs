// It deletes a job that has succeeded, and so stores no result.
import { Logger, makeWorkerUtils, run } from 'graphile-worker';
import { IN_FLIGHT } from '../../support/queues.mjs';

const logger = new Logger(() => () => {});

/** What its guide to performance gives for the most throughput. */
const BATCHING = { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };

/** PostgreSQL allows 100 by default. */
const MOST_CONNECTIONS = 72;

export async function open({ options, prefix }, { batches }) {
  const common = { connectionString: options.url, schema: `${prefix}graphile`, logger };
  const utils = await makeWorkerUtils(common);
  await utils.migrate();
  const query = (sql) => utils.withPgClient((client) => client.query(sql));
  const table = `${common.schema}._private_jobs`;
  let runner;
  return {
    add: (payload) => utils.addJob('ticket', payload),
    addMany: (payloads) => utils.addJobs(payloads.map((payload) => ({ identifier: 'ticket', payload }))),
    analyze: () => query(`ANALYZE ${table}`),
    async work(handler, processes = 1) {
      runner = await run({
        ...common,
        concurrency: IN_FLIGHT,
        maxPoolSize: Math.min(IN_FLIGHT + 1, MOST_CONNECTIONS / processes),
        noHandleSignals: true,
        crontab: '',
        taskList: { ticket: handler },
        preset: { worker: batches ? BATCHING : {} },
      });
    },
    isDrained: async () => (await query(`SELECT 1 FROM ${table} ORDER BY id DESC LIMIT 1`)).rowCount === 0,
    async close({ remove }) {
      await runner?.stop();
      if (remove) await query(`DROP SCHEMA ${common.schema} CASCADE`);
      await utils.release();
    },
  };
}
