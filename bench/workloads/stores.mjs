// The default suite: the file store and a user's own store, against the peer.
import assert from 'node:assert/strict';
import { hear, startChild } from '../support/children.mjs';
import { claimAndRelease, countMessages, NEXT, onThread, pending, readMessages, record } from './common.mjs';
import {
  instruction,
  listOf,
  nonAsciiMessage,
  SMALL_VALUE,
  tasksPayload,
  threadPayload,
} from '../support/fixtures.mjs';
import { BOTH, LOGS, SYNCED, USER } from '../support/stores.mjs';

const fleet = {
  name: '4 processes drain 400 tasks',
  variants: SYNCED,
  steps: 1,
  warmUp: false,
  async prepare(trial) {
    await trial.store.put('key', tasksPayload(400));
    const workers = ['a', 'b', 'c', 'd'].map((worker) => startChild(trial, 'drain-worker.mjs', { worker }));
    await Promise.all(workers.map(hear));
    trial.check((finished) =>
      assert.equal(
        finished.reduce((sum, count) => sum + count),
        400,
      ),
    );
    return () => {
      for (const worker of workers) worker.send('go');
      return Promise.all(workers.map(hear));
    };
  },
};

export const storeWorkloads = [
  {
    name: 'get, small value',
    variants: SYNCED,
    steps: 500,
    async prepare({ store, check }) {
      await store.put('key', SMALL_VALUE);
      check((value) => assert.deepEqual(value, SMALL_VALUE));
      return () => store.get('key');
    },
  },
  {
    name: 'empty withLock',
    variants: SYNCED,
    steps: 300,
    prepare({ store, check }) {
      check((result) => assert.equal(result, true));
      return () => store.withLock('key', () => true);
    },
  },
  {
    name: 'put, small value',
    variants: BOTH,
    steps: 100,
    prepare({ store, check }) {
      check(async () => assert.deepEqual(await store.get('key'), SMALL_VALUE));
      return () => store.put('key', SMALL_VALUE);
    },
  },
  claimAndRelease(50, 40, BOTH),
  claimAndRelease(1000, 20, BOTH),
  claimAndRelease(10_000, 6, BOTH),
  pending(1000, 100, SYNCED),
  {
    name: 'pending, 1,000 tasks, just after a put',
    variants: SYNCED,
    steps: 5,
    batch: 20,
    prepare({ api, store, beforeStep, check }) {
      const [tasks, payload] = [new api.StoreTaskSource(store, 'key'), tasksPayload(1000)];
      beforeStep(() => store.put('key', payload));
      check((count) => assert.equal(count, 1000));
      return async () => {
        for (let call = 1; call < 20; call += 1) await tasks.pending();
        return tasks.pending();
      };
    },
  },
  {
    name: 'addMany, 500',
    variants: SYNCED,
    steps: 1,
    prepare({ api, store, check }) {
      const instructions = listOf(500, instruction);
      let lists = 0;
      check((added) => assert.equal(added.length, 500));
      return () => new api.StoreTaskSource(store, `key-${lists++}`).addMany(instructions);
    },
  },
  record(20, 10, BOTH),
  record(2000, 10, BOTH),
  countMessages(2000, 20, SYNCED),
  readMessages(2000, 10, SYNCED),
  {
    ...onThread('100 records at once', 1, 1, SYNCED, {
      step: (thread) => Promise.all(listOf(100, () => thread.record(NEXT))),
      check: async (_, thread) => assert.equal(await thread.count(), 101),
    }),
    warmUp: false,
  },
  fleet,

  claimAndRelease(10_000, 6, SYNCED, { done: 9900 }),
  readMessages(2000, 10, SYNCED, { noun: 'non-ASCII messages', make: nonAsciiMessage }),
  {
    name: 'messages, 2,000 messages, nothing cached',
    variants: SYNCED,
    steps: 10,
    async prepare({ api, store, check }) {
      await store.put('key', threadPayload(2000));
      check((entries) => assert.equal(entries.length, 2000));
      return async () => {
        await store.close?.();
        return new api.Thread(store, 'key').messages();
      };
    },
  },
  record(20, 10, LOGS),
  record(2000, 10, LOGS),
  readMessages(2000, 10, LOGS),
  claimAndRelease(50, 40, USER),
  record(2000, 10, USER),
];
