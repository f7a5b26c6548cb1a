// Leases on the system clock, and holders that have to wait for their list.
import { setTimeout as sleep } from 'node:timers/promises';
import { HarnessError, RunBudget, RunLedger, StoreTaskSource } from 'prism-harness-native';
import { describe, expect, test, vi } from 'vitest';
import { holding } from '../support/holding.mjs';
import { rejectsWith } from '../support/refusals.mjs';
import { STORES, userWrittenStore } from '../support/stores.mjs';

const KEY = 'garden:tasks';
const DEFAULT_WAIT_MS = 5000;
const unlimited = () => [RunLedger.start('run'), new RunBudget(10)];

async function listOn(store, count, options) {
  const tasks = new StoreTaskSource(store, KEY, options);
  await tasks.addMany(Array(count).fill('dig'));
  return tasks;
}

// A store's copy of its server's clock runs slightly behind, but never behind the moment at which it was read. So a
// lower bound is taken before the store is first used: a later one could fall in a second that the copy has not reached.
describe.each(STORES)('on the $name', ({ open }) => {
  test('a claim is never shorter than asked', async () => {
    const store = await open();
    const askedAt = Date.now() / 1000;
    const tasks = await listOn(store, 1);
    const until = (await tasks.claim('ada', 1)).claimedUntil();
    expect(until).toBeGreaterThanOrEqual(askedAt + 1);
    expect(until).toBeLessThan(Date.now() / 1000 + 2.001);
  });

  test.each([1, 9])('an extension of %d s is never shorter than asked', async (seconds) => {
    const store = await open();
    const askedAt = Date.now() / 1000;
    const tasks = await listOn(store, 1);
    const task = await tasks.claim('ada');
    expect(await tasks.extendLease(task, 'ada', seconds, ...unlimited())).toBeGreaterThanOrEqual(askedAt + seconds);
  });

  test("an extension is not rounded up past the run's time", async () => {
    const tasks = await listOn(await open(), 1);
    const ledger = { exhaustion: () => null, remainingSeconds: () => 3 };
    const until = await tasks.extendLease(await tasks.claim('ada'), 'ada', 3, ledger, new RunBudget(10));
    expect(until).toBeLessThanOrEqual(Date.now() / 1000 + 3);
  });
});

// The stores share one test because each has to sit out the whole of the default wait.
test('on every store, a holder waits for a busy list for as long as its lease runs', async () => {
  const contend = async ({ name, store }) => {
    const tasks = await listOn(store, 3);
    const [finished, extended, lapsing] = [
      await tasks.claim('ada'),
      await tasks.claim('bo'),
      await tasks.claim('cy', 1),
    ];
    const leave = await holding((stay) => store.withLock(KEY, stay));
    const patient = Promise.allSettled([
      tasks.release(finished, 'ada', 'done'),
      tasks.extendLease(extended, 'bo', 900, ...unlimited()),
    ]);
    const refused = Promise.allSettled([
      tasks.release(lapsing, 'cy', 'done'),
      tasks.release(finished, 'a stranger', 'done'),
    ]);
    await Promise.all([refused, sleep(DEFAULT_WAIT_MS + 1000)]);
    await leave();
    const outcomes = [...(await patient), ...(await refused)].map(({ status, reason }) => reason?.code ?? status);
    expect.soft(outcomes, name).toEqual(['fulfilled', 'fulfilled', 'session_locked', 'session_locked']);
    expect.soft(await tasks.counts(), name).toEqual({ todo: 1, claimed: 1, done: 1, failed: 0 });
  };
  const opened = [];
  for (const { name, open } of STORES) opened.push({ name, store: await open() });
  await Promise.all(opened.map(contend));
});

test('a custom clock decides when a holder gives up, and a store that never waits does not block the process', async () => {
  const store = userWrittenStore();
  let now = 1000;
  const tasks = await listOn(store, 1, { now: () => now });
  const task = await tasks.claim('ada', 60);
  const withLock = vi.spyOn(store, 'withLock').mockRejectedValue(HarnessError.sessionLocked(KEY, 0));
  const refused = rejectsWith('session_locked', tasks.release(task, 'ada', 'done'));
  await vi.waitFor(() => expect(withLock.mock.calls.length).toBeGreaterThan(2), { timeout: 30_000 });
  now += 60;
  await refused;
});
