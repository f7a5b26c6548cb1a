import { setTimeout as sleep } from 'node:timers/promises';
import { StoreTaskSource } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { startNode } from '../support/processes.mjs';
import { rejectsWith } from '../support/refusals.mjs';
import { deployment, EVERY_KIND, SHARED_KINDS } from '../support/deployments.mjs';

const ids = (tasks) => tasks.map((task) => task.id());
const LONG = { waitSeconds: 50 };

async function emptyList(kind) {
  const made = await deployment(kind);
  return { ...made, tasks: new StoreTaskSource(made.store, 'jobs') };
}

describe.each(EVERY_KIND)('on %s', (kind) => {
  test('counts and list agree, and take a lapsed lease for todo', async () => {
    const { store } = await deployment(kind);
    let now = 1000;
    const tasks = new StoreTaskSource(store, 'jobs', { now: () => now });
    expect(await tasks.counts()).toEqual({ todo: 0, claimed: 0, done: 0, failed: 0 });
    await tasks.addMany(['a', 'b', 'c', 'd', 'e']);
    await tasks.release(await tasks.claim('w'), 'w', 'done');
    await tasks.release(await tasks.claim('w'), 'w', 'failed');
    await tasks.claim('w', 10);
    await tasks.claim('w', 100);
    expect(await tasks.counts()).toEqual({ todo: 1, claimed: 2, done: 1, failed: 1 });

    now += 50;
    expect(await tasks.counts()).toEqual({ todo: 2, claimed: 1, done: 1, failed: 1 });
    expect(ids(await tasks.list())).toEqual(['t-1', 't-2', 't-3', 't-4', 't-5']);
    expect(ids(await tasks.list({ state: 'todo' }))).toEqual(['t-3', 't-5']);
    await rejectsWith('invalid_argument', tasks.list({ state: 'stuck' }));
  });

  test("requeue frees a task, refuses the old holder's release, and leaves finished tasks alone", async () => {
    const { tasks } = await emptyList(kind);
    await tasks.add('a');
    const held = await tasks.claim('dead');
    expect((await tasks.requeue('t-1')).state()).toBe('todo');
    expect((await tasks.requeue('t-1')).state()).toBe('todo');
    await rejectsWith('task_lease_not_held', tasks.release(held, 'dead', 'done'));

    await tasks.release(await tasks.claim('alive'), 'alive', 'failed');
    await rejectsWith('task_already_terminal', tasks.requeue('t-1'));
    await rejectsWith('task_not_found', tasks.requeue('t-2'));
  });

  test('removeFinished keeps the other tasks in order, and no generated id comes back', async () => {
    const { tasks } = await emptyList(kind);
    expect(await tasks.removeFinished()).toBe(0);
    await tasks.addMany(['a', 'b', 'c', 'd']);
    await tasks.release(await tasks.claim('w'), 'w', 'done');
    const held = await tasks.claim('w');
    await tasks.release(await tasks.claim('w'), 'w', 'failed');
    expect([await tasks.removeFinished(), await tasks.removeFinished()]).toEqual([2, 0]);
    await tasks.add('e');
    expect(ids(await tasks.list())).toEqual(['t-2', 't-4', 't-5']);
    await tasks.release(held, 'w', 'done');
    expect((await tasks.claim('w')).id()).toBe('t-4');
  });

  test('waiting claims hold no lock, and each gets a task of its own', async () => {
    const { tasks, store } = await emptyList(kind);
    const waiting = ['a', 'b', 'c'].map((worker) => tasks.claim(worker, 60, LONG));
    await sleep(60);
    expect(await store.withLock('jobs', () => 'entered')).toBe('entered');
    await tasks.addMany(['x', 'y', 'z']);
    expect(ids(await Promise.all(waiting)).toSorted()).toEqual(['t-1', 't-2', 't-3']);
  });

  test('a waiting claim gets a task that is requeued, and one whose lease runs out', async () => {
    const { tasks } = await emptyList(kind);
    await tasks.add('a');
    await tasks.claim('first', 600);
    const second = tasks.claim('second', 1, LONG);
    await tasks.requeue('t-1');
    expect((await second).id()).toBe('t-1');
    expect((await tasks.claim('third', 60, LONG)).id()).toBe('t-1');
  });

  test('a wait ends with null when its time is up, and with the reason when it is aborted', async () => {
    const { tasks } = await emptyList(kind);
    const began = performance.now();
    expect(await tasks.claim('w', 60, { waitSeconds: 0.1 })).toBeNull();
    expect(performance.now() - began).toBeGreaterThanOrEqual(100);

    const signal = AbortSignal.timeout(50);
    await expect(tasks.claim('w', 60, { waitSeconds: Infinity, signal })).rejects.toMatchObject({
      name: 'TimeoutError',
    });
    await tasks.add('a');
    await expect(tasks.claim('w', 60, { signal })).rejects.toBe(signal.reason);
    expect(await tasks.pending()).toBe(1);
  });
});

test.each(SHARED_KINDS)('a claim that waits in another process keeps it alive, and is woken, on %s', async (kind) => {
  const { tasks, location, database } = await emptyList(kind);
  const className = { files: 'File', logs: 'File', redis: 'Redis' }[kind] ?? 'Database';
  const waiter = startNode(
    `const tasks = new harness.StoreTaskSource(new harness.${className}SessionStore(...input), 'jobs');
     const claim = tasks.claim('w', 60, { waitSeconds: Infinity });
     await tasks.claim('w', 60, { waitSeconds: 0.05 });
     console.log('waiting');
     console.log((await claim).instruction());`,
    [location, database?.options ?? {}],
  );
  await waiter.line();
  await tasks.add('wake up');
  expect(await waiter.exited).toMatchObject({ code: 0, lines: ['waiting', 'wake up'], stderr: '' });
});
