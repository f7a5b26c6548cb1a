import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { FileSessionStore } from 'prism-harness-native';
import { describe, expect, test, vi } from 'vitest';
import { deferred } from '../support/agent.mjs';
import { rejectsWith } from '../support/refusals.mjs';
import { fileOf, scratchDirectory } from '../support/scratch.mjs';
import {
  ALICE,
  BOB,
  contentsOf,
  deployment,
  filesHolding,
  fill,
  harnessOn,
  LISTABLE_KINDS,
  NOTHING,
  said,
} from '../support/deployments.mjs';

describe.each(LISTABLE_KINDS)('on %s', (kind) => {
  test("erase removes all of one participant's scopes and nobody else's", async () => {
    const { harness, session } = await deployment(kind);
    const scopes = ['billing', 'support', 'support::sub::research'];
    const others = [BOB, { type: 'Team', id: 7 }];
    for (const scope of scopes) await fill(session(scope), 'hers');
    for (const other of others) await fill(session('support', other), 'theirs');
    const theirs = await contentsOf(session('support', BOB));
    const alice = harness.for(ALICE);

    const preview = await alice.erase({ dryRun: true });
    expect(await alice.scopes()).toEqual(scopes);
    expect(preview).toMatchObject({ scopes, ambiguous: [], unattributed: [] });
    expect(preview.keys).toHaveLength(15);
    expect(await alice.erase()).toEqual(preview);

    expect(await alice.scopes()).toEqual([]);
    for (const scope of scopes) expect(await contentsOf(session(scope))).toEqual(NOTHING);
    for (const other of others) expect(await contentsOf(session('support', other))).toEqual(theirs);
    expect((await alice.erase()).keys).toEqual([]);
  });

  test('a named scope takes its subagents with it, and no other scope', async () => {
    const { harness, session } = await deployment(kind);
    for (const scope of ['a', 'a::sub::x', 'ab']) await session(scope).usingMode('m');
    expect((await harness.for(ALICE).erase({ scopes: ['a', 'unused'] })).scopes).toEqual(['a', 'a::sub::x']);
    expect(await harness.for(ALICE).scopes()).toEqual(['ab']);
  });

  test('an id is never taken for a pattern', async () => {
    const { harness, session } = await deployment(kind);
    await session('a', { ...ALICE, id: 'x' }).usingMode('m');
    for (const id of ['_', '%', '*', '?', '[x]', 'X']) expect(await harness.for({ ...ALICE, id }).scopes()).toEqual([]);
  });

  test('erase waits for a turn in flight, and takes what that turn went on to write', async () => {
    const { harness, session } = await deployment(kind, { ephemeralInMemory: true });
    const [entered, resumed] = [deferred(), deferred()];
    const turn = session('support').lock(async (held) => {
      await held.thread().record([said('before')]);
      entered.resolve();
      await resumed.promise;
      await fill(held, 'after');
      await fill(session('support::sub::late'), 'after');
    });
    await entered.promise;
    const erasing = harness.for(ALICE).erase();
    expect(await Promise.race([erasing, sleep(100, 'waiting')])).toBe('waiting');
    resumed.resolve();
    await turn;

    expect((await erasing).scopes).toEqual(['support', 'support::sub::late']);
    expect(await harness.for(ALICE).scopes()).toEqual([]);
  });

  test('a turn in flight holds up the erase of its subagents, and of no other session', async () => {
    const { harness, session } = await deployment(kind, { ephemeralInMemory: true });
    const others = Array.from({ length: 12 }, (_, index) => `chat:2${index + 10}`);
    const scopes = ['chat:2', ...others, 'chat:2::sub::x'];
    for (const scope of scopes)
      await session(scope)
        .thread()
        .record([said('before')]);
    const [entered, resumed] = [deferred(), deferred()];
    const turn = session('chat:2').lock(async () => {
      entered.resolve();
      await resumed.promise;
      await fill(session('chat:2::sub::x'), 'after');
    });
    await entered.promise;
    const erasing = harness.for(ALICE).erase();
    const othersAreGone = async () => {
      for (const scope of others) expect(await session(scope).thread().count()).toBe(0);
    };
    await vi.waitFor(othersAreGone, { timeout: 25_000 });
    expect(await session('chat:2::sub::x').thread().count()).toBe(1);
    resumed.resolve();
    await turn;

    expect((await erasing).scopes).toEqual(scopes);
    expect(await harness.for(ALICE).scopes()).toEqual([]);
  });
});

test.each(['files', 'logs', 'sqlite'])('erased text is in no file of %s, cleared threads included', async (kind) => {
  const { harness, session, directory } = await deployment(kind);
  for (let round = 0; round < 20; round++) {
    await session('support')
      .thread()
      .record([said('SECRET '.repeat(round * 100 + 1))]);
    await session('support', BOB)
      .thread()
      .record([said('kept')]);
    if (round === 10) await session('support').thread().clear();
  }
  await fill(session('support'), 'SECRET');
  expect(filesHolding(directory, 'SECRET')).not.toEqual([]);

  await harness.for(ALICE).erase();
  expect(filesHolding(directory, 'SECRET')).toEqual([]);
  expect(await session('support', BOB).thread().count()).toBe(20);
});

test('erase takes temporary, damaged and expired files too', async () => {
  const { harness, session, store, directory } = await deployment('files');
  const key = (await fill(session('support'), 'SECRET')).key();
  writeFileSync(fileOf(directory, `${key}:thread`, `.json.${process.pid}.1.tmp`), 'torn SECRET');
  writeFileSync(fileOf(directory, `${key}:tasks`), 'damaged SECRET');
  await store.put(`${session('old').key()}:ephemeral`, { mode: 'SECRET' }, -1);
  expect(await harness.for(ALICE).scopes()).toEqual(['support']);

  expect((await harness.for(ALICE).erase()).scopes).toEqual(['old', 'support']);
  expect(readdirSync(directory)).toEqual([]);
});

test("a log without a key is reported until its scope is named, and a stranger's new draft is not", async () => {
  const { harness, session, directory } = await deployment('logs');
  const key = `${session('support').key()}:thread`;
  await session('support')
    .thread()
    .record([said('SECRET')]);
  rmSync(fileOf(directory, key));
  rmSync(fileOf(directory, `${session('support').key()}:address`));
  writeFileSync(fileOf(directory, 'another', `.json.${process.pid}.1.tmp`), '');

  expect((await harness.for(ALICE).erase()).unattributed).toEqual([fileOf(directory, key, '.jsonl')]);
  expect((await harness.for(ALICE).erase({ scopes: ['support'] })).unattributed).toEqual([]);
  expect(filesHolding(directory, 'SECRET')).toEqual([]);
});

test('a listing of thousands of files misses none', async () => {
  const { harness, session, directory } = await deployment('files');
  const scopes = Array.from({ length: 2500 }, (_, index) => `s${1000 + index}`);
  for (const key of scopes.map((scope) => `${session(scope).key()}:durable`))
    writeFileSync(fileOf(directory, key), JSON.stringify({ key, payload: {}, expires_at: null }));
  expect(await harness.for(ALICE).scopes()).toEqual(scopes);
});

test('an id with half of a surrogate pair is erased like any other', async () => {
  const { harness, session, directory } = await deployment('files');
  const who = { ...ALICE, id: 'x\ud800' };
  await fill(session('support', who), 'SECRET');
  expect((await harness.for(who).erase()).scopes).toEqual(['support']);
  expect(readdirSync(directory)).toEqual([]);
});

test("erase reaches a subclass's own cache", async () => {
  class CachingStore extends FileSessionStore {
    cache = new Map();
    get = async (key) => this.cache.get(key) ?? super.get(key);
    put = (key, value) => (this.cache.set(key, value), super.put(key, value));
    forget = (key) => (this.cache.delete(key), super.forget(key));
  }
  const alice = harnessOn(new CachingStore(scratchDirectory(), { sync: false })).for(ALICE);
  await fill(alice.session('support'), 'hers');
  await alice.erase();
  expect(await contentsOf(alice.session('support'))).toEqual(NOTHING);
});

test('a user-written store erases the scopes that are named, and says that it cannot list', async () => {
  const { harness, session } = await deployment('user-written');
  await fill(session('support'), 'hers');
  await rejectsWith('store_cannot_list', harness.for(ALICE).scopes());
  await rejectsWith('store_cannot_list', harness.for(ALICE).erase());

  expect((await harness.for(ALICE).erase({ scopes: ['support'] })).keys).toHaveLength(5);
  expect(await contentsOf(session('support'))).toEqual(NOTHING);
});
