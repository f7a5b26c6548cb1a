import { AgentRuntime, ModeRegistry, ToolRegistry } from 'prism-harness-native';
import { expect } from 'vitest';
import { runTogether, startNode } from './processes.mjs';
import { freshDatabase, openStore } from './servers.mjs';
import { sessionOn as supportSession } from './sessions.mjs';
import { proxyTo } from './proxy.mjs';

export const sessionOn = (store, { id = 7, ...changes } = {}) =>
  supportSession(store, { participant: { type: 'Guest', id }, ...changes });

export const said = (content) => ({ type: 'user', content });

export const contentsOf = async (thread) => (await thread.messages()).map(({ message }) => message.content);

/** A session behind a proxy, with one message and one task. `database` is the way round the proxy. */
export async function proxiedSession(kind) {
  const database = await freshDatabase(kind);
  const proxy = await proxyTo(database);
  const store = openStore(proxy.database);
  const session = sessionOn(store);
  await session.lock(() => session.thread().record([said('first')]));
  await session.tasks().add('first');
  return { database, proxy, store, session };
}

/** Runs `source` in a new process, with `store` on `database`, the `session` of `sessionOn`, and `input`. */
export function startWorker({ kind, url, options }, source, input = {}, spawnOptions = {}) {
  const prelude = `
    const store = new harness[input.kind === 'redis' ? 'RedisSessionStore' : 'DatabaseSessionStore'](input.url, input.options);
    const participant = { type: 'Guest', id: 7 };
    const session = new harness.Session({ participant, scope: 'support', ephemeral: store, durable: store });`;
  return startNode(`${prelude}\n${source}`, { kind, url, options, ...input }, spawnOptions);
}

/** Starts `count` workers that run `source` at the same moment, and gives all their lines. Each must succeed. */
export function race(database, count, source) {
  const onCue = `console.log('ready'); for await (const _ of process.stdin);\n${source}`;
  const workers = Array.from({ length: count }, (_, index) => startWorker(database, onCue, { name: `w${index}` }));
  return runTogether(workers);
}

/** Has four processes drain a list, each noting its tasks in the session's thread. */
export async function expectDrainedOnce(database) {
  const session = sessionOn(openStore(database));
  const ids = (await session.tasks().addMany(Array(80).fill('dig'))).map((task) => task.id()).toSorted();
  const claimed = await race(
    database,
    4,
    `const tasks = session.tasks();
    for (let task; (task = await tasks.claim(input.name)); ) {
      await session.thread().record([{ type: 'user', content: task.id() }]);
      await tasks.release(task, input.name, 'done');
      console.log(task.id());
    }`,
  );
  expect(claimed.toSorted()).toEqual(ids);
  expect((await contentsOf(session.thread())).toSorted()).toEqual(ids);
  expect((await session.thread().messages()).map(({ position }) => position)).toEqual(ids.map((_, index) => index + 1));
}

/** Each turn has three model calls, and runs the tool between them. */
export function twoToolRuntime(handle = () => 'found') {
  const client = async ({ messages }) => {
    const since = messages.length - messages.findLastIndex(({ content }) => content === 'go');
    const toolCalls = since < 5 ? [{ id: `call-${since}`, name: 'lookup', arguments: {} }] : [];
    return { text: since < 5 ? '' : 'done', finishReason: 'stop', toolCalls };
  };
  const modes = new ModeRegistry({ modes: { chat: { tools: ['lookup'] } } });
  return new AgentRuntime({ client, modes, tools: new ToolRegistry().register({ name: 'lookup', handle }) });
}
