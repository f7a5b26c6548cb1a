import {
  asAgentTask,
  MemorySessionStore,
  RunBudget,
  RunLedger,
  StoredAgentTask,
  StoreTaskSource,
} from 'prism-harness-native';
import { describe, expect, test, vi } from 'vitest';
import { holding } from '../support/holding.mjs';
import { rejectsWith, throwsWith } from '../support/refusals.mjs';
import { DurableMemoryStore, STORES } from '../support/stores.mjs';

const KEY = 'garden:tasks';
const START = 1_900_000_000;
const ids = (tasks) => tasks.map((task) => task.id());
const named = (id) => asAgentTask({ id, instruction: '', state: 'claimed' });
const row = (id, fields) => ({
  claimed_by: null,
  claimed_until: null,
  id,
  instruction: 'dig',
  state: 'todo',
  ...fields,
});
const unlimited = () => [RunLedger.start('run'), new RunBudget(10)];
const withSecondsLeft = (seconds) => [{ exhaustion: () => null, remainingSeconds: () => seconds }, new RunBudget(10)];

test('a volatile store is refused by the constructor', () => {
  throwsWith('unsafe_state_configuration', () => new StoreTaskSource(new MemorySessionStore(), KEY));
  expect(new StoreTaskSource(new DurableMemoryStore(), KEY).durability()).toBe('durable');
});

test('addMany writes once, so a failing store keeps none of the batch', async () => {
  const store = new DurableMemoryStore();
  const tasks = new StoreTaskSource(store, KEY);
  const put = vi.spyOn(store, 'put');
  await tasks.addMany(['dig', 'sow', 'water']);
  expect(put).toHaveBeenCalledOnce();
  put.mockRejectedValueOnce(new Error('disk full'));
  await expect(tasks.addMany(['weed', 'prune'])).rejects.toThrow('disk full');
  expect(await tasks.pending()).toBe(3);
});

describe.each(STORES)('$name', ({ open }) => {
  async function list(instructions = [], clock = undefined) {
    const store = await open();
    const tasks = new StoreTaskSource(store, KEY, clock && { now: () => clock.now });
    await tasks.addMany(instructions);
    return { store, tasks };
  }

  /** One task, which ada holds for 60 s on a clock that the test moves. */
  async function claimed() {
    const clock = { now: START };
    const opened = await list(['dig'], clock);
    return { ...opened, clock, task: await opened.tasks.claim('ada', 60) };
  }

  describe('adding', () => {
    test('an empty list answers without storing anything', async () => {
      const { store, tasks } = await list();
      expect([await tasks.pending(), await tasks.find('t-1'), await tasks.claim('ada')]).toEqual([0, null, null]);
      expect(await tasks.addMany([])).toEqual([]);
      expect(await store.get(KEY)).toBeNull();
    });

    test('the list is an ordinary value of the store', async () => {
      const { store, tasks } = await list();
      const task = await tasks.add('dig');
      expect(task).toBeInstanceOf(StoredAgentTask);
      expect(task.toRecord()).toStrictEqual(row('t-1'));
      expect(await store.get(KEY)).toEqual({ tasks: [row('t-1')], next_id: 2 });
    });

    test('generated ids step over given ones', async () => {
      const { tasks } = await list();
      await tasks.add('dig', 't-2');
      await tasks.add('dig', 'bed');
      expect(ids(await tasks.addMany(['sow', 'water']))).toEqual(['t-1', 't-3']);
    });

    test('without a stored next_id, numbering goes on from the count', async () => {
      const { store, tasks } = await list();
      await store.put(KEY, { tasks: [row('a'), row('b')] });
      expect((await tasks.add('sow')).id()).toBe('t-3');
    });

    test('a blank or repeated id is refused', async () => {
      const { tasks } = await list(['dig']);
      await rejectsWith('task_identifier_blank', tasks.add('sow', ''));
      await rejectsWith('duplicate_task_id', tasks.add('sow', 't-1'));
      expect(await tasks.pending()).toBe(1);
    });

    test('concurrent batches do not interleave, and no reader sees part of one', async () => {
      const { tasks } = await list();
      const adding = Promise.all([1, 2, 3, 4].map(() => tasks.addMany(Array(10).fill('dig'))));
      for (let seen = 0; seen < 40; await new Promise(setImmediate))
        expect((seen = await tasks.pending()) % 10).toBe(0);
      for (const batch of await adding) {
        const numbers = ids(batch).map((id) => Number(id.slice(2)));
        expect(numbers).toEqual(numbers.map((_, index) => numbers[0] + index));
      }
    });
  });

  describe('claiming', () => {
    test('follows the order of adding, not of ids, and ends in null', async () => {
      const { tasks } = await list();
      for (const id of ['yew', 'ash', 'oak']) await tasks.add('plant', id);
      expect(ids([await tasks.claim('ada'), await tasks.claim('bo'), await tasks.claim('ada')])).toEqual([
        'yew',
        'ash',
        'oak',
      ]);
      expect([await tasks.claim('ada'), await tasks.pending()]).toEqual([null, 0]);
    });

    test('is stored before it returns, in whole seconds', async () => {
      const { store, tasks } = await list(['dig'], { now: START + 0.9 });
      const expected = row('t-1', { claimed_by: 'ada', claimed_until: START + 45, state: 'claimed' });
      expect((await tasks.claim('ada', 45)).toRecord()).toEqual(expected);
      expect((await store.get(KEY)).tasks).toEqual([expected]);
    });

    test('lasts five minutes of the system clock by default', async () => {
      // A store's copy of its server's clock runs slightly behind, so this is read before the copy is made.
      const before = Math.floor(Date.now() / 1000);
      const { tasks } = await list(['dig']);
      const until = (await tasks.claim('ada')).claimedUntil();
      expect(until).toBeGreaterThanOrEqual(before + 300);
      expect(until).toBeLessThanOrEqual(Date.now() / 1000 + 301);
    });

    test('gives each task to one of many concurrent callers', async () => {
      const { store } = await list(Array(8).fill('dig'));
      const claims = await Promise.all(
        [...'abcdefghijkl'].map((worker) => new StoreTaskSource(store, KEY).claim(worker)),
      );
      expect(ids(claims.filter(Boolean)).toSorted()).toEqual([1, 2, 3, 4, 5, 6, 7, 8].map((n) => `t-${n}`));
    });

    test('reads a custom clock once, after the lock is won', async () => {
      const { store } = await list(['dig']);
      const now = vi.fn(() => START);
      const leave = await holding((stay) => store.withLock(KEY, stay));
      const claiming = new StoreTaskSource(store, KEY, { now }).claim('ada', 5);
      await store.get(KEY);
      expect(now).not.toHaveBeenCalled();
      await leave();
      expect((await claiming).claimedUntil()).toBe(START + 5);
      expect(now).toHaveBeenCalledOnce();
    });

    test('takes only a whole positive lease', async () => {
      const { tasks } = await list(['dig']);
      for (const lease of [0, -30, 0.5, 12.5, NaN, Infinity, '30', 30n, true, null, [30], {}]) {
        await rejectsWith('task_lease_invalid', tasks.claim('ada', lease));
      }
      expect(await tasks.pending()).toBe(1);
    });

    test('refuses an empty worker id, and trims no other', async () => {
      const { tasks } = await list(Array(4).fill('dig'));
      await rejectsWith('task_identifier_blank', tasks.claim('', 0));
      for (const worker of [' ', '\n', '\u2003', ' ada ']) {
        const task = await tasks.claim(worker);
        expect(task.claimedBy()).toBe(worker);
        await rejectsWith('task_lease_not_held', tasks.release(task, 'ada', 'done'));
        await tasks.release(task, worker, 'done');
      }
    });
  });

  describe('expiry', () => {
    test('returns a task to todo at the very second, and reading that writes nothing', async () => {
      const { store, tasks, clock, task } = await claimed();
      clock.now += 59;
      expect([await tasks.pending(), await tasks.claim('bo')]).toEqual([0, null]);
      clock.now += 1;
      expect(await tasks.pending()).toBe(1);
      expect((await tasks.find('t-1')).toRecord()).toEqual(row('t-1'));
      expect((await store.get(KEY)).tasks).toEqual([task.toRecord()]);
    });

    test('keeps the task’s place in the list, and shuts the old holder out', async () => {
      const { tasks, clock, task } = await claimed();
      await tasks.add('sow');
      clock.now += 60;
      expect((await tasks.claim('bo')).id()).toBe('t-1');
      await rejectsWith('task_lease_not_held', tasks.release(task, 'ada', 'done'));
    });

    test('is saved by a refused release, unless the task is unknown', async () => {
      const { store, tasks, clock, task } = await claimed();
      clock.now += 60;
      await rejectsWith('task_not_found', tasks.release(named('t-9'), 'ada', 'done'));
      expect((await store.get(KEY)).tasks).toEqual([task.toRecord()]);
      await rejectsWith('task_lease_not_held', tasks.release(task, 'ada', 'done'));
      expect((await store.get(KEY)).tasks).toEqual([row('t-1')]);
    });

    test('is saved for every lapsed task by a claim', async () => {
      const { store, tasks } = await list();
      const lapsed = { state: 'claimed', claimed_by: 'ada', claimed_until: 1 };
      await store.put(KEY, { tasks: [row('a', lapsed), row('b', lapsed)] });
      await tasks.claim('bo');
      expect((await store.get(KEY)).tasks).toMatchObject([{ claimed_by: 'bo' }, row('b')]);
    });

    test.each([null, undefined, 'tomorrow'])('has happened to a claim whose expiry is %s', async (until) => {
      const { store, tasks } = await list();
      await store.put(KEY, { tasks: [row('a', { state: 'claimed', claimed_by: 'ada', claimed_until: until })] });
      expect([await tasks.pending(), (await tasks.find('a')).state()]).toEqual([1, 'todo']);
      expect((await tasks.claim('bo')).claimedBy()).toBe('bo');
    });
  });

  describe('releasing', () => {
    test.each(['done', 'failed'])('as %s is final', async (outcome) => {
      const { tasks, clock, task } = await claimed();
      expect(await tasks.release(task, 'ada', outcome)).toBeUndefined();
      clock.now += 86_400;
      expect((await tasks.find('t-1')).toRecord()).toEqual(row('t-1', { state: outcome }));
      expect([await tasks.pending(), await tasks.claim('bo')]).toEqual([0, null]);
      await rejectsWith('task_already_terminal', tasks.release(task, 'ada', 'done'));
      await rejectsWith('task_already_terminal', tasks.extendLease(task, 'ada', 5, ...unlimited()));
    });

    test('checks the outcome first, then the worker, and changes nothing', async () => {
      const { tasks, task } = await claimed();
      for (const outcome of ['todo', 'claimed', 'Done', 'done\n', '', null, undefined, 1, ['done']]) {
        await rejectsWith('task_outcome_invalid', tasks.release(task, '', outcome));
      }
      await rejectsWith('task_identifier_blank', tasks.release(task, '', 'done'));
      expect((await tasks.find('t-1')).toRecord()).toEqual(task.toRecord());
    });

    test('by another worker is refused without naming the holder', async () => {
      const { tasks, task } = await claimed();
      const { message } = await rejectsWith('task_lease_not_held', tasks.release(task, 'intruder', 'failed'));
      expect(message).toContain('intruder');
      expect(message).not.toContain('ada');
    });

    test('goes by the stored record, and uses only the id of its argument', async () => {
      const { tasks } = await claimed();
      await tasks.add('sow');
      await rejectsWith('task_lease_not_held', tasks.release(named('t-2'), 'ada', 'done'));
      await tasks.release({ id: () => 't-1' }, 'ada', 'done');
      expect((await tasks.find('t-1')).state()).toBe('done');
    });
  });

  describe('extending a lease', () => {
    test.each([
      ['what was asked when time is unlimited', 500, null, 500],
      ['what was asked when the run has longer', 500, 900, 500],
      ['no more than the run has left', 500, 90, 90],
      ['less than the old lease if that is what was asked', 5, null, 5],
    ])('grants %s', async (_, asked, left, granted) => {
      const { tasks, clock, task } = await claimed();
      clock.now += 10;
      expect(await tasks.extendLease(task, 'ada', asked, ...withSecondsLeft(left))).toBe(clock.now + granted);
      expect((await tasks.find('t-1')).claimedUntil()).toBe(clock.now + granted);
    });

    test('is bounded by a real ledger, on the system clock', async () => {
      const { tasks } = await list(['dig']);
      const task = await tasks.claim('ada');
      const ledger = new RunLedger('run', Date.now() - 1_000_000);
      const until = await tasks.extendLease(task, 'ada', 9000, ledger, new RunBudget(10, null, 2000));
      expect(until).toBeGreaterThan(task.claimedUntil());
      expect(until).toBeLessThanOrEqual(Date.now() / 1000 + 1000);
    });

    test.each([0, 0.4, -3, -Infinity])('with %d s left is refused, and keeps the lease', async (left) => {
      const { tasks, task } = await claimed();
      await rejectsWith('run_not_permitted', tasks.extendLease(task, 'ada', 30, ...withSecondsLeft(left)));
      expect((await tasks.find('t-1')).toRecord()).toEqual(task.toRecord());
    });

    test.each([
      ['frost warning', (ledger) => ledger.cancel('frost warning'), new RunBudget(10)],
      ['step budget', (ledger) => ledger.recordSteps(10), new RunBudget(10)],
      ['cost budget', (ledger) => ledger.recordCost(3), new RunBudget(10, 2)],
      ['time budget', () => {}, new RunBudget(10, null, 20)],
    ])('is refused with the reason: %s', async (reason, spend, budget) => {
      const { tasks, task } = await claimed();
      const ledger = new RunLedger('run', Date.now() - 30_000);
      spend(ledger);
      const { message } = await rejectsWith('run_not_permitted', tasks.extendLease(task, 'ada', 30, ledger, budget));
      expect(message).toContain(reason);
      expect((await tasks.find('t-1')).toRecord()).toEqual(task.toRecord());
    });

    test('is for the live holder only, and that is checked before the budget', async () => {
      const { tasks, clock, task } = await claimed();
      const extend = (which, worker, seconds = 30) => tasks.extendLease(which, worker, seconds, ...withSecondsLeft(0));
      await rejectsWith('task_identifier_blank', extend(task, '', 0));
      await rejectsWith('task_lease_invalid', extend(task, 'ada', 1.5));
      await rejectsWith('task_not_found', extend(named('t-9'), 'ada'));
      await rejectsWith('task_lease_not_held', extend(task, 'bo'));
      await rejectsWith('task_lease_not_held', extend(await tasks.add('sow'), 'ada'));
      clock.now += 60;
      await rejectsWith('task_lease_not_held', extend(task, 'ada'));
    });
  });

  describe('a list that something else wrote', () => {
    test('may lack "tasks", or repeat an id', async () => {
      const { store, tasks } = await list();
      await store.put(KEY, { next_id: 40 });
      expect((await tasks.add('dig')).id()).toBe('t-40');
      await store.put(KEY, { tasks: [row('a'), row('a', { instruction: 'sow' })] });
      expect([await tasks.pending(), (await tasks.find('a')).instruction()]).toEqual([2, 'dig']);
    });

    test.each([
      ['text in place of the list', 'dig'],
      ['an object in place of the list', { first: row('a') }],
      ['null in place of the list', null],
      ['an entry that is not an object', [row('a'), 7]],
      ['an entry with no id', [row('a'), row('')]],
      ['an entry with no instruction', [row('a', { instruction: 42 })]],
      ['an unknown state', [row('a', { state: 'paused' })]],
    ])('with %s is reported by every call, and never overwritten', async (_, damaged) => {
      const { store, tasks } = await list();
      await store.put(KEY, { tasks: damaged });
      const calls = [
        () => tasks.pending(),
        () => tasks.find('a'),
        () => tasks.add('sow'),
        () => tasks.addMany(['sow']),
        () => tasks.claim('ada'),
        () => tasks.release(named('a'), 'ada', 'done'),
        () => tasks.extendLease(named('a'), 'ada', 5, ...unlimited()),
      ];
      for (const call of calls) expect((await rejectsWith('unmappable_content', call())).message).toContain(KEY);
      expect(await store.get(KEY)).toEqual({ tasks: damaged });
    });
  });
});
