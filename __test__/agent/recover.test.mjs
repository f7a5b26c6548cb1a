// runtime.recover, after workers that were killed or drained.
import { RunBudget, RunContext, subagentFromConfig, SubagentRunner } from 'prism-harness-native';
import { describe, expect, onTestFinished, test } from 'vitest';
import { call, calling, contextOf, deferred, saying, withCode } from '../support/agent.mjs';
import { ALICE, BOT, deployment, harnessOn, SHARED_KINDS, withBots } from '../support/deployments.mjs';
import { kill, runTogether, startNode } from '../support/processes.mjs';
import { DurableMemoryStore } from '../support/stores.mjs';
import { approveAll, oneOfEachStatus, shop, SHOP_MODES } from '../support/turns.mjs';

const scopesIn = (results) => results.map(({ session }) => session.scope).toSorted();
const NOTHING = { resumed: [], failed: [] };

/** A worker whose ephemeral slot dies with it. Its `client` and `handle` are given as source. */
function startWorker({ directory, database }, protocol, { client, handle }, main) {
  return startNode(
    `const { database, directory, protocol } = input;
     const Server = database?.url.startsWith('redis') ? harness.RedisSessionStore : harness.DatabaseSessionStore;
     const store = database ? new Server(database.url, database.options) : new harness.FileSessionStore(directory);
     const drivers = { memory: () => new harness.MemorySessionStore(), store: () => store };
     const app = new harness.PrismHarness({ drivers, stores: { ephemeral: 'memory', durable: 'store' } });
     const hang = () => new Promise(() => (console.log('hanging'), setInterval(() => {}, 1000)));
     const tools = new harness.ToolRegistry();
     for (const name of ['lookup', 'refund']) {
       for (const registry of [tools, tools.forAgent('billing')]) registry.register({ name, handle: ${handle} }, 'app');
     }
     const modes = new harness.ModeRegistry(input.modes);
     const runtime = new harness.AgentRuntime({ client: ${client}, modes, tools, protocol, lockTtlSeconds: 1 });
     const user = app.for(input.who);
     ${main}`,
    { directory, database, protocol, who: ALICE, modes: SHOP_MODES },
  );
}

describe.each(SHARED_KINDS.map((kind, index) => [kind, index % 2 ? 'current' : 'classic']))(
  'on %s (%s)',
  (kind, protocol) => {
    test('two processes finish the turns of a killed one, and run each approved call once', async () => {
      const deployed = await deployment(kind, { ephemeralInMemory: true });
      const { harness, session } = deployed;
      const answered = ['a0', 'a1', 'a2', 'a3', 'a4'];
      for (const scope of [...answered, 'in-tool']) {
        await shop({ protocol }).runtime.send(session(scope), 'refund');
        await approveAll(session(scope));
      }
      const victim = startWorker(
        deployed,
        protocol,
        // The model is asked while the prompt is being stored, and a read waits for that.
        { client: '(_, { session }) => session.thread().count().then(hang)', handle: 'hang' },
        `runtime.resume(user.session('in-tool'));
       runtime.send(user.session('in-model'), 'hello');
       runtime.send(app.forAgent('billing').for(input.who).session('named'), 'hello');`,
      );
      for (let turn = 0; turn < 3; turn += 1) await victim.line();
      await kill(victim);
      const working = async () => (await harness.sessions({ status: 'working' })).sessions;
      await expect.poll(working, { timeout: 20_000, interval: 200 }).toEqual([]);

      const recoverer = () =>
        startWorker(
          deployed,
          protocol,
          {
            client: `async (_, { session }) => (console.log('asked', session.scope), { text: 'done', finishReason: 'stop' })`,
            handle: `(_, { session }) => (console.log('ran', session.scope), 'ok')`,
          },
          `console.log('ready');
         for await (const _ of process.stdin);
         const { resumed, failed } = await runtime.recover(app, { concurrency: 2 });
         for (const { session } of resumed) console.log('resumed', session.scope);
         for (const { error } of failed) console.error(error);
         await store.close();`,
        );
      const lines = await runTogether([recoverer(), recoverer()]);
      const all = [...answered, 'in-model', 'in-tool', 'named'];
      expect(lines.toSorted()).toEqual([
        ...all.map((scope) => `asked ${scope}`),
        ...answered.map((scope) => `ran ${scope}`),
        ...all.map((scope) => `resumed ${scope}`),
      ]);
      expect(await shop({ protocol }).runtime.recover(harness)).toEqual(NOTHING);
    });

    test('turns that are running, waiting, cancelled, failed or spent are left, by a process that saw none', async () => {
      const { store, session } = await deployment(kind, { ephemeralInMemory: true });
      const finish = await oneOfEachStatus(session, protocol);
      const { runtime, ran } = shop({ protocol });
      await runtime.send(session('cancelled'), 'refund');
      await approveAll(session('cancelled'));
      await session('cancelled').cancel();
      await runtime.send(session('spent'), 'lookup', { context: RunContext.root('root', new RunBudget(1)) });

      const { resumed, failed } = await runtime.recover(harnessOn(store, new DurableMemoryStore()));
      await finish();
      expect([scopesIn(resumed), failed]).toEqual([['abandoned', 'answered'], []]);
      expect(ran).toEqual(['lookup spent', 'refund answered']);
    });
  },
);

async function answeredSessions(scopes) {
  const deployed = await deployment('sqlite', { ephemeralInMemory: true });
  for (const scope of scopes) {
    await shop().runtime.send(deployed.session(scope), 'refund');
    await approveAll(deployed.session(scope));
  }
  return deployed;
}

test('a drained turn is finished by another runtime', async () => {
  const { harness, session } = await deployment('sqlite');
  const asked = deferred();
  const { runtime } = shop({ client: () => new Promise(asked.resolve) });
  const turn = runtime.send(session('a'), 'hello').catch((error) => error);
  await asked.promise;
  await runtime.drain({ timeoutSeconds: 0 });
  expect(await turn).toEqual(withCode('runtime_draining'));
  await expect(runtime.recover(harness)).rejects.toEqual(withCode('runtime_draining'));
  expect((await shop().runtime.recover(harness)).resumed).toMatchObject([{ response: { text: 'done' } }]);
});

test.for([
  { isCancelled: false, rootId: 'report-1' },
  { isCancelled: true },
  { isCancelled: true, rootId: 'report-1' },
])('a subagent is recovered unless its parent was cancelled: %j', async ({ isCancelled, rootId }) => {
  const { harness, session } = await deployment('sqlite');
  const asked = deferred();
  const client = (_, { session: { scope } }) =>
    scope === 'a' ? calling(call('c1', 'clerk', { task: 'file it' })) : new Promise(asked.resolve);
  const { runtime, tools } = shop({ client });
  const clerk = subagentFromConfig('clerk', { mode: 'open' });
  const handle = ({ task }, { session: parent, runId }) =>
    new SubagentRunner(harness, runtime).run(clerk, parent, contextOf(9), rootId ?? runId, task);
  tools.register({ name: 'clerk', handle });
  await session('a').usingMode('open');
  const context = rootId && RunContext.root(rootId, new RunBudget(9));
  const turn = runtime.send(session('a'), 'hello', { context }).catch(() => {});
  await asked.promise;
  await Promise.all([runtime.drain({ timeoutSeconds: 0 }), turn]);
  const child = session('a::sub::clerk');
  await expect.poll(() => child.status(), { timeout: 30_000 }).toBe('abandoned');
  if (isCancelled) await session('a').cancel();

  const { resumed, failed } = await shop().runtime.recover(harness);
  expect([scopesIn(resumed), failed]).toEqual([isCancelled ? [] : ['a', child.scope], []]);
  expect(await child.status()).toBe('idle');
});

test('a failure is reported, stops no other turn, and is not tried again', async () => {
  const { store, session } = await answeredSessions(['a', 'b', 'c']);
  await shop().runtime.send(session('bot', BOT), 'refund');
  await approveAll(session('bot', BOT));
  const down = new Error('down');
  const client = async (_, context) => (context.session.scope === 'a' ? Promise.reject(down) : saying('done'));

  const { resumed, failed } = await shop({ client }).runtime.recover(harnessOn(store, new DurableMemoryStore()), {
    concurrency: 1,
  });
  expect(scopesIn(resumed)).toEqual(['b', 'c']);
  expect(failed).toMatchObject([
    { key: session('a').key(), error: down },
    { session: null, error: { message: expect.stringContaining('no actor adapter') } },
  ]);
  const again = await shop().runtime.recover(harnessOn(store, new DurableMemoryStore(), withBots()));
  expect(scopesIn(again.resumed)).toEqual(['bot']);
});

test('no more turns run at once than concurrency allows, and a drain starts no more', async () => {
  const { harness } = await answeredSessions(['a', 'b', 'c', 'd']);
  const [twoAsked, answer] = [deferred(), deferred()];
  onTestFinished(() => answer.resolve(saying('done')));
  let asked = 0;
  const { runtime } = shop({ client: () => (++asked === 2 && twoAsked.resolve(), answer.promise) });
  const recovering = runtime.recover(harness, { concurrency: 2 });
  await twoAsked.promise;
  const drained = runtime.drain();
  answer.resolve(saying('done'));
  await drained;
  expect(scopesIn((await recovering).resumed)).toEqual(['a', 'b']);
  await expect(shop().runtime.recover(harness, { concurrency: 0 })).rejects.toThrow('concurrency');
});
