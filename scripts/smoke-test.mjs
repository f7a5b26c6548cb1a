// Tries the installed packages on this platform. Copy it into an application that depends on both tarballs, and run it there.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSessionStore, FileSessionStore, PrismHarness } from 'prism-harness-native';
import * as current from 'prism-harness-native-current';

assert.equal(createRequire(import.meta.url)('prism-harness-native').PrismHarness, PrismHarness);

const directory = mkdtempSync(join(tmpdir(), 'prism-smoke-'));
const harnessOn = (store, Harness = PrismHarness) => new Harness({ drivers: { default: () => store } });
const HARNESSES = {
  documents: () => harnessOn(new FileSessionStore(join(directory, 'documents'))),
  logs: () => harnessOn(new FileSessionStore(join(directory, 'logs'), { threads: 'log' })),
  SQLite: () => harnessOn(new DatabaseSessionStore(`sqlite:${join(directory, 'harness.sqlite')}`)),
  current: () => harnessOn(new current.FileSessionStore(join(directory, 'current')), current.PrismHarness),
};
const MESSAGE = { type: 'user', content: 'déjà vu 🚚' };

async function withSession(open, work) {
  const harness = open();
  await harness.for({ type: 'User', id: 1 }).session('smoke').lock(work);
  await harness.durableStore().close();
}

for (const [name, open] of Object.entries(HARNESSES)) {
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
    await thread.clear();
    assert.equal(await thread.count(), 0);
  });
  console.log(`${name}: works on ${process.platform}-${process.arch}`);
}
rmSync(directory, { recursive: true });
