// Four worker processes share one directory, drain one task list and fill one thread.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { FileSessionStore, MemorySessionStore, PrismHarness } from 'prism-harness-native';

const WORKERS = ['north', 'east', 'south', 'west'];
const PAGES = 200;

function openSession(directory) {
  const harness = new PrismHarness({
    drivers: { memory: () => new MemorySessionStore(), files: () => new FileSessionStore(directory) },
    stores: { ephemeral: 'memory', durable: 'files' },
  });
  return harness.for({ type: 'Team', id: 1 }).session('crawl');
}

async function work(directory, worker) {
  const session = openSession(directory);
  const tasks = session.tasks();
  for (let task; (task = await tasks.claim(worker));) {
    await sleep(2); // A model call would go here.
    await session.thread().record([{ type: 'assistant', content: `Done: ${task.instruction()}`, worker }]);
    await tasks.release(task, worker, 'done');
  }
}

async function supervise(directory) {
  const session = openSession(directory);
  await session.tasks().addMany(Array.from({ length: PAGES }, (_, page) => `summarise page ${page + 1}`));
  await Promise.all(WORKERS.map((worker) => once(fork(fileURLToPath(import.meta.url), [directory, worker]), 'exit')));

  const messages = (await session.thread().messages()).map((entry) => entry.message);
  for (const worker of WORKERS) {
    console.log(`${worker.padEnd(5)} finished ${messages.filter((message) => message.worker === worker).length} tasks`);
  }
  const distinct = new Set(messages.map((message) => message.content)).size;
  console.log(
    `${PAGES} tasks, ${await session.tasks().pending()} pending; ${messages.length} messages, ${distinct} distinct`,
  );
  if (messages.length !== PAGES || distinct !== PAGES) process.exitCode = 1;
}

if (process.argv.length > 2) {
  await work(process.argv[2], process.argv[3]);
} else {
  const directory = mkdtempSync(join(tmpdir(), 'prism-fleet-'));
  await supervise(directory).finally(() => rmSync(directory, { recursive: true }));
}
