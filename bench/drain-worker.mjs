// One process of the fleet workload. It reports when it is loaded, and drains the list when told to.
import { once } from 'node:events';

const { module, directory, options, worker } = JSON.parse(process.argv[2]);
const { FileSessionStore, StoreTaskSource } = await import(module);
const tasks = new StoreTaskSource(new FileSessionStore(directory, options), 'key');

process.send('ready');
await once(process, 'message');
let finished = 0;
for (let task; (task = await tasks.claim(worker)); finished++) {
  await new Promise((resolve) => setTimeout(resolve, 1));
  await tasks.release(task, worker, 'done');
}
process.send(finished, () => process.disconnect());
