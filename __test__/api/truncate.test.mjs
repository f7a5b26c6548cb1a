import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { FileSessionStore, Thread } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { ALICE, deployment, EVERY_KIND, filesHolding, harnessOn, said, SHARED_KINDS } from '../support/deployments.mjs';
import { scratchDirectory } from '../support/scratch.mjs';
import { STORES, userWrittenLogStore } from '../support/stores.mjs';

const lines = (...texts) => texts.map(said);
const threadOn = (store) => harnessOn(store).for(ALICE).session('support').thread();
const listed = async (thread) => (await thread.messages()).map(({ position, message }) => position + message.content);

describe.each(STORES)('$name', ({ open }) => {
  test('removes what follows a position, and the thread goes on from there', async () => {
    const thread = threadOn(await open());
    await thread.record(lines('a', 'b', 'c', 'd'), 'run-1');
    await thread.truncate({ after: 9 });
    expect(await thread.count()).toBe(4);

    await thread.truncate({ after: 2 });
    expect([await listed(thread), await thread.count()]).toEqual([['1a', '2b'], 2]);
    expect(await thread.recordIf('4:run-1', lines('stale'), 'run-1')).toBeNull();
    await thread.recordIf('2:run-1', lines('e'), 'run-2');
    expect(await listed(thread)).toEqual(['1a', '2b', '3e']);

    await thread.truncate({ after: 0 });
    expect([await listed(thread), await thread.count()]).toEqual([[], 0]);
    await thread.record(lines('f'));
    expect(await listed(thread)).toEqual(['1f']);
  });

  test('works on a thread of no session, and stores nothing for one that has not begun', async () => {
    const thread = new Thread(await open(), 'voyage');
    await thread.truncate({ after: 0 });
    expect(await thread.exists()).toBe(false);
    await thread.record(Array.from({ length: 100 }, () => said('x')));
    await thread.truncate({ after: 1 });
    expect(await listed(thread)).toEqual(['1x']);
  });

  test('appends that race it land wholly before it or wholly after', async () => {
    const thread = threadOn(await open());
    for (let round = 0; round < 8; round += 1) {
      await thread.clear();
      await thread.record(lines('a', 'b', 'c'), 'run-1');
      const append = async (delay) => {
        for (let reads = 0; reads < delay; reads += 1) await thread.count();
        await thread.record(lines('x', 'y'), `run-${delay + 2}`);
      };
      await Promise.all([thread.truncate({ after: 1 }), append(round % 4), append(4)]);
      expect(['1a', '1a2x3y', '1a2x3y4x5y']).toContain((await listed(thread)).join(''));
      expect(await thread.count()).toBe((await listed(thread)).length);
    }
  });

  test('a reader sees the old thread or the new', async () => {
    const thread = threadOn(await open());
    await thread.record(Array.from({ length: 400 }, () => said('x'.repeat(500))));
    const seen = new Set();
    const truncation = { isDone: false };
    const read = async () => {
      do seen.add((await thread.messages()).length);
      while (!truncation.isDone);
    };
    await Promise.all([read(), read(), thread.truncate({ after: 150 }).finally(() => (truncation.isDone = true))]);
    expect([...seen].filter((length) => length !== 400 && length !== 150)).toEqual([]);
  });
});

describe.each(EVERY_KIND)('on %s', (kind) => {
  test('a document with gaps is cut by position', async () => {
    const { store, session } = await deployment(kind);
    const entry = (position) => ({
      position,
      message: said('m'),
      run_id: 'r',
      recorded_at: '2026-01-01T00:00:00.000Z',
    });
    await store.put(`${session('support').key()}:thread`, { messages: [1, 2, 5, 6].map(entry) });
    const thread = session('support').thread();
    await thread.truncate({ after: 4 });
    await thread.record(lines('n'));
    expect(await listed(thread)).toEqual(['1m', '2m', '3n']);
  });
});

test.each(SHARED_KINDS)('works through a wrapper round %s', async (kind) => {
  const { store, session } = await deployment(kind);
  await session('support')
    .thread()
    .record(lines('a', 'b', 'c'));
  const methods = ['get', 'put', 'forget', 'withLock', 'durability'];
  const wrapper = Object.fromEntries(methods.map((name) => [name, (...args) => store[name](...args)]));
  await threadOn(wrapper).truncate({ after: 1 });
  expect(await listed(session('support').thread())).toEqual(['1a']);
});

test.each(['document', 'log'])(
  'on files as a %s, the text and another port’s note of the open step go',
  async (threads) => {
    const directory = scratchDirectory();
    const store = new FileSessionStore(directory, { threads });
    const entries = lines('kept', 'secret').map((message, index) => ({ position: index + 1, message }));
    await store.put('voyage', { messages: entries, harness_open_step: { v: 1, open: 2 } });
    const thread = new Thread(store, 'voyage');
    await thread.record(lines('secret'));
    await thread.truncate({ after: 1 });

    expect([filesHolding(directory, 'secret'), filesHolding(directory, 'harness_open_step')]).toEqual([[], []]);
    const indexes = readdirSync(directory).filter((name) => name.endsWith('.index.json'));
    const counts = indexes.map((name) => JSON.parse(readFileSync(join(directory, name), 'utf8')).count);
    expect(counts).toEqual(threads === 'log' ? [1] : []);
  },
);

test('logs of the user’s hold the old thread or the new, whichever write is the last', async () => {
  const outcomes = new Set();
  for (let allowed = 0; allowed <= 4; allowed += 1) {
    const store = userWrittenLogStore();
    const thread = new Thread(store, 'voyage');
    await thread.record(lines('a', 'b', 'c'));
    const dying = { ...store };
    let writes = 0;
    for (const name of ['put', 'forget', 'appendLog', 'clearLog']) {
      dying[name] = (...args) => (writes++ < allowed ? store[name](...args) : Promise.reject(new Error('killed')));
    }
    await new Thread(dying, 'voyage').truncate({ after: 2 }).catch(() => {});

    const left = await listed(thread);
    outcomes.add(left.join(''));
    expect(await thread.count()).toBe(left.length);
    await thread.record(lines('d'));
    expect(await listed(thread)).toEqual([...left, `${left.length + 1}d`]);
    await thread.clear();
    expect(await listed(thread)).toEqual([]);
  }
  expect([...outcomes]).toEqual(['1a2b3c', '1a2b']);
});

test('a subclass’s own log methods are used', async () => {
  class Logged extends FileSessionStore {
    appendLog(...args) {
      return super.appendLog(...args);
    }
  }
  const thread = threadOn(new Logged(scratchDirectory()));
  await thread.record(lines('a', 'b', 'c'));
  await thread.truncate({ after: 2 });
  expect(await listed(thread)).toEqual(['1a', '2b']);
});

test.each([undefined, 2, {}, { after: -1 }, { after: 1.5 }, { after: '1' }, { before: 1 }])(
  '%j is refused',
  async (bad) => {
    const thread = threadOn((await deployment('memory')).store);
    await thread.record(lines('a', 'b'));
    await expect(thread.truncate(bad)).rejects.toMatchObject({ code: 'invalid_argument' });
    expect(await thread.count()).toBe(2);
  },
);
