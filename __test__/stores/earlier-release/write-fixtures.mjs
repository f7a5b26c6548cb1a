// Has release 0.2.0 fill each kind of store, and saves the stores in fixtures/ with what that release reads from them.
// To run it, build commit 773f711 in another folder: node write-fixtures.mjs FOLDER
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { launch, PASSWORD, query, USER } from '../../support/server-processes.mjs';
import { CUSTOMER, openHarness, readSession, runtimeOf, SCOPES } from './shop.mjs';

const FIXTURES = fileURLToPath(new URL('fixtures', import.meta.url));
const FIFTY_YEARS = 50 * 365 * 86_400;

const [checkout, workerLocation] = process.argv.slice(2);
const release = createRequire(import.meta.url)(resolve(checkout));

const saying = (text) => ({ text, finishReason: 'stop' });
const calling = (id, name, args) => ({
  text: '',
  finishReason: 'tool_calls',
  toolCalls: [{ id, name, arguments: args }],
});
const lookupAndRefund = () => [
  calling('call_1', 'lookup', { order: 1017 }),
  calling('call_2', 'refund', { order: 1017, cents: 4200, note: 'perdu en route ✓' }),
];

async function park(session, runtime) {
  await session.usingMode('shop');
  await runtime.send(session, 'Où est ma commande ? 注文 🙏\n"It\'s late"; C:\\orders\\1017');
}

async function writeTasks(tasks) {
  await tasks.addMany(['Écrire au client', 'Call the carrier 📞', 'Check the stock', 'Close the ticket']);
  await tasks.release(await tasks.claim('worker-1'), 'worker-1', 'done');
  await tasks.claim('worker-2', FIFTY_YEARS);
}

/** Writes every session, and ends by killing this process inside an approved call. */
async function work(location) {
  const customer = openHarness(release, location).for(CUSTOMER);

  for (const session of [customer.session('finished'), customer.session('order:1017')]) {
    const runtime = runtimeOf(release, [...lookupAndRefund(), saying('Remboursé : 42 € 🎉')], () => 'refunded');
    await session.usingProvider('anthropic');
    await session.usingModel('small');
    await session.usingCapability('basket', { items: ['thé', '茶'], total: 42.5, coupon: null, options: {} });
    await park(session, runtime);
    await release.recordApproval(session, 'call_2', true);
    await runtime.send(session, '');
    await writeTasks(session.tasks());
  }

  await park(customer.session('parked'), runtimeOf(release, lookupAndRefund(), assert.fail));

  const killed = customer.session('killed');
  const dying = runtimeOf(release, lookupAndRefund(), () => process.kill(process.pid, 'SIGKILL'));
  await park(killed, dying);
  await release.recordApproval(killed, 'call_2', true);
  await dying.send(killed, '');
}

async function fill(location) {
  const args = [fileURLToPath(import.meta.url), checkout, JSON.stringify(location)];
  assert.equal(spawnSync(process.execPath, args, { stdio: 'inherit' }).signal, 'SIGKILL');

  const harness = openHarness(release, location);
  const sessions = SCOPES.map(async (scope) => [scope, await readSession(harness.for(CUSTOMER).session(scope))]);
  save(`${location.kind}.read.json`, JSON.stringify(Object.fromEntries(await Promise.all(sessions))));
  await harness.durableStore().close();
}

function save(name, text) {
  writeFileSync(join(FIXTURES, name), `${text.trim()}\n`);
}

const output = (program, args, env) =>
  execFileSync(program, args, { encoding: 'utf8', env: { ...process.env, ...env } });

async function writeSqlite() {
  const folder = mkdtempSync(join(tmpdir(), 'prism-fixture-'));
  const path = join(folder, 'sessions.sqlite');
  await fill({ kind: 'sqlite', url: `sqlite:${path}` });
  // A dump leaves out the settings that are kept in the file's header.
  const settings = ['page_size', 'auto_vacuum', 'application_id', 'user_version', 'journal_mode'].map(
    (name) => `PRAGMA ${name} = ${output('sqlite3', [path, `PRAGMA ${name}`]).trim()};\n`,
  );
  save('sqlite.sql', settings.join('') + output('sqlite3', [path, '.dump']));
  rmSync(folder, { recursive: true });
}

async function writePostgres(server) {
  const url = `postgres://${USER}:${PASSWORD}@127.0.0.1:${server.port}/postgres`;
  await fill({ kind: 'postgres', url });
  const dump = output('pg_dump', ['--inserts', '--no-owner', url]);
  // Comments, psql's own commands and blank lines.
  save('postgres.sql', dump.replaceAll(/^(--.*|\\.*)?\n/gm, ''));
}

async function writeMariadb({ port }) {
  await fill({ kind: 'mariadb', url: `mysql://${USER}:${PASSWORD}@127.0.0.1:${port}/common` });
  const login = ['--no-defaults', '-h127.0.0.1', `-P${port}`, `-u${USER}`, `-p${PASSWORD}`];
  const dump = output('mariadb-dump', [...login, '--default-character-set=utf8mb4', '--skip-comments', 'common']);
  // The first line is a command to the client, which older clients refuse.
  save('mariadb.sql', dump.replace(/^.*sandbox mode.*/, ''));
}

async function writeRedis(server) {
  const url = `redis://:${PASSWORD}@127.0.0.1:${server.port}`;
  await fill({ kind: 'redis', url, options: { prefix: 'shop:', durable: true } });
  const commands = [];
  for (const key of (await query(server, ['KEYS', '*'])).split('\n').toSorted()) {
    const ttl = await query(server, ['PTTL', key]);
    commands.push(['SET', key, await query(server, ['GET', key]), ...(ttl === '-1' ? [] : ['PX', ttl])]);
  }
  save('redis.jsonl', commands.map((command) => JSON.stringify(command)).join('\n'));
}

async function writeFixtures() {
  rmSync(FIXTURES, { recursive: true, force: true });
  mkdirSync(FIXTURES);
  await fill({ kind: 'files', url: join(FIXTURES, 'files') });
  await fill({ kind: 'logs', url: join(FIXTURES, 'logs'), options: { threads: 'log' } });
  await writeSqlite();
  for (const [kind, write] of Object.entries({ postgres: writePostgres, mariadb: writeMariadb, redis: writeRedis })) {
    const server = await launch(kind);
    await write(server).finally(server.remove);
  }
}

await (workerLocation === undefined ? writeFixtures() : work(JSON.parse(workerLocation)));
