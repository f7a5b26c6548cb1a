// Its own worker sleeps half a second or more between fetches, so this one fetches again at once.
import { setTimeout as sleep } from 'node:timers/promises';
import PgBoss from 'pg-boss';
import { IN_FLIGHT } from '../../support/queues.mjs';

export async function open({ options, prefix }) {
  const schema = `${prefix}boss`;
  const boss = new PgBoss({ connectionString: options.url, schema, supervise: false, schedule: false });
  await boss.start();
  await boss.createQueue('tickets');
  const query = (sql) => boss.getDb().executeSql(sql);
  let [isClosing, working] = [false];

  async function fetchUntilClosed(handler) {
    for (;;) {
      if (isClosing) return;
      const jobs = await boss.fetch('tickets', { batchSize: IN_FLIGHT });
      if (jobs.length === 0) {
        await sleep(20);
        continue;
      }
      await Promise.all(jobs.map((job) => handler(job.data)));
      await boss.complete(
        'tickets',
        jobs.map(({ id }) => id),
      );
    }
  }
  return {
    add: (payload) => boss.send('tickets', payload),
    addMany: (payloads) => boss.insert(payloads.map((data) => ({ name: 'tickets', data }))),
    analyze: () => query(`ANALYZE ${schema}.job`),
    work: (handler) => void (working = fetchUntilClosed(handler)),
    isDrained: async () =>
      (await query(`SELECT 1 FROM ${schema}.job WHERE state < 'completed' LIMIT 1`)).rows.length === 0,
    async close({ remove }) {
      isClosing = true;
      await working;
      if (remove) await query(`DROP SCHEMA ${schema} CASCADE`);
      await boss.stop({ graceful: false });
    },
  };
}
