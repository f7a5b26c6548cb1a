// Tries the installed package on this platform. Copy it into an application that depends on the tarball, and run it there.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSessionStore, FileSessionStore, PrismHarness } from 'prism-harness-native';

assert.equal(createRequire(import.meta.url)('prism-harness-native').PrismHarness, PrismHarness);

const directory = mkdtempSync(join(tmpdir(), 'prism-smoke-'));
const STORES = {
  documents: () => new FileSessionStore(join(directory, 'documents')),
  logs: () => new FileSessionStore(join(directory, 'logs'), { threads: 'log' }),
  SQLite: () => new DatabaseSessionStore(`sqlite:${join(directory, 'harness.sqlite')}`),
};
const MESSAGE = { type: 'user', content: 'déjà vu 🚚' };

async function withSession(open, work) {
  const store = open();
  const harness = new PrismHarness({ drivers: { default: () => store } });
  await harness.for({ type: 'User', id: 1 }).session('smoke').lock(work);
  await store.close();
}

for (const [name, open] of Object.entries(STORES)) {
  await withSession(open, async (session) => {
    await session.thread().record([MESSAGE]);
    await session.tasks().add('dig');
  });
  await withSession(open, async (session) => {
    const [thread, tasks] = [session.thread(), session.tasks()];
    await thread.record([MESSAGE]);
    assert.deepEqual(
      (await thread.messages()).map(({ message }) => message),
      [MESSAGE, MESSAGE],
    );
    await tasks.release(await tasks.claim('worker'), 'worker', 'done');
    assert.equal((await tasks.counts()).done, 1);
  });
  console.log(`${name}: works on ${process.platform}-${process.arch}`);
}
rmSync(directory, { recursive: true });
