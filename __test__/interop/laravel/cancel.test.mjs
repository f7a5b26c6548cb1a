// A turn that runs in Node is cancelled from another process.
import { AgentRuntime, ModeRegistry, ToolRegistry } from 'prism-harness-native';
import { beforeEach, describe, expect, test } from 'vitest';
import { call, calling, deferred, MODES, saying, withCode } from '../../support/agent.mjs';
import { ALL_KINDS } from '../../support/servers.mjs';
import { deploy, needLaravel } from './deployment.mjs';

/** PHP cancels the run that the session's state names, if its id has this shape, by writing this value. */
async function cancelInPhp({ php }) {
  const { run } = await php.ask('get', 'ephemeral');
  expect(run).toMatchObject({ status: 'running', id: expect.stringMatching(/^run_[0-9a-f]{24}$/) });
  await php.ask('put', 'cancel', { runs: { [run.id]: '2027-01-02T10:00:00+00:00' } });
}

async function cancelInNode({ startWorker }) {
  expect(await startWorker('console.log(await session.cancel());').exited).toMatchObject({ lines: ['ok'] });
}

function runtimeWith(tool, handle) {
  const tools = new ToolRegistry().registerMany(['lookup', 'refund'].map((name) => ({ name, handle })));
  const client = async ({ messages }) => (messages.length === 1 ? calling(call('a', tool)) : saying('done'));
  return new AgentRuntime({ client, tools, modes: new ModeRegistry({ ...MODES, default: 'shop' }) });
}

beforeEach(needLaravel);

describe.each(ALL_KINDS)('%s', (kind) => {
  const deployed = () => deploy(kind, kind === 'redis' ? { store: 'redis' } : {});

  test.for([cancelInPhp, cancelInNode])('%o ends a turn whose tool hangs', async (cancel) => {
    const [app, entered] = [await deployed(), deferred()];
    const runtime = runtimeWith('lookup', () => (entered.resolve(), deferred().promise));
    const ended = runtime.send(app.session, 'go').catch((error) => error);
    await entered.promise;
    await cancel(app);
    expect(await ended).toEqual(withCode('run_cancelled'));
    expect((await app.php.ask('get', 'ephemeral')).run.status).toBe('cancelled');
  });

  test('PHP cancels a turn that Node parked', async () => {
    const app = await deployed();
    const runtime = runtimeWith('refund', () => {});
    await runtime.send(app.session, 'go');
    await cancelInPhp(app);
    expect([await app.session.pendingApprovals(), await runtime.resume(app.session)]).toEqual([[], null]);
  });
});

test('an idempotency key is refused by a table that cannot keep it', async () => {
  const { session } = await deploy('sqlite', { migration: 1, store: 'legacy' });
  const sent = runtimeWith('lookup', () => {}).send(session, 'go', { idempotencyKey: 'a' });
  await expect(sent).rejects.toThrow('run_id column');
});
