// Opens the store that a directory or a URL names.
import { existsSync, statSync } from 'node:fs';
import type { Slots } from '../admin/session-reader.js';
import { FileSessionStore } from '../stores/file-session-store.js';
import { DatabaseSessionStore, RedisSessionStore } from '../stores/server-stores.js';
import { kindOf, resolveLocation, sqliteFileOf } from './location.js';
import { DEFAULT_LOCKS } from './default-locks.js';
import { OpenStore } from './open-store.js';
import { createForService } from './service-user.js';
import { UsageError, type Flags, type Options } from './verb.js';

const SETTINGS = ['table', 'prefix', 'timezone'] as const;

/** The options for a store's settings. A second store's have its role before them, as in `--to-prefix`. */
export function settingOptions(role = ''): Options {
  return Object.fromEntries([...SETTINGS, 'schema', 'locks'].map((name) => [role + name, { type: 'string' }]));
}

export const EPHEMERAL_OPTIONS: Options = { ephemeral: { type: 'string' }, ...settingOptions('ephemeral-') };

export const EPHEMERAL_HELP = `  --ephemeral STORE     the ephemeral slot, if it is another store: it has the runs and the session locks
  --ephemeral-table, --ephemeral-prefix, --ephemeral-timezone, --ephemeral-schema, --ephemeral-locks
                        its settings, which it never takes from STORE's`;

const opened: OpenStore[] = [];

interface Purpose {
  /** Goes before the names of the options that are for this store alone. */
  role?: string;
  /** The store may be new, to hold a copy of this one. */
  toHold?: OpenStore;
}

export function openStore(location: string, flags: Flags, purpose: Purpose = {}): OpenStore {
  const store = storeAt(resolveLocation(location), flags, purpose);
  opened.push(store);
  return store;
}

function storeAt(location: string, flags: Flags, { role = '', toHold }: Purpose): OpenStore {
  const [table, prefix, timezone] = SETTINGS.map(
    (name) => flags.text(role + name) ?? (toHold ? flags.text(name) : undefined),
  );
  const kind = kindOf(location);
  // A schema says where the tables are, as a database's name does, so a copy does not take it from its source.
  const schema = flags.text(`${role}schema`);
  if (schema !== undefined && kind !== 'postgres') throw new UsageError(`--${role}schema is for a PostgreSQL store`);
  const locks = flags.text(`${role}locks`);
  if (locks !== undefined && kind !== 'directory') throw new UsageError(`--${role}locks is for a directory`);
  if (locks !== undefined && locks !== 'file' && locks !== 'directory')
    throw new UsageError(`--${role}locks is file or directory, not ${locks}`);
  const options = { table, prefix, timezone, createTables: toHold !== undefined };
  const database = (): DatabaseSessionStore =>
    new DatabaseSessionStore(location, { ...options, ...(schema === undefined ? {} : { schema }) });
  const locate = (path: string, form: 'directory' | 'file'): string => {
    if (toHold) createForService(path, form, toHold.path);
    else if (!existsSync(path)) throw new Error(`there is no ${form} ${path}`);
    return path;
  };

  switch (kind) {
    case 'directory':
      if (location === '') throw new UsageError('the store is empty; give a directory or a URL');
      if (statSync(location, { throwIfNoEntry: false })?.isFile())
        throw new UsageError(`${location} is a file; for a SQLite database write sqlite:${location}`);
      return new OpenStore(
        new FileSessionStore(locate(location, 'directory'), { locks: locks ?? DEFAULT_LOCKS }),
        location,
      );
    case 'sqlite':
      return new OpenStore(database(), locate(sqliteFileOf(location), 'file'));
    case 'postgres':
    case 'mysql':
      return new OpenStore(database());
    case 'redis':
      return new OpenStore(new RedisSessionStore(location, { prefix }));
    default:
      throw new UsageError('a store is a directory, or a sqlite:, postgres://, mysql:// or redis:// URL');
  }
}

export function openEphemeral(durable: OpenStore, flags: Flags): OpenStore {
  const location = flags.text('ephemeral');
  return location === undefined ? durable : openStore(location, flags, { role: 'ephemeral-' });
}

export function openSlots(location: string, flags: Flags): { durable: OpenStore; ephemeral: OpenStore } {
  const durable = openStore(location, flags);
  const ephemeral = openEphemeral(durable, flags);
  return { durable, ephemeral: ephemeral.engine.identity === durable.engine.identity ? durable : ephemeral };
}

/** Runs work that writes to either slot. */
export function writingTo<T>({ durable, ephemeral }: Slots, work: () => Promise<T>): Promise<T> {
  return durable.writing(() => ephemeral.writing(work));
}

/** Closing is what folds SQLite's write-ahead log back into its file. */
export async function closeStores(): Promise<void> {
  await Promise.allSettled(opened.splice(0).map(({ store }) => store.close()));
}
