// The queues that the queue suite compares. `open(address, settings)` gives each one the same shape:
//   add(payload), addMany(payloads)   resolve once the jobs are stored
//   work(handler, processes)          starts a worker with IN_FLIGHT slots, as one of that many processes
//   isDrained()                       whether every job's outcome is stored
//   analyze()                         if present, updates the planner's statistics
//   close({ remove })                 ends this process's use of it, and may remove what the trial would not
import { openStore } from './stores.mjs';

export const IN_FLIGHT = 32;

async function openOurs(address, settings) {
  const { api, store } = await openStore(address);
  const queue = new api.PrismHarness({ drivers: { default: () => store } }).queue('tickets');
  const hasNone = async (state) => (await queue.list({ state, limit: 1 })).jobs.length === 0;
  let worker;
  return {
    queue,
    add: (payload) => queue.add(payload),
    addMany: (payloads) => queue.addMany(payloads.map((payload) => ({ payload }))),
    work: (handler) => (worker = queue.work((job) => handler(job.payload), { concurrency: IN_FLIGHT, ...settings })),
    isDrained: async () => (await hasNone('todo')) && hasNone('claimed'),
    async close() {
      await worker?.stop();
      await store.close();
    },
  };
}

const rival = (file) => async (address, settings) =>
  (await import(`../rivals/queues/${file}.mjs`)).open(address, settings);

const QUEUES = {
  ours: [openOurs],
  'ours, prefetch: 500, keepSeconds: 0': [openOurs, { prefetch: 500, keepSeconds: 0 }],
  'graphile-worker': [rival('graphile-worker')],
  'graphile-worker, local queue and batching': [rival('graphile-worker'), { batches: true }],
  'pg-boss, fetching in batches': [rival('pg-boss')],
  BullMQ: [rival('bullmq')],
  'plainjob, synced': [rival('plainjob')],
};

export function openQueue(name, address) {
  const [open, settings = {}] = QUEUES[name];
  return open(address, settings);
}
