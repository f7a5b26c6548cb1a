// Whole stores as release 0.2.0 left them, with what it read from them. write-fixtures.mjs made both.
import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as library from 'prism-harness-native';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { expectPaired, messagesOf, saying } from '../../support/agent.mjs';
import { scratchDirectory } from '../../support/scratch.mjs';
import { ON_MYSQL } from '../../support/server-processes.mjs';
import { ALL_KINDS, freshDatabase } from '../../support/servers.mjs';
import { sql } from '../../support/sql.mjs';
import { CUSTOMER, openHarness, readSession, runtimeOf, SCOPES } from './shop.mjs';

// MySQL lacks the collation that MariaDB's dump names.
const KINDS = ['files', 'logs', ...ALL_KINDS].filter((kind) => !(kind === 'mariadb' && ON_MYSQL));

const fixture = (name) => new URL(`fixtures/${name}`, import.meta.url);
const textOf = (name) => readFileSync(fixture(name), 'utf8');

// The killed worker left its session's lock behind. Each loader makes that lock an expired one, whatever today's date.

function loadDirectory(kind) {
  const directory = scratchDirectory();
  cpSync(fixture(kind), directory, { recursive: true });
  const locks = readdirSync(directory).filter((name) => name.endsWith('.lock'));
  for (const name of locks) writeFileSync(join(directory, name), `${Date.UTC(2020, 0)}\n`);
  return { kind, url: directory, options: kind === 'logs' ? { threads: 'log' } : {} };
}

async function loadSql(kind) {
  const database = await freshDatabase(kind);
  const dump = textOf(`${kind}.sql`);
  if (kind === 'sqlite') {
    const load = `new (require('libsql'))(process.argv[1]).exec(process.argv[2])`;
    execFileSync(process.execPath, ['-e', load, database.path, dump]);
  } else {
    await database.query(dump);
  }
  await sql(
    database,
    `UPDATE harness_session_state SET expires_at = '2020-01-01 00:00:00' WHERE expires_at IS NOT NULL`,
  );
  return database;
}

async function loadRedis() {
  const database = await freshDatabase('redis');
  for (const line of textOf('redis.jsonl').trim().split('\n')) {
    const [command, key, value, ...expiry] = JSON.parse(line);
    if (expiry.length === 0) await database.query([command, key.replace('shop:', database.options.prefix), value]);
  }
  return database;
}

async function open(kind) {
  const load = { files: loadDirectory, logs: loadDirectory, redis: loadRedis }[kind] ?? loadSql;
  const harness = openHarness(library, await load(kind));
  onTestFinished(() => harness.durableStore().close());
  return { harness, session: (scope) => harness.for(CUSTOMER).session(scope) };
}

describe.each(KINDS)('a store of 0.2.0 on %s', (kind) => {
  const readBefore = JSON.parse(textOf(`${kind}.read.json`));

  /** The entries that have been added to the thread that 0.2.0 left, which must be as it was. */
  async function addedTo(session) {
    const { thread } = await readSession(session);
    const before = readBefore[session.scope].thread;
    expect(thread.slice(0, before.length)).toEqual(before);
    expectPaired(await messagesOf(session));
    return thread.slice(before.length).map(({ message }) => message);
  }

  it('reads as it did, and lists its sessions', async () => {
    const { harness, session } = await open(kind);
    for (const scope of SCOPES) expect(await readSession(session(scope))).toEqual(readBefore[scope]);

    const { sessions } = await harness.sessions({ types: [CUSTOMER.type] });
    expect(Object.fromEntries(sessions.map(({ key, status }) => [key, status]))).toEqual({
      [readBefore.finished.key]: 'idle',
      [readBefore.parked.key]: 'waiting',
      [readBefore.killed.key]: 'abandoned',
      [readBefore['order:1017'].key]: 'idle',
    });
    const { approvals } = await harness.pendingApprovals({ types: [CUSTOMER.type] });
    expect(approvals.map(({ id, session: waiting }) => [id, waiting.key()])).toEqual([
      ['call_2', readBefore.parked.key],
    ]);
  });

  it('finishes the parked turn with its call run once, and does not run the killed call again', async () => {
    const { session } = await open(kind);
    const refund = vi.fn(() => 'refunded');
    const resume = (scope) => runtimeOf(library, [saying('done')], refund).send(session(scope), '');

    expect(await resume('killed')).toMatchObject({ text: 'done' });
    expect(refund).not.toHaveBeenCalled();
    expect(await addedTo(session('killed'))).toMatchObject([
      { type: 'tool_result', tool_call_id: 'call_2', interrupted: true },
      { type: 'assistant', content: 'done' },
    ]);

    expect(await resume('parked')).toMatchObject({ pendingApprovals: [{ id: 'call_2' }] });
    await library.recordApproval(session('parked'), 'call_2', true);
    expect(await resume('parked')).toMatchObject({ text: 'done' });
    expect(await resume('parked')).toMatchObject({ text: 'done' });
    expect(refund.mock.calls.map(([args]) => args)).toEqual([readBefore.parked.approvals[0].arguments]);
    expect((await addedTo(session('parked'))).slice(-2)).toMatchObject([
      { type: 'tool_result', tool_call_id: 'call_2', result: 'refunded' },
      { type: 'assistant', content: 'done' },
    ]);
  });

  it('goes on with its threads and task lists, and keeps a live claim for its holder', async () => {
    const { harness, session } = await open(kind);
    for (const scope of ['finished', 'order:1017']) {
      await runtimeOf(library, [saying('De rien.')], vi.fn()).send(session(scope), 'Merci !');
      expect(await addedTo(session(scope))).toMatchObject([{ content: 'Merci !' }, { content: 'De rien.' }]);

      const tasks = session(scope).tasks();
      expect(await tasks.counts()).toEqual({ todo: 2, claimed: 1, done: 1, failed: 0 });
      expect((await tasks.claim('worker-3')).id()).toBe('t-3');
      await tasks.release(await tasks.find('t-2'), 'worker-2', 'done');
      expect((await tasks.add('Ask for a review')).id()).toBe('t-5');
      expect(await tasks.counts()).toEqual({ todo: 2, claimed: 1, done: 2, failed: 0 });
    }

    // A write stores the session's address, so the listing no longer needs to be given the type.
    const { sessions } = await harness.sessions({ status: 'idle' });
    expect(sessions.map((listed) => listed.session.scope).toSorted()).toEqual(['finished', 'order:1017']);
  });
});
