// Finding and erasing everything that is stored about one participant, or a shared thread or task list.
import { addressOfEntry, everyIndexStorageOf, type IndexStorage } from '../address-index/index-storage.js';
import { codeOf } from '../describe.js';
import * as check from '../internal/arguments.js';
import { valueEntry } from '../internal/callback-engine.js';
import { engineOf } from '../internal/engine-of.js';
import {
  allPartKeys,
  isAmbiguous,
  isWithinScope,
  livePlansKey,
  participantPrefix,
  partKey,
  scopeFor,
  sessionKey,
} from '../internal/keys.js';
import type { NativeQueues } from '../internal/native-queues.js';
import type { Address, Entry, Participant, ParticipantAddress } from '../internal/protocol.js';
import { LOCK_TTL_SECONDS } from '../internal/store-arguments.js';
import type { JsonObject } from '../json.js';
import type { SessionStore } from '../session-store.js';
import { addressIn, areRowsAnothers, hasKeysOfPlainSession, isSameReading } from '../session/address.js';
import { forgetAddress } from '../session/ownership.js';
import { withSessionLock } from '../session/session-lock.js';
import { catchUpIn, stopDeferringIn } from '../thread/deferred-writes.js';
import { forEachAtOnce } from './at-once.js';
import { queuesInUse } from './jobs.js';
import { isLive } from './listing.js';

export interface EraseOptions {
  /**
   * Only these scopes, with their subagents'. Naming an ambiguous scope is what allows it to be erased.
   * A user-written store cannot be listed, so there every scope must be named, a subagent's too.
   */
  scopes?: readonly string[];
  /** Report what would be removed, and remove nothing. */
  dryRun?: boolean;
}

export interface EraseReport {
  /** The scopes that were erased. */
  scopes: string[];
  /** Their keys. */
  keys: string[];
  /** How many jobs, in any queue, had one of those sessions as their group. */
  jobs: number;
  /** Scopes left alone because a colon makes their keys another participant's too, and nothing shows whose they are. */
  ambiguous: string[];
  /** Files left alone because nothing says whose they are, such as a log with no document. */
  unattributed: string[];
}

/** As long as a `send` waits for the turn before it. */
const TURN_WAIT_SECONDS = 30;

/** One of the participant's sessions. */
interface Found {
  address: ParticipantAddress;
  entries: Entry[];
  /** The indexes that have its address. */
  indexes: Set<IndexStorage>;
  /** The keys of values that those indexes list for it. */
  indexedKeys: Set<string>;
}

interface Listing {
  /** Sorted by scope, then by agent. */
  sessions: Found[];
  unattributed: Set<string>;
}

type Owner = 'participant' | 'another' | 'unknown';

/** What was erased of one session. */
interface Outcome {
  owner: Owner;
  keys: string[];
  jobs: number;
}

/** One participant's data in both slots: with every agent, unless `agent` names one. @internal */
export class ParticipantData {
  readonly #stores: SessionStore[];

  constructor(
    private readonly participant: Participant,
    private readonly slots: { ephemeral: SessionStore; durable: SessionStore },
    private readonly agent?: string,
  ) {
    const both = [slots.ephemeral, slots.durable];
    this.#stores = [...new Map(both.map((store) => [engineOf(store).identity, store])).values()];
  }

  async scopes(): Promise<string[]> {
    const isContent = (entry: Entry): boolean => isLive(entry) && entry.part !== 'address';
    await catchUpIn(this.slots.durable);
    const { sessions } = await this.#list();
    const scopes = new Set<string>();
    await forEachAtOnce(sessions, async (found) => {
      const hasContents = found.entries.some(isContent) || (await this.#unlistedEntries(found)).some(isContent);
      if (hasContents && (await this.#ownerOf(found)) !== 'another') scopes.add(found.address.scope);
    });
    return [...scopes].toSorted();
  }

  async erase(options: EraseOptions): Promise<EraseReport> {
    check.knownOptions('options', options, ['scopes', 'dryRun']);
    const named = options.scopes === undefined ? undefined : check.list('scopes', options.scopes, check.text);
    const dryRun = check.boolean('dryRun', options.dryRun ?? false);
    const report: EraseReport = { scopes: [], keys: [], jobs: 0, ambiguous: [], unattributed: [] };
    const seen = new Set<string>();

    await stopDeferringIn(this.slots.durable);
    // An earlier erase may have died with an address gone from the index and its head not yet rewritten.
    if (!dryRun) for (const index of everyIndexStorageOf(this.slots.durable)) await index.recover(this.participant);

    // A turn that was in flight may have started a subagent, so look again until nothing new appears.
    for (let erasedMore = true; erasedMore;) {
      erasedMore = false;
      const queues = (await queuesInUse(this.slots.durable))?.queues;
      const groups = await queues?.ask({ groups: { prefix: participantPrefix(this.participant).toWellFormed() } });
      const { sessions, unattributed } = await this.#list(named, groups);
      const unseen = sessions.filter(({ address }) => !seen.has(sessionKey(address)));
      await forEachAtOnce(unseen, async (found) => found.entries.push(...(await this.#unlistedEntries(found))));
      const outcomes = new Map<Found, Outcome>();
      await forEachAtOnce(familiesOf(unseen), async (family) => {
        for (const found of family) outcomes.set(found, await this.#erase(found, queues, named !== undefined, dryRun));
      });

      for (const found of unseen) {
        const { scope } = found.address;
        const { owner, keys, jobs } = outcomes.get(found)!;
        seen.add(sessionKey(found.address));
        if (owner === 'unknown') report.ambiguous.push(scope);
        if (owner === 'participant') erasedMore = !dryRun;
        if (keys.length + jobs > 0 && !report.scopes.includes(scope)) report.scopes.push(scope);
        report.keys.push(...keys);
        report.jobs += jobs;
      }
      report.unattributed = [...unattributed].toSorted();
    }
    if (!dryRun) for (const store of this.#stores) await engineOf(store).scrub();
    return report;
  }

  /** A session that nothing shows to be another's counts as the participant's if its scope `isNamed`. */
  async #erase(found: Found, queues: NativeQueues | undefined, isNamed: boolean, dryRun: boolean): Promise<Outcome> {
    const owner = await this.#ownerOf(found);
    if (owner === 'unknown' && !isNamed) return { owner, keys: [], jobs: 0 };
    if (owner === 'another') return { owner, keys: await this.#eraseOwnRows(found, dryRun), jobs: 0 };

    // The jobs go first, since one that ran afterwards would bring the session back. No group has a lone surrogate.
    const group = sessionKey(found.address);
    const jobs =
      queues !== undefined && group.isWellFormed() ? await queues.ask({ removeGroup: { group, dryRun } }) : 0;
    return { owner: 'participant', keys: dryRun ? keysOf(found.entries) : await this.#eraseSession(found), jobs };
  }

  #addressOf(scope: string, agent: string | undefined): ParticipantAddress {
    return { ...this.participant, scope, ...(agent !== undefined && { agent }) };
  }

  /** Lists only what is within the `named` scopes. `groups` are the jobs' groups that start as the participant's keys do. */
  async #list(named?: string[], groups: string[] = []): Promise<Listing> {
    const sessions = new Map<string, Found>();
    const unattributed = new Set<string>();
    const sessionAt = (scope: string, agent: string | undefined): Found => {
      const address = this.#addressOf(scope, agent);
      const key = sessionKey(address);
      if (!sessions.has(key)) sessions.set(key, { address, entries: [], indexes: new Set(), indexedKeys: new Set() });
      return sessions.get(key) as Found;
    };

    // A named scope is erased even if nothing is listed: its first turn may be in flight, or its log have no document.
    for (const scope of named ?? []) sessionAt(scope, this.agent);

    // A session whose first job is still waiting has nothing else stored.
    for (const group of groups) {
      const scope = scopeFor(partKey(group, 'durable'), this.participant.id);
      if (scope !== null) sessionAt(scope, undefined);
    }

    for (const entry of await this.#entries(named)) {
      if (entry.key === null) {
        unattributed.add(entry.file as string);
      } else if (entry.rows?.address.agent === undefined) {
        const isOwnKey = entry.part === 'address' && (await this.#isStateOfLongerScope(entry.key));
        // A session's own key is parsed as such only when a part's name follows it.
        const scope = scopeFor(isOwnKey ? partKey(entry.key, 'durable') : entry.key, this.participant.id);
        if (scope !== null) sessionAt(scope, undefined).entries.push(isOwnKey ? { ...entry, part: null } : entry);
      } else {
        sessionAt(entry.rows.address.scope, entry.rows.address.agent).entries.push(entry);
      }
    }

    for (const index of everyIndexStorageOf(this.slots.durable)) {
      for (const entry of await index.entriesOf(this.participant)) {
        const { scope, agent } = addressOfEntry(entry);
        const { indexes, indexedKeys } = sessionAt(scope, agent);
        indexes.add(index);
        for (const { kind, key } of entry.resources) if (kind !== 'lock') indexedKeys.add(key);
      }
    }

    const wanted = [...sessions.values()]
      .filter(({ address }) => this.agent === undefined || address.agent === this.agent)
      .filter(({ address }) => named?.some((name) => isWithinScope(address.scope, name)) ?? true);
    return { sessions: wanted.toSorted(byScopeThenAgent), unattributed };
  }

  /** What has a key that starts as the participant's do, and the participant's thread rows. */
  async #entries(named: string[] | undefined): Promise<Entry[]> {
    const partsOf = (scope: string): string[] => allPartKeys(sessionKey(this.#addressOf(scope, undefined)));
    const entriesIn = async (store: SessionStore): Promise<Entry[]> => {
      const engine = engineOf(store);
      if (engine.capabilities.canList) return engine.list(this.participant);
      // The index has all of a named agent's sessions, so those need no listing.
      if (this.agent !== undefined) return [];
      return named ? probe(store, named.flatMap(partsOf)) : engine.list(this.participant);
    };
    return (await Promise.all(this.#stores.map(entriesIn))).flat();
  }

  /** A named agent's keys are hashes, and an index may list any key. A participant's listing has neither. */
  async #unlistedEntries({ address, indexedKeys }: Found): Promise<Entry[]> {
    if (address.agent === undefined && indexedKeys.size === 0) return [];
    const parts = allPartKeys(sessionKey(address));
    const others = [...indexedKeys].filter((key) => !parts.includes(key));
    const keys = address.agent === undefined ? others : [...parts, ...others];
    return (await Promise.all(this.#stores.map((store) => probe(store, keys)))).flat();
  }

  async #ownerOf({ address, entries }: Found): Promise<Owner> {
    if (address.agent !== undefined || !isAmbiguous(address.id, address.scope)) return 'participant';
    if (hasKeysOfPlainSession(address)) return 'another';

    const stored = addressIn(await getUnlessDamaged(this.slots.durable, partKey(sessionKey(address), 'address')));
    if (stored !== null) return isSameReading(stored, address) ? 'participant' : 'another';
    // A participant's listing has no thread rows but their own.
    if (entries.some(({ rows }) => rows !== undefined)) return 'participant';
    return (await areRowsAnothers(this.slots.durable, address)) ? 'another' : 'unknown';
  }

  /** Early PHP releases kept a session's state under its own key, and a scope may end in `:address`. */
  async #isStateOfLongerScope(addressKey: string): Promise<boolean> {
    const payloads = await Promise.all(this.#stores.map((store) => getUnlessDamaged(store, addressKey)));
    return payloads.some((payload) => Boolean(payload) && addressIn(payload) === null);
  }

  /** Every part is removed, listed or not: the turn that held the session may have added one. */
  #eraseSession(found: Found): Promise<string[]> {
    const { address, entries, indexes, indexedKeys } = found;
    const key = sessionKey(address);
    const addressKey = partKey(key, 'address');
    const parts = allPartKeys(key).filter((part) => part !== addressKey);
    const keys = [...new Set([...parts, ...keysOf(entries), ...indexedKeys])].filter((one) => one !== addressKey);
    const isIndexed = address.agent !== undefined || indexes.size > 0;

    const eraseEverywhere = async (): Promise<string[]> => {
      // The turn that held the lock may have been another participant's first.
      if ((await this.#ownerOf(found)) === 'another') return this.#eraseOwnRows(found, false);
      await forgetLivePlan(this.slots.durable, key);
      // The address goes last, so that an erase that is cut short still shows whose the rest is.
      const all = (await this.#isStateOfLongerScope(addressKey)) ? keys : [...keys, addressKey];
      const purge = async (): Promise<void> => {
        for (const store of this.#stores) await withLocks(store, parts, () => engineOf(store).purge(all, address));
      };
      await (isIndexed ? purgeIndexed(this.slots.durable, address, purge) : purge());
      forgetAddress(this.slots.durable, key);
      return keysOf(entries);
    };
    const timing = { ttlSeconds: LOCK_TTL_SECONDS, waitSeconds: TURN_WAIT_SECONDS };
    return withSessionLock({ key, ...this.slots, isIndexed, kind: 'lock', ...timing }, eraseEverywhere);
  }

  /**
   * For a session whose keys are another participant's. Before addresses were stored, two participants could share
   * the keys and each have thread rows. One who was refused the keys may also have been indexed first.
   */
  async #eraseOwnRows({ address, entries, indexes }: Found, dryRun: boolean): Promise<string[]> {
    const own = entries.filter(({ rows }) => rows !== undefined);
    if (dryRun) return keysOf(own);
    if (own.length > 0) await engineOf(this.slots.durable).purge([], address);
    for (const index of indexes) await index.remove(address);
    return keysOf(own);
  }
}

/** Removes a shared thread or a task list, which `key` holds. @internal */
export async function eraseShared(durable: SessionStore, address: Address, key: string): Promise<void> {
  const purge = (): Promise<void> => durable.withLock(key, () => engineOf(durable).purge([key], address));
  await (address.agent === undefined ? purge() : purgeIndexed(durable, address, purge));
  forgetAddress(durable, key);
  await engineOf(durable).scrub();
}

/**
 * The data goes first, so that an erase that is cut short can still find the rest. A write may slip in before the
 * entry goes, and see that entry, so the data goes again afterwards. A later write records the address anew.
 * @internal
 */
export async function purgeIndexed(durable: SessionStore, address: Address, purge: () => Promise<void>): Promise<void> {
  await purge();
  for (const index of everyIndexStorageOf(durable)) await index.remove(address);
  await purge();
}

/** Other ports list every participant's live plans in one value, which they change under its lock. */
async function forgetLivePlan(durable: SessionStore, session: string): Promise<void> {
  const key = livePlansKey();
  if (!Object.hasOwn((await getUnlessDamaged(durable, key)) ?? {}, session)) return;
  await durable.withLock(key, async () => {
    const { [session]: _erased, ...others } = (await durable.get(key)) ?? {};
    await durable.put(key, others);
  });
}

/**
 * Puts each of the sorted `sessions` after any whose scope is its own up to a colon. Such sessions must be erased in
 * that order: a parent's turn writes to its subagents until it ends, and a longer scope's key can be a part's.
 */
function familiesOf(sessions: Found[]): Found[][] {
  const families = new Map<string, Found[]>();
  for (const found of sessions) {
    const { scope } = found.address;
    const starts = [...scope.matchAll(/:/g)].map(({ index }) => scope.slice(0, index));
    const head = starts.find((start) => families.has(start)) ?? scope;
    if (!families.has(head)) families.set(head, []);
    families.get(head)!.push(found);
  }
  return [...families.values()];
}

function byScopeThenAgent({ address: a }: Found, { address: b }: Found): number {
  if (a.scope !== b.scope) return a.scope < b.scope ? -1 : 1;
  return (a.agent ?? '') < (b.agent ?? '') ? -1 : 1;
}

function keysOf(entries: Entry[]): string[] {
  return [...new Set(entries.flatMap(({ key }) => key ?? []))].toSorted();
}

/** A damaged value shows nothing, and must not stop its own removal. */
async function getUnlessDamaged(store: SessionStore, key: string): Promise<JsonObject | null> {
  try {
    return await store.get(key);
  } catch (error) {
    if (codeOf(error) === 'unmappable_content') return null;
    throw error;
  }
}

/** Stands in for a listing, where there is none or it cannot find these keys. */
async function probe(store: SessionStore, keys: string[]): Promise<Entry[]> {
  const engine = engineOf(store);
  const isStored = async (entry: Entry): Promise<boolean> => {
    const key = entry.key as string;
    try {
      return entry.part === 'thread' ? await engine.hasThread({ key }) : Boolean(await engine.getChecked(key));
    } catch (error) {
      if (codeOf(error) === 'unmappable_content') return true;
      throw error;
    }
  };
  const entries = keys.map((key) => valueEntry(key, null));
  const answers = await Promise.all(entries.map(isStored));
  return entries.filter((_, index) => answers[index]);
}

/** An edit that had read a value before the erase would write it back after. */
function withLocks(store: SessionStore, [key, ...others]: string[], work: () => Promise<unknown>): Promise<unknown> {
  return key === undefined ? work() : store.withLock(key, () => withLocks(store, others, work));
}
