// Each scenario has a process of its own, so that a crash shows as an exit status.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { FileSessionStore, Thread } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { PROJECT, start, startNode } from '../support/processes.mjs';
import { scratchDirectory } from '../support/scratch.mjs';
import { hold, HOUR, isQueued, LOCK_FORMS, tryLock, until } from '../support/contenders.mjs';

const LIBRARY = JSON.stringify(join(PROJECT, 'dist/index.js'));

/** `next()` has the host start a thread running `source`, and the call after that has it terminated. */
function startHost(directory, source, { mainLoadsAddon, locks }) {
  const worker = `
    const { FileSessionStore, Thread } = require(${LIBRARY});
    const { parentPort } = require('node:worker_threads');
    const store = new FileSessionStore(${JSON.stringify(directory)}, { locks: '${locks}' });
    const ready = (line = 'ready') => parentPort.postMessage(line);
    parentPort.on('message', () => {});
    ${source}`;
  const main = `
    const { Worker } = require('node:worker_threads');
    ${mainLoadsAddon ? `require(${LIBRARY});` : ''}
    let worker = null;
    process.stdin.on('data', async () => {
      if (worker === null) return void (worker = new Worker(process.argv[1], { eval: true }).on('message', console.log));
      await worker.terminate();
      worker = null;
      console.log('terminated');
    });`;
  const host = start(process.execPath, ['-e', main, worker]);
  return {
    pid: host.child.pid,
    next: () => (host.child.stdin.write('\n'), host.line()),
    async expectCleanExit() {
      host.child.stdin.end();
      expect(await host.exited).toMatchObject({ code: 0, signal: null, stderr: '' });
    },
  };
}

describe.for(
  LOCK_FORMS.flatMap((locks) => [
    ['only the worker thread loads the addon', locks, false],
    ['the main thread loads it too', locks, true],
  ]),
)('when %s, with %s locks', ([, locks, mainLoadsAddon]) => {
  const setting = { mainLoadsAddon, locks };

  test.for([
    ['awaiting', `new Promise(() => ready())`],
    ['spinning', `{ ready(); for (;;); }`],
  ])('a holder terminated while %s frees its key, and the process lives on', async ([, body]) => {
    const directory = scratchDirectory();
    const store = new FileSessionStore(directory, { locks });
    const host = startHost(directory, `store.withLock('key', () => ${body}, ${HOUR});`, setting);

    for (let round = 0; round < 3; round++) {
      await host.next();
      expect(await tryLock(store, 'key', 0)).toBe('session_locked');
      await host.next();
      // Other ports cannot see an OS lock end, so the lock itself must go.
      await until(() => readdirSync(directory).length === 0);
      expect(await tryLock(store, 'key', 20)).toBe('entered');
    }
    await host.expectCleanExit();
  });

  test('terminated waiters do not keep the key when their turn comes', async () => {
    const directory = scratchDirectory();
    const store = new FileSessionStore(directory, { locks });
    const release = await hold(store, 'key');
    const wait = `store.withLock('key', () => new Promise(() => {}), ${HOUR}, ${HOUR});`;
    const host = startHost(directory, `${wait.repeat(3)} ready();`, setting);
    await host.next();
    await until(() => isQueued(host.pid));
    await host.next();
    await release();
    await until(() => !isQueued(host.pid));

    expect(await tryLock(store, 'key', 20)).toBe('entered');
    await host.expectCleanExit();
  });

  test('a thread terminated amid its writes keeps those that were acknowledged', async () => {
    const directory = scratchDirectory();
    const host = startHost(
      directory,
      `const thread = new Thread(store, 'thread');
       const keepBusy = async (call) => { for (;;) await call(); };
       keepBusy(() => thread.record([{}]));
       keepBusy(() => thread.messages());
       keepBusy(() => store.withLock('key', () => store.put('key', {}), ${HOUR}));
       thread.record([{}]).then(() => thread.record([{ acknowledged: true }])).then(() => ready());`,
      setting,
    );
    for (let step = 0; step < 2 * 10; step++) await host.next();

    const store = new FileSessionStore(directory, { locks });
    const entries = await new Thread(store, 'thread').messages();
    expect(entries.filter(({ message }) => message.acknowledged)).toHaveLength(10);
    expect(entries.map(({ position }) => position)).toEqual(entries.map((_, index) => index + 1));
    expect(await tryLock(store, 'key', 20)).toBe('entered');
    await host.expectCleanExit();
  });
});

// Node loses a termination that arrives inside a native call. The thread then runs on, and each native call gives
// undefined. That moment cannot be chosen from outside, so the methods are replaced.
test.for([
  ['between two answers', ['ready', 'nextCallId', 'takeCompletion']],
  ['while an answer is taken', ['takeCompletion']],
])('a thread whose termination is lost %s ends, and settles no call', { timeout: 10_000 }, async ([, methods]) => {
  const program = startNode(
    `import { createRequire } from 'node:module';
     const store = new harness.FileSessionStore(input.directory);
     await store.get('key');
     const loaded = Object.values(createRequire(import.meta.url).cache);
     const { Store } = loaded.find(({ filename }) => filename.endsWith('.node')).exports;
     for (const method of input.methods) Store.prototype[method] = () => undefined;
     const say = () => console.log('settled');
     store.put('key', {}).then(say, say);`,
    { directory: scratchDirectory(), methods },
  );
  expect(await program.exited).toMatchObject({ code: 0, lines: [], stderr: '' });
});
