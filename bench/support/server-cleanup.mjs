// A store cannot drop its own tables, so this needs each server's command-line client: psql, mysql or redis-cli.
import { execFileSync } from 'node:child_process';

const TABLES = [
  'harness_thread_messages',
  'harness_threads',
  'harness_session_state',
  'harness_jobs',
  'harness_job_meta',
  'harness_address_resources',
  'harness_addresses',
  'harness_address_heads',
];

const run = (program, args, env) =>
  execFileSync(program, args, { env: { ...process.env, ...env }, encoding: 'utf8', stdio: 'pipe' });
const dropTables = (prefix) => `DROP TABLE IF EXISTS ${TABLES.map((table) => prefix + table).join(', ')}`;

const CLEANERS = {
  postgres: (url, prefix) => run('psql', ['--no-psqlrc', '--command', dropTables(prefix), url]),
  mysql(url, prefix) {
    const { hostname, port, username, password, pathname } = new URL(url);
    const server = ['--protocol=tcp', `--host=${hostname}`, `--port=${port || 3306}`];
    const login = [`--user=${decodeURIComponent(username)}`, `--database=${pathname.slice(1)}`];
    run('mysql', [...server, ...login, '--execute', dropTables(prefix)], { MYSQL_PWD: decodeURIComponent(password) });
  },
  redis(given, prefix) {
    // redis-cli takes `redis://:password@` for a user with an empty name.
    const url = given.replace('://:', '://default:');
    const keys = run('redis-cli', ['-u', url, '--scan', '--pattern', `${prefix}*`])
      .split('\n')
      .filter(Boolean);
    if (keys.length > 0) run('redis-cli', ['-u', url, 'DEL', ...keys]);
  },
};

export function cleanServer({ options, prefix }) {
  CLEANERS[options?.kind]?.(options.url, prefix);
}
