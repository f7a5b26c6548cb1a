// The address index that the TypeScript and Python ports share: a head, pages of hashes, and an entry for each address.
//
// A change spans several keys, so it is first noted in the head as `pending`. Whoever next holds the participant's
// lock finishes it. Every write goes through the store's own `put`, which a subclass may have replaced.
import { HarnessError } from '../errors.js';
import type { IndexKeys } from '../internal/addon.js';
import { engineOf } from '../internal/engine-of.js';
import { indexHash, indexKeys } from '../internal/keys.js';
import type { Address, IndexEntry, Participant, Resource } from '../internal/protocol.js';
import { LOCK_TTL_SECONDS } from '../internal/store-arguments.js';
import { isJsonObject, type JsonObject } from '../json.js';
import type { SessionStore } from '../session-store.js';
import { IndexRecoveryRequired } from './errors.js';
import type { IndexStorage } from './index-storage.js';

export const PAGE_SIZE = 100;

const VERSION = 1;

/** All of a participant's new sessions queue for one lock, and each makes four synced writes under it. */
const LOCK_WAIT_SECONDS = 30;

type StoredEntry = Omit<IndexEntry, 'address_key'>;

type Addition = { hash: string; position: number; entry: StoredEntry };

/** Only we remove addresses. `last` is the hash that moves into the gap. Another port refuses a head that has this. */
type Removal = { remove: string; position: number; last: string };

type Head = { count: number; pending: Addition | Removal | null };

export class KeyedIndex implements IndexStorage {
  constructor(private readonly store: SessionStore) {}

  async has(address: Address, resources: Resource[]): Promise<boolean> {
    const entry = await this.#entry(indexKeys(address).entryPrefix + indexHash(address));
    return entry !== null && missingFrom(entry.resources, resources).length === 0;
  }

  add(address: Address, resources: Resource[], limit: number | null): Promise<boolean> {
    const [keys, hash] = [indexKeys(address), indexHash(address)];
    return this.#change(keys, async (count) => {
      const stored = await this.#entry(keys.entryPrefix + hash);
      if (stored !== null) {
        const missing = missingFrom(stored.resources, resources);
        const entry = { ...stored, resources: [...stored.resources, ...missing] };
        if (missing.length > 0) await this.store.put(keys.entryPrefix + hash, entry);
        return true;
      }
      if (limit !== null && count >= limit) return false;

      const { type, id, scope, agent = null } = address;
      const entry = {
        address: { agent, participant_type: type, participant_id: id, scope },
        resources,
        position: count,
      };
      await this.#start(keys, { count, pending: { hash, position: count, entry } });
      return true;
    });
  }

  remove(address: Address): Promise<void> {
    const [keys, hash] = [indexKeys(address), indexHash(address)];
    return this.#change(keys, async (count) => {
      const stored = await this.#entry(keys.entryPrefix + hash);
      if (stored === null) return;
      const last = (await this.#hashes(keys, pageOf(count - 1)))[(count - 1) % PAGE_SIZE];
      if (last === undefined) throw damaged(keys.head, 'counts more addresses than its pages hold');
      await this.#start(keys, { count, pending: { remove: hash, position: stored.position, last } });
    });
  }

  async recover(participant: Participant | null): Promise<void> {
    const keys = indexKeys(participant);
    if ((await this.#head(keys)).pending !== null) await this.#change(keys, async () => {});
  }

  async page(participant: Participant | null, cursor: number, limit: number): Promise<[IndexEntry[], boolean]> {
    const keys = indexKeys(participant);
    const { count, pending } = await this.#head(keys);
    if (pending !== null) throw new IndexRecoveryRequired();
    const end = Math.min(cursor + limit, count);
    const entries = await this.#entriesBetween(keys, cursor, end);
    if (entries.length < end - cursor) throw damaged(keys.head, 'counts an address that has no entry');
    return [entries, end < count];
  }

  async entriesOf(participant: Participant | null): Promise<IndexEntry[]> {
    const keys = indexKeys(participant);
    const { count, pending } = await this.#head(keys);
    const entries = await this.#entriesBetween(keys, 0, count);
    if (pending !== null && 'hash' in pending) entries.push({ address_key: pending.hash, ...pending.entry });
    // An unfinished removal may have left its entry on no page.
    if (pending !== null && 'remove' in pending) {
      entries.push(...(await this.entriesUnder([keys.entryPrefix + pending.remove])));
    }
    return entries;
  }

  /** The entries that are stored under any of these keys. */
  async entriesUnder(keys: string[]): Promise<IndexEntry[]> {
    const found: IndexEntry[] = [];
    for (let start = 0; start < keys.length; start += PAGE_SIZE) {
      const entries = await Promise.all(keys.slice(start, start + PAGE_SIZE).map((key) => this.#entry(key)));
      for (const entry of entries) {
        if (entry === null) continue;
        const { participant_type: type, participant_id: id, scope, agent } = entry.address;
        found.push({ address_key: indexHash({ type, id, scope, agent: agent ?? undefined }), ...entry });
      }
    }
    return found;
  }

  async #entriesBetween(keys: IndexKeys, start: number, end: number): Promise<IndexEntry[]> {
    const hashes: string[] = [];
    for (let page = pageOf(start); page * PAGE_SIZE < end; page += 1) {
      const offset = page * PAGE_SIZE;
      hashes.push(...(await this.#hashes(keys, page)).slice(Math.max(0, start - offset), end - offset));
    }
    return this.entriesUnder(hashes.map((hash) => keys.entryPrefix + hash));
  }

  /** Runs `change` under the participant's lock with the count of addresses, once no other change is pending. */
  #change<T>(keys: IndexKeys, change: (count: number) => Promise<T>): Promise<T> {
    const whileLocked = async (): Promise<T> => change(await this.#finish(keys, await this.#head(keys)));
    return this.store.withLock(keys.lock, whileLocked, LOCK_TTL_SECONDS, LOCK_WAIT_SECONDS);
  }

  async #start(keys: IndexKeys, head: Head): Promise<void> {
    await this.#putHead(keys, head);
    await this.#finish(keys, head);
  }

  /** Each step is safe to repeat. Gives the count of addresses afterwards. */
  async #finish(keys: IndexKeys, { count, pending }: Head): Promise<number> {
    if (pending === null) return count;
    if ('hash' in pending) {
      await this.#place(keys, pending.hash, pending.entry);
      await this.#putHead(keys, { count: count + 1, pending: null });
      return count + 1;
    }

    // Every port takes the positions to have no gaps, so the last address moves into this one.
    const moved = pending.last === pending.remove ? null : await this.#entry(keys.entryPrefix + pending.last);
    if (moved !== null) await this.#place(keys, pending.last, { ...moved, position: pending.position });
    const left = count - 1;
    await this.#putPage(keys, pageOf(left), (await this.#hashes(keys, pageOf(left))).slice(0, left % PAGE_SIZE));
    await this.store.forget(keys.entryPrefix + pending.remove);
    await (left === 0 ? this.store.forget(keys.head) : this.#putHead(keys, { count: left, pending: null }));
    return left;
  }

  async #place(keys: IndexKeys, hash: string, entry: StoredEntry): Promise<void> {
    const [page, offset] = [pageOf(entry.position), entry.position % PAGE_SIZE];
    const hashes = await this.#hashes(keys, page);
    if (hashes.length < offset) throw damaged(keys.head, 'counts more addresses than its pages hold');
    await this.#putPage(keys, page, hashes.toSpliced(offset, 1, hash));
    await this.store.put(keys.entryPrefix + hash, entry);
  }

  #putHead(keys: IndexKeys, { count, pending }: Head): Promise<void> {
    return this.store.put(keys.head, { version: VERSION, count, pages: Math.ceil(count / PAGE_SIZE), pending });
  }

  #putPage(keys: IndexKeys, page: number, ids: string[]): Promise<void> {
    const key = keys.pagePrefix + page;
    return ids.length === 0 ? this.store.forget(key) : this.store.put(key, { version: VERSION, ids });
  }

  async #head(keys: IndexKeys): Promise<Head> {
    const head = await this.#get(keys.head);
    if (head === null) return { count: 0, pending: null };
    const { version, count, pending } = head;
    if (version === VERSION && isPosition(count) && (pending === null || isChange(pending, count))) {
      return { count, pending };
    }
    throw damaged(keys.head, 'is not the head of an address index');
  }

  async #hashes(keys: IndexKeys, page: number): Promise<string[]> {
    const key = keys.pagePrefix + page;
    const { version, ids } = (await this.#get(key)) ?? { version: VERSION, ids: [] };
    if (version === VERSION && Array.isArray(ids) && ids.every((id) => typeof id === 'string')) return ids;
    throw damaged(key, 'is not a page of an address index');
  }

  async #entry(key: string): Promise<StoredEntry | null> {
    const entry = await this.#get(key);
    if (entry === null || isEntry(entry)) return entry;
    throw damaged(key, 'is not an entry of an address index');
  }

  async #get(key: string): Promise<JsonObject | null> {
    return (await engineOf(this.store).getChecked(key)) ?? null;
  }
}

function pageOf(position: number): number {
  return Math.floor(position / PAGE_SIZE);
}

function missingFrom(stored: Resource[], wanted: Resource[]): Resource[] {
  return wanted.filter(
    ({ slot, kind, key }) => !stored.some((it) => it.slot === slot && it.kind === kind && it.key === key),
  );
}

function isPosition(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}

function isEntry(value: unknown): value is StoredEntry {
  if (!isJsonObject(value) || !isJsonObject(value.address) || !Array.isArray(value.resources)) return false;
  const { agent, participant_type: type, participant_id: id, scope } = value.address;
  return (
    isPosition(value.position) &&
    typeof scope === 'string' &&
    [agent, type, id].every((member) => member === null || typeof member === 'string') &&
    value.resources.every((resource) => isJsonObject(resource) && typeof resource.key === 'string')
  );
}

function isChange(value: unknown, count: number): value is Addition | Removal {
  if (!isJsonObject(value)) return false;
  const { hash, entry, remove, last, position } = value;
  if (typeof hash === 'string') return position === count && isEntry(entry) && entry.position === count;
  return typeof remove === 'string' && typeof last === 'string' && isPosition(position) && position < count;
}

function damaged(key: string, problem: string): HarnessError {
  return HarnessError.unmappableContent(`key [${key}] ${problem}`, { key });
}
