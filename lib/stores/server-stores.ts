// The stores that a Laravel app can share. Each connects on first use.
import * as check from '../internal/arguments.js';
import { HarnessError } from '../errors.js';
import { addon } from '../internal/addon.js';
import { NativeEngine } from '../internal/native-engine.js';
import { NativeSessionStore } from './native-session-store.js';

export interface DatabaseSessionStoreOptions {
  /** The state table. Default `harness_session_state`. */
  table?: string;
  /** A Laravel connection's table prefix, which goes before all three names. */
  prefix?: string;
  /** On PostgreSQL, the schema that has the tables. Default: the connection's `search_path`. */
  schema?: string;
  /** The zone of stored times, such as `Asia/Tokyo`: a legacy PHP store's `app.timezone`. Default: the database's clock. */
  timezone?: string;
  /** Default true: the tables are created if the state table does not exist. */
  createTables?: boolean;
  /** How many connections the work may use. Default 8. Renewing locks takes one more. */
  connections?: number;
}

/** A durable store in SQLite, PostgreSQL or MySQL, in the PHP package's tables. */
export class DatabaseSessionStore extends NativeSessionStore {
  /** @param url `sqlite:PATH`, `postgres://…` or `mysql://…` */
  constructor(url: string, options: DatabaseSessionStoreOptions = {}) {
    checkUrl(url);
    check.knownOptions('options', options, ['table', 'prefix', 'schema', 'timezone', 'createTables', 'connections']);
    const { table = 'harness_session_state', prefix = '', createTables = true } = options;
    const { schema = null, timezone = null, connections = null } = options;
    const opened = addon.openDatabaseStore(url, {
      table: check.text('table', table),
      prefix: check.text('prefix', prefix),
      schema: check.textOrNull('schema', schema),
      timezone: check.textOrNull('timezone', timezone),
      createTables: check.boolean('createTables', createTables),
      connections: connections === null ? null : check.wholeNumber('connections', connections),
    });
    super(new NativeEngine('database', opened), /^sqlite:/i.test(url) ? 'host' : 'distributed');
  }
}

export interface RedisSessionStoreOptions {
  /** The whole key prefix: to join a Laravel app, its Redis prefix and then `harness:`. Default `harness:`. */
  prefix?: string;
  /** Your word that this server persists its data. Default false. */
  durable?: boolean;
}

/** A store in Redis, under the PHP package's keys. It is volatile unless declared durable. */
export class RedisSessionStore extends NativeSessionStore {
  /** @param url `redis://…`, or `rediss://…` for TLS */
  constructor(url: string, options: RedisSessionStoreOptions = {}) {
    checkUrl(url);
    check.knownOptions('options', options, ['prefix', 'durable']);
    const { prefix = 'harness:', durable = false } = options;
    super(
      new NativeEngine(
        'redis',
        addon.openRedisStore(url, check.text('prefix', prefix), check.boolean('durable', durable)),
      ),
      'distributed',
      durable ? 'durable' : 'volatile',
    );
  }
}

/** The value is not shown, since a URL object or a config object may hold a password. */
function checkUrl(url: unknown): void {
  if (typeof url !== 'string') throw HarnessError.invalidArgument(`url must be a string, not of type ${typeof url}`);
}
