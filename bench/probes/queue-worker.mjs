// One process of the queue suite. It reports when it is loaded, works when told to, and then says which jobs it ran.
import { once } from 'node:events';
import { openQueue } from '../support/queues.mjs';

const { queueName, processes, reportsEach, ...address } = JSON.parse(process.argv[2]);
const queue = await openQueue(queueName, address);
const ran = [];

process.send('ready');
await once(process, 'message');
await queue.work(async ({ ticket }) => {
  ran.push(ticket);
  if (reportsEach) process.send(Number(process.hrtime.bigint()));
}, processes);
await once(process, 'message');
await queue.close({ remove: false });
process.send(ran);
