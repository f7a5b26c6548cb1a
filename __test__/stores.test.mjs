import { setImmediate as yieldToLoop } from 'node:timers/promises';
import { isDurable, isJsonObject, MemorySessionStore } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { holding } from './support/holding.mjs';
import { rejectsWith } from './support/refusals.mjs';
import { BUILT_IN_STORES } from './support/stores.mjs';

describe.each(BUILT_IN_STORES)('$name', ({ open }) => {
  test('declares itself durable', async () => {
    expect((await open()).durability()).toBe('durable');
  });

  test('an unknown key reads as null and may be forgotten', async () => {
    const store = await open();
    expect(await store.get('shelf')).toBeNull();
    expect(await store.forget('shelf')).toBeUndefined();
  });

  test('put replaces the whole value', async () => {
    const store = await open();
    await store.put('shelf', { jars: 3, labels: ['plum'] });
    expect(await store.get('shelf')).toEqual({ jars: 3, labels: ['plum'] });
    expect(await store.put('shelf', { tins: 1 })).toBeUndefined();
    expect(await store.get('shelf')).toEqual({ tins: 1 });
  });

  test('forget removes one key only', async () => {
    const store = await open();
    await store.put('shelf', { jars: 3 });
    await store.put('cellar', { jars: 9 });
    await store.forget('shelf');
    expect([await store.get('shelf'), await store.get('cellar')]).toEqual([null, { jars: 9 }]);
  });

  test('keys that differ slightly are different keys', async () => {
    const store = await open();
    const keys = ['shelf', 'Shelf', 'shelf ', 'a/../shelf', 'étagère', 'etagere', '棚', '__proto__'];
    for (const key of keys) await store.put(key, { key });
    for (const key of keys) expect(await store.get(key)).toEqual({ key });
  });

  test('neither the object put nor the object got is the stored one', async () => {
    const store = await open();
    const given = { labels: ['plum'] };
    await store.put('shelf', given);
    given.labels.push('fig');
    (await store.get('shelf')).labels.push('pear');
    expect(await store.get('shelf')).toEqual({ labels: ['plum'] });
  });

  test.each([0, -5, -1e12])('a ttl of %d is expired at once, and hides the older value', async (ttl) => {
    const store = await open();
    await store.put('shelf', { jars: 1 });
    await store.put('shelf', { jars: 2 }, ttl);
    expect(await store.get('shelf')).toBeNull();
  });

  test('a value lasts for its ttl, and a put without one keeps it for good', async () => {
    const store = await open();
    await store.put('kept', { jars: 1 }, 0.05);
    await store.put('kept', { jars: 2 });
    await store.put('long', { jars: 3 }, 3600);
    await store.put('short', { jars: 4 }, 0.05);
    await expect.poll(() => store.get('short'), { timeout: 30_000 }).toBeNull();
    expect([await store.get('kept'), await store.get('long')]).toEqual([{ jars: 2 }, { jars: 3 }]);
  });

  test('withLock returns what a plain or an async callback does', async () => {
    const store = await open();
    const token = Symbol('not JSON');
    expect(await store.withLock('shelf', () => token)).toBe(token);
    expect(await store.withLock('shelf', async () => token)).toBe(token);
  });

  test.each([new RangeError('spilt'), 'a string', undefined])('a callback that throws %s unlocks', async (thrown) => {
    const store = await open();
    const fail = () => {
      throw thrown;
    };
    await expect(store.withLock('shelf', fail)).rejects.toBe(thrown);
    await expect(store.withLock('shelf', async () => fail())).rejects.toBe(thrown);
    expect(await store.withLock('shelf', () => 'free', 10, 0)).toBe('free');
  });

  test('callers of one key run one at a time', async () => {
    const store = await open();
    const steps = [];
    const visit = async () => {
      steps.push('in');
      await yieldToLoop();
      steps.push('out');
    };
    await Promise.all(Array.from({ length: 16 }, () => store.withLock('shelf', visit, 60, 50)));
    expect(steps.join(' ')).toBe(Array(16).fill('in out').join(' '));
  });

  test('a held lock delays neither other keys nor get, put and forget', async () => {
    const store = await open();
    const leave = await holding((stay) => store.withLock('shelf', stay));
    expect(await store.withLock('cellar', () => 'free', 10, 0)).toBe('free');
    await store.put('shelf', { jars: 1 });
    expect(await store.get('shelf')).toEqual({ jars: 1 });
    await store.forget('shelf');
    expect(await store.get('shelf')).toBeNull();
    await leave();
  });

  test.each([0, 0.02])('a wait of %d s ends in session_locked, and the callback never runs', async (wait) => {
    const store = await open();
    let ran = false;
    const leave = await holding((stay) => store.withLock('shelf', stay));
    const waiter = store.withLock('shelf', () => (ran = true), 10, wait);
    expect((await rejectsWith('session_locked', waiter)).message).toContain('[shelf]');
    await leave();
    await store.withLock('shelf', () => {});
    expect(ran).toBe(false);
  });

  test('a lock is not re-entrant', async () => {
    const store = await open();
    const again = () => store.withLock('shelf', () => {}, 10, 0.02);
    await rejectsWith('session_locked', store.withLock('shelf', again));
  });

  test('a waiter that gives up does not let the next caller in beside the holder', async () => {
    const store = await open();
    const leave = await holding((stay) => store.withLock('shelf', stay));
    const knock = () => store.withLock('shelf', () => 'entered', 10, 0.02);
    await rejectsWith('session_locked', knock());
    await rejectsWith('session_locked', knock());
    await leave();
    expect(await knock()).toBe('entered');
  });

  test('a callback that throws a file-system error is not run again', async () => {
    const store = await open();
    for (const code of ['EEXIST', 'EPERM', 'EACCES', 'EBUSY']) {
      const error = Object.assign(new Error(code), { code });
      let runs = 0;
      await expect(store.withLock('shelf', () => ((runs += 1), Promise.reject(error)))).rejects.toBe(error);
      expect(runs).toBe(1);
    }
  });
});

describe('MemorySessionStore', () => {
  test('is volatile', () => {
    expect(new MemorySessionStore().durability()).toBe('volatile');
  });

  test('shares neither values nor locks between instances', async () => {
    const [one, other] = [new MemorySessionStore(), new MemorySessionStore()];
    await one.put('shelf', { jars: 1 });
    expect(await one.withLock('shelf', () => other.withLock('shelf', () => other.get('shelf'), 10, 0))).toBeNull();
  });

  test('grants a lock in call order', async () => {
    const store = new MemorySessionStore();
    const served = [];
    await Promise.all([...'vwxyz'].map((name) => store.withLock('shelf', () => served.push(name))));
    expect(served.join('')).toBe('vwxyz');
  });

  test('an endless wait does not overflow the timer', async () => {
    const store = new MemorySessionStore();
    const leave = await holding((stay) => store.withLock('shelf', stay));
    const patient = store.withLock('shelf', () => 'served', 10, Infinity);
    await rejectsWith(
      'session_locked',
      store.withLock('shelf', () => {}, 10, 0.02),
    );
    await leave();
    expect(await patient).toBe('served');
  });
});

test('isDurable accepts only "durable"', () => {
  expect(['durable', 'volatile', 'Durable', true, undefined].filter(isDurable)).toEqual(['durable']);
});

test('isJsonObject accepts every object but null and arrays', () => {
  const objects = [{}, Object.create(null), new Date(0)];
  expect([...objects, null, [], 'text', 1, undefined, () => {}].filter(isJsonObject)).toEqual(objects);
});
