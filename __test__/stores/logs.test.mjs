// The four log methods: the file store's own, and threads on a store that brings its own.
import { appendFileSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { checkStore, FileSessionStore, MemorySessionStore, supportsAppendLog, Thread } from 'prism-harness-native';
import { appendLogConformance } from 'prism-harness-native/conformance';
import { describe, expect, test, vi } from 'vitest';
import { said } from '../support/deployments.mjs';
import { entryAt, positionsTo } from '../support/logs.mjs';
import { runTogether, startNode } from '../support/processes.mjs';
import { rejectsWith } from '../support/refusals.mjs';
import { fileOf, scratchDirectory } from '../support/scratch.mjs';
import { userWrittenLogStore, userWrittenStore } from '../support/stores.mjs';

const METHODS = 'get put forget withLock durability appendLog readLog logLength clearLog'.split(' ');

const files = (options) => new FileSessionStore(scratchDirectory(), options);
const forwarder = (store) => Object.fromEntries(METHODS.map((name) => [name, store[name].bind(store)]));
const positionsOf = async (thread) => (await thread.messages()).map(({ position }) => position);

class AuditedLogs extends FileSessionStore {
  appendLog(key, entries) {
    return super.appendLog(key, entries);
  }
}

const OWN_LOGS = [
  { name: 'a user-written store', open: userWrittenLogStore },
  { name: 'a forwarder to a file store', open: () => forwarder(files()) },
  { name: 'a subclass that overrides a log method', open: () => new AuditedLogs(scratchDirectory()) },
];

describe.each([{ name: 'the file store', open: files }, ...OWN_LOGS])('$name', ({ open }) => {
  for (const { name, run } of appendLogConformance) test(name, () => run(open()));
});

test('a store supports logs only with all four methods', () => {
  const stores = [files(), userWrittenLogStore(), { ...userWrittenLogStore(), clearLog: 1 }, new MemorySessionStore()];
  expect(stores.map((store) => supportsAppendLog(store))).toEqual([true, true, false, false]);
});

describe.each(OWN_LOGS)('a thread on $name', ({ open }) => {
  test('grows by appendLog alone', async () => {
    const store = open();
    const [put, appendLog] = [vi.spyOn(store, 'put'), vi.spyOn(store, 'appendLog')];
    const thread = new Thread(store, 'chat');
    await Promise.all(positionsTo(8).map((number) => thread.record([said(`${number}`)])));

    expect(put).not.toHaveBeenCalled();
    expect(appendLog.mock.calls.map(([, entries]) => entries.length)).toEqual(Array(8).fill(1));
    expect((await store.readLog('chat')).map(({ position }) => position)).toEqual(positionsTo(8));
    expect(await thread.messages({ after: 2, limit: 2 })).toMatchObject([{ position: 3 }, { position: 4 }]);
  });

  test('that is a document opens, and moves into the log with its next append', async () => {
    const store = open();
    await store.put('chat', { messages: [entryAt(1), entryAt(4)] });
    const thread = new Thread(store, 'chat');
    expect([await positionsOf(thread), await thread.count(), await store.readLog('chat')]).toEqual([[1, 4], 2, null]);

    await thread.record([said('more')]);
    expect([await positionsOf(thread), await store.logLength('chat')]).toEqual([[1, 4, 5], 3]);
  });

  test('that is a document is gone from it after a clear', async () => {
    const store = open();
    await store.put('chat', { messages: [entryAt(1)], title: 'kept' });
    await new Thread(store, 'chat').clear();

    expect(await store.get('chat')).toEqual({ messages: [], title: 'kept' });
    expect(await new Thread(store, 'chat').record([said('again')])).toMatchObject([{ position: 1 }]);
  });

  test('exists from its first append, and still does once it is cleared', async () => {
    const thread = new Thread(open(), 'chat');
    expect(await thread.exists()).toBe(false);
    await thread.record([said('one')]);
    await thread.clear();
    expect(await thread.exists()).toBe(true);
  });

  test('takes one of two appends that name the same last entry', async () => {
    const thread = new Thread(open(), 'chat');
    const answers = await Promise.all(['one', 'two'].map((text) => thread.recordIf('', [said(text)], 'run')));
    expect([answers.filter((answer) => answer === null).length, await thread.count()]).toEqual([1, 1]);
  });

  test('is refused if an entry has no message, and can still be cleared', async () => {
    const store = open();
    await store.appendLog('chat', [{ position: 1 }]);
    const thread = new Thread(store, 'chat');
    await rejectsWith('unmappable_content', thread.messages());
    await rejectsWith('unmappable_content', thread.record([said('more')]));
    await thread.clear();
    expect(await thread.messages()).toEqual([]);
  });
});

test('a reader finds a thread that moves into its log between two reads', async () => {
  const store = userWrittenLogStore();
  await store.put('chat', { messages: [entryAt(1)] });
  const overtaken = {
    ...store,
    async get(key) {
      await new Thread(store, key).record([said('more')]);
      return store.get(key);
    },
  };
  expect(await positionsOf(new Thread(overtaken, 'chat'))).toEqual([1, 2]);
  expect(await store.get('chat')).toEqual({ messages: [] });
});

test('a store with only some of the methods keeps documents', async () => {
  const store = { ...userWrittenStore(), appendLog: vi.fn() };
  await new Thread(store, 'chat').record([said('one')]);
  expect((await store.get('chat')).messages).toHaveLength(1);
});

describe("the file store's logs", () => {
  test('are the ones that its threads use', async () => {
    const store = files({ threads: 'log' });
    const thread = new Thread(store, 'chat');
    await store.appendLog('chat', [entryAt(1)]);
    await thread.record([said('two')]);
    expect(await store.readLog('chat')).toMatchObject([entryAt(1), { position: 2 }]);
    await store.clearLog('chat');
    expect(await thread.count()).toBe(0);
  });

  test('do not make logs of the documents behind a Proxy', async () => {
    const store = files();
    const proxy = new Proxy(store, { get: (target, name) => target[name]?.bind?.(target) ?? target[name] });
    await new Thread(proxy, 'chat').record([said('one')]);
    expect([await proxy.readLog('chat'), await new Thread(store, 'chat').count()]).toEqual([null, 1]);
  });

  test('drop a torn last line, and name a damaged one', async () => {
    const directory = scratchDirectory();
    const [store, log] = [new FileSessionStore(directory), `${fileOf(directory, 'audit')}l`];
    await store.appendLog('audit', [{ n: 1 }]);
    appendFileSync(log, '{"n":');
    expect([await store.readLog('audit'), await store.logLength('audit')]).toEqual([[{ n: 1 }], 1]);
    await store.appendLog('audit', [{ n: 2 }]);
    expect(readFileSync(log, 'utf8')).toBe('{"n":1}\n{"n":2}\n');

    appendFileSync(log, '7\n');
    expect((await rejectsWith('unmappable_content', store.readLog('audit'))).message).toContain('line 3');
  });

  test('lose no entry to writers that take no lock, or that share one', async () => {
    const directory = scratchDirectory();
    const source = `
      const store = new harness.FileSessionStore(input.directory, { sync: false });
      const burst = (from) => Promise.all([0, 1, 2, 3, 4].map((n) => store.appendLog('audit', [{ n: from + n }])));
      console.log('ready');
      for await (const _ of process.stdin);
      await burst(input.from);
      await store.withLock('audit', () => burst(input.from + 5));`;
    await runTogether([1, 11, 21].map((from) => startNode(source, { directory, from })));

    const numbers = (await new FileSessionStore(directory).readLog('audit')).map(({ n }) => n);
    expect(numbers.toSorted((a, b) => a - b)).toEqual(positionsTo(30));
  });

  test('refuse a write under a lock that was lost', async () => {
    const directory = scratchDirectory();
    const store = new FileSessionStore(directory);
    await store.appendLog('audit', [{ n: 1 }]);
    const afterLoss = async () => {
      rmSync(`${fileOf(directory, 'audit')}.lock`);
      await rejectsWith('session_lock_lost', store.appendLog('audit', [{ n: 2 }]));
      await rejectsWith('session_lock_lost', store.clearLog('audit'));
    };
    await rejectsWith('session_lock_lost', store.withLock('audit', afterLoss));
    expect(await store.readLog('audit')).toEqual([{ n: 1 }]);
  });

  test('pass a check, and go with their key', async () => {
    const directory = scratchDirectory();
    const store = new FileSessionStore(directory);
    await store.appendLog('audit', [entryAt(1)]);
    expect((await checkStore(store)).findings).toEqual([]);
    await store.forget('audit');
    expect(readdirSync(directory)).toEqual([]);
  });

  test.for([
    [7, []],
    ['audit', { n: 1 }],
    ['audit', 'text'],
    ['audit', [{ n: 1 }, null]],
    ['audit', [[]]],
    ['audit', [{ toJSON: () => 7 }]],
  ])('refuse appendLog(%j, %j), and write nothing', async ([key, entries]) => {
    const directory = scratchDirectory();
    await rejectsWith('invalid_argument', new FileSessionStore(directory).appendLog(key, entries));
    expect(readdirSync(directory)).toEqual([]);
  });
});
