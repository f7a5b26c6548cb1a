// It keeps finished jobs, as we do.
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { IN_FLIGHT } from '../../support/queues.mjs';

export async function open({ options, prefix }) {
  const connection = new Redis(options.url, { maxRetriesPerRequest: null, retryStrategy: null });
  const queue = new Queue('tickets', { connection, prefix });
  await queue.waitUntilReady();
  let worker;
  return {
    add: (payload) => queue.add('ticket', payload),
    addMany: (payloads) => queue.addBulk(payloads.map((data) => ({ name: 'ticket', data }))),
    work(handler) {
      worker = new Worker('tickets', (job) => handler(job.data), { connection, prefix, concurrency: IN_FLIGHT });
    },
    isDrained: async () => (await queue.getJobCountByTypes('waiting', 'active')) === 0,
    async close() {
      await worker?.close();
      await queue.close();
      connection.disconnect();
    },
  };
}
