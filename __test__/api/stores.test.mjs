import { isDurable, isJsonObject, MemorySessionStore } from 'prism-harness-native';
import { storeConformance } from 'prism-harness-native/conformance';
import { describe, expect, test } from 'vitest';
import { holding } from '../support/holding.mjs';
import { startNode } from '../support/processes.mjs';
import { rejectsWith } from '../support/refusals.mjs';
import { BUILT_IN_STORES, STORES, userWrittenStore } from '../support/stores.mjs';

describe.each(STORES)('$name', ({ open }) => {
  test('declares itself durable', async () => {
    expect((await open()).durability()).toBe('durable');
  });

  for (const { name, run } of storeConformance) test(name, async () => run(await open()));
});

test.each(BUILT_IN_STORES)('$name names the key that it could not lock', async ({ open }) => {
  const store = await open();
  const again = () => store.withLock('shelf', () => {}, 10, 0);
  expect((await rejectsWith('session_locked', store.withLock('shelf', again))).message).toContain('[shelf]');
});

test.each(BUILT_IN_STORES)('$name says how far its locks and its contents reach', async ({ open, kind }) => {
  const store = await open();
  const local = store instanceof MemorySessionStore ? 'process' : 'host';
  const scope = kind === undefined || kind === 'sqlite' ? local : 'distributed';
  expect([store.lockScope(), store.sharingScope()]).toEqual([scope, scope]);
});

describe('the conformance suite', () => {
  const FLAWS = {
    'locks nothing': () => ({ withLock: async (_key, callback) => callback() }),
    'folds case': ({ get, put }) => ({
      get: (key) => get(key.toLowerCase()),
      put: (key, ...rest) => put(key.toLowerCase(), ...rest),
    }),
    'merges values': ({ get, put }) => ({
      put: async (key, value, ttl) => put(key, { ...(await get(key)), ...value }, ttl),
    }),
    'takes a ttl of 0 for none': ({ put }) => ({ put: (key, value, ttl) => put(key, value, ttl || null) }),
    'forgets nothing': () => ({ forget: async () => {} }),
  };

  test.each(Object.entries(FLAWS))('fails a store that %s', async (_, flaw) => {
    const runs = storeConformance.map(({ run }) => {
      const sound = userWrittenStore();
      return run({ ...sound, ...flaw(sound) });
    });
    await expect(Promise.all(runs)).rejects.toMatchObject({ code: 'ERR_ASSERTION' });
  });

  test('loads by require too, and never with the main entry', async () => {
    const { exited } = startNode(`
      const require = (await import('node:module')).createRequire(process.cwd() + '/');
      console.log(Object.keys(require.cache).some((path) => path.endsWith('conformance.js')));
      console.log(require('prism-harness-native/conformance').storeConformance.length);`);
    expect((await exited).lines).toEqual(['false', String(storeConformance.length)]);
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
