// A PHP script adds jobs, and two Node workers run each as an agent's turn. One of them dies on the way.
// It needs PHP with SQLite and Illuminate's database component (on Debian: php-sqlite3 php-illuminate-database).
import { fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { DatabaseSessionStore, PrismHarness } from 'prism-harness-native';

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const directory = mkdtempSync(join(tmpdir(), 'prism-queue-'));
const database = join(directory, 'app.sqlite');
const url = `sqlite:${database}`;

// PHP creates no tables, and the first add does. An app would run the migration in docs/queues.md instead.
const store = new DatabaseSessionStore(url);
await new PrismHarness({ drivers: { default: () => store } }).queue('setup').add(null);
await store.close();

const workers = [0, 1].map(() => fork(here('worker.mjs'), [url]));
const exits = workers.map((worker) => once(worker, 'exit'));
try {
  const [code] = await once(spawn('php', [here('add-jobs.php'), database], { stdio: 'inherit' }), 'exit');
  process.exitCode = code;
} finally {
  for (const worker of workers) worker.kill('SIGTERM');
  await Promise.all(exits);
  rmSync(directory, { recursive: true });
}
