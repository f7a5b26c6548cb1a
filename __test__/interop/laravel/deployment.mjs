// A Laravel app and a Node worker on one database. app/Worker.php has the commands that `ask` can send.
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { ParticipantAdapters, ParticipantRef, PrismHarness } from 'prism-harness-native';
import { commanded, start, startNode } from '../../support/processes.mjs';
import { aptInstall, requirement, succeeds } from '../../support/requirements.mjs';
import { ALL_KINDS, freshDatabase, openStore } from '../../support/servers.mjs';

const MAIN = fileURLToPath(new URL('app/main.php', import.meta.url));

export const USER = { type: 'App\\Models\\User', id: 7 };
export const PATIENCE_SECONDS = 300;

/** Every PHP store on every database that it runs on. */
export const PHP_STORES = ALL_KINDS.flatMap((kind) =>
  (kind === 'redis' ? ['redis'] : ['legacy', 'fenced']).map((store) => ({ kind, store })),
);

const PROBE = `
  foreach (['Illuminate/Database', 'Illuminate/Redis', 'Illuminate/Events', 'Ramsey/Uuid'] as $library) {
    require_once "$library/autoload.php";
  }
  $missing = array_diff(['pdo_sqlite', 'pdo_pgsql', 'pdo_mysql', 'redis'], get_loaded_extensions());
  exit(PHP_VERSION_ID >= 80200 && !$missing ? 0 : 1);`;

export const needLaravel = requirement(
  "PHP 8.2 with Laravel's database and Redis components",
  aptInstall(
    'php-cli php-sqlite3 php-pgsql php-mysql php-redis php-illuminate-database php-illuminate-redis ' +
      'php-illuminate-events php-ramsey-uuid',
  ),
  () => succeeds('php', '-r', PROBE),
);

/** The entry that config/database.php would have. */
function connectionTo({ kind, path, host, port, user, password, name, options }, prefix) {
  if (kind === 'sqlite') return { driver: 'sqlite', database: path, prefix, foreign_key_constraints: true };
  if (kind === 'redis') return { host, port, password, prefix: options.prefix };
  const server = { host, port, username: user, password, database: name, prefix };
  return kind === 'postgres'
    ? { ...server, driver: 'pgsql', charset: 'utf8' }
    : { ...server, driver: 'mysql', charset: 'utf8mb4', collation: 'utf8mb4_unicode_ci', strict: true };
}

const startApp = (settings) => commanded(start('php', ['-d', 'display_errors=stderr', MAIN, JSON.stringify(settings)]));

/**
 * `migration` is the last that the app has run; with null, Node creates the tables. `startWorker` runs a
 * script in another Node process, with the same `session`. With `shared`, PHP has the scope's shared thread.
 */
export async function deploy(
  kind,
  {
    store = 'fenced',
    timezone = 'UTC',
    migration = 8,
    prefix = '',
    participant = USER,
    scope = 'support',
    agent = null,
    shared: isShared = false,
  } = {},
) {
  const database = await freshDatabase(kind);
  const isReference = participant instanceof ParticipantRef;
  const address = [
    ...(isShared ? [null, null] : [participant.type, String(participant.id)]),
    scope,
    agent,
    isReference,
  ];
  const startPhp = () => startApp({ store, timezone, address, connection: connectionTo(database, prefix) });

  // The options that docs/laravel.md gives for this app.
  const options =
    kind === 'redis'
      ? { ...database.options, prefix: `${database.options.prefix}harness:` }
      : { prefix, createTables: migration === null, ...(store === 'legacy' && { timezone }) };
  const shared = openStore(database, options);
  const stores = { ephemeral: 'shared', durable: 'shared' };
  const participantAdapters = new ParticipantAdapters();
  participantAdapters.register(participant.type, () => participant);
  const harness = new PrismHarness({ drivers: { shared: () => shared }, stores, participantAdapters });
  const session = harness.forAgent(agent).for(participant).session(scope);

  if (migration === null) await session.state();
  else if (kind === 'sqlite') writeFileSync(database.path, '');
  const php = startPhp();
  if (kind !== 'redis' && migration !== null) await php.ask('migrate', migration);

  const workerPrelude = `
    const shared = new harness.${kind === 'redis' ? 'Redis' : 'Database'}SessionStore(input.url, input.options);
    const stores = { ephemeral: 'shared', durable: 'shared' };
    const session = new harness.PrismHarness({ drivers: { shared: () => shared }, stores })
      .for(input.participant).session(input.scope);`;
  const workerInput = { url: database.url, options, participant, scope };
  return {
    php,
    harness,
    session,
    database,
    store: shared,
    startPhp,
    startWorker: (source) => startNode(workerPrelude + source, workerInput),
  };
}
