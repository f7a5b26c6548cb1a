// A write that is sent and not answered. Most of these wait for a deadline, so the servers run side by side.
import { describe, expect, test } from 'vitest';
import { rejectsWith } from '../../support/refusals.mjs';
import { available, freshDatabase, NETWORK_KINDS, onEachAtOnce, openStore } from '../../support/servers.mjs';
import { proxyTo } from '../../support/proxy.mjs';
import { contentsOf, proxiedSession, said, sessionOn } from '../../support/server-sessions.mjs';

/** What a request holds when it commits the text "doubtful". */
const commitOn = (kind) => ({ postgres: '; COMMIT', mariadb: 'COMMIT', redis: 'doubtful' })[kind];

const instructionsOf = async (tasks) => (await tasks.list()).map((task) => task.instruction());

describe.each(NETWORK_KINDS)('on %s', (kind) => {
  test.each([
    ['a commit that is lost', 'cutBefore'],
    ['a commit whose answer is lost', 'cutAfter'],
  ])('%s is settled, and applies once', async (_, cut) => {
    const { proxy, session } = await proxiedSession(kind);
    proxy[cut](commitOn(kind));
    expect(await session.thread().record([said('doubtful')])).toMatchObject([{ position: 2 }]);
    proxy[cut](commitOn(kind));
    expect((await session.tasks().add('doubtful')).id()).toBe('t-2');

    expect(proxy.cuts).toBe(2);
    expect(await contentsOf(session.thread())).toEqual(['first', 'doubtful']);
    expect(await instructionsOf(session.tasks())).toEqual(['first', 'doubtful']);
  });

  test.each(['cutBefore', 'cutAfter'])('a truncation that meets %s is settled, or says that it is not', async (cut) => {
    const { proxy, session } = await proxiedSession(kind);
    await session.thread().record([said('second')]);
    proxy[cut](kind === 'redis' ? 'append' : commitOn(kind));
    const error = await session
      .thread()
      .truncate({ after: 1 })
      .catch((thrown) => thrown);

    expect(proxy.cuts).toBe(1);
    // MySQL cannot be asked about a transaction, and a removal leaves no row to show for it.
    expect(error).toEqual(kind === 'mariadb' ? expect.objectContaining({ mayHaveApplied: true }) : undefined);
    const isLost = kind === 'mariadb' && cut === 'cutBefore';
    expect(await contentsOf(session.thread())).toEqual(isLost ? ['first', 'second'] : ['first']);
  });

  test("a peer's identical message is not taken for one whose commit was lost", async () => {
    const { proxy, session, database } = await proxiedSession(kind);
    proxy.cutBefore(commitOn(kind));
    const recording = session.thread().record([said('doubtful')]);
    await expect.poll(() => proxy.cuts, { interval: 1, timeout: 30_000 }).toBe(1);
    await Promise.all([
      recording,
      sessionOn(openStore(database))
        .thread()
        .record([said('doubtful')]),
    ]);
    expect(await contentsOf(session.thread())).toEqual(['first', 'doubtful', 'doubtful']);
  });
});

test('a put that stalls and arrives after a later one changes nothing', () =>
  onEachAtOnce(NETWORK_KINDS, async (kind) => {
    const { proxy, store } = await proxiedSession(kind);
    const stalled = proxy.stall('stale');
    await store.put('shelf', { label: 'stale' });
    await store.put('shelf', { label: 'fresh' });
    await (await stalled).deliver();
    expect(await store.get('shelf'), kind).toEqual({ label: 'fresh' });
  }));

test('a forget that is delayed past a broken connection does not remove a later value', () =>
  onEachAtOnce(NETWORK_KINDS, async (kind) => {
    const { proxy, store } = await proxiedSession(kind);
    const stalled = proxy.stall('shelf');
    const forgetting = store.forget('shelf');
    (await stalled).client.destroy();
    await forgetting;
    await store.put('shelf', { label: 'fresh' });
    await (await stalled).deliver();
    expect(await store.get('shelf'), kind).toEqual({ label: 'fresh' });
  }));

test('a commit that stalls is settled, and changes nothing when it arrives', () =>
  onEachAtOnce(NETWORK_KINDS, async (kind) => {
    const { proxy, session } = await proxiedSession(kind);
    const stalled = proxy.stall(commitOn(kind));
    await session.thread().record([said('doubtful')]);
    await (await stalled).deliver();
    expect(await contentsOf(session.thread()), kind).toEqual(['first', 'doubtful']);
  }));

test('when the server cannot be asked, the error says so, and a read then tells the truth for good', () =>
  onEachAtOnce(NETWORK_KINDS, async (kind) => {
    const { proxy, session, database } = await proxiedSession(kind);
    const stalled = proxy.stall(commitOn(kind));
    const recording = session.thread().record([said('doubtful')]);
    const relay = await stalled;
    proxy.isRefusing = true;
    for (const { client } of proxy.relays) client.destroy();
    expect(await rejectsWith('store_unavailable', recording)).toMatchObject({ mayHaveApplied: true });

    const thread = sessionOn(openStore(database)).thread();
    expect(await contentsOf(thread)).toEqual(['first']);
    await Promise.all([thread.record([said('doubtful')]), relay.deliver()]);
    expect(await contentsOf(thread), kind).toEqual(['first', 'doubtful']);
  }));

test.runIf(available('redis'))(
  'an edit on Redis that outlasts its own lock succeeds, as do those behind it',
  async () => {
    const database = await freshDatabase('redis');
    const proxy = await proxyTo(database);
    const tasks = sessionOn(openStore(proxy.database)).tasks();
    await tasks.add('first');
    const slowEveryCommit = async () => {
      await new Promise((resolve) => setTimeout(resolve, 5500));
      proxy.holdUp('slow', slowEveryCommit);
    };
    proxy.holdUp('slow', slowEveryCommit);
    const slow = tasks.add('slow');
    await expect.poll(() => proxy.cue, { timeout: 30_000 }).toBeNull();
    await Promise.all([slow, tasks.claim('ada')]);
    expect(await instructionsOf(tasks)).toEqual(['first', 'slow']);
  },
);
