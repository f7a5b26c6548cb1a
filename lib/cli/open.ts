// Opens the store that a directory or a URL names.
import { existsSync, statSync } from 'node:fs';
import { listEntries, type Entry } from '../operations/survey.js';
import { pagesOf, unwrap } from '../outcome.js';
import type { Backing } from '../stores/backing.js';
import { FileSessionStore } from '../stores/file-session-store.js';
import { backingOf, type NativeSessionStore } from '../stores/native-session-store.js';
import { DatabaseSessionStore, RedisSessionStore } from '../stores/server-stores.js';
import { GatheredReads } from './gathered-reads.js';
import { withProgress } from './progress.js';
import { asUserOf, createForService } from './service-user.js';
import { UsageError, type Flags, type Options } from './verb.js';

const SETTINGS = ['table', 'prefix', 'timezone'] as const;

/** The options for a store's settings. A second store's have its role before them, as in `--to-prefix`. */
export function settingOptions(role = ''): Options {
  return Object.fromEntries(SETTINGS.map((name) => [role + name, { type: 'string' }]));
}

export const EPHEMERAL_OPTIONS: Options = { ephemeral: { type: 'string' }, 'ephemeral-prefix': { type: 'string' } };

export const EPHEMERAL_HELP = `  --ephemeral STORE     the ephemeral slot, if it is another store: it has the runs and the session locks
  --ephemeral-prefix P  its prefix`;

const opened: NativeSessionStore[] = [];

export class OpenStore {
  readonly backing: Backing;
  readonly #gathered: GatheredReads | undefined;

  constructor(
    readonly store: NativeSessionStore,
    /** Its directory or its SQLite file. */
    readonly path?: string,
  ) {
    this.backing = backingOf(store) as Backing;
    this.#gathered = this.backing.kind === 'files' ? new GatheredReads(this.backing) : undefined;
    opened.push(store);
  }

  entries(): Promise<Entry[]> {
    return withProgress(
      () => 'Listing',
      () => listEntries(this.store),
    );
  }

  async run<T>(key: string, operation: object, owner?: string): Promise<T> {
    return unwrap(await this.backing.run(key, JSON.stringify(operation), owner === undefined ? undefined : { owner }));
  }

  /** A read with a short answer, of which there are many at once. */
  async glance<T>(key: string, operation: object, owner?: string): Promise<T> {
    const answer = this.#gathered && (await this.#gathered.read<T>(key, operation));
    return answer ? answer[0] : this.run(key, operation, owner);
  }

  /** The answer as the store's own text, in which a 64-bit integer is still exact. */
  async runRaw(key: string, operation: object, owner?: string): Promise<string> {
    const outcome = await this.backing.run(key, JSON.stringify(operation), owner === undefined ? undefined : { owner });
    if (typeof outcome === 'string') return outcome;
    return `[${Array.from(pagesOf(outcome), (page) => page.slice(1, -1)).join(',')}]`;
  }

  /** Whatever writes or takes a lock goes inside this. */
  writing<T>(work: () => Promise<T>): Promise<T> {
    return this.backing.kind === 'files' ? asUserOf(this.path as string, work) : work();
  }
}

interface Purpose {
  /** Goes before the names of the options that are for this store alone. */
  role?: string;
  /** The store may be new, to hold a copy of this one. */
  toHold?: OpenStore;
}

export function openStore(location: string, flags: Flags, { role = '', toHold }: Purpose = {}): OpenStore {
  const [table, prefix, timezone] = SETTINGS.map(
    (name) => flags.text(role + name) ?? (toHold ? flags.text(name) : undefined),
  );
  const scheme = existsSync(location) ? undefined : /^([a-z][\w+.-]+):/i.exec(location)?.[1];
  const database = (): DatabaseSessionStore =>
    new DatabaseSessionStore(location, { table, prefix, timezone, createTables: toHold !== undefined });
  const locate = (path: string, kind: 'directory' | 'file'): string => {
    if (toHold) createForService(path, kind, toHold.path);
    else if (!existsSync(path)) throw new Error(`there is no ${kind} ${path}`);
    return path;
  };

  switch (scheme) {
    case undefined:
      if (location === '') throw new UsageError('the store is empty; give a directory or a URL');
      if (statSync(location, { throwIfNoEntry: false })?.isFile())
        throw new UsageError(`${location} is a file; for a SQLite database write sqlite:${location}`);
      return new OpenStore(new FileSessionStore(locate(location, 'directory')), location);
    case 'sqlite':
      return new OpenStore(database(), locate(location.replace(/^sqlite:(\/\/)?/, ''), 'file'));
    case 'postgres':
    case 'postgresql':
    case 'mysql':
    case 'mariadb':
      return new OpenStore(database());
    case 'redis':
    case 'rediss':
      return new OpenStore(new RedisSessionStore(location, { prefix }));
    default:
      throw new UsageError('a store is a directory, or a sqlite:, postgres://, mysql:// or redis:// URL');
  }
}

export function openEphemeral(durable: OpenStore, flags: Flags): OpenStore {
  const location = flags.text('ephemeral');
  return location === undefined ? durable : openStore(location, flags, { role: 'ephemeral-' });
}

/** Closing is what folds SQLite's write-ahead log back into its file. */
export async function closeStores(): Promise<void> {
  await Promise.allSettled(opened.splice(0).map((store) => store.close()));
}
