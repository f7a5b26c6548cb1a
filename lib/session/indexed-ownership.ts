// When an address is put in the address index, which is how an erase finds keys that are only hashes.
//
// An address is recorded before its first write. Any process may then erase it, so what this one remembers is no
// proof. An erase removes the data, then the entry, then the data again. A write is therefore followed by one read of
// the index: either the erase removes that write, or the read misses the entry and records it again.
//
// An erase waits for the session's lock, so whoever holds that lock reads the index once, on entering.
import type { StoreAddressIndex } from '../address-index/store-address-index.js';
import { partKey } from '../internal/keys.js';
import type { Address, Resource } from '../internal/protocol.js';
import type { SessionStore } from '../session-store.js';
import { erasuresOn, type Access, type Ownership } from './ownership.js';
import { RecentKeys } from './recent-keys.js';

/** What all the handles on one index share. */
interface Memory {
  recorded: RecentKeys;
  /** The recordings in flight that writes are waiting for. */
  recordings: Map<string, Promise<void>>;
  /** `erasuresOn(durable)` when `recorded` was started. Any later erase empties it. */
  erasures: number;
}

export interface Indexing {
  index: StoreAddressIndex;
  durable: SessionStore;
  address: Address;
  /** The key of the session, thread or list. */
  key: string;
  /** Every key that it may use. They are recorded together, so that later writes need add nothing. */
  resources(): Resource[];
}

const memories = new WeakMap<StoreAddressIndex, Memory>();

export class IndexedOwnership implements Ownership {
  /** Set while this handle has the session's lock, with the count of erasures when the entry was seen. */
  #hold: { seenAt: number } | undefined;
  #resources: Resource[] | undefined;

  constructor(
    private readonly inner: Ownership,
    private readonly indexing: Indexing,
  ) {}

  get mayWait(): boolean {
    return this.inner.mayWait || this.#mustWait();
  }

  run<T>(access: Access, work: () => Promise<T>): Promise<T> {
    const start = (): Promise<T> => this.inner.run(access, work);
    if (access === 'creates') return this.#create(start);
    // Calls must reach the store in the order that they were made, so this one follows any write that is waiting.
    return this.#memory.recordings.get(this.indexing.key)?.then(start, start) ?? start();
  }

  editState<T>(work: () => Promise<T>): Promise<T> {
    return this.#create(() => this.inner.editState(work));
  }

  async whileLocked<T>(callback: () => T | Promise<T>): Promise<T> {
    if (this.#hold) return this.inner.whileLocked(callback);
    const seenAt = erasuresOn(this.indexing.durable);
    await this.#record({ isLimited: true });
    this.#hold = { seenAt };
    try {
      return await this.inner.whileLocked(callback);
    } finally {
      this.#hold = undefined;
    }
  }

  async #create<T>(work: () => Promise<T>): Promise<T> {
    const hold = this.#hold;
    const answer = await (this.#mustWait() ? this.#recordFirst().then(work) : work());
    if (this.#hold !== hold || !this.#isSeenUnderLock()) await this.#recordAfterWrite();
    return answer;
  }

  #mustWait(): boolean {
    const { recorded, recordings } = this.#memory;
    return recordings.has(this.indexing.key) || !(this.#isSeenUnderLock() || recorded.has(this.indexing.key));
  }

  #isSeenUnderLock(): boolean {
    return this.#hold?.seenAt === erasuresOn(this.indexing.durable);
  }

  #recordFirst(): Promise<void> {
    const { key } = this.indexing;
    const { recordings } = this.#memory;
    let recording = recordings.get(key);
    if (recording === undefined) {
      recording = this.#record({ isLimited: true });
      recordings.set(key, recording);
      const finish = (): boolean => recordings.delete(key);
      recording.then(finish, finish);
    }
    return recording;
  }

  /** The data exists by now, so the limit must not keep it out of the index. */
  async #recordAfterWrite(): Promise<void> {
    try {
      await this.#record({ isLimited: false });
    } catch {
      // The caller's own write is stored, and a rejection would tell it otherwise. The next write records first.
      this.#memory.recorded.delete(this.indexing.key);
    }
  }

  async #record(options: { isLimited: boolean }): Promise<void> {
    const { index, address, key, resources } = this.indexing;
    const { recorded } = this.#memory;
    this.#resources ??= resources();
    await index.recordAll(address, this.#resources, options);
    recorded.add(key);
  }

  get #memory(): Memory {
    const { index, durable } = this.indexing;
    const erasures = erasuresOn(durable);
    let memory = memories.get(index);
    if (memory?.erasures !== erasures) {
      memory = { recorded: new RecentKeys(), recordings: memory?.recordings ?? new Map(), erasures };
      memories.set(index, memory);
    }
    return memory;
  }
}

/** Every key that we may use for the session with this key. */
export function resourcesOf(session: string): Resource[] {
  return [
    { slot: 'ephemeral', kind: 'lock', key: session },
    { slot: 'ephemeral', kind: 'state', key: partKey(session, 'ephemeral') },
    { slot: 'durable', kind: 'state', key: partKey(session, 'durable') },
    { slot: 'durable', kind: 'state', key: partKey(session, 'turn') },
    { slot: 'durable', kind: 'state', key: partKey(session, 'cancel') },
    { slot: 'durable', kind: 'state', key: partKey(session, 'address') },
    { slot: 'durable', kind: 'tasks', key: partKey(session, 'tasks') },
    { slot: 'durable', kind: 'thread', key: partKey(session, 'thread') },
  ];
}
