// The contract of a SessionStore, as cases for any test runner. It loads nothing else of this package.
import assert from 'node:assert/strict';
import { setImmediate as yieldToLoop, setTimeout as sleep } from 'node:timers/promises';
import type { AppendLogStore, SessionStore } from './session-store.js';

export interface ConformanceCase<Store = SessionStore> {
  readonly name: string;
  /** Give it an empty store. Rejects if the store breaks the rule that `name` states. */
  readonly run: (store: Store) => Promise<void>;
}

const LOCKED = { code: 'session_locked' };

/** Generous, since a store may keep whole seconds and a test machine may be busy. */
const EXPIRY_PATIENCE_MS = 30_000;

/** Enters and leaves the lock, if that is possible within the wait. */
function enterAndLeave(store: SessionStore, key: string, waitSeconds: number): Promise<string> {
  return store.withLock(key, () => 'entered', 10, waitSeconds);
}

/** Runs `action` outside the callback that holds the lock, as another caller would. */
async function whileHeld(store: SessionStore, key: string, action: () => Promise<void>): Promise<void> {
  let leave!: () => void;
  const left = new Promise<void>((resolve) => (leave = resolve));
  let finished!: Promise<void>;
  await new Promise<void>((entered, failed) => {
    const stay = (): Promise<void> => {
      entered();
      return left;
    };
    finished = store.withLock(key, stay, 60);
    finished.catch(failed);
  });
  try {
    await action();
  } finally {
    leave();
    await finished;
  }
}

const CASES: Record<string, ConformanceCase['run']> = {
  async 'durability is "durable" or "volatile"'(store) {
    assert.match(store.durability(), /^(durable|volatile)$/);
  },

  async 'an unknown key reads as null and may be forgotten'(store) {
    assert.equal(await store.get('shelf'), null);
    assert.equal(await store.forget('shelf'), undefined);
  },

  async 'put replaces the whole value'(store) {
    await store.put('shelf', { jars: 3, labels: ['plum'] });
    assert.deepEqual(await store.get('shelf'), { jars: 3, labels: ['plum'] });
    assert.equal(await store.put('shelf', { tins: 1 }), undefined);
    assert.deepEqual(await store.get('shelf'), { tins: 1 });
  },

  async 'every kind of JSON value comes back as it was'(store) {
    const value = { map: {}, list: [], none: null, no: false, sum: 0.1 + 0.2, digits: '007', text: '"\\\n é 漢 🦀' };
    await store.put('shelf', value);
    assert.deepEqual(await store.get('shelf'), value);
  },

  async 'forget removes one key only'(store) {
    await store.put('shelf', { jars: 3 });
    await store.put('cellar', { jars: 9 });
    await store.forget('shelf');
    assert.deepEqual([await store.get('shelf'), await store.get('cellar')], [null, { jars: 9 }]);
  },

  async 'keys that differ slightly are different keys'(store) {
    const keys = ['shelf', 'Shelf', 'shelf ', 'a/../shelf', 'étagère', 'etagere', '棚', '🦀', '🦞', '__proto__'];
    for (const key of keys) await store.put(key, { key });
    for (const key of keys) assert.deepEqual(await store.get(key), { key });
  },

  async 'neither the object put nor the object got is the stored one'(store) {
    const given = { labels: ['plum'] };
    await store.put('shelf', given);
    given.labels.push('fig');
    ((await store.get('shelf')) as typeof given).labels.push('pear');
    assert.deepEqual(await store.get('shelf'), { labels: ['plum'] });
  },

  async 'a ttl of 0 or less is expired at once, and hides the older value'(store) {
    for (const ttl of [0, -5, -1e12]) {
      await store.put('shelf', { jars: 1 });
      await store.put('shelf', { jars: 2 }, ttl);
      assert.equal(await store.get('shelf'), null, `a value outlived a ttl of ${ttl}`);
    }
  },

  async 'a value lasts for its ttl, and a put without one keeps it for good'(store) {
    await store.put('kept', { jars: 1 }, 0.05);
    await store.put('kept', { jars: 2 });
    await store.put('long', { jars: 3 }, 3600);
    await store.put('short', { jars: 4 }, 0.05);
    const giveUpAt = performance.now() + EXPIRY_PATIENCE_MS;
    while ((await store.get('short')) !== null) {
      assert.ok(performance.now() < giveUpAt, 'a value outlived its ttl');
      await sleep(25);
    }
    assert.deepEqual([await store.get('kept'), await store.get('long')], [{ jars: 2 }, { jars: 3 }]);
  },

  async 'withLock returns what a plain or an async callback does'(store) {
    const token = Symbol('not JSON');
    assert.equal(await store.withLock('shelf', () => token), token);
    assert.equal(await store.withLock('shelf', async () => token), token);
  },

  async 'a callback that throws runs once, unlocks, and rejects with the very value thrown'(store) {
    // A store that retries on these codes must tell its own failures from the callback's.
    const ioErrors = ['EEXIST', 'EPERM', 'EACCES', 'EBUSY'].map((code) => Object.assign(new Error(code), { code }));
    for (const thrown of [new RangeError('spilt'), 'a string', undefined, ...ioErrors]) {
      let runs = 0;
      const fail = (): never => {
        runs += 1;
        throw thrown;
      };
      for (const callback of [fail, async () => fail()]) {
        await assert.rejects(store.withLock('shelf', callback), (error) => error === thrown);
      }
      assert.equal(runs, 2);
      assert.equal(await enterAndLeave(store, 'shelf', 0), 'entered');
    }
  },

  async 'callers of one key run one at a time'(store) {
    const steps: string[] = [];
    const visit = async (): Promise<void> => {
      steps.push('in');
      await yieldToLoop();
      steps.push('out');
    };
    await Promise.all(Array.from({ length: 16 }, () => store.withLock('shelf', visit, 60, 50)));
    assert.equal(steps.join(' '), Array(16).fill('in out').join(' '));
  },

  async 'a held lock delays neither other keys nor get, put and forget'(store) {
    await whileHeld(store, 'shelf', async () => {
      assert.equal(await enterAndLeave(store, 'cellar', 0), 'entered');
      await store.put('shelf', { jars: 1 });
      assert.deepEqual(await store.get('shelf'), { jars: 1 });
      await store.forget('shelf');
      assert.equal(await store.get('shelf'), null);
    });
  },

  async 'a wait that runs out ends in session_locked, and the callback never runs'(store) {
    let ran = false;
    const enter = (): void => {
      ran = true;
    };
    await whileHeld(store, 'shelf', async () => {
      for (const wait of [0, 0.02]) await assert.rejects(store.withLock('shelf', enter, 10, wait), LOCKED);
    });
    await enterAndLeave(store, 'shelf', 5);
    assert.equal(ran, false);
  },

  async 'a lock is not re-entrant'(store) {
    const again = (): Promise<string> => enterAndLeave(store, 'shelf', 0.02);
    await assert.rejects(store.withLock('shelf', again), LOCKED);
  },

  async 'a waiter that gives up does not let the next caller in beside the holder'(store) {
    await whileHeld(store, 'shelf', async () => {
      await assert.rejects(enterAndLeave(store, 'shelf', 0.02), LOCKED);
      await assert.rejects(enterAndLeave(store, 'shelf', 0.02), LOCKED);
    });
    assert.equal(await enterAndLeave(store, 'shelf', 0.02), 'entered');
  },
};

/** What sessions, threads and task lists rely on. The cases run in one process. */
export const storeConformance: readonly ConformanceCase[] = Object.entries(CASES).map(([name, run]) => ({ name, run }));

type LogCase = ConformanceCase<SessionStore & AppendLogStore>;

const LOG_CASES: Record<string, LogCase['run']> = {
  async 'a key with no log reads as null, even if it has a value'(store) {
    await store.put('shelf', { jars: 3 });
    assert.deepEqual([await store.readLog('shelf'), await store.logLength('shelf')], [null, null]);
  },

  async 'appendLog adds to one log, in order, and leaves the value alone'(store) {
    await store.put('shelf', { jars: 3 });
    await store.withLock('shelf', () => store.appendLog('shelf', [{ jar: 'plum' }, { jar: '"\\\n é 🦀' }]));
    await store.withLock('shelf', () => store.appendLog('shelf', [{ jar: null }]));
    assert.deepEqual(await store.readLog('shelf'), [{ jar: 'plum' }, { jar: '"\\\n é 🦀' }, { jar: null }]);
    assert.equal(await store.logLength('shelf'), 3);
    assert.deepEqual([await store.get('shelf'), await store.readLog('cellar')], [{ jars: 3 }, null]);
  },

  async 'neither the entries appended nor those read are the stored ones'(store) {
    const given = { labels: ['plum'] };
    await store.withLock('shelf', () => store.appendLog('shelf', [given]));
    given.labels.push('fig');
    ((await store.readLog('shelf')) as [typeof given])[0].labels.push('pear');
    assert.deepEqual(await store.readLog('shelf'), [{ labels: ['plum'] }]);
  },

  async 'clearLog leaves an empty log, whether or not there was one'(store) {
    await store.withLock('shelf', () => store.appendLog('shelf', [{ jar: 'plum' }]));
    for (const key of ['shelf', 'cellar']) {
      await store.withLock(key, () => store.clearLog(key));
      assert.deepEqual([await store.readLog(key), await store.logLength(key)], [[], 0]);
    }
  },
};

/** What threads rely on besides, if the store has the four log methods. */
export const appendLogConformance: readonly LogCase[] = Object.entries(LOG_CASES).map(([name, run]) => ({ name, run }));
