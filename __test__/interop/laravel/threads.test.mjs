import { beforeEach, describe, expect, test } from 'vitest';
import { messagesOf } from '../../support/agent.mjs';
import { seeded } from '../../support/random.mjs';
import { SQL_KINDS } from '../../support/servers.mjs';
import { deploy, needLaravel } from './deployment.mjs';
import { randomMessage, wellFormed } from './messages.mjs';

const IMAGE = 'Prism\\Prism\\ValueObjects\\Media\\Image';

const user = (content) => ({ type: 'user', content });
const contents = (messages) => messages.map(({ content }) => content);

beforeEach(needLaravel);

describe.each(SQL_KINDS)('%s', (kind) => {
  test.for([
    ['the first schema', { migration: 1 }],
    ['a schema without live keys', { migration: 4 }],
    ['the newest schema, with a table prefix', { prefix: 'app_' }],
    ['an address that PHP escapes', { participant: { type: 'user', id: 7 }, scope: 'a/é😀"\x7f' }],
    ["Node's own tables", { migration: null, participant: { type: 'user', id: 'abc-1' } }],
  ])("each continues the other's conversation on %s", async ([, options]) => {
    const { php, session } = await deploy(kind, options);

    await session.thread().record([user('one')], 'run-1');
    expect(await php.ask('append', user('two'), user('three'))).toBe(3);
    expect(await session.thread().record([user('four')])).toMatchObject([{ position: 4 }]);

    expect(contents(await php.ask('replay'))).toEqual(['one', 'two', 'three', 'four']);
    expect(await messagesOf(session)).toEqual(['one', 'two', 'three', 'four'].map(user));
    expect(await php.ask('countRows', 'harness_threads')).toBe(1);
  });

  test('either starts a new conversation for both, and the old messages stay', async () => {
    const { php, session } = await deploy(kind);
    const thread = session.thread();

    await php.ask('append', user('first'));
    await thread.clear();
    expect(await php.ask('replay')).toEqual([]);

    await thread.record([user('second')]);
    await php.ask('retire');
    expect(await thread.count()).toBe(0);

    expect(await thread.record([user('third')])).toMatchObject([{ position: 1 }]);
    expect(contents(await php.ask('replay'))).toEqual(['third']);
    expect(await php.ask('countRows', 'harness_thread_messages')).toBe(3);
  });

  test('PHP goes on from a truncation, and reads a summarized thread whole', async () => {
    const { php, session } = await deploy(kind);
    const thread = session.thread();

    await php.ask('append', user('one'), user('two'), user('three'));
    await thread.summarize({ through: 1, summary: 'A greeting.' });
    await thread.truncate({ after: 2 });
    expect(await php.ask('append', user('four'))).toBe(3);
    expect(contents(await php.ask('replay'))).toEqual(['one', 'two', 'four']);
    expect(await thread.summary()).toEqual({ through: 1, summary: 'A greeting.' });

    await php.ask('retire');
    expect(await thread.summary()).toBeNull();
  });

  test('appends that race, from the first on, share one thread and take each position once', async () => {
    const { php, session } = await deploy(kind);
    const names = (side) => Array.from({ length: 25 }, (_, n) => `${side} ${n}`);
    // On SQLite, PHP's deferred transaction fails at once whenever anyone else is writing.
    const fromPhp = (name) =>
      php.ask('append', user(name)).catch((error) => {
        if (kind === 'sqlite' && error.message.includes('database is locked')) return fromPhp(name);
        throw error;
      });
    const inTurn = async (side, append) => {
      for (const name of names(side)) await append(name);
    };

    await Promise.all([inTurn('php', fromPhp), inTurn('node', (name) => session.thread().record([user(name)]))]);

    const entries = await session.thread().messages();
    expect(entries.map(({ position }) => position)).toEqual(Array.from({ length: 50 }, (_, n) => n + 1));
    const said = contents(await php.ask('replay'));
    for (const side of ['php', 'node']) expect(said.filter((text) => text.startsWith(side))).toEqual(names(side));
  });

  test("times are in the app's zone", async () => {
    const { php, session } = await deploy(kind, { store: 'legacy', timezone: 'Asia/Tokyo' });
    await php.ask('append', user('from PHP'));
    await session.thread().record([user('from Node')]);

    const stored = (await php.ask('rows')).map((row) => new Date(`${row.created_at} +0900`).toISOString());
    expect((await session.thread().messages()).map(({ recordedAt }) => recordedAt)).toEqual(stored);
    for (const time of stored) expect(Math.abs(Date.parse(time) - Date.now())).toBeLessThan(600_000);
  });

  test('attachments cross in both directions', async () => {
    const { php, session } = await deploy(kind);
    const image = { kind: 'image', url: 'https://example.com/a.png' };
    const bare = { ...user('look'), additional_content: [image, { text: 'look' }] };

    await session.thread().record([bare]);
    await php.ask('append', { ...user('look'), additional_content: [{ class: IMAGE, data: image }] });

    const inPhp = { ...user('look'), parts: [{ class: IMAGE, url: image.url }] };
    expect(await php.ask('replay')).toEqual([inPhp, inPhp]);
    expect(await messagesOf(session)).toEqual([bare, bare]);
  });

  test('any message comes back to Node unchanged, and none makes PHP throw', async () => {
    const { php, session } = await deploy(kind);
    const random = seeded(kind);
    const recorded = [];
    while (recorded.length < 1000) {
      const batch = Array.from({ length: 1 + random.below(20) }, () => randomMessage(random));
      await session.thread().record(batch);
      recorded.push(...batch);
    }

    const asText = (messages) => messages.map((message) => JSON.stringify(message));
    expect(asText(await messagesOf(session))).toEqual(asText(recorded.map(wellFormed)));
    expect(await php.ask('replay')).toHaveLength(recorded.length);
  });
});

test.for([
  { type: 'tool_approval_request', approvals: [] },
  { type: 'user', content: ['a list'] },
  { type: 'user', additional_content: [{ kind: 'image', url: 'https://example.com/a.png' }] },
  { type: 'user', additional_content: [{ class: IMAGE, data: { url: ' ' } }] },
  { type: 'assistant', tool_calls: ['a string'] },
  { type: 'assistant', additional_content: { part: { __prism_class: 'Unknown' } } },
  { type: 'tool_result', tool_results: [{ result: true }] },
])('the replay that judges our rows throws on an untranslated %j', async (message) => {
  const { php } = await deploy('sqlite');
  await php.ask('append', message);

  await expect(php.ask('replay')).rejects.toMatchObject({ code: expect.stringMatching(/Error|Exception/) });
});
