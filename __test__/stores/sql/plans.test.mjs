// A statement that sorts a thread's rows costs more as the thread grows.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { agent, call, calling } from '../../support/agent.mjs';
import { available, freshDatabase, openStore, privateServer } from '../../support/servers.mjs';

const LOG_EVERY_PLAN = ['-c', 'shared_preload_libraries=auto_explain', '-c', 'auto_explain.log_min_duration=0'];

test.runIf(available('postgres'))('PostgreSQL sorts no messages for a turn that has a window', async () => {
  const server = await privateServer('postgres', { args: () => LOG_EVERY_PLAN });
  const store = openStore(await freshDatabase('postgres', server));
  const modes = { modes: { shop: { tools: ['lookup'], keep_recent: 10 } } };
  const { session, send } = await agent({ store, modes, script: [calling(call('a', 'lookup'))] });
  await session.thread().record(Array.from({ length: 5000 }, () => ({ type: 'assistant', content: 'Hello.' })));

  const readLog = () => readFileSync(join(server.folder, 'log'), 'utf8');
  const before = readLog().length;
  await send('Where is my order?');
  const plans = readLog().slice(before);
  expect(plans).toMatch(/Index Scan Backward .* on harness_thread_messages/);
  expect(plans.match(/Sort Key: .*position.*/g)).toBeNull();
});
