// On a database or Redis, a prompt or a result is stored while the model is being asked.
import { once } from 'node:events';
import { AgentRuntime, HarnessEvents, ModeRegistry, PrismHarness, Session, ToolRegistry } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { call, calling, deferred, readAll, saying } from '../support/agent.mjs';
import { proxyTo } from '../support/proxy.mjs';
import { sessionOn, startWorker } from '../support/server-sessions.mjs';
import { ALL_KINDS, available, freshDatabase, NETWORK_KINDS, openStore } from '../support/servers.mjs';
import { sql } from '../support/sql.mjs';

const LOOK_UP = calling(call('a', 'lookup'));
const typesOf = (messages) => messages.map(({ type }) => type);
const typesIn = async (session) => typesOf((await session.thread().messages()).map(({ message }) => message));
const FIRST_TURN = ['user', 'assistant'];

/** Each of `script` answers one request. The first turn shows the store that its thread keeps run ids. */
async function afterFirstTurn(database, { script = [], handle = () => 'found', parameters, mode, ...options } = {}) {
  const store = openStore(database);
  const session = sessionOn(store);
  const [requests, answers] = [[], [saying('hello'), ...script]];
  const client = async ({ messages }, context) => {
    requests.push(typesOf(messages).slice(FIRST_TURN.length));
    const next = answers.shift() ?? saying('done');
    return typeof next === 'function' ? next(context, messages) : next;
  };
  const modes = new ModeRegistry({ modes: { chat: { tools: ['lookup'], ...mode } } });
  const tools = new ToolRegistry().register({ name: 'lookup', parameters, handle });
  const runtime = new AgentRuntime({ client, modes, tools, ...options });
  await runtime.send(session, 'hello');
  requests.length = 0;
  const added = async () => (await typesIn(sessionOn(store))).slice(FIRST_TURN.length);
  return { store, session, runtime, requests, added };
}

async function noteFromAnotherProcess(database) {
  await startWorker(database, `await session.thread().record([{ type: 'note' }]); await store.close();`).exited;
  return 'found';
}

const harnessOn = (store) => new PrismHarness({ drivers: { default: () => store } });
const eraseGuest = (store) => harnessOn(store).for({ type: 'Guest', id: 7 }).erase();

const textIn = (steps) => steps.flatMap(({ type, delta }) => (type === 'text' ? [delta] : [])).join('');

const untilAborted = ({ signal }) => once(signal, 'abort').then(() => saying('too late'));

describe.each(ALL_KINDS)('a turn on %s', (kind) => {
  test('shows its client the prompt, the result and the run, as if they had been stored first', async () => {
    const seen = [];
    const look = (response) => async (context) => {
      const other = sessionOn(turn.store);
      const [types, run, own] = await Promise.all([typesIn(other), other.run(), context.session.run()]);
      seen.push([types.at(-1), run.id === context.runId && run.status, own.status]);
      return response;
    };
    const turn = await afterFirstTurn(await freshDatabase(kind), { script: [look(LOOK_UP), look(saying('done'))] });
    await turn.runtime.send(turn.session, 'go');
    expect(seen).toEqual([
      ['user', 'running', 'running'],
      ['tool_result', 'running', 'running'],
    ]);
  });

  test('is listed as working from the moment that its model is first asked', async () => {
    let listed;
    const list = async () => ((listed = await harnessOn(turn.store).sessions()), saying('done'));
    const turn = await afterFirstTurn(await freshDatabase(kind), { script: [list] });
    await turn.runtime.send(sessionOn(turn.store, { id: 8 }), 'go');
    expect(listed.sessions.map(({ status }) => status).toSorted()).toEqual(['idle', 'working']);
  });

  test('stores a message that its client records after the prompt', async () => {
    const record = ({ session }) =>
      session
        .thread()
        .record([{ type: 'note' }])
        .then(() => saying('done'));
    const { session, runtime, requests, added } = await afterFirstTurn(await freshDatabase(kind), { script: [record] });
    await runtime.send(session, 'go');
    expect([requests.length, await added()]).toEqual([1, ['user', 'note', 'assistant']]);
  });

  test.each([
    ['prompt', [], ['user']],
    ['result', [LOOK_UP], ['user', 'assistant', 'tool_result']],
  ])('stores its %s when the model fails at once', async (_, before, stored) => {
    const script = [...before, () => Promise.reject(new Error('the model is down'))];
    const { session, runtime, added } = await afterFirstTurn(await freshDatabase(kind), { script });
    await expect(runtime.send(session, 'go')).rejects.toThrow('the model is down');
    expect([await added(), (await session.run()).status]).toEqual([stored, 'failed']);
  });

  test('asks once after a tool has recorded a message, and shows the model that message', async () => {
    const handle = (_, { session }) =>
      session
        .thread()
        .record([{ type: 'note' }])
        .then(() => 'found');
    const { session, runtime, requests } = await afterFirstTurn(await freshDatabase(kind), {
      script: [LOOK_UP],
      handle,
    });
    await runtime.send(session, 'go');
    expect(requests.map((types) => types.includes('note'))).toEqual([false, true]);
  });

  test('gives up a request that lacks what another process has recorded, and asks again', async () => {
    const database = await freshDatabase(kind);
    const options = { script: [LOOK_UP, untilAborted], handle: () => noteFromAnotherProcess(database) };
    const { session, runtime, requests, added } = await afterFirstTurn(database, options);

    expect(await runtime.send(session, 'go')).toMatchObject({ text: 'done', steps: 2 });
    expect(requests.map((types) => types.includes('note'))).toEqual([false, false, true]);
    expect(await added()).toEqual(['user', 'assistant', 'note', 'tool_result', 'assistant']);
  });

  test('keeps an answer that came before it knew of that message, even as the last step of its budget', async () => {
    const database = await freshDatabase(kind);
    const options = { script: [LOOK_UP], handle: () => noteFromAnotherProcess(database), mode: { max_steps: 2 } };
    const { session, runtime, requests, added } = await afterFirstTurn(database, options);

    expect(await runtime.send(session, 'go')).toMatchObject({ text: 'done', finishReason: 'stop', steps: 2 });
    expect([requests.length, (await session.run()).status]).toEqual([2, 'completed']);
    expect(await added()).toEqual(['user', 'assistant', 'note', 'tool_result', 'assistant']);
  });

  test('stores a result that was refused at first, though the answer that came meanwhile is not JSON', async () => {
    const database = await freshDatabase(kind);
    const script = [LOOK_UP, { ...saying('done'), additionalContent: { tokens: 1n } }];
    const turn = await afterFirstTurn(database, { script, handle: () => noteFromAnotherProcess(database) });

    await expect(turn.runtime.send(turn.session, 'go')).rejects.toThrow('BigInt');
    expect(await turn.added()).toEqual(['user', 'assistant', 'note', 'tool_result']);
  });

  test('keeps an answer whose arguments were being checked when it learnt of that message', async () => {
    const database = await freshDatabase(kind);
    const validate = async (value) => (await turn.session.thread().count(), { value });
    const jsonSchema = { input: () => ({ type: 'object' }) };
    let ran = 0;
    const turn = await afterFirstTurn(database, {
      script: [LOOK_UP, calling(call('b', 'lookup'))],
      parameters: { '~standard': { version: 1, vendor: 'test', validate, jsonSchema } },
      handle: () => ((ran += 1) === 1 ? noteFromAnotherProcess(database) : 'found'),
    });

    expect(await turn.runtime.send(turn.session, 'go')).toMatchObject({ text: 'done', steps: 3 });
    expect([ran, turn.requests.length]).toEqual([2, 3]);
  });

  test('shows a reader nothing of a request that it gives up', async () => {
    const database = await freshDatabase(kind);
    const stream = async ({ delta, session }) => {
      delta('stale');
      await session.thread().count();
      delta('stale');
      return saying('stalestale');
    };
    const options = { script: [LOOK_UP, stream], handle: () => noteFromAnotherProcess(database) };
    const { session, runtime } = await afterFirstTurn(database, options);

    const { steps, response } = await readAll(runtime.streamSteps(session, 'go'));
    const starts = steps.filter(({ type }) => type === 'step_start');
    expect([textIn(steps), response.text, response.steps, starts.length]).toEqual(['done', 'done', 2, 2]);
    expect((await session.run()).last_seq).toBe(steps.at(-1).seq);
  });

  test('gives a reader the first text once the result is stored, while the model goes on', async () => {
    const hasText = deferred();
    const stream = ({ delta }) => (delta('do'), hasText.promise.then(() => (delta('ne'), saying('done'))));
    const { session, runtime } = await afterFirstTurn(await freshDatabase(kind), { script: [LOOK_UP, stream] });

    const deltas = [];
    for await (const step of runtime.streamSteps(session, 'go')) {
      if (step.type === 'text') hasText.resolve(deltas.push(step.delta));
    }
    expect(deltas).toEqual(['do', 'ne']);
  });

  test('stores nothing that its client does to a request', async () => {
    const redact = (response) => (_, messages) => {
      Object.assign(messages.at(-1), { content: 'redacted', result: 'redacted' });
      return response;
    };
    const script = [redact(LOOK_UP), redact(saying('done'))];
    const { session, runtime } = await afterFirstTurn(await freshDatabase(kind), { script });
    await runtime.send(session, 'go');
    expect(JSON.stringify(await session.thread().messages())).not.toContain('redacted');
  });

  test('sends the model nothing more once a tool has erased the session', async () => {
    const handle = () => eraseGuest(turn.store).then(() => 'erased');
    const turn = await afterFirstTurn(await freshDatabase(kind), { script: [LOOK_UP], handle });
    await expect(turn.runtime.send(turn.session, 'go')).rejects.toMatchObject({ code: 'turn_conflict' });
    expect([turn.requests.length, await typesIn(turn.session)]).toEqual([1, []]);
  });

  test('stores everything before it calls a client that blocks the event loop', async () => {
    const database = await freshDatabase(kind);
    const source = `const { execFileSync } = await import('node:child_process');
      const toolCalls = [{ id: 'a', name: 'lookup', arguments: {} }];
      const client = async ({ messages }) => {
        await null;
        execFileSync('sleep', ['0.2']);
        if (messages.length > 1) process.kill(process.pid, 'SIGKILL');
        return { text: '', finishReason: 'tool_calls', toolCalls };
      };
      const modes = new harness.ModeRegistry({ modes: { chat: { tools: ['lookup'] } } });
      const tools = new harness.ToolRegistry().register({ name: 'lookup', handle: () => 'found' });
      await new harness.AgentRuntime({ client, modes, tools }).send(session, 'go');`;
    await Promise.allSettled([startWorker(database, source).exited]);
    expect(await typesIn(sessionOn(openStore(database)))).toEqual(['user', 'assistant', 'tool_result']);
  });

  test('keeps the lock of a caller who holds the session', async () => {
    const { store, session, runtime } = await afterFirstTurn(await freshDatabase(kind));
    await session.lock(async () => {
      await runtime.send(session, 'go');
      await expect(store.withLock(session.key(), () => {}, 10, 0)).rejects.toMatchObject({ code: 'session_locked' });
      await session.usingModel('large');
    });
    expect(await sessionOn(store).model()).toBe('large');
  });

  test('gives a real lock to a listener who asks for one when the run has finished', async () => {
    const database = await freshDatabase(kind);
    const [events, outcome] = [new HarnessEvents(), deferred()];
    const { session, runtime } = await afterFirstTurn(database, { events });
    const tryElsewhere = `console.log(await session.lock(() => 'free', 10, 0).catch(({ code }) => code));`;
    events.listen(({ type }) => {
      if (type === 'run.finished') outcome.resolve(session.lock(() => startWorker(database, tryElsewhere).line()));
    });
    await runtime.send(session, 'go');
    expect(await outcome.promise).toBe('session_locked');
  });

  test("calls a subclass's beginRun and completeRun", async () => {
    const { store, runtime } = await afterFirstTurn(await freshDatabase(kind));
    const called = [];
    class Audited extends Session {
      beginRun = (...args) => (called.push('begin'), super.beginRun(...args));
      completeRun = (...args) => (called.push('complete'), super.completeRun(...args));
    }
    await runtime.send(
      new Audited({ participant: { type: 'Guest', id: 8 }, scope: 's', ephemeral: store, durable: store }),
      'go',
    );
    expect(called).toEqual(['begin', 'complete']);
  });
});

describe.each(NETWORK_KINDS)('a turn whose %s is slow or away', (kind) => {
  test('asks the model meanwhile, and starts no tool until its step is stored', async () => {
    const database = await freshDatabase(kind);
    const proxy = await proxyTo(database);
    const [asked, isHeld, direct] = [deferred(), deferred(), sessionOn(openStore(database))];
    const answerWhileHeld = () => (asked.resolve(), isHeld.promise.then(() => LOOK_UP));
    let storedAtToolStart;
    const handle = async () => void (storedAtToolStart = await typesIn(direct));
    const { session, runtime } = await afterFirstTurn(proxy.database, { script: [answerWhileHeld], handle });

    proxy.holdUp('a slow prompt', () => asked.promise.then(isHeld.resolve));
    await runtime.send(session, 'a slow prompt');
    expect(storedAtToolStart).toEqual([...FIRST_TURN, 'user', 'assistant']);
  });

  test('stops the model when the result cannot be stored, and never runs the tool again', async () => {
    const database = await freshDatabase(kind);
    const proxy = await proxyTo(database);
    let ran = 0;
    const handle = async () => {
      ran += 1;
      proxy.isRefusing = true;
      proxy.cutAll();
      // The store must have seen its connections end, or it would wait to learn what became of the write.
      await turn.store.get('shelf').catch(() => {});
      return 'found';
    };
    const options = { script: [LOOK_UP, untilAborted], handle, lockTtlSeconds: 4 };
    const turn = await afterFirstTurn(proxy.database, options);
    const failure = await turn.runtime.send(turn.session, 'go').catch(({ code }) => code);
    expect(['store_unavailable', 'session_lock_lost']).toContain(failure);

    proxy.isRefusing = false;
    const direct = openStore(database);
    await direct.withLock(turn.session.key(), () => {}, 10, 30);
    expect(await turn.runtime.send(sessionOn(direct), '')).toMatchObject({ text: 'done' });
    const result = (await sessionOn(direct).thread().messages()).at(-2).message;
    expect([ran, result.interrupted]).toEqual([1, true]);
  });
});

test.runIf(available('postgres'))('a result is stored though the answer that went with it is refused', async () => {
  const database = await freshDatabase('postgres');
  const { session, runtime, added } = await afterFirstTurn(database, { script: [LOOK_UP, saying('forbidden')] });
  await sql(database, `ALTER TABLE harness_thread_messages ADD CHECK (payload::text NOT LIKE '%forbidden%')`);
  await expect(runtime.send(session, 'go')).rejects.toMatchObject({ code: 'store_refused' });
  expect([await added(), (await session.run()).status]).toEqual([['user', 'assistant', 'tool_result'], 'failed']);
});

async function databaseWithoutRunIds() {
  const database = await freshDatabase('sqlite');
  const creator = openStore(database);
  await creator.put('shelf', {});
  await creator.close();
  await sql(database, 'ALTER TABLE harness_thread_messages DROP COLUMN run_id');
  return database;
}

test('a table without run ids refuses a prompt that has an idempotencyKey, and stores none of it', async () => {
  const { session, runtime, requests, added } = await afterFirstTurn(await databaseWithoutRunIds());
  await expect(runtime.send(session, 'go', { idempotencyKey: 'key' })).rejects.toMatchObject({
    code: 'store_refused',
    message: expect.stringContaining('run_id column'),
  });
  expect([requests, await added()]).toEqual([[], []]);
});

test('a turn on a table without run ids gives up no request', async () => {
  const database = await databaseWithoutRunIds();
  const slowly =
    (response) =>
    ({ session }) =>
      session
        .thread()
        .count()
        .then(() => response);
  const script = [slowly(LOOK_UP), slowly(saying('done'))];
  const { session, runtime, requests, added } = await afterFirstTurn(database, { script });
  await runtime.send(session, 'go');
  expect([requests.length, await added()]).toEqual([2, ['user', 'assistant', 'tool_result', 'assistant']]);
});
