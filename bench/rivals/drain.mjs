// The job that every task queue is given.
import assert from 'node:assert/strict';

export const TASKS = 1000;
export const WORKERS = 32;

export function assertEachRanOnce(ids, storedAsDone) {
  assert.deepEqual([ids.length, new Set(ids).size, storedAsDone], [TASKS, TASKS, TASKS]);
}

/** For queues that announce each completion: `finished` resolves at the last one. */
export function countCompletions() {
  let [left, finish] = [TASKS];
  const finished = new Promise((resolve) => (finish = resolve));
  return { finished, onCompleted: () => --left === 0 && finish() };
}
