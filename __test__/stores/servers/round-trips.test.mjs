// The table in docs/stores.md.
import { PrismHarness } from 'prism-harness-native';
import { expect, test } from 'vitest';
import { freshDatabase, NETWORK_KINDS, openStore } from '../../support/servers.mjs';
import { proxyTo } from '../../support/proxy.mjs';
import { said, sessionOn, twoToolRuntime } from '../../support/server-sessions.mjs';

const ROUND_TRIPS = {
  get: { postgres: 1, mariadb: 1, redis: 1 },
  put: { postgres: 1, mariadb: 1, redis: 1 },
  forget: { postgres: 1, mariadb: 1, redis: 1 },
  withLock: { postgres: 2, mariadb: 3, redis: 2 },
  usingMode: { postgres: 2, mariadb: 2, redis: 2 },
  add: { postgres: 2, mariadb: 4, redis: 2 },
  claim: { postgres: 2, mariadb: 4, redis: 2 },
  release: { postgres: 2, mariadb: 4, redis: 2 },
  pending: { postgres: 1, mariadb: 1, redis: 1 },
  record: { postgres: 2, mariadb: 3, redis: 2 },
  recordInLock: { postgres: 2, mariadb: 3, redis: 2 },
  messages: { postgres: 1, mariadb: 1, redis: 1 },
};

/** The fewest of several runs, since a first use, a pause or a pipeline split in transit each add some. */
const RUNS = 20;

test.each(NETWORK_KINDS)('the round trips of each operation on %s', async (kind) => {
  const proxy = await proxyTo(await freshDatabase(kind));
  const store = openStore(proxy.database);
  const session = sessionOn(store);
  const [tasks, thread] = [session.tasks(), session.thread()];
  const fewest = {};
  async function count(name, operation) {
    const before = proxy.roundTrips;
    const result = await operation();
    fewest[name] = Math.min(fewest[name] ?? Infinity, proxy.roundTrips - before);
    return result;
  }

  for (let run = 0; run < RUNS; run += 1) {
    await count('put', () => store.put('shelf', { run }));
    await count('get', () => store.get('shelf'));
    await count('forget', () => store.forget('shelf'));
    await count('withLock', () => store.withLock('shelf', () => {}));
    await count('usingMode', () => session.usingMode(`mode ${run}`));
    await count('add', () => tasks.add('dig'));
    await count('pending', () => tasks.pending());
    const task = await count('claim', () => tasks.claim('ada'));
    await count('release', () => tasks.release(task, 'ada', 'done'));
    await count('record', () => thread.record([said('one'), said('two')]));
    await count('messages', () => thread.messages());
    await session.lock(() => count('recordInLock', () => thread.record([said('three')])));
  }
  expect(fewest).toEqual(Object.fromEntries(Object.entries(ROUND_TRIPS).map(([name, counts]) => [name, counts[kind]])));
});

test.each(NETWORK_KINDS)('the round trips that a named agent adds on %s', async (kind) => {
  const proxy = await proxyTo(await freshDatabase(kind));
  const store = openStore(proxy.database);
  const participant = { type: 'User', id: 7 };
  const harness = new PrismHarness({ drivers: { default: () => store } });
  const threeWrites = async (session) => {
    for (const text of ['one', 'two', 'three']) await session.thread().record([said(text)]);
  };
  const operations = {
    messages: (session) => session.thread().messages(),
    add: (session) => session.tasks().add('dig'),
    claim: (session) => session.tasks().claim('ada'),
    threeWritesInLock: (session) => session.lock(threeWrites),
  };
  async function fewest(agent, operation) {
    let least = Infinity;
    for (let run = 0; run < RUNS; run += 1) {
      const before = proxy.roundTrips;
      await operation(harness.forAgent(agent).for(participant).session());
      least = Math.min(least, proxy.roundTrips - before);
    }
    return least;
  }

  const added = {};
  for (const [name, operation] of Object.entries(operations)) {
    added[name] = (await fewest('support', operation)) - (await fewest(null, operation));
  }
  expect(added).toEqual({ messages: 0, add: 1, claim: 0, threeWritesInLock: 1 });
});

test.each(NETWORK_KINDS)('a turn of three model calls and two tools takes four round trips on %s', async (kind) => {
  const proxy = await proxyTo(await freshDatabase(kind));
  const [session, runtime] = [sessionOn(openStore(proxy.database)), twoToolRuntime()];
  let fewest = Infinity;
  for (let run = 0; run < RUNS; run += 1) {
    const before = proxy.roundTrips;
    await runtime.send(session, 'go');
    fewest = Math.min(fewest, proxy.roundTrips - before);
  }
  expect(fewest).toBe(4);
});
