// A Laravel app adds jobs through the composer package, and Node workers run them.
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, describe, expect, test } from 'vitest';
import { start } from '../../support/processes.mjs';
import { eventually, gate, reaches, working } from '../../support/queues.mjs';
import { SQL_KINDS } from '../../support/servers.mjs';
import { deploy, needLaravel } from './deployment.mjs';

beforeEach(needLaravel);

describe.each(SQL_KINDS)('on %s', (kind) => {
  async function app() {
    const { php, harness } = await deploy(kind, { migration: null, prefix: 'app_', timezone: 'Asia/Tokyo' });
    const queue = harness.queue('mail');
    await harness.queue('other').add('This makes the tables.');
    return { queue, jobs: (...command) => php.ask('jobs', ...command) };
  }

  test('PHP adds jobs with their options, and reads what became of them', async () => {
    const { queue, jobs } = await app();
    const payload = { text: `é😀 '"\\ ? \0`, list: [1.5, null] };
    const added = await jobs('add', { payload });
    expect(added).toEqual({ id: added.id, state: 'todo', payload, attempt: 0, result: null, error: null });
    expect(await queue.find(added.id)).toEqual(added);
    await jobs('addMany', [
      { payload: 'fails', id: 'é😀', attempts: 2, backoffSeconds: 0, priority: -1 },
      { payload: 'urgent', priority: 5 },
      { payload: 'later', delaySeconds: 600 },
      { payload: 'later', delaySeconds: 600, group: 'g' },
      { payload: 'soon', delaySeconds: 0.05, priority: -2 },
    ]);
    const order = [];
    working(queue, async (job) => {
      order.push(job.payload);
      if (job.payload === 'fails') throw new Error('no 😀');
      return job.id === added.id ? jobs('find', job.id) : null;
    });
    await reaches(queue, { todo: 2, done: 3, failed: 1 });
    expect(order).toEqual(['urgent', payload, 'fails', 'fails', 'soon']);

    const done = { ...added, state: 'done', attempt: 1, result: { ...added, state: 'claimed', attempt: 1 } };
    expect(await jobs('find', added.id)).toEqual(done);
    expect(await jobs('add', { payload: 'again', id: added.id })).toEqual(done);
    expect(await jobs('find', 'é😀')).toMatchObject({ state: 'failed', attempt: 2, error: 'no 😀' });
    expect(await jobs('find', 'none')).toBeNull();
  });

  test("a job exists only if the app's transaction commits, and bad input adds nothing", async () => {
    const { queue, jobs } = await app();
    for (const end of ['rollBack', 'commit']) {
      await jobs('begin');
      await jobs('add', { payload: end, id: end });
      for (const bad of [{ id: '' }, { group: 'a\0' }, { attempts: 0 }, { delaySeconds: -1 }]) {
        const refused = jobs('addMany', [{ payload: 1 }, { payload: 2, ...bad }]);
        await expect(refused).rejects.toThrow(Object.keys(bad)[0]);
      }
      expect(await queue.find(end)).toBeNull();
      await jobs(end);
    }
    expect((await queue.list()).jobs).toMatchObject([{ id: 'commit' }]);
  });

  // On SQLite an open transaction keeps every other writer out, so this cannot arise.
  test.skipIf(kind === 'sqlite')(
    "an open transaction holds up no worker, and its job still follows its group's head",
    async () => {
      const { queue, jobs } = await app();
      const [first, last] = [gate(), gate()];
      const order = [];
      const handler = ({ id }) => (order.push(id), { first: first.opened, overtaker: last.opened })[id];
      await queue.add(0, { id: 'first', group: 'g' });
      working(queue, handler, { concurrency: 4 });

      // The head finishes while the next job of its group is still uncommitted.
      await jobs('begin');
      await jobs('add', { payload: 0, id: 'second', group: 'g' });
      first.open();
      await reaches(queue, { done: 1 });
      await jobs('commit');
      await reaches(queue, { done: 2 });

      // A later job becomes the head while an earlier one is uncommitted.
      await jobs('begin');
      await jobs('add', { payload: 0, id: 'overtaken', group: 'g' });
      await queue.add(0, { id: 'overtaker', group: 'g' });
      await eventually(() => expect(order).toContain('overtaker'));
      await jobs('commit');
      await sleep(1200);
      await reaches(queue, { todo: 1, claimed: 1, done: 2 });
      last.open();
      await reaches(queue, { done: 4 });
      expect(order).toEqual(['first', 'second', 'overtaker', 'overtaken']);
    },
  );

  test('PHP and Node add to one group by turns while a worker drains it', async () => {
    const { queue, jobs } = await app();
    const order = [];
    working(queue, ({ payload }) => void order.push(payload), { concurrency: 4 });
    for (let payload = 0; payload < 40; payload += 1) {
      await (payload % 3 ? jobs('add', { payload, group: 'g' }) : queue.add(payload, { group: 'g' }));
    }
    await reaches(queue, { done: 40 });
    expect(order).toEqual([...Array(40).keys()]);
  });
});

test('in the example, a job that runs twice takes one turn', async () => {
  const { code, lines, stderr } = await start(process.execPath, ['examples/queue/main.mjs']).exited;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(lines.filter((line) => line.includes('the model is asked'))).toHaveLength(3);
  expect(lines.filter((line) => line.startsWith('question-'))).toEqual([
    'question-1 is done at attempt 2: Here is the answer to your question number 1.',
    'question-2 is done at attempt 1: Here is the answer to your question number 1.',
    'question-3 is done at attempt 1: Here is the answer to your question number 2.',
  ]);
});
