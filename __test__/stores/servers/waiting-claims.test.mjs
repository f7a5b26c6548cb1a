// What a claim that waits on a task list costs, and what wakes it.
import { StoreTaskSource } from 'prism-harness-native';
import { expect, test } from 'vitest';
import { expectOneQueryASecondAtMost, proxyTo } from '../../support/proxy.mjs';
import { freshPlace, startWithQueue } from '../../support/queues.mjs';
import { ALL_KINDS, freshDatabase, NETWORK_KINDS, onEachAtOnce, openStore } from '../../support/servers.mjs';

const LONG = { waitSeconds: 50 };

test('it makes at most one query a second, and finds a task whose writer woke nobody, as PHP does not', () =>
  onEachAtOnce(NETWORK_KINDS, async (kind) => {
    // PostgreSQL's notifications reach a whole database, so in a shared one other tests would wake this one.
    const place = await freshDatabase(kind);
    const proxy = await proxyTo(place);
    const tasks = new StoreTaskSource(openStore(proxy.database), 'chores');
    await tasks.pending();
    const claim = tasks.claim('w', 60, LONG);
    await expectOneQueryASecondAtMost(proxy);

    await openStore(place).put('chores', { tasks: [{ id: 'quiet', instruction: 'dig', state: 'todo' }] });
    expect((await claim).id()).toBe('quiet');
  }));

test('a task from another process wakes it, where the store can', () =>
  onEachAtOnce(
    ALL_KINDS.filter((kind) => kind !== 'mariadb'),
    async (kind) => {
      const place = await freshPlace(kind);
      const tasks = new StoreTaskSource(openStore(place), 'chores');
      // Each is added once the last is claimed. A claim that only looked once a second would not get through.
      const source = `
        const tasks = new harness.StoreTaskSource(store, 'chores');
        for (let count = 0; count < 70; count += 1) {
          await tasks.add('dig');
          while ((await tasks.pending()) > 0) await sleep(5);
          await sleep(30);
        }`;
      const adder = startWithQueue(place, source);
      for (let count = 0; count < 70; count += 1) await tasks.claim('w', 600, LONG);
      expect(await adder.exited).toMatchObject({ code: 0 });
    },
  ));
