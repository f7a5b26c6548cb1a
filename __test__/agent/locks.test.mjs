import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { FileSessionStore } from 'prism-harness-native';
import { describe, expect, it, vi } from 'vitest';
import { fileOf, scratchDirectory } from '../support/scratch.mjs';
import { STORES, userWrittenStore } from '../support/stores.mjs';
import { agent, call, calling, CUSTOMER, deferred, saying, withCode } from '../support/agent.mjs';

const LOCKED = withCode('session_locked');
const LOOKUP = calling(call('a', 'lookup'));
const tryLock = (session) => session.lock(() => 'entered', 10, 0);

/** Work that stays inside until it is let go. */
function stall(value) {
  const [entered, released] = [deferred(), deferred()];
  const work = () => (entered.resolve(), released.promise.then(() => value));
  return { work, entered: entered.promise, release: released.resolve };
}

/** Work that notes how many callers were ever inside it at once. */
function overlapGauge(value) {
  let inside = 0;
  const gauge = {
    most: 0,
    async work() {
      gauge.most = Math.max(gauge.most, ++inside);
      await sleep(5);
      inside -= 1;
      return value;
    },
  };
  return gauge;
}

const LAYOUTS = STORES.flatMap((store) => ['memory', 'durable'].map((ephemeral) => ({ ...store, ephemeral })));

describe.each(LAYOUTS)(
  'the session lock on the $name, with the $ephemeral store as ephemeral',
  ({ open, ephemeral }) => {
    const shop = (options) => agent({ store: open(), ephemeral, ...options });

    it('makes turns take turns', async () => {
      const gauge = overlapGauge(saying('hi'));
      const { send, messages } = await shop({ script: Array(3).fill(gauge.work) });
      await Promise.all(['a', 'b', 'c'].map((prompt) => send(prompt)));
      expect(gauge.most).toBe(1);
      expect((await messages()).map(({ type }) => type).join()).toBe('user,assistant,user,assistant,user,assistant');
    });

    it("is the ephemeral store's lock on the session key, and a second send gives up on it", async () => {
      const model = stall(saying('hi'));
      const { send, harness, runtime, session, messages } = await shop({ script: [model.work], lockWaitSeconds: 0.02 });
      const first = send('first');
      await model.entered;
      await expect(send('second')).rejects.toEqual(LOCKED);
      await expect(harness.ephemeralStore().withLock(session.key(), () => {}, 10, 0)).rejects.toEqual(LOCKED);
      expect((await runtime.send(harness.for(CUSTOMER).session('elsewhere'), 'go')).text).toBe('done');
      model.release();
      await first;
      expect(await messages()).toHaveLength(2);
    });

    it('lets send run inside session.lock, and session.lock inside its tool, through any handle', async () => {
      const { send, harness, session, handlers, results } = await shop({ script: [LOOKUP], lockWaitSeconds: 0 });
      handlers.lookup = () => tryLock(harness.for(CUSTOMER).session('support'));
      await session.lock(() => send('go'));
      expect(await results()).toMatchObject([{ result: 'entered' }]);
      expect(await tryLock(session)).toBe('entered');
    });

    it('queues the sends inside one session.lock', async () => {
      const gauge = overlapGauge(saying('hi'));
      const { send, session } = await shop({ script: Array(3).fill(gauge.work) });
      await session.lock(() => Promise.all([send('a'), send('b'), send('c')]));
      expect(gauge.most).toBe(1);
    });

    it('queues the session.lock calls inside one tool', async () => {
      const gauge = overlapGauge('in');
      const { send, session, handlers, results } = await shop({ script: [LOOKUP] });
      handlers.lookup = () => Promise.all([1, 2, 3].map(() => session.lock(gauge.work)));
      await send('go');
      expect(gauge.most).toBe(1);
      expect(await results()).toMatchObject([{ result: '["in","in","in"]' }]);
    });

    it('does not let session.lock inside itself, in a tool or outside one', async () => {
      const { send, session, handlers, results } = await shop({ script: [LOOKUP] });
      await expect(session.lock(tryLock)).rejects.toEqual(LOCKED);
      handlers.lookup = () => session.lock(tryLock).catch(({ code }) => code);
      await send('go');
      expect(await results()).toMatchObject([{ result: 'session_locked' }]);
    });

    it.each([
      ['directly', (_, send) => send('inner'), (_, send) => send('go')],
      ['through session.lock', (session, send) => session.lock(() => send('inner')), (_, send) => send('go')],
      ['under an outer session.lock', (_, send) => send('inner'), (session, send) => session.lock(() => send('go'))],
    ])('does not let a tool send on its own session %s', async (_, inner, outer) => {
      const { send, session, handlers, results } = await shop({ script: [LOOKUP], lockWaitSeconds: 0.02 });
      handlers.lookup = () => inner(session, send).catch(({ code }) => code);
      await outer(session, send);
      expect(await results()).toMatchObject([{ result: 'session_locked' }]);
    });

    it('ends re-entry with the outer hold', async () => {
      const { send, session } = await shop({ lockWaitSeconds: 0.02 });
      const [later, other] = [deferred(), stall()];
      let straggler;
      await session.lock(() => void (straggler = later.promise.then(() => send('late'))));
      const holding = session.lock(other.work);
      await other.entered;
      later.resolve();
      await expect(straggler).rejects.toEqual(LOCKED);
      other.release();
      await holding;
    });

    it('stays held for a send that its session.lock did not wait for', async () => {
      const model = stall(saying('hi'));
      const { send, session } = await shop({ script: [model.work] });
      let turn;
      await session.lock(() => void (turn = send('go')));
      await model.entered;
      await expect(tryLock(session)).rejects.toEqual(LOCKED);
      model.release();
      expect((await turn).text).toBe('hi');
      expect(await session.lock(() => 'entered')).toBe('entered');
    });

    it('is freed by a turn that fails', async () => {
      const { send, session } = await shop({ script: [() => Promise.reject(new Error('down'))] });
      await expect(send('go')).rejects.toThrow('down');
      expect(await tryLock(session)).toBe('entered');
    });
  },
);

it('does not re-enter a session of the same key in another store', async () => {
  const [here, there, other] = [await agent(), await agent({ lockWaitSeconds: 0 }), stall()];
  const holding = there.session.lock(other.work);
  await other.entered;
  await expect(here.session.lock(() => there.send('go'))).rejects.toEqual(LOCKED);
  other.release();
  await holding;
});

it.each([
  [{}, [300, 30]],
  [{ lockTtlSeconds: 900, lockWaitSeconds: 2 }, [900, 2]],
])(
  "asks an application's store, which may not renew it, for a lock that outlasts a turn: %j",
  async (options, asked) => {
    const store = userWrittenStore();
    const withLock = vi.spyOn(store, 'withLock');
    const { send, session } = await agent({ store, ephemeral: 'durable', ...options });
    await send('go');
    expect(withLock).toHaveBeenCalledWith(session.key(), expect.any(Function), ...asked);
  },
);

it('runs no further tool once its lock has been removed', async () => {
  const directory = scratchDirectory();
  const script = [calling(call('a', 'lookup'), call('b', 'lookup'))];
  const { send, session, handlers, ran } = await agent({ store: new FileSessionStore(directory), script });
  handlers.lookup = () => rmSync(fileOf(directory, session.key(), '.json.lock'));
  await expect(send('go')).rejects.toEqual(withCode('session_lock_lost'));
  expect(ran).toHaveLength(1);
});

it('stops waiting for a tool once its lock has been removed', async () => {
  const directory = scratchDirectory();
  const script = [calling(call('a', 'lookup'))];
  const { send, session, tools } = await agent({ store: new FileSessionStore(directory), script });
  let given;
  const handle = (_, { signal }) => {
    given = signal;
    rmSync(fileOf(directory, session.key(), '.json.lock'));
    return new Promise(() => {});
  };
  tools.register({ name: 'lookup', handle });
  await expect(send('go')).rejects.toEqual(withCode('session_lock_lost'));
  expect(given.reason).toEqual(withCode('session_lock_lost'));
});
