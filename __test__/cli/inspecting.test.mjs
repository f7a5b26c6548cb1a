// The verbs that only read: sessions, thread, tasks and check.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AgentRuntime, DatabaseSessionStore, ModeRegistry, recordApproval, ToolRegistry } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { call, calling, deferred, MODES, saying } from '../support/agent.mjs';
import { holding } from '../support/holding.mjs';
import { startNode } from '../support/processes.mjs';
import { fileOf, scratchDirectory } from '../support/scratch.mjs';
import { SQL_KINDS } from '../support/servers.mjs';
import { ALICE, deployment, fill, harnessOn, said, SHARED_KINDS } from '../support/deployments.mjs';

async function send(session, client) {
  const tools = new ToolRegistry();
  for (const name of ['lookup', 'refund']) tools.register({ name, handle: () => 'ok' });
  await session.usingMode('shop');
  return new AgentRuntime({ client, modes: new ModeRegistry(MODES), tools }).send(session, 'hello');
}

const statusByScope = (sessions) =>
  Object.fromEntries(sessions.map(({ key, status }) => [key.split(':').at(-1), status]));

describe.each(SHARED_KINDS)('on %s', (kind) => {
  test.each([false, true])(
    'sessions tells how each run stands (ephemeral in memory: %s)',
    async (ephemeralInMemory) => {
      const { session, json } = await deployment(kind, { ephemeralInMemory });
      await send(session('finished'), async () => saying('bye'));
      await session('manual')
        .thread()
        .record([said('recorded outside any run')]);
      for (const scope of ['parked', 'approved']) await send(session(scope), async () => calling(call('c1', 'refund')));
      await recordApproval(session('approved'), 'c1', true);
      await session('crashed').beginRun('run-1', 'shop', 'p', 'm');
      await session('crashed')
        .thread()
        .record([said('hello')], 'run-1');
      await expect(send(session('threw'), () => Promise.reject(new Error('down')))).rejects.toThrow('down');
      const [asked, answer] = [deferred(), deferred()];
      const turn = send(session('busy'), () => (asked.resolve(), answer.promise));
      await asked.promise;
      // On a server the prompt is stored while the model is asked, and this read waits for it.
      await session('busy').thread().count();

      const { code, value } = await json('sessions');
      answer.resolve(saying('bye'));
      await turn;
      expect(code).toBe(0);
      expect(statusByScope(value)).toEqual({
        finished: 'idle',
        manual: 'idle',
        parked: 'waiting',
        approved: 'answered',
        crashed: 'abandoned',
        threw: 'failed',
        busy: 'working',
      });
    },
  );

  test('sessions, thread and tasks show what is stored, and check finds it sound', async () => {
    const { session, json } = await deployment(kind);
    const stored = await fill(session('a', { ...ALICE, id: '7:eu' }), 'text');
    await stored.tasks().add('second');
    await stored.tasks().claim('w');
    const key = stored.key();
    const [sessions, thread, tasks, check, mistyped] = await Promise.all([
      json('sessions'),
      json('thread', key, '--last', '1'),
      json('tasks', key, '--state', 'claimed'),
      json('check'),
      json('tasks', `${key}x`).catch((error) => error.message),
    ]);

    const counts = { todo: 1, claimed: 1, done: 0, failed: 0 };
    expect(sessions.value).toEqual([
      {
        key,
        address: { type: ALICE.type, id: '7:eu', scope: 'a' },
        status: 'idle',
        messages: 2,
        tasks: counts,
        lastActivity: expect.any(String),
      },
    ]);
    expect(thread.value).toMatchObject([{ position: 2, message: { content: 'about text' }, run_id: 'run-1' }]);
    expect(tasks.value).toMatchObject([{ id: 't-1', claimed_by: 'w' }]);
    expect(check).toEqual({ code: 0, value: { checked: 5, problems: 0, findings: [] } });
    expect(mistyped).toContain('exited with 1: prism-harness: nothing is stored');
  });
});

test('a run is working until its process is killed, and then abandoned with a stale lock', async () => {
  const { directory, json } = await deployment('files');
  const worker = startNode(
    `const drivers = { memory: () => new harness.MemorySessionStore(), files: () => new harness.FileSessionStore(input.directory) };
     const session = new harness.PrismHarness({ drivers, stores: { ephemeral: 'memory', durable: 'files' } }).for(input.who).session('a');
     const client = () => new Promise(() => (console.log('asked'), setInterval(() => {}, 1000)));
     await new harness.AgentRuntime({ client, modes: new harness.ModeRegistry(input.modes), tools: new harness.ToolRegistry() }).send(session, 'hi');`,
    { directory, who: ALICE, modes: MODES },
  );
  await worker.line();
  expect((await json('sessions', '--status', 'working')).value).toHaveLength(1);
  worker.child.kill('SIGKILL');
  await worker.exited;

  expect((await json('sessions', '--status', 'abandoned')).value).toHaveLength(1);
  expect(await json('check')).toMatchObject({ code: 1, value: { findings: [{ kind: 'staleLock', removed: false }] } });
  expect(await json('check', '--fix')).toMatchObject({ code: 0, value: { findings: [{ removed: true }] } });
  expect(readdirSync(directory).filter((name) => name.endsWith('.lock'))).toEqual([]);
});

test('a run that dies inside an approved call is abandoned, not answered', async () => {
  const { session, directory, json } = await deployment('files');
  await send(session('a'), async () => calling(call('c1', 'refund')));
  await recordApproval(session('a'), 'c1', true);
  const { signal } = await startNode(
    `const drivers = { default: () => new harness.FileSessionStore(input.directory) };
     const session = new harness.PrismHarness({ drivers }).for(input.who).session('a');
     const tools = new harness.ToolRegistry();
     for (const name of ['lookup', 'refund']) tools.register({ name, handle: () => process.kill(process.pid, 'SIGKILL') });
     await new harness.AgentRuntime({ client() {}, modes: new harness.ModeRegistry(input.modes), tools }).send(session, '');`,
    { directory, who: ALICE, modes: MODES },
  ).exited;
  expect(signal).toBe('SIGKILL');
  expect(statusByScope((await json('sessions')).value)).toEqual({ a: 'abandoned' });
});

test('--ephemeral finds the lock and the state in a second store', async () => {
  const [durable, ephemeral] = [await deployment('sqlite'), await deployment('files')];
  const session = harnessOn(durable.store, ephemeral.store).for(ALICE).session('a');
  await session.beginRun('run-1', 'shop', 'p', 'm');
  const leave = await holding((inside) => session.lock(inside));
  const { value } = await durable.json('sessions', '--ephemeral', ephemeral.location);
  await leave();
  expect(statusByScope(value)).toEqual({ a: 'working' });

  expect((await durable.run('erase', ALICE.type, '7', '--yes', '--ephemeral', ephemeral.location)).code).toBe(0);
  expect(readdirSync(ephemeral.directory)).toEqual([]);
});

test('--ephemeral-table and --ephemeral-prefix open the second store', async () => {
  const durable = await deployment('files');
  const url = `sqlite:${join(scratchDirectory(), 'app.db')}`;
  const ephemeral = new DatabaseSessionStore(url, { table: 'state', prefix: 'app_' });
  await harnessOn(durable.store, ephemeral).for(ALICE).session('a').beginRun('run-1', 'shop', 'p', 'm');
  await ephemeral.close();

  const { value } = await durable.json(
    'sessions',
    '--ephemeral',
    url,
    '--ephemeral-table=state',
    '--ephemeral-prefix=app_',
  );
  expect(statusByScope(value)).toEqual({ a: 'abandoned' });
});

test('tables line up, with wide characters too', async () => {
  const { session, run } = await deployment('files');
  for (const scope of ['a', 'longer', '注文']) await fill(session(scope), 'text');
  const { lines } = await run('sessions');
  expect(lines).toHaveLength(4);
  const columns = lines.map((line) => line.replace('注文', '....').search(/STATUS|idle/));
  expect(new Set(columns).size).toBe(1);
});

test('each of many sessions gets its own figures', async () => {
  const { session, json } = await deployment('files');
  const lengths = Array.from({ length: 150 }, (_, index) => 1 + (index % 7));
  await Promise.all(
    lengths.map((length, index) =>
      session(`s${100 + index}`)
        .thread()
        .record(Array(length).fill(said('x'))),
    ),
  );
  expect((await json('sessions')).value.map(({ messages }) => messages)).toEqual(lengths);
});

test('a bad file is named, hides no other, and survives --fix', async () => {
  const { session, directory, run, json } = await deployment('logs');
  for (const scope of ['bad', 'good', 'torn']) await fill(session(scope), 'text');
  const damaged = fileOf(directory, `${session('bad').key()}:tasks`);
  const log = fileOf(directory, `${session('torn').key()}:thread`, '.jsonl');
  const orphan = fileOf(directory, 'unknown', '.jsonl');
  writeFileSync(damaged, '{"key":');
  writeFileSync(log, `not an entry\n${readFileSync(log)}`);
  writeFileSync(orphan, '{}\n');

  const listed = await run('sessions', '--json');
  expect(listed.code).toBe(1);
  expect(statusByScope(JSON.parse(listed.stdout))).toEqual({ bad: 'damaged', good: 'idle', torn: 'damaged' });
  for (const file of [damaged, log, orphan]) expect(listed.stderr).toContain(file);

  const { code, value } = await json('check', '--fix');
  expect(code).toBe(1);
  expect(value.findings).toMatchObject([
    { kind: 'damaged', detail: expect.stringContaining(damaged) },
    { kind: 'damaged', detail: expect.stringContaining(log) },
    { kind: 'keyless', name: orphan },
  ]);
  expect([damaged, log, orphan].every(existsSync)).toBe(true);
});

test('--fix removes litter, and leaves a held lock and a draft that may be in use', async () => {
  const { session, store, directory, json } = await deployment('logs');
  await session('a')
    .thread()
    .record([said('text')]);
  rmSync(fileOf(directory, `${session('a').key()}:thread`, '.jsonl'));
  const [dead, live] = ['.json.1.0.native.tmp', `.json.${process.pid}.0.tmp`].map((end) => fileOf(directory, 'k', end));
  const leave = await holding((inside) => store.withLock('held', inside));
  for (const draft of [dead, live]) writeFileSync(draft, '{');

  const { code, value } = await json('check', '--fix');
  await leave();
  expect(code).toBe(0);
  expect(value.findings).toContainEqual(expect.objectContaining({ kind: 'index', removed: true }));
  expect([dead, live].filter(existsSync)).toEqual([live]);
});

test.each(['files', ...SQL_KINDS])('an expired value stays on %s until --fix is asked for', async (kind) => {
  const { store, json } = await deployment(kind);
  await store.put('expired', { a: 1 }, -5);
  await store.put('expiring', { a: 1 }, 600);
  expect(await json('check')).toMatchObject({
    code: 0,
    value: { findings: [{ kind: 'expiredValue', removed: false }] },
  });
  expect((await json('check', '--fix')).value.findings).toMatchObject([{ kind: 'expiredValue', removed: true }]);
  expect((await json('check')).value).toEqual({ checked: 1, problems: 0, findings: [] });
});
