// Runs Debian's database servers on loopback, each in a temporary folder of its own.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  chownSync,
  closeSync,
  existsSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

export const USER = 'prism';
export const PASSWORD = 'open-sesame-7f3a';

/** With `PRISM_MYSQL` naming the folder of `mysqld` and `mysql`, the kind 'mariadb' is that MySQL. */
export const ON_MYSQL = Boolean(process.env.PRISM_MYSQL);

const POSTGRES_VERSIONS = '/usr/lib/postgresql';

function locate(program) {
  // Not searched for, so that a wrong folder fails instead of skipping or finding MariaDB's aliases.
  if (MYSQL.programs.includes(program)) return resolve(process.env.PRISM_MYSQL, program);
  const versions = existsSync(POSTGRES_VERSIONS) ? readdirSync(POSTGRES_VERSIONS).toSorted((a, b) => b - a) : [];
  const folders = versions.map((version) => join(POSTGRES_VERSIONS, version, 'bin'));
  return [...folders, ...process.env.PATH.split(delimiter), '/usr/sbin']
    .map((folder) => join(folder, program))
    .find(existsSync);
}

async function run(program, args, options) {
  const { stdout } = await promisify(execFile)(locate(program), args, { maxBuffer: 1 << 28, ...options });
  return stdout.replace(/\n$/, '');
}

/** PostgreSQL and PgBouncer refuse to run as root. */
function unprivileged() {
  if (process.getuid() !== 0) return {};
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

/** A port that nothing else is given until `release()`. */
async function reservePort() {
  const listener = createServer((client) => client.destroy()).listen(0, '127.0.0.1');
  await once(listener, 'listening');
  return { port: listener.address().port, release: () => new Promise((closed) => listener.close(closed)) };
}

export async function freePort() {
  const { port, release } = await reservePort();
  await release();
  return port;
}

const psql = (port, database, sql) =>
  run('psql', ['-XqAt', '-F\t', '-vON_ERROR_STOP=1', '-h127.0.0.1', `-p${port}`, `-U${USER}`, `-c${sql}`, database], {
    env: { PGPASSWORD: PASSWORD, PGCLIENTENCODING: 'UTF8' },
  });

const mysqlFiles = (folder) => [
  '--no-defaults',
  `--datadir=${folder}/data`,
  // A server that starts deletes the temporary tables in its tmpdir, even those of another one that is running.
  `--tmpdir=${folder}`,
  '--skip-name-resolve',
  '--innodb-buffer-pool-size=32M',
  ON_MYSQL ? '--innodb-redo-log-capacity=64M' : '--innodb-log-file-size=8M',
];

const mysqlArgs = (port, folder) => [
  ...mysqlFiles(folder),
  `--socket=${folder}/socket`,
  `--init-file=${folder}/init.sql`,
  `--port=${port}`,
  '--bind-address=127.0.0.1',
  '--max-connections=300',
  '--innodb-flush-log-at-trx-commit=2',
];

const MYSQL_INIT = `CREATE DATABASE IF NOT EXISTS common;
CREATE USER IF NOT EXISTS ${USER}@'127.0.0.1' IDENTIFIED BY '${PASSWORD}';
GRANT ALL ON *.* TO ${USER}@'127.0.0.1' WITH GRANT OPTION;
`;

function mysqlClient(program, ...options) {
  return ({ port }, sql, database = 'mysql') => {
    const login = ['--no-defaults', '-h127.0.0.1', `-P${port}`, `-u${USER}`, `-p${PASSWORD}`, ...options];
    return run(program, [...login, '--default-character-set=utf8mb4', '-BNr', '-e', sql, database]);
  };
}

const MARIADB = {
  package: 'mariadb-server',
  programs: ['mariadbd', 'mariadb-install-db', 'mariadb'],
  stopSignal: 'SIGKILL',
  async prepare({ write, owner }) {
    await run('mariadb-install-db', [...mysqlFiles(owner.cwd), '--skip-test-db'], owner);
    write('init.sql', MYSQL_INIT);
  },
  args: mysqlArgs,
  query: mysqlClient('mariadb'),
};

const MYSQL = {
  programs: ['mysqld', 'mysql'],
  stopSignal: 'SIGKILL',
  async prepare({ write, owner }) {
    await run('mysqld', [...mysqlFiles(owner.cwd), '--initialize-insecure', '--auto-generate-certs=OFF'], owner);
    write('init.sql', MYSQL_INIT);
  },
  // As on MariaDB, there is no second port, and no TLS unless a test brings a certificate.
  args: (port, folder) => [...mysqlArgs(port, folder), '--mysqlx=OFF', '--auto-generate-certs=OFF', '--sync-binlog=0'],
  query: mysqlClient('mysql', '--get-server-public-key'),
};

/**
 * How to set up, run and query each kind. The servers skip their disk syncs: the tests kill processes and
 * never cut the power.
 */
const KINDS = {
  postgres: {
    package: 'postgresql',
    programs: ['postgres', 'initdb', 'psql'],
    stopSignal: 'SIGQUIT',
    async prepare({ write, owner }) {
      const options = ['-Ddata', `-U${USER}`, '-Ascram-sha-256', '-EUTF8', '--no-locale', '--no-sync'];
      await run('initdb', [...options, `--pwfile=${write('password', PASSWORD)}`], owner);
    },
    args: (port) => ['-Ddata', '-h127.0.0.1', `-p${port}`, '-k', '', '-F', '-N300', '--shared_buffers=32MB'],
    query: ({ port }, sql, database = 'postgres') => psql(port, database, sql),
  },
  mariadb: ON_MYSQL ? MYSQL : MARIADB,
  redis: {
    package: 'redis-server',
    programs: ['redis-server', 'redis-cli'],
    stopSignal: 'SIGKILL',
    probe: ['PING'],
    args: (port) => `--bind 127.0.0.1 --port ${port} --requirepass ${PASSWORD} --appendonly yes`.split(' '),
    query: ({ port }, command) =>
      run('redis-cli', ['-e', '-h', '127.0.0.1', '-p', port, ...command], { env: { REDISCLI_AUTH: PASSWORD } }),
  },
  pgbouncer: {
    package: 'pgbouncer',
    programs: ['pgbouncer', 'psql'],
    stopSignal: 'SIGKILL',
    prepare({ write, port, upstreamPort }) {
      const settings = `[databases]
* = host=127.0.0.1 port=${upstreamPort}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = ${write('users', `"${USER}" "${PASSWORD}"\n`)}
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`;
      write('pgbouncer.ini', settings);
    },
    args: () => ['pgbouncer.ini'],
    query: ({ port }, sql, database = 'postgres') => psql(port, database, sql),
  },
};

export const packageOf = (kind) => KINDS[kind].package;

export const isInstalled = (kind) => KINDS[kind].programs.every(locate);

/** Runs SQL, or a Redis command given as an array, with the server's own client. Gives tab-separated lines. */
export const query = (server, ...request) => KINDS[server.kind].query(server, ...request);

/**
 * Starts a server and waits until it answers. `stop()` is abrupt, as a crash is, and `start()` brings it back
 * on the same port and data. `files` are written to its `folder`, as `write(name, text)` does later, and
 * `args(folder)` adds to its command line.
 */
export async function launch(kind, { files = {}, args = () => [], env, upstreamPort } = {}) {
  const recipe = KINDS[kind];
  const folder = mkdtempSync(join(tmpdir(), `prism-${kind}-`));
  const owner = { cwd: folder, ...unprivileged() };
  const own = (path) => chownSync(path, owner.uid ?? -1, owner.gid ?? -1);
  const write = (name, text) => {
    const path = join(folder, name);
    writeFileSync(path, text, { mode: 0o600 });
    own(path);
    return path;
  };
  // Preparing takes seconds, in which another server or a proxy could be given a port that was left free.
  const { port, release } = await reservePort();
  let child, exited;

  const server = {
    kind,
    folder,
    write,
    port,
    async start() {
      const log = openSync(join(folder, 'log'), 'a');
      const command = [...recipe.args(server.port, folder), ...args(folder)];
      child = spawn(locate(recipe.programs[0]), command, { ...owner, env, stdio: ['ignore', log, log] });
      exited = once(child, 'exit');
      closeSync(log);
      const giveUpAt = Date.now() + 90_000;
      while (child.exitCode === null && child.signalCode === null && Date.now() < giveUpAt) {
        if (await query(server, recipe.probe ?? 'SELECT 1').catch(() => false)) return;
        await sleep(100);
      }
      throw new Error(`${kind} did not start:\n${readFileSync(join(folder, 'log'), 'utf8')}`);
    },
    async stop() {
      child?.kill(recipe.stopSignal);
      await exited;
    },
    async remove() {
      await server.stop();
      rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
    },
  };

  try {
    own(folder);
    for (const [name, text] of Object.entries(files)) write(name, text);
    await recipe.prepare?.({ write, owner, port, upstreamPort });
    await release();
    await server.start();
  } catch (error) {
    await release();
    await server.remove();
    throw error;
  }
  return server;
}
