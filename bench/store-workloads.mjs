// Each workload prepares a fresh store, untimed, and returns the step that is timed `steps` times.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { instruction, message, SMALL_VALUE, tasksPayload, threadPayload, userWrittenStore } from './fixtures.mjs';

const SYNCED = { synced: {} };
const BOTH = { synced: {}, 'sync: false': { sync: false } };
const LOGS = { "threads: 'log'": { threads: 'log' } };
const USER = { 'user-written store': {} };

const grouped = (number) => number.toLocaleString('en-US');

function claimAndRelease(length, steps, { done = 0, variants = BOTH } = {}) {
  return {
    name: `claim + release, ${grouped(length)} tasks${done ? ', mostly done' : ''}`,
    variants,
    steps,
    async prepare({ api, store }) {
      if (variants === USER) store = userWrittenStore();
      await store.put('key', tasksPayload(length, { done }));
      const tasks = new api.StoreTaskSource(store, 'key');
      return async () => tasks.release(await tasks.claim('worker'), 'worker', 'done');
    },
  };
}

function onThread(name, length, steps, variants, step, contents) {
  return {
    name,
    variants,
    steps,
    async prepare({ api, store }) {
      if (variants === USER) store = userWrittenStore();
      await store.put('key', threadPayload(length - 1, contents));
      const thread = new api.Thread(store, 'key');
      await thread.record([message(0)]);
      return () => step(thread);
    },
  };
}

const NEXT = [message(1)];
const record = (length, steps, variants = BOTH) =>
  onThread(`record onto ${grouped(length)} messages`, length, steps, variants, (thread) => thread.record(NEXT));

const fleet = {
  name: '4 processes drain 400 tasks',
  variants: SYNCED,
  steps: 1,
  warmUp: false,
  async prepare({ module, directory, options, store }) {
    await store.put('key', tasksPayload(400));
    const script = new URL('drain-worker.mjs', import.meta.url);
    const workers = ['a', 'b', 'c', 'd'].map((worker) =>
      fork(script, [JSON.stringify({ module, directory, options, worker })]),
    );
    const hear = () => Promise.all(workers.map(async (worker) => (await once(worker, 'message'))[0]));
    await hear();
    return async () => {
      for (const worker of workers) worker.send('go');
      assert.equal(
        (await hear()).reduce((sum, finished) => sum + finished),
        400,
      );
    };
  },
};

export const storeWorkloads = [
  {
    name: 'get, small value',
    variants: SYNCED,
    steps: 500,
    prepare: ({ store }) => store.put('key', SMALL_VALUE).then(() => () => store.get('key')),
  },
  {
    name: 'empty withLock',
    variants: SYNCED,
    steps: 300,
    prepare:
      ({ store }) =>
      () =>
        store.withLock('key', () => {}),
  },
  {
    name: 'put, small value',
    variants: BOTH,
    steps: 100,
    prepare:
      ({ store }) =>
      () =>
        store.put('key', SMALL_VALUE),
  },
  claimAndRelease(50, 40),
  claimAndRelease(1000, 20),
  claimAndRelease(10_000, 6),
  {
    name: 'pending, 1,000 tasks',
    variants: SYNCED,
    steps: 100,
    async prepare({ api, store }) {
      const tasks = new api.StoreTaskSource(store, 'key');
      await store.put('key', tasksPayload(999));
      await tasks.add(instruction(0));
      return () => tasks.pending();
    },
  },
  {
    name: 'addMany, 500',
    variants: SYNCED,
    steps: 1,
    prepare({ api, store }) {
      const instructions = Array.from({ length: 500 }, (_, index) => instruction(index));
      let lists = 0;
      return () => new api.StoreTaskSource(store, `key-${lists++}`).addMany(instructions);
    },
  },
  record(20, 10),
  record(2000, 10),
  onThread('count, 2,000 messages', 2000, 20, SYNCED, (thread) => thread.count()),
  onThread('messages, 2,000 messages', 2000, 10, SYNCED, (thread) => thread.messages()),
  {
    ...onThread('100 records at once', 1, 1, SYNCED, (thread) =>
      Promise.all(Array.from({ length: 100 }, () => thread.record(NEXT))),
    ),
    warmUp: false,
  },
  fleet,

  claimAndRelease(10_000, 6, { done: 9900, variants: SYNCED }),
  onThread('messages, 2,000 non-ASCII messages', 2000, 10, SYNCED, (thread) => thread.messages(), { ascii: false }),
  {
    name: 'messages, 2,000 messages, nothing cached',
    variants: SYNCED,
    steps: 10,
    async prepare({ api, store }) {
      await store.put('key', threadPayload(2000));
      return async () => {
        await store.close?.();
        await new api.Thread(store, 'key').messages();
      };
    },
  },
  record(20, 10, LOGS),
  record(2000, 10, LOGS),
  onThread('messages, 2,000 messages', 2000, 10, LOGS, (thread) => thread.messages()),
  claimAndRelease(50, 40, { variants: USER }),
  record(2000, 10, USER),
];
