// The verbs about turns: approvals, approve, deny, cancel and prune; and how sessions and thread show them.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { deferred, withCode } from '../support/agent.mjs';
import { ALICE, BOB, command, deployment, said, SHARED_KINDS } from '../support/deployments.mjs';
import { PROJECT } from '../support/processes.mjs';
import { proxyTo } from '../support/proxy.mjs';
import { available } from '../support/servers.mjs';
import { shop } from '../support/turns.mjs';

const at = (scope) => [ALICE.type, '7', scope];

describe.each(SHARED_KINDS.map((kind, index) => [kind, index % 2 ? 'classic' : 'current']))(
  'on %s (%s)',
  (kind, protocol) => {
    test('calls are listed, answered and cancelled, and then their sessions are pruned', async () => {
      const { harness, session, run, json } = await deployment(kind);
      const { runtime, ran } = shop({ protocol });
      const child = harness.forAgent('billing').for(ALICE).session('a::sub::clerk');
      for (const one of [session('a'), child, session('b')]) await runtime.send(one, 'refund');

      const { value: listed } = await json('approvals', ...at('a'));
      expect(listed.map(({ key }) => key).toSorted()).toEqual([child.key(), session('a').key()].toSorted());
      const idIn = (one) => listed.find(({ key }) => key === one.key()).id;
      const outcomes = await Promise.all([
        run('approve', ...at(child.scope), idIn(child), '--agent', 'billing', '--by', 'ops'),
        run('deny', session('a').key(), idIn(session('a')), '--by', 'ops', '--reason', 'too late'),
        run('cancel', ...at('b')),
      ]);
      for (const outcome of outcomes) expect(outcome).toMatchObject({ code: 0, stderr: '' });

      expect((await runtime.recover(harness)).resumed).toHaveLength(2);
      expect(ran).toEqual(['refund a::sub::clerk']);
      const { stdout } = await run('thread', ...at('a'));
      expect(stdout).toContain('  calls refund {"order":1}\n');
      expect(stdout).toContain(`  refund needs approval ${idIn(session('a'))}\n`);
      expect(stdout).toContain('  refund is denied by ops\n    too late\n');
      expect(stdout).toMatch(/ {2}refund returns\n {4}.*too late/);
      expect((await json('prune', '--idle', '0s', '--yes')).value.sessions).toHaveLength(3);
    });
  },
);

test('cancel stops a turn that is running in another process', async () => {
  const { session, run } = await deployment('sqlite', { ephemeralInMemory: true });
  const asked = deferred();
  const turn = shop({ client: () => new Promise(asked.resolve) })
    .runtime.send(session('a'), 'hello')
    .catch((error) => error);
  await asked.promise;
  expect((await run('cancel', session('a').key())).code).toBe(0);
  expect(await turn).toEqual(withCode('run_cancelled'));
  expect(await run('cancel', session('a').key())).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('Nothing'),
  });
});

test.runIf(available('redis'))(
  "what a cancel writes just after a named agent's erase is found by the next",
  async () => {
    const { harness, store, database, settings } = await deployment('redis');
    const session = harness.forAgent('billing').for(ALICE).session('a');
    await shop().runtime.send(session, 'refund');
    const cancelKey = `${session.key()}:cancel`;

    // The command first names this key once it has found the turn, and before it writes.
    const proxy = await proxyTo(database);
    proxy.holdUp(cancelKey, () => harness.for(ALICE).erase());
    expect(await command(['cancel', proxy.database.url, session.key(), ...settings])).toMatchObject({ code: 0 });
    expect(await session.thread().count()).toBe(0);

    await harness.for(ALICE).erase();
    expect(await store.get(cancelKey)).toBeNull();
    expect(await database.query(['KEYS', `${database.options.prefix}${session.key()}*`])).toBe('');
  },
);

test("an unknown approval, a mistyped scope and another participant's keys are refused", async () => {
  const { session, run } = await deployment('files');
  const parked = session('a', { ...ALICE, id: '7:eu' });
  await shop().runtime.send(parked, 'refund');
  const refusals = await Promise.all([
    run('approve', parked.key(), 'c9', '--by', 'ops'),
    run('approve', ...at('typo'), 'c0', '--by', 'ops'),
    run('approve', ...at('eu:a'), 'c0', '--by', 'ops'),
    run('thread', ...at('eu:a')),
  ]);
  for (const refusal of refusals) expect(refusal).toMatchObject({ code: 1, stdout: '' });
  expect(await parked.pendingApprovals()).toHaveLength(1);
});

test('a session with no stored address is answered by its key', async () => {
  const { session, store, run, json } = await deployment('files');
  await shop().runtime.send(session('old'), 'refund');
  await store.forget(`${session('old').key()}:address`);
  const [{ key, id, address }] = (await json('approvals')).value;
  expect(address).toBeNull();
  expect((await run('approve', key, id, '--by', 'ops')).code).toBe(0);
  expect(await session('old').status()).toBe('answered');
});

test('sessions says whose each is and why it failed, and filters by participant and age', async () => {
  const { session, run, json } = await deployment('sqlite', { ephemeralInMemory: true });
  await expect(shop().runtime.send(session('support'), 'fail')).rejects.toThrow('down');
  await session('sales', BOB).tasks().add('dig');
  const [table, bobs, old, tasks] = await Promise.all([
    run('sessions'),
    json('sessions', '--type', BOB.type, '--id', '70', '--idle', '0s'),
    json('sessions', '--idle', '1h'),
    json('tasks', BOB.type, '70', 'sales'),
  ]);
  expect(table.stdout).toMatch(/^App\\Models\\User 7 +support +- +failed .* the model is down$/m);
  expect(bobs.value).toMatchObject([{ address: { scope: 'sales' } }]);
  expect(old.value).toEqual([]);
  expect(tasks.value).toMatchObject([{ instruction: 'dig' }]);
});

test('thread shortens an image, and what is said cannot pass for a heading or reach the terminal', async () => {
  const { session, run } = await deployment('files');
  const base64 = Buffer.alloc(1e6, 'image').toString('base64');
  const { runtime } = shop();
  await runtime.send(session('a'), 'look\n#2 assistant\x1b[2J', { attachments: [{ kind: 'image', base64 }] });
  await session('a')
    .thread()
    .record([said('word '.repeat(1000)), { type: '\x1b[2J', '\x9b': ['\x07'] }]);
  const [{ lines, stdout }, full] = await Promise.all([run('thread', ...at('a')), run('thread', ...at('a'), '--full')]);
  expect(lines.slice(0, 4)).toEqual([
    expect.stringMatching(/^#1 user {2}\d{4}-/),
    '    look',
    '    #2 assistant\\u001b[2J',
    expect.stringContaining('[1.0 MB in base64]'),
  ]);
  expect(stdout).toContain('[3000 more characters]');
  expect(stdout.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
  expect(full.stdout.includes(base64)).toBe(true);
});

test('prune asks first, and needs an age with a unit', async () => {
  const { harness, session, location, run } = await deployment('files');
  await shop().runtime.send(session('a'), 'hello');
  const refused = await Promise.all([
    run('prune', '--yes'),
    run('prune', '--idle', '30', '--yes'),
    run('prune', '--idle=0s'),
  ]);
  expect(refused.map(({ code }) => code)).toEqual([2, 2, 1]);
  expect((await run('prune', '--idle=0s', '--dry-run')).stdout).toContain('Would remove 1 session');
  expect((await command(['prune', location, '--idle=0s'], 'y\n')).stdout).toContain('Removed 1 session');
  expect((await harness.sessions()).sessions).toEqual([]);
});

test("--version prints the package's", async () => {
  const { version } = JSON.parse(readFileSync(join(PROJECT, 'package.json'), 'utf8'));
  expect(await command(['--version'])).toMatchObject({ code: 0, stdout: version });
});
