// Removes the sessions that have been left alone for long enough, and the values that have expired.
//
// A parent needs its subagents' sessions and they need its own, so a session and its subagents go together or not at
// all. One pass over the store chooses them. They are then removed under their locks, and only if a second reading
// there finds them exactly as the first did. Whoever starts a turn or adds a task meanwhile either makes the two
// readings differ, or waits for the lock and starts a new session.
import { createHash } from 'node:crypto';
import { everyIndexStorageOf } from '../address-index/index-storage.js';
import { codeOf } from '../describe.js';
import * as check from '../internal/arguments.js';
import { allPartKeys, holderOf, livePlansKey, partKey, rootScope, sessionKey } from '../internal/keys.js';
import type { Address, IndexEntry, Participant } from '../internal/protocol.js';
import { LOCK_TTL_SECONDS } from '../internal/store-arguments.js';
import type { JsonObject } from '../json.js';
import { addressIn } from '../session/address.js';
import { forgetAddress } from '../session/ownership.js';
import { withSessionLock } from '../session/session-lock.js';
import { messageIn } from '../thread/thread.js';
import { forEachAtOnce } from './at-once.js';
import { purgeIndexed } from './erase.js';
import { addressesBySession, problemOf } from './listing.js';
import type { RawStore } from './raw-store.js';
import { checkIdleSeconds } from './session-pages.js';
import { SessionReader, type Slots } from './session-reader.js';
import { summariseSessions, type Summary } from './sessions.js';

export interface PruneOptions {
  /** Only sessions whose last activity was at least this long ago. There is no default. */
  idleSeconds: number;
  /** Report what would be removed, and remove nothing. */
  dryRun?: boolean;
}

export interface PruneReport {
  /** The keys of the sessions that were removed, sorted. */
  sessions: string[];
  /** How many expired values were cleared. */
  expired: number;
  /** Why each session that could not be read or removed was left. */
  problems: string[];
}

interface Judged extends Pick<Summary, 'key' | 'address'> {
  /** Stands for what it held at the first reading. Null if it must stay. */
  digest: string | null;
  lastPosition?: number;
}

/** @internal */
export async function pruneSessions(slots: Slots, options: PruneOptions): Promise<PruneReport> {
  check.knownOptions('options', options, ['idleSeconds', 'dryRun']);
  const idleSeconds = checkIdleSeconds(options.idleSeconds);
  return new Prune(slots, idleSeconds).run(check.boolean('dryRun', options.dryRun ?? false));
}

class Prune {
  readonly #report: PruneReport = { sessions: [], expired: 0, problems: [] };
  /** Each participant's index entries, read once. */
  readonly #indexes = new Map<string, Promise<IndexEntry[]>>();

  constructor(
    private readonly slots: Slots,
    private readonly idleSeconds: number,
  ) {}

  async run(dryRun: boolean): Promise<PruneReport> {
    const { durable, ephemeral } = this.slots;
    const chosen = await this.#choose();
    if (dryRun) {
      this.#report.sessions = chosen.flat().map(({ key }) => key);
    } else {
      await forEachAtOnce(chosen, (group) => this.#removeIfUnchanged(group));
    }
    for (const { engine } of new Set([durable, ephemeral])) {
      const expired = (await engine.leftovers(!dryRun)).filter(({ kind }) => kind === 'expiredValue');
      this.#report.expired += expired.filter(({ removed }) => removed || dryRun).length;
      if (!dryRun) await engine.scrub();
    }
    this.#report.sessions.sort();
    return this.#report;
  }

  /** The groups of sessions that can go. */
  async #choose(): Promise<Judged[][]> {
    const byRoot = new Map<string, Judged[]>();
    const livePlans = await this.#readLivePlans();
    for await (const batch of summariseSessions(this.slots, { parts: ['tasks', 'durable'] })) {
      for (const judged of await Promise.all(batch.map((summary) => this.#judge(summary, livePlans)))) {
        const root = rootScope(keyWithoutAgent(judged));
        if (!byRoot.has(root)) byRoot.set(root, []);
        byRoot.get(root)!.push(judged);
      }
    }
    // A subagent may run as any agent, so its scope ties together the sessions of every agent that has its root.
    const groups = [...byRoot].flatMap(([root, sessions]) =>
      sessions.some((one) => keyWithoutAgent(one) !== root) ? [sessions] : sessions.map((one) => [one]),
    );
    return groups.filter((group) => group.every(({ digest }) => digest !== null));
  }

  async #judge(summary: Summary, livePlans: JsonObject): Promise<Judged> {
    const { key, address, status, idleSeconds, problem, reader } = summary;
    const kept = { key, address, digest: null };
    if (problem !== undefined) this.#report.problems.push(problem);
    const isOld = idleSeconds !== null && idleSeconds >= this.idleSeconds;
    if (!isOld || (status !== 'idle' && status !== 'failed') || Object.hasOwn(livePlans, key)) return kept;
    try {
      const { todo, claimed } = await reader.taskCounts();
      if (todo + claimed > 0 || (await this.#hasKeysElsewhere(summary))) return kept;
      return { key, address, ...(await contentsOf(reader)) };
    } catch (error) {
      this.#report.problems.push(problemOf(error));
      return kept;
    }
  }

  /** Another port may index any key for a session. Nothing here can say whether such a value is still in use. */
  async #hasKeysElsewhere({ key, address }: Summary): Promise<boolean> {
    if (!isIndexed(address)) return false;
    const participant = { type: address.type, id: address.id } as Participant;
    const name = JSON.stringify(participant);
    if (!this.#indexes.has(name)) {
      const lists = everyIndexStorageOf(this.slots.durable.store).map((index) => index.entriesOf(participant));
      this.#indexes.set(
        name,
        Promise.all(lists).then((entries) => entries.flat()),
      );
    }
    const own = new Set([key, ...allPartKeys(key)]);
    const ofScope = (await this.#indexes.get(name)!).filter((entry) => entry.address.scope === address.scope);
    const entries = ofScope.filter((entry) => addressesBySession([entry]).has(key));
    return entries.some(({ resources }) => resources.some((one) => one.kind !== 'lock' && !own.has(one.key)));
  }

  async #removeIfUnchanged(group: Judged[]): Promise<void> {
    const removeAll = async (): Promise<void> => {
      const [livePlans, now] = await Promise.all([
        this.#readLivePlans(),
        Promise.all(group.map((one) => contentsOf(this.#readerOf(one)))),
      ]);
      if (group.some(({ key, digest }, index) => digest !== now[index]!.digest || Object.hasOwn(livePlans, key)))
        return;
      for (const session of group) {
        await this.#remove(session);
        this.#report.sessions.push(session.key);
      }
    };
    try {
      await this.#withLocks(group, removeAll);
    } catch (error) {
      // Whoever has one of the locks is using the session.
      if (codeOf(error) !== 'session_locked') this.#report.problems.push(problemOf(error));
    }
  }

  /** Holds each session's lock, and the locks of the parts that are edited outside it. It waits for none. */
  #withLocks([session, ...others]: Judged[], work: () => Promise<void>): Promise<void> {
    if (session === undefined) return work();
    const { key, address } = session;
    const [durable, ephemeral] = [this.slots.durable.store, this.slots.ephemeral.store];
    let inner = (): Promise<void> => this.#withLocks(others, work);
    for (const part of ['thread', 'durable', 'tasks', 'ephemeral'] as const) {
      const [store, next] = [part === 'ephemeral' ? ephemeral : durable, inner];
      inner = () => store.withLock(partKey(key, part), next, LOCK_TTL_SECONDS, 0);
    }
    const timing = { ttlSeconds: LOCK_TTL_SECONDS, waitSeconds: 0 };
    return withSessionLock({ key, durable, ephemeral, isIndexed: isIndexed(address), kind: 'lock', ...timing }, inner);
  }

  async #remove({ key, address, lastPosition }: Judged): Promise<void> {
    const { durable, ephemeral } = this.slots;
    const addressKey = partKey(key, 'address');
    const keys = allPartKeys(key).filter((part) => part !== addressKey);
    // Early PHP releases kept the state under the session's own key, which may also be a part of a shorter scope.
    if (holderOf(key)?.session === key) keys.push(key);
    // The address goes last, so that a prune that is cut short still shows whose the rest is.
    if (addressIn(await durable.store.get(addressKey)) !== null) keys.push(addressKey);

    const purge = async (): Promise<void> => {
      for (const store of new Set<RawStore>([durable, ephemeral])) await store.remove(keys, address, lastPosition);
    };
    await (isIndexed(address) ? purgeIndexed(durable.store, address, purge) : purge());
    forgetAddress(durable.store, key);
  }

  #readerOf({ key, address }: Judged): SessionReader {
    return new SessionReader(this.slots, { key, position: { key }, owner: address ?? undefined, modifiedAt: null });
  }

  /** Other ports list the sessions that have a plan in progress. */
  async #readLivePlans(): Promise<JsonObject> {
    return (await this.slots.durable.engine.getChecked(livePlansKey())) ?? {};
  }
}

function isIndexed(address: Address | null): address is Address {
  return address?.agent !== undefined || address?.reference === true;
}

/** A named agent's key is a hash, which does not show the scope. */
function keyWithoutAgent({ key, address }: Judged): string {
  return address?.agent === undefined
    ? key
    : sessionKey({ type: address.type!, id: address.id!, scope: address.scope });
}

/** Any turn, message, task or setting changes the digest. */
async function contentsOf(reader: SessionReader): Promise<Pick<Judged, 'digest' | 'lastPosition'>> {
  const [{ last }, ...rest] = await Promise.all([
    reader.readLatest(),
    reader.payload('ephemeral'),
    reader.payload('durable'),
    reader.taskCounts(),
  ]);
  const contents = [last?.position, last?.run_id, last?.recorded_at, rest];
  const digest = createHash('sha256').update(JSON.stringify(contents)).digest('base64');
  return { digest, lastPosition: last === undefined ? 0 : messageIn(last).position };
}
