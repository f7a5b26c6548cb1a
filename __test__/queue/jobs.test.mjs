// A queue within one process, on every store.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import {
  allJobs,
  eventually,
  freshPlace,
  gate,
  harnessOver,
  numbered,
  QUEUE_KINDS,
  queueAt,
  reaches,
  storeAt,
  working,
} from '../support/queues.mjs';
import { rejectsWith, throwsWith } from '../support/refusals.mjs';
import { CountingFileStore, DurableMemoryStore, userWrittenStore } from '../support/stores.mjs';
import { scratchDirectory } from '../support/scratch.mjs';

const fail = (message) => {
  throw new Error(message);
};

describe.each(QUEUE_KINDS)('a queue on %s', (kind) => {
  const fresh = async () => queueAt(await freshPlace(kind));

  test('is empty before its first job', async () => {
    const queue = await fresh();
    expect(await queue.counts()).toEqual({ todo: 0, claimed: 0, done: 0, failed: 0 });
    expect([await queue.find('a'), await queue.retry('a'), await queue.cancel('a')]).toEqual([null, false, false]);
    expect([await queue.list(), await queue.addMany([])]).toEqual([{ jobs: [], cursor: null }, []]);
  });

  test('runs a job and stores its result', async () => {
    const queue = await fresh();
    const added = await queue.add({ to: 'ada' });
    const job = { id: added.id, payload: { to: 'ada' }, result: null, error: null };
    expect(added).toEqual({ ...job, state: 'todo', attempt: 0 });
    const seen = [];
    working(queue, async (given) => {
      seen.push(given, await queue.find(given.id));
      return { sent: true };
    });
    await reaches(queue, { done: 1 });
    const running = { ...job, state: 'claimed', attempt: 1 };
    expect(seen).toEqual([running, running]);
    expect(await queue.find(added.id)).toEqual({ ...job, state: 'done', attempt: 1, result: { sent: true } });
  });

  test('keeps any text as it is, and tells apart names that a collation would not', async () => {
    const store = storeAt(await freshPlace(kind));
    const texts = ['a', 'A', 'a ', 'á', 'NULL', `'; -- "\\{,}?$1\`%_`, '😀'.repeat(100), 'a:b\n\u0001'];
    for (const name of texts.slice(0, 3)) await harnessOver(store).queue(name).add(name, { id: 'same' });
    const queue = harnessOver(store).queue(texts[5]);
    await queue.addMany(texts.map((text) => ({ payload: [text, '\0'], id: text, group: text })));
    working(queue, ({ payload }) => payload, { concurrency: 4 });
    await reaches(queue, { done: texts.length });
    for (const text of texts) expect((await queue.find(text)).result).toEqual([text, '\0']);
    expect((await harnessOver(store).queue('A').find('same')).payload).toBe('A');
  });

  test('gives the first job when an id is added again', async () => {
    const queue = await fresh();
    const racing = await Promise.all([1, 2, 3].map((payload) => queue.add(payload, { id: 'x' })));
    expect(racing.map(({ payload }) => payload)).toEqual([1, 1, 1]);
    working(queue, () => 'sent');
    await reaches(queue, { done: 1 });
    const again = await queue.addMany(['x', 'y', 'y'].map((id, payload) => ({ id, payload, delaySeconds: 600 })));
    expect(again).toMatchObject([{ state: 'done', result: 'sent' }, { payload: 1 }, { payload: 1 }]);
    await reaches(queue, { todo: 1, done: 1 });
  });

  test('runs by priority and then in the order of the calls', async () => {
    const queue = await fresh();
    await Promise.all([0, -1, 5, 0, 5, 0].map((priority, index) => queue.add(index, { priority })));
    const order = [];
    working(queue, ({ payload }) => void order.push(payload));
    await reaches(queue, { done: 6 });
    expect(order).toEqual([2, 4, 0, 3, 5, 1]);
  });

  test('lets an urgent job overtake deep into a backlog, and runs every job once', async () => {
    const queue = await fresh();
    await queue.addMany(numbered(2100));
    const order = [];
    const handler = async ({ payload }) => {
      order.push(payload);
      if (payload === 1200) await queue.add('urgent', { priority: 1 }).then(() => order.push('added'));
    };
    working(queue, handler, { concurrency: 50 });
    await reaches(queue, { done: 2101 });
    expect(order.indexOf('urgent') - order.indexOf('added')).toBeLessThanOrEqual(101);
    expect(order.filter(Number.isInteger)).toEqual(numbered(2100).map(({ payload }) => payload));
  });

  test('runs every job once, and each group in order, with hundreds in flight', async () => {
    const queue = await fresh();
    await queue.addMany(numbered(900).map(({ payload }) => ({ payload, group: `g${payload % 300}` })));
    const order = [];
    working(queue, ({ payload }) => void order.push(payload), { concurrency: 300, prefetch: 50 });
    await reaches(queue, { done: 900 });
    expect(order).toHaveLength(900);
    expect(order.filter((payload, at) => payload >= 300 && order.indexOf(payload - 300) > at)).toEqual([]);
  });

  test('holds a delayed job back, and with it the rest of its group', async () => {
    const queue = await fresh();
    const began = performance.now();
    await queue.addMany([
      { payload: 'late', delaySeconds: 0.4 },
      { payload: 'never', delaySeconds: 3600 },
      { payload: 'head', group: 'g', delaySeconds: 0.4 },
      { payload: 'tail', group: 'g' },
    ]);
    const waited = {};
    working(queue, ({ payload }) => void (waited[payload] = performance.now() - began));
    await reaches(queue, { todo: 1, done: 3 });
    expect(Math.min(waited.late, waited.head)).toBeGreaterThan(398);
    expect(waited.tail).toBeGreaterThan(waited.head);
  });

  test('backs off between attempts, stores the last error, and can retry', async () => {
    const queue = await fresh();
    const { id } = await queue.add(null, { backoffSeconds: 0.1 });
    const starts = [];
    working(queue, ({ attempt }) => (starts.push(performance.now()) > 3 ? attempt : fail(`no\0 ${attempt}`)));
    await reaches(queue, { failed: 1 });
    expect(await queue.find(id)).toMatchObject({ attempt: 3, error: 'no\ufffd 3', result: null });
    expect(starts[1] - starts[0]).toBeGreaterThan(98);
    expect(starts[2] - starts[1]).toBeGreaterThan(198);

    expect(await queue.retry(id)).toBe(true);
    await reaches(queue, { done: 1 });
    expect(await queue.find(id)).toMatchObject({ attempt: 1, error: null, result: 1 });
    expect([await queue.retry(id), await queue.cancel(id)]).toEqual([false, false]);
  });

  test('keeps a group in order through failures, a cancellation and a retry', async () => {
    const queue = await fresh();
    const options = { group: 'g', attempts: 2, backoffSeconds: 0.02 };
    await queue.addMany(
      ['a', 'b', 'c', 'd', 'e'].map((id, index) => ({ id, payload: id, priority: index, ...options })),
    );
    expect([await queue.cancel('a'), await queue.cancel('d')]).toEqual([true, true]);
    const order = [];
    const handler = async ({ id }) => {
      order.push(id);
      if (id === 'c') await queue.retry('a');
      await sleep(5);
      order.push(`/${id}`);
      if (id === 'b') fail('no');
    };
    working(queue, handler, { concurrency: 5, prefetch: 5 });
    await reaches(queue, { done: 3, failed: 2 });
    expect(order.join(' ')).toBe('b /b b /b c /c a /a e /e');
  });

  test('signals a cancelled job, and keeps its group waiting until its handler ends', async () => {
    const queue = await fresh();
    await queue.addMany(['a', 'b'].map((id) => ({ id, payload: id, group: 'g' })));
    const events = [];
    const handler = async ({ id }, { signal }) => {
      events.push(id);
      if (id === 'b') return;
      events.push(await queue.cancel(id));
      if (!signal.aborted) await once(signal, 'abort');
      await sleep(50);
      events.push(signal.reason.code);
      return 'ignored';
    };
    working(queue, handler, { concurrency: 2, leaseSeconds: 2 });
    await reaches(queue, { done: 1, failed: 1 });
    expect(events).toEqual(['a', true, 'job_cancelled', 'b']);
    expect(await queue.find('a')).toMatchObject({ result: null, attempt: 1, error: 'The job was cancelled.' });
  });

  test('fails a job that was cancelled just before its handler returned', async () => {
    const queue = await fresh();
    await queue.add(1);
    working(queue, ({ id }) => queue.cancel(id));
    await reaches(queue, { failed: 1 });
  });

  test('finishes what is running on stop, and gives back what was fetched ahead', async () => {
    const queue = await fresh();
    await queue.addMany(numbered(10));
    const { open, opened } = gate();
    let started = 0;
    const worker = queue.work(() => ((started += 1), opened), { concurrency: 2, prefetch: 5 });
    await reaches(queue, { todo: 3, claimed: 7 });
    await eventually(() => expect(started).toBe(2));
    const stopped = worker.stop();
    await reaches(queue, { todo: 8, claimed: 2 });
    open();
    await Promise.all([stopped, worker.stop()]);
    expect(await queue.counts()).toEqual({ todo: 8, claimed: 0, done: 2, failed: 0 });
    const left = await allJobs(queue, { state: 'todo' });
    expect(left.map(({ payload, attempt }) => [payload, attempt])).toEqual([2, 3, 4, 5, 6, 7, 8, 9].map((n) => [n, 0]));
  });

  test('removes finished jobs after keepSeconds', async () => {
    const harness = harnessOver(storeAt(await freshPlace(kind)));
    const check = async (keepSeconds) => {
      const queue = harness.queue(`keep ${keepSeconds}`);
      await queue.addMany([...numbered(2, { attempts: 1 }), ...numbered(2, { attempts: 1, group: 'g' })]);
      let calls = 0;
      working(queue, ({ payload }) => ((calls += 1), payload || fail('no')), { keepSeconds });
      await reaches(queue, keepSeconds > 1 ? { done: 2, failed: 2 } : {});
      expect(calls).toBe(4);
    };
    await Promise.all([0, 0.1, Infinity].map(check));
  });

  test('does not run a job again because its result cannot be stored as it is', async () => {
    const queue = await fresh();
    const deep = Array.from({ length: 600 }).reduce((inner) => [inner], 0);
    const results = { bigint: { n: 1n }, huge: 'x'.repeat(9 << 20), wide: 'é'.repeat(5 << 20), deep, half: '\ud800' };
    await queue.addMany(Object.keys(results).map((id) => ({ id, payload: id })));
    working(queue, ({ id }) => results[id]);
    await reaches(queue, { done: 2, failed: 3 });
    expect([(await queue.find('bigint')).result, (await queue.find('half')).result]).toEqual([{ n: 1 }, '\ufffd']);
    for (const job of await allJobs(queue, { state: 'failed' })) {
      expect(job).toMatchObject({ attempt: 1, error: expect.stringContaining('its result cannot be stored') });
    }
  });

  test('lists in pages', async () => {
    const queue = await fresh();
    const added = await queue.addMany([
      ...numbered(5),
      ...numbered(2, { delaySeconds: 600 }),
      ...numbered(3, { group: 'g', delaySeconds: 900 }),
    ]);
    await queue.cancel(added[0].id);
    const ids = async (options) => (await allJobs(queue, options)).map(({ id }) => id);
    const [cancelled, ...waiting] = added.map(({ id }) => id);
    expect(await ids({ limit: 2 })).toEqual([...waiting, cancelled]);
    expect(await ids({ limit: 4, state: 'todo' })).toEqual(waiting);
    expect(await queue.list({ limit: 1, state: 'failed' })).toMatchObject({ jobs: [{ id: cancelled }], cursor: null });
  });
});

describe('bad input', () => {
  const cycle = {};
  cycle.self = cycle;

  test.each([
    [{ payload: undefined }, 'payload'],
    [{ payload: 1n }, 'payload'],
    [{ payload: cycle }, 'payload'],
    [{ id: '' }, 'id must have 1 to 255'],
    [{ id: 7 }, 'id must be a string'],
    [{ id: 'a\0' }, 'NUL'],
    [{ group: '\ud800' }, 'surrogate'],
    [{ group: 'g'.repeat(256) }, 'group'],
    [{ delaySeconds: -1 }, 'delaySeconds'],
    [{ delaySeconds: NaN }, 'delaySeconds'],
    [{ priority: 0.5 }, 'priority'],
    [{ attempts: 0 }, 'attempts'],
    [{ backoffSeconds: '1' }, 'backoffSeconds'],
    [{ delay: 5 }, '[delay]'],
    [{ payload: 'x'.repeat(9 << 20) }, '8 MiB', 'limit_exceeded'],
  ])('in a job adds nothing (%#)', async (bad, cause, code = 'invalid_argument') => {
    const queue = queueAt(await freshPlace('sqlite'));
    const error = await rejectsWith(code, queue.addMany([{ payload: 1 }, { payload: 2, ...bad }]));
    expect(error.message).toContain(cause);
    await reaches(queue, {});
  });

  test('in any other call is named', async () => {
    const harness = harnessOver(storeAt(await freshPlace('sqlite')));
    for (const name of ['', 'q'.repeat(101), 'a\0', undefined])
      throwsWith('invalid_argument', () => harness.queue(name));
    const queue = harness.queue('mail');
    for (const options of [
      { concurrency: 0 },
      { leaseSeconds: 0 },
      { prefetch: -1 },
      { keepSeconds: -1 },
      { lease: 1 },
    ]) {
      expect(throwsWith('invalid_argument', () => queue.work(() => {}, options)).message).toContain(
        Object.keys(options)[0],
      );
    }
    throwsWith('invalid_argument', () => queue.work());
    for (const options of [{ state: 'waiting' }, { limit: 0 }, { cursor: 'x' }]) {
      expect((await rejectsWith('invalid_argument', queue.list(options))).message).toContain(Object.keys(options)[0]);
    }
    await rejectsWith('limit_exceeded', queue.addMany(numbered(100_001)));
  });
});

test('a subclass of a built-in store holds queues, and other stores say that they cannot', async () => {
  const store = new CountingFileStore(scratchDirectory());
  expect(await harnessOver(store).queue('mail').add(1)).toMatchObject({ state: 'todo' });
  await store.close();
  for (const other of [new DurableMemoryStore(), userWrittenStore()]) {
    throwsWith('store_cannot_queue', () => harnessOver(other).queue('mail'));
  }
});

test("a worker that is started inside a session's lock does not lend that lock to its handlers", async () => {
  const harness = harnessOver(storeAt(await freshPlace('files')));
  const [queue, session] = [harness.queue('mail'), harness.for({ type: 'User', id: 7 }).session()];
  await queue.add(1, { id: 'a', attempts: 1 });
  await session.lock(async () => {
    working(queue, () => session.lock(() => 'entered', 10, 0));
    await reaches(queue, { failed: 1 });
  });
  expect((await queue.find('a')).error).toContain('locked');
});
