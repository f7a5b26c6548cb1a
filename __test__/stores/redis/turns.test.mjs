// On Redis a turn reads together with its lock, and then writes without reading first.
import { describe, expect, test } from 'vitest';
import { proxyTo } from '../../support/proxy.mjs';
import { rejectsWith } from '../../support/refusals.mjs';
import { said, sessionOn, twoToolRuntime } from '../../support/server-sessions.mjs';
import { available, freshDatabase, onEachAtOnce, openStore, privateServer } from '../../support/servers.mjs';

const TURN = ['user', 'assistant', 'tool_result', 'assistant', 'tool_result', 'assistant'];
const typesIn = async (session) => (await session.thread().messages()).map(({ message }) => message.type);

/** The request of a turn's write has this. There is one before each tool, and one that ends the turn. */
const WRITE = 'lock:receipt:';
const WRITES = [0, 1, 2];
const LAST_WRITE = 2;

/** An ordinary edit begins by taking its key's lock. */
const ORDINARY_EDIT = /SET\r\n\$\d+\r\n\S*lock:\S*:(thread|ephemeral)\r\n/g;

/**
 * A session behind a proxy that has had one turn, so the server knows the scripts. `peer()` is the same session by the
 * way round the proxy. A store at another address has its own predictions, as another process would.
 */
async function afterOneTurn({ server, ...changes } = {}) {
  const database = await freshDatabase('redis', server);
  const proxy = await proxyTo(database);
  const store = openStore(proxy.database);
  const [session, otherStore] = [sessionOn(store, changes), openStore(database)];
  await twoToolRuntime().send(session, 'go');
  proxy.sent = [];

  const { prefix } = database.options;
  const sent = () => Buffer.concat(proxy.sent).toString();
  return {
    database,
    proxy,
    store,
    session,
    // A `Session` keeps the state that it has read, so each call gives a new one.
    peer: () => sessionOn(otherStore, changes),
    sent,
    keyOf: (part) => `${prefix}${session.key()}:${part}`,
    lockOf: (part) => `${prefix}lock:${session.key()}${part ? `:${part}` : ''}`,
    ordinaryEdits: () => [...sent().matchAll(ORDINARY_EDIT)].map(([, part]) => part),
    /** Of the write that the proxy has just been sent. */
    receiptKey: () => /\S*lock:receipt:\S*/.exec(proxy.sent.findLast((bytes) => bytes.includes(WRITE)).toString())[0],
  };
}

/**
 * As `proxy.holdUp`, but later requests wait as well. A turn polls for a cancellation on the same connection, and a poll
 * that overtook the delayed request would be given its answer.
 */
function delay(proxy, text, act) {
  proxy.holdUp(text, async ({ client }) => {
    client.pause();
    await act();
    setImmediate(() => client.resume());
  });
}

/** Calls `setCue` once `nth` writes have passed, so that the cue meets the next. */
function beforeWrite(proxy, nth, setCue) {
  if (nth === 0) setCue();
  else proxy.holdUp(WRITE, () => beforeWrite(proxy, nth - 1, setCue));
}

const stallWrite = (proxy, nth) => new Promise((resolve) => beforeWrite(proxy, nth, () => resolve(proxy.stall(WRITE))));

/** Runs a second turn, and expects each of its messages and tools once, its run ended and its lock free. */
async function expectWholeTurn({ session, peer, database, lockOf }) {
  let ran = 0;
  const { text, runId } = await twoToolRuntime(() => (ran += 1)).send(session, 'go');
  expect([text, ran, await typesIn(peer())]).toEqual(['done', 2, [...TURN, ...TURN]]);
  expect(await peer().run()).toMatchObject({ id: runId, status: 'completed' });
  expect(await database.query(['EXISTS', lockOf()])).toBe('0');
}

/** How many bytes the server sends in answer to the request that takes a turn's lock. */
async function bytesReadAhead({ proxy, session }) {
  const allowance = 2 ** 40;
  let bytes;
  proxy.cutAnswerAt(allowance);
  // The thread's ordinary read, or else the first write, follows that answer.
  proxy.holdUp(':thread', () => proxy.holdUp(':thread', () => void (bytes = allowance - proxy.bytesUntilCut)));
  expect(await twoToolRuntime().send(session, 'go')).toMatchObject({ text: 'done' });
  return bytes;
}

describe.runIf(available('redis'))("a turn's writes on Redis", () => {
  test("need no ordinary edit, even in a session's first turn, and leave one receipt", async () => {
    const setting = await afterOneTurn();
    const { store, database, ordinaryEdits } = setting;
    await expectWholeTurn(setting);
    const fresh = sessionOn(store, { scope: 'fresh' });
    await twoToolRuntime().send(fresh, 'go');

    expect([await typesIn(fresh), ordinaryEdits()]).toEqual([TURN, []]);
    const locks = await database.query(['KEYS', `${database.options.prefix}lock:*`]);
    expect(locks.split('\n')).toEqual([expect.stringContaining(WRITE)]);
    expect(await database.query(['TTL', locks])).not.toBe('-1');
  });

  test.each([null, 3600])('store what ordinary edits do, with a ttl of %s', async (ttlSeconds) => {
    async function storedBy(isDeclined) {
      const setting = await afterOneTurn({ ttlSeconds });
      const { database, proxy, keyOf, receiptKey, ordinaryEdits } = setting;
      const declineEach = () =>
        delay(proxy, WRITE, () => database.query(['SET', receiptKey(), 'cancelled']).then(declineEach));
      if (isDeclined) declineEach();
      for (const part of ['ephemeral', 'thread']) await database.query(['EXPIRE', keyOf(part), '18000']);
      await expectWholeTurn(setting);
      expect(ordinaryEdits().length > 0).toBe(isDeclined);

      const state = await database.query(['GET', keyOf('ephemeral')]);
      const thread = await database.query(['LRANGE', keyOf('thread'), '0', '-1']);
      const hoursLeft = async (part) => {
        const seconds = Number(await database.query(['TTL', keyOf(part)]));
        return seconds === -1 ? null : Math.round(seconds / 3600);
      };
      return {
        text: `${state}\n${thread}`.replaceAll(/"(run_(?!id")[^"]+|\d{4}-[^"]+Z)"/g, '"varies"'),
        hoursLeft: [await hoursLeft('ephemeral'), await hoursLeft('thread')],
      };
    }
    const predicted = await storedBy(false);
    expect(predicted).toEqual(await storedBy(true));
    expect(predicted.hoursLeft).toEqual([ttlSeconds === null ? null : 1, 5]);
  });

  describe.each(WRITES)('when write %i', (nth) => {
    test.each(['cutBefore', 'cutAfter'])('meets %s, apply once', async (cut) => {
      const setting = await afterOneTurn();
      const { proxy } = setting;
      beforeWrite(proxy, nth, () => proxy[cut](WRITE));
      await expectWholeTurn(setting);
      expect(proxy.cuts).toBe(1);
    });

    test('is given up and then arrives before it is made again, apply once', async () => {
      const setting = await afterOneTurn();
      const { proxy, peer } = setting;
      let stored;
      const stalled = stallWrite(proxy, nth);
      const turn = expectWholeTurn(setting);
      const relay = await stalled;
      // The ordinary edit has not taken its lock yet, so only the cancellation stands in the way of the old request.
      delay(proxy, `lock:${peer().key()}:`, async () => {
        const before = await typesIn(peer());
        await relay.deliver();
        stored = { before, after: await typesIn(peer()) };
      });
      relay.client.destroy();
      await turn;
      expect(stored.after).toEqual(stored.before);
    });

    test('finds that the scripts have been flushed, apply once', async () => {
      const setting = await afterOneTurn({ server: await privateServer('redis') });
      const { proxy, database, ordinaryEdits } = setting;
      const flush = () => database.query(['SCRIPT', 'FLUSH']);
      beforeWrite(proxy, nth, () => delay(proxy, WRITE, flush));
      await expectWholeTurn(setting);
      expect([proxy.cue, ordinaryEdits()]).toEqual([null, []]);
    });

    test('has lost its lock, store nothing more and leave the lock to its new holder', async () => {
      const { proxy, database, session, peer, lockOf } = await afterOneTurn();
      let before;
      const stored = async () => [await typesIn(peer()), await peer().run()];
      const takeOver = async () => {
        await database.query(['SET', lockOf(), 'a-peer']);
        before = await stored();
      };
      beforeWrite(proxy, nth, () => delay(proxy, WRITE, takeOver));
      await rejectsWith('session_lock_lost', twoToolRuntime().send(session, 'go'));
      expect([await stored(), await database.query(['GET', lockOf()])]).toEqual([before, 'a-peer']);
    });
  });

  test('apply once when any of them stalls until it times out', () =>
    onEachAtOnce(WRITES, async (nth) => {
      const setting = await afterOneTurn();
      const stalled = stallWrite(setting.proxy, nth);
      await expectWholeTurn(setting);
      await (await stalled).deliver();
      expect(await typesIn(setting.peer())).toEqual([...TURN, ...TURN]);
    }));

  test('say so when the server cannot be asked, and are then refused for their deadline', async () => {
    const { proxy, database, session, peer, lockOf } = await afterOneTurn();
    const stalled = stallWrite(proxy, LAST_WRITE);
    const failure = rejectsWith('store_unavailable', twoToolRuntime().send(session, 'go'));
    const relay = await stalled;
    const token = await database.query(['GET', lockOf()]);
    proxy.isRefusing = true;
    for (const { client } of proxy.relays) client.destroy();
    expect(await failure).toMatchObject({ mayHaveApplied: true });

    await database.query(['SET', lockOf(), token]);
    await relay.deliver();
    expect(await typesIn(peer())).toEqual([...TURN, ...TURN.slice(0, 4)]);
  });

  test('are known to have ended the turn, although a peer has since replaced all that they wrote', async () => {
    const { proxy, session, peer } = await afterOneTurn();
    const stalled = stallWrite(proxy, LAST_WRITE);
    const turn = twoToolRuntime().send(session, 'go');
    const relay = await stalled;
    await relay.deliver();
    await peer().thread().clear();
    const { runId } = await twoToolRuntime().send(peer(), 'go');
    relay.cut();

    expect(await turn).toMatchObject({ text: 'done' });
    expect([await typesIn(peer()), (await peer().run()).id]).toEqual([TURN, runId]);
  });

  test('are found although their receipt has been evicted', async () => {
    const setting = await afterOneTurn();
    const { proxy, database, receiptKey } = setting;
    const stalled = stallWrite(proxy, LAST_WRITE);
    const turn = expectWholeTurn(setting);
    const relay = await stalled;
    const receipt = receiptKey();
    await relay.deliver();
    expect(await database.query(['DEL', receipt])).toBe('1');
    relay.cut();
    await turn;
  });

  test.each(['cutBefore', 'cutAfter'])('end a run whose thread is in another store, after %s', async (cut) => {
    const setting = await afterOneTurn({ durable: openStore(await freshDatabase('sqlite')) });
    const { proxy, ordinaryEdits } = setting;
    beforeWrite(proxy, 1, () => proxy[cut](WRITE));
    await expectWholeTurn(setting);
    expect([proxy.cuts, ordinaryEdits()]).toEqual([1, cut === 'cutBefore' ? ['ephemeral'] : []]);
  });

  describe('notice that another process', () => {
    const meddle = (act) => twoToolRuntime(async (_, { callId }) => void (callId === 'call-3' && (await act())));

    test('has added a message', async () => {
      const { session, peer } = await afterOneTurn();
      await meddle(() =>
        peer()
          .thread()
          .record([{ type: 'note' }]),
      ).send(session, 'go');
      expect(await typesIn(peer())).toEqual([...TURN, ...TURN.toSpliced(4, 0, 'note')]);
    });

    test('has replaced the thread with one as long', async () => {
      const { session, peer } = await afterOneTurn();
      const others = Array(TURN.length + 4).fill(said('other'));
      const replace = async () => {
        await peer().thread().clear();
        await peer().thread().record(others);
      };
      await rejectsWith('turn_conflict', meddle(replace).send(session, 'go'));
      expect(await peer().thread().count()).toBe(others.length);
    });

    test('has changed the state', async () => {
      const { session, peer } = await afterOneTurn();
      await meddle(() => peer().usingModel('large')).send(session, 'go');
      expect(await peer().state()).toMatchObject({ model: 'large', run: { status: 'completed' } });
    });

    test.each(['ephemeral', 'thread'])('has the lock of the %s key', async (part) => {
      const setting = await afterOneTurn();
      const { proxy, database, peer, lockOf } = setting;
      let whileLocked;
      const unlock = async () => {
        whileLocked = [(await peer().run()).status, await peer().thread().count()];
        await database.query(['DEL', lockOf(part)]);
      };
      const lock = async () => {
        await database.query(['SET', lockOf(part), 'a-peer']);
        delay(proxy, lockOf('thread'), unlock);
      };
      beforeWrite(proxy, LAST_WRITE, () => delay(proxy, WRITE, lock));
      await expectWholeTurn(setting);
      expect(whileLocked).toEqual(['running', TURN.length + 4]);
    });
  });

  test('store nothing by halves for a user who may not append', async () => {
    const { proxy, database, session, peer } = await afterOneTurn({ server: await privateServer('redis') });
    const forbid = () => database.query(['ACL', 'SETUSER', 'default', '-rpush']);
    beforeWrite(proxy, LAST_WRITE, () => delay(proxy, WRITE, forbid));
    await expect(twoToolRuntime().send(session, 'go')).rejects.toMatchObject({ code: 'store_refused' });
    expect([await peer().thread().count(), (await peer().run()).status]).toEqual([TURN.length + 4, 'failed']);
  });

  test('need only the commands that the manual lists, on keys under the prefix', async () => {
    const setting = await afterOneTurn({ server: await privateServer('redis') });
    const { database, ordinaryEdits } = setting;
    const listed = 'get set del rename persist pexpire pttl strlen type rpush ltrim llen lrange scan evalsha';
    const allowed = `${listed} script|load time select info`.split(' ').map((name) => `+${name}`);
    const user = ['worker', 'on', '>secret', `~${database.options.prefix}*`, '-@all', ...allowed];
    await database.query(['ACL', 'SETUSER', ...user]);
    const url = `redis://worker:secret@127.0.0.1:${setting.proxy.database.port}`;
    await expectWholeTurn({ ...setting, session: sessionOn(openStore({ ...database, url })) });
    expect(ordinaryEdits()).toEqual([]);
  });

  test('keep no copy of a state that has been forgotten', async () => {
    const { proxy, store, session, sent } = await afterOneTurn();
    await session.usingModel('a-secret');
    const forget = async (_, { callId }) => {
      if (callId !== 'call-3') return;
      await store.forget(`${session.key()}:ephemeral`);
      proxy.sent = [];
    };
    await twoToolRuntime(forget).send(session, 'go');
    expect(sent()).not.toContain('a-secret');
  });
});

describe.runIf(available('redis'))("a turn's first reads on Redis", () => {
  const SMALL = 4000;
  const ORDINARY_READ = '\r\nLRANGE\r\n';

  test('include a short thread', async () => {
    const setting = await afterOneTurn();
    await setting
      .peer()
      .thread()
      .record([said('x'.repeat(SMALL))]);
    expect(await bytesReadAhead(setting)).toBeGreaterThan(SMALL);
    expect(setting.sent()).not.toContain(ORDINARY_READ);
  });

  test.each([
    ['many entries', Array(600).fill(said('x'))],
    ['large entries', Array(3).fill(said('x'.repeat(40_000)))],
  ])('leave a thread of %s to the ordinary read, which serves the writes as well', async (_, messages) => {
    const setting = await afterOneTurn();
    await setting.peer().thread().record(messages);
    expect(await bytesReadAhead(setting)).toBeLessThan(SMALL);
    expect([await setting.peer().thread().count(), setting.ordinaryEdits()]).toEqual([messages.length + 12, []]);
  });

  test('leave out a thread that has a summary', async () => {
    const setting = await afterOneTurn();
    const thread = setting.peer().thread();
    const [{ position }] = await thread.record([said('x'.repeat(SMALL))]);
    await thread.summarize({ through: position, summary: 'Little was said.' });
    expect(await bytesReadAhead(setting)).toBeLessThan(SMALL);
    expect(setting.ordinaryEdits()).toEqual([]);
  });

  test('are made although the scripts have been flushed', async () => {
    const setting = await afterOneTurn({ server: await privateServer('redis') });
    await setting.database.query(['SCRIPT', 'FLUSH']);
    await expectWholeTurn(setting);
    expect([setting.sent().includes(ORDINARY_READ), setting.ordinaryEdits()]).toEqual([false, []]);
  });

  test.each(['cutBefore', 'cutAfter'])('are made again after %s', async (cut) => {
    const setting = await afterOneTurn();
    setting.proxy[cut](':thread');
    await expectWholeTurn(setting);
    expect(setting.proxy.cuts).toBe(1);
  });

  test("are not used if a peer had the lock, and so miss none of that peer's messages", async () => {
    const { proxy, database, session, peer, lockOf } = await afterOneTurn();
    await database.query(['SET', lockOf(), 'a-peer']);
    const finishPeer = async () => {
      await peer()
        .thread()
        .record([said('from the peer')]);
      await database.query(['DEL', lockOf()]);
    };
    proxy.holdUp(':thread', () => delay(proxy, lockOf(), finishPeer));
    await twoToolRuntime().send(session, 'go');
    expect(await typesIn(peer())).toEqual([...TURN, 'user', ...TURN]);
  });

  test('leave a thread that is a document to the ordinary calls', async () => {
    const setting = await afterOneTurn();
    const { database, keyOf } = setting;
    const entries = (await database.query(['LRANGE', keyOf('thread'), '0', '-1'])).split('\n');
    await database.query(['SET', keyOf('thread'), `{"messages":[${entries.join(',')}]}`]);
    await expectWholeTurn(setting);
    expect(setting.ordinaryEdits().filter((part) => part === 'thread')).toHaveLength(1);
  });

  test.each([
    ['a damaged entry', 'thread', 'RPUSH', '{"posi'],
    ['a damaged state', 'ephemeral', 'SET', '{"ru'],
    ['a state that is a list', 'ephemeral', 'RPUSH', '{}'],
  ])('leave %s to be reported, and the lock free', async (_, part, command, text) => {
    const { database, session, keyOf, lockOf } = await afterOneTurn();
    await database.query(['DEL', keyOf(part)]);
    await database.query([command, keyOf(part), text]);
    await rejectsWith('unmappable_content', twoToolRuntime().send(session, 'go'));
    expect(await database.query(['EXISTS', lockOf()])).toBe('0');
  });
});
