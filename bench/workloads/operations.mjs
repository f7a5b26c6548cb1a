// What an operator does. No peer has these, so each is measured alone.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { hear, startChild } from '../support/children.mjs';
import { readLast } from './common.mjs';
import { listOf, message, SMALL_VALUE, tasksPayload } from '../support/fixtures.mjs';
import { SQLITE, SYNCED, threadStores } from '../support/stores.mjs';
import { grouped } from '../support/table.mjs';

const COMMAND = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));
const SEEDER = fileURLToPath(new URL('../probes/seed-sessions.mjs', import.meta.url));
const LOCAL = { ...SYNCED, ...SQLITE };

const isSqlite = ({ options }) => options.kind === 'sqlite';

const participant = ({ api, store }, id) =>
  new api.PrismHarness({ drivers: { default: () => store } }).for({ type: 'User', id });

/** One session for each participant, with its state, four messages of 1 KB and three tasks. */
async function seedSessions(trial, count) {
  const { api, directory } = trial;
  const store = isSqlite(trial) ? trial.store : new api.FileSessionStore(directory, { sync: false });
  const state = { ...SMALL_VALUE, run: { id: 'run-1', status: 'completed' } };
  const messages = listOf(4, (index) => message(index + 1));
  const seed = async (id) => {
    const session = participant({ api, store }, id).session('support');
    await store.put(`${session.key()}:ephemeral`, state);
    await store.put(`${session.key()}:tasks`, tasksPayload(3));
    await session.thread().record(messages, 'run-1');
  };
  for (let first = 0; first < count; first += 50) await Promise.all(listOf(50, (index) => seed(first + index)));
}

function onTasks(name, steps, step, verify) {
  return {
    name: `${name}, 1,000 tasks`,
    variants: LOCAL,
    steps,
    async prepare({ api, store, check }) {
      await store.put('key', tasksPayload(1000, { done: 400 }));
      const tasks = new api.StoreTaskSource(store, 'key');
      check(verify);
      return () => step(tasks);
    },
  };
}

const wakeUp = {
  name: 'add, until a claim in another process wakes',
  variants: LOCAL,
  steps: 20,
  async prepare(trial) {
    const tasks = new trial.api.StoreTaskSource(trial.store, 'key');
    const waiter = startChild(trial, 'waiting-worker.mjs');
    await hear(waiter);
    // Uneven pauses, so that the adds fall all over the waiter's cycle of looks.
    let round = 0;
    trial.beforeStep(() => new Promise((resolve) => setTimeout(resolve, 25 + ((round++ * 7) % 20))));
    trial.check(([claimed, added]) => assert.equal(claimed, added.id()));
    return () => Promise.all([hear(waiter), tasks.add('wake up')]);
  },
};

const scopes = {
  name: 'scopes, among 1,000 sessions',
  variants: LOCAL,
  steps: 5,
  async prepare(trial) {
    await seedSessions(trial, 1000);
    trial.check((found) => assert.deepEqual(found, ['support']));
    return () => participant(trial, 7).scopes();
  },
};

const erase = {
  name: 'erase, among 1,000 sessions',
  variants: LOCAL,
  steps: 5,
  async prepare(trial) {
    await seedSessions(trial, 1000);
    trial.check(({ keys }) => assert.equal(keys.length, 4));
    let id = 0;
    return () => participant(trial, id++).erase();
  },
};

/** `read` gives a page of `length` items. A store this large is seeded by SQL, so only SQLite is measured. */
const page = (name, length, read) => (count) => ({
  name: `${name}, among ${grouped(count)} sessions`,
  variants: SQLITE,
  steps: 5,
  async prepare({ api, store, directory, check }) {
    await store.get('creates the tables');
    await promisify(execFile)(process.execPath, [SEEDER, join(directory, 'harness.sqlite'), String(count)]);
    const harness = new api.PrismHarness({ drivers: { default: () => store } });
    check((items) => assert.equal(items.length, length));
    return () => read(harness);
  },
});

const firstPage = page('a page of 100', 100, async (harness) => (await harness.sessions()).sessions);
const inbox = page('all 50 approvals', 50, async (harness) => (await harness.pendingApprovals()).approvals);

/** `run` gets the trial, the number of sessions, and a way to start the command on their store. */
const command = (verb, run) => (count) => ({
  name: `prism-harness ${verb}, ${grouped(count)} sessions`,
  variants: LOCAL,
  steps: 1,
  warmUp: false,
  async prepare(trial) {
    await seedSessions(trial, count);
    const location = isSqlite(trial) ? `sqlite:${join(trial.directory, 'harness.sqlite')}` : trial.directory;
    const start = (...more) =>
      promisify(execFile)(process.execPath, [COMMAND, verb, location, ...more], { maxBuffer: 1 << 24 });
    return run(trial, count, start);
  },
});

const sessions = command('sessions', ({ check }, count, start) => {
  check(({ stdout }) => assert.equal(stdout.match(/ idle /g).length, count));
  return start;
});

const copyToSqlite = command('copy', ({ api, directory, check, defer }, count, start) => {
  const target = `sqlite:${join(directory, 'copy', 'harness.sqlite')}`;
  const store = new api.DatabaseSessionStore(target);
  defer(() => store.close());
  check(async () =>
    assert.equal(
      await participant({ api, store }, count - 1)
        .session('support')
        .thread()
        .count(),
      4,
    ),
  );
  return () => start(target, '--type', 'User');
});

export const operationWorkloads = [
  readLast(20, 10_000, 50, threadStores()),
  onTasks(
    'counts',
    100,
    (tasks) => tasks.counts(),
    ({ todo }) => assert.equal(todo, 600),
  ),
  onTasks(
    'list',
    20,
    (tasks) => tasks.list(),
    (listed) => assert.equal(listed.length, 1000),
  ),
  wakeUp,
  scopes,
  erase,
  ...[1000, 100_000].map(firstPage),
  ...[1000, 100_000].map(inbox),
  ...[1000, 10_000].map(sessions),
  ...[1000, 10_000].map(copyToSqlite),
].map((workload) => ({ ...workload, alone: true }));
