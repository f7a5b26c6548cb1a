import { checkStore, RedisSessionStore, StoreTaskSource } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { rejectsWith, throwsWith } from '../../support/refusals.mjs';
import { contentsOf, said, sessionOn } from '../../support/server-sessions.mjs';
import { available, freshDatabase, openStore, privateServer } from '../../support/servers.mjs';

test('Redis is volatile unless declared durable', () => {
  const store = new RedisSessionStore('redis://127.0.0.1');
  expect(store.durability()).toBe('volatile');
  throwsWith('unsafe_state_configuration', () => new StoreTaskSource(store, 'chores'));
});

describe.runIf(available('redis'))('on a Redis server', () => {
  const privateDatabase = async () => freshDatabase('redis', await privateServer('redis'));

  test('a value is bare JSON and a lock a bare token, both under the prefix', async () => {
    const database = await freshDatabase('redis');
    const { query, options } = database;
    const store = openStore(database);
    await store.put('shelf', { jars: 1 }, 600);
    expect(await query(['GET', `${options.prefix}shelf`])).toBe('{"jars":1}');
    expect(Number(await query(['TTL', `${options.prefix}shelf`]))).toBeGreaterThan(500);
    const readLock = () => query(['GET', `${options.prefix}lock:shelf`]);
    expect(await store.withLock('shelf', readLock)).toMatch(/^[0-9a-f-]{36}$/);
    expect(await readLock()).toBe('');
  });

  test('a durable store refuses a policy that can evict any key, until it is changed', async () => {
    const database = await privateDatabase();
    const store = openStore(database);
    for (const policy of ['allkeys-lru', 'allkeys-lfu', 'allkeys-random']) {
      await database.query(['CONFIG', 'SET', 'maxmemory-policy', policy]);
      expect((await rejectsWith('unsafe_state_configuration', store.put('shelf', {}))).message).toContain(policy);
    }
    expect(await openStore(database, { durable: false }).get('shelf')).toBeNull();
    for (const policy of ['volatile-lru', 'noeviction']) {
      await database.query(['CONFIG', 'SET', 'maxmemory-policy', policy]);
      await store.close();
      await store.put('shelf', { policy });
      expect(await store.get('shelf')).toEqual({ policy });
    }
  });

  test("a server that hides its policy is taken at the user's word", async () => {
    const database = await privateDatabase();
    await database.query(['ACL', 'SETUSER', 'default', '-info']);
    expect(await openStore(database).get('shelf')).toBeNull();
  });

  test('a user needs only the commands that the manual lists, and one who lacks any stores nothing by halves', async () => {
    const needed = [
      ...'get set del rename persist pexpire pttl strlen type rpush ltrim llen lrange'.split(' '),
      ...'scan evalsha script|load time select info'.split(' '),
    ];
    const database = await privateDatabase();
    const admin = new StoreTaskSource(openStore(database), 'chores');
    const url = `redis://worker:secret@127.0.0.1:${database.port}/0`;
    const tasks = new StoreTaskSource(openStore({ ...database, url }), 'chores');
    const allow = (commands) =>
      database.query([
        'ACL',
        'SETUSER',
        'worker',
        'on',
        '>secret',
        '~*',
        '-@all',
        ...commands.map((name) => `+${name}`),
      ]);

    await allow(needed);
    await tasks.add('dig');
    for (const lacking of ['rename', 'persist']) {
      await allow(needed.filter((name) => name !== lacking));
      await rejectsWith('store_refused', tasks.add('fill'));
      expect([await admin.pending(), await database.query(['DBSIZE'])]).toEqual([1, '1']);
    }

    const store = openStore({ ...database, url });
    const session = sessionOn(store);
    const thread = session.thread();
    const key = `${database.options.prefix}${session.key()}:thread`;
    await database.query(['SET', key, JSON.stringify({ messages: [{ position: 1, message: said('one') }] })]);
    for (const lacking of ['rpush', 'pttl', 'persist', 'rename']) {
      await allow(needed.filter((name) => name !== lacking));
      await rejectsWith('store_refused', thread.record([said('refused')]));
      expect([await database.query(['TYPE', key]), await database.query(['KEYS', '*lock:*'])]).toEqual(['string', '']);
    }
    await allow(needed);
    await thread.record([said('two')]);
    await thread.record([said('three')]);
    expect(await contentsOf(thread)).toEqual(['one', 'two', 'three']);
    expect([await thread.count(), (await thread.messages({ after: 2 })).length]).toEqual([3, 1]);
    expect(await checkStore(store)).toMatchObject({ problems: 0 });
  });

  test.each([
    ['JSON', JSON.stringify('{"mode":"plan"}')],
    ['PHP', 's:15:"{"mode":"plan"}";'],
  ])("a value that phpredis's %s serializer wrote is named, and not read as empty", async (_, stored) => {
    const database = await freshDatabase('redis');
    await database.query(['SET', `${database.options.prefix}shelf`, stored]);
    expect((await rejectsWith('unmappable_content', openStore(database).get('shelf'))).message).toContain('serializer');
  });

  test('flushed scripts are loaded again', async () => {
    const database = await privateDatabase();
    const tasks = new StoreTaskSource(openStore(database), 'chores');
    await tasks.add('dig');
    await database.query(['SCRIPT', 'FLUSH']);
    await tasks.add('fill');
    expect(await tasks.pending()).toBe(2);
  });

  test('a full server refuses writes, and still reads and forgets', async () => {
    const database = await privateDatabase();
    const tasks = new StoreTaskSource(openStore(database), 'chores');
    await tasks.add('dig');
    await database.query(['CONFIG', 'SET', 'maxmemory', '1']);
    expect((await rejectsWith('store_refused', tasks.add('fill'))).message).toContain('maxmemory');
    expect(await tasks.pending()).toBe(1);
    await openStore(database).forget('chores');
    expect(await tasks.pending()).toBe(0);
  });

  test('a write leaves no key but its own, even when it has lost its lock', async () => {
    const database = await privateDatabase();
    const { query, options } = database;
    const store = openStore(database);
    await store.put('shelf', { jars: 1 }, 600);
    await store.put('shelf', { jars: 2 });
    expect(await query(['TTL', `${options.prefix}shelf`])).toBe('-1');
    const writeWithoutLock = async () => {
      await query(['DEL', `${options.prefix}lock:shelf`]);
      await store.put('shelf', { jars: 3 });
    };
    await rejectsWith('session_lock_lost', store.withLock('shelf', writeWithoutLock));
    expect([await store.get('shelf'), await query(['DBSIZE'])]).toEqual([{ jars: 2 }, '1']);
  });
});
