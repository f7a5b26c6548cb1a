// Finding and erasing everything that is stored about one participant.
import * as check from '../arguments.js';
import type { Session } from '../session.js';
import { backingOf } from '../stores/native-session-store.js';
import type { SessionStore } from '../stores/session-store.js';
import { LOCK_TTL_SECONDS } from '../stores/store-arguments.js';
import { isLive, keyPrefix, listEntries, SESSION_PARTS, splitKey, type Entry, type Who } from './survey.js';

export interface EraseOptions {
  /** Only these scopes, with their subagents'. Naming an ambiguous scope is what allows it to be erased. */
  scopes?: readonly string[];
  /** Report what would be removed, and remove nothing. */
  dryRun?: boolean;
}

export interface EraseReport {
  /** The scopes that were erased. */
  scopes: string[];
  /** Their keys. */
  keys: string[];
  /** Scopes left alone because a colon makes their keys another participant's too. */
  ambiguous: string[];
  /** Files left alone because nothing says whose they are, such as a log with no document. */
  unattributed: string[];
}

const SUBAGENT = '::sub::';

/** As long as a `send` waits for the turn before it. */
const TURN_WAIT_SECONDS = 30;

type Listing = { scopes: Map<string, Entry[]>; unattributed: Set<string> };

/** One participant's data in both slots. @internal */
export class Holdings {
  readonly #stores: SessionStore[];

  constructor(
    private readonly who: Who,
    slots: [ephemeral: SessionStore, durable: SessionStore],
    private readonly open: (scope: string) => Session,
  ) {
    this.#stores = [...new Map(slots.map((store) => [backingOf(store)?.identity ?? store, store])).values()];
  }

  async scopes(): Promise<string[]> {
    const { scopes } = await this.#list();
    return [...scopes].flatMap(([scope, entries]) => (entries.some(isLive) ? [scope] : [])).toSorted();
  }

  async erase(options: EraseOptions): Promise<EraseReport> {
    check.knownOptions('options', options, ['scopes', 'dryRun']);
    const named = options.scopes === undefined ? undefined : check.list('scopes', options.scopes, check.text);
    const dryRun = check.boolean('dryRun', options.dryRun ?? false);
    const report: EraseReport = { scopes: [], keys: [], ambiguous: [], unattributed: [] };
    const seen = new Set<string>();

    // A turn that was in flight may have started a subagent, so look again until nothing new appears.
    for (let foundMore = true; foundMore;) {
      const { scopes, unattributed } = await this.#list();
      const fresh = [...scopes.keys()].filter((scope) => !seen.has(scope)).toSorted();
      for (const scope of fresh) {
        seen.add(scope);
        if (named && !named.some((name) => scope === name || scope.startsWith(name + SUBAGENT))) continue;
        if (!named && this.#isAmbiguous(scope)) {
          report.ambiguous.push(scope);
          continue;
        }
        const keys = [...new Set(scopes.get(scope)?.map((entry) => entry.key as string))].toSorted();
        if (!dryRun) await this.#eraseScope(scope, keys);
        report.scopes.push(scope);
        report.keys.push(...keys);
      }
      report.unattributed = [...unattributed].toSorted();
      foundMore = fresh.length > 0 && !dryRun;
    }
    if (!dryRun) for (const store of this.#stores) await backingOf(store)?.survey('scrub');
    return report;
  }

  /** Id `7` with scope `eu:a` has the same keys as id `7:eu` with scope `a`. */
  #isAmbiguous(scope: string): boolean {
    return this.who.id.includes(':') || scope.replaceAll(SUBAGENT, '').includes(':');
  }

  async #list(): Promise<Listing> {
    const listing: Listing = { scopes: new Map(), unattributed: new Set() };
    const prefix = keyPrefix(this.who);
    for (const entry of (await Promise.all(this.#stores.map((store) => listEntries(store, this.who)))).flat()) {
      const session = entry.key === null ? null : splitKey(entry.key).session;
      if (session === null) {
        listing.unattributed.add(entry.file as string);
      } else if (session.startsWith(prefix)) {
        const scope = session.slice(prefix.length);
        listing.scopes.set(scope, [...(listing.scopes.get(scope) ?? []), entry]);
      }
    }
    return listing;
  }

  /** Every part is removed, listed or not: the turn that held the session may have added one. */
  #eraseScope(scope: string, listed: string[]): Promise<void> {
    const session = this.open(scope);
    const parts = SESSION_PARTS.map((part) => `${session.key()}:${part}`);
    const keys = [...new Set([...parts, ...listed])];
    const eraseIn = (store: SessionStore): Promise<unknown> =>
      backingOf(store)?.survey({ purge: { keys, participant: this.who, scope } }) ??
      Promise.all(keys.map((key) => store.forget(key)));
    const eraseEverywhere = async (): Promise<void> => {
      for (const store of this.#stores) await withLocks(store, parts, () => eraseIn(store));
    };
    return session.lock(eraseEverywhere, LOCK_TTL_SECONDS, TURN_WAIT_SECONDS);
  }
}

/** An edit that had read a value before the erase would write it back after. */
function withLocks(store: SessionStore, [key, ...others]: string[], work: () => Promise<unknown>): Promise<unknown> {
  return key === undefined ? work() : store.withLock(key, () => withLocks(store, others, work));
}
