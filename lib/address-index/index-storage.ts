// Where an address index is kept: in PHP's tables on a database, and under keys on any other store.
import { engineOf } from '../internal/engine-of.js';
import type { Address, IndexEntry, IndexRequest, Participant, Resource } from '../internal/protocol.js';
import type { SessionStore } from '../session-store.js';
import { KeyedIndex } from './keyed-index.js';

/** A null participant stands for the shared threads and task lists. */
export interface IndexStorage {
  /** Whether the address and all of these resources are there. It is one read, and takes no lock. */
  has(address: Address, resources: Resource[]): Promise<boolean>;
  /** False, with nothing written, if the address is new and its participant has `limit` already. */
  add(address: Address, resources: Resource[], limit: number | null): Promise<boolean>;
  remove(address: Address): Promise<void>;
  /** Finishes a change that was cut short. */
  recover(participant: Participant | null): Promise<void>;
  /** Up to `limit` entries from the position `cursor`, and whether more follow. */
  page(participant: Participant | null, cursor: number, limit: number): Promise<[IndexEntry[], boolean]>;
  /** All of a participant's entries, even during a change. */
  entriesOf(participant: Participant | null): Promise<IndexEntry[]>;
}

export function indexStorageOf(store: SessionStore): IndexStorage {
  return hasTables(store) ? new TableIndex(store) : new KeyedIndex(store);
}

/** A wrapper hides a database's tables, so what was written through one is indexed under keys there too. */
export function everyIndexStorageOf(store: SessionStore): IndexStorage[] {
  return hasTables(store) ? [new TableIndex(store), new KeyedIndex(store)] : [new KeyedIndex(store)];
}

/** Every participant's entries. `keys` are those of the entries that a listing found under keys. */
export async function allIndexEntries(store: SessionStore, keys: string[]): Promise<IndexEntry[]> {
  const inTables = hasTables(store) ? await engineOf(store).indexTables('all') : [];
  return [...inTables, ...(await new KeyedIndex(store).entriesUnder(keys))];
}

export function addressOfEntry({ address }: IndexEntry): Address {
  const { participant_type: type, participant_id: id, scope, agent } = address;
  return { type, id, scope, ...(agent !== null && { agent }) };
}

function hasTables(store: SessionStore): boolean {
  return engineOf(store).capabilities.threadForm === 'rows';
}

/** Each change is one transaction, in src/storage/sql/address_index.rs. */
class TableIndex implements IndexStorage {
  constructor(private readonly store: SessionStore) {}

  has(address: Address, resources: Resource[]): Promise<boolean> {
    return engineOf(this.store).indexTables({ has: { address, resources } });
  }

  add(address: Address, resources: Resource[], limit: number | null): Promise<boolean> {
    return engineOf(this.store).indexTables({ add: { address, resources, limit } });
  }

  async remove(address: Address): Promise<void> {
    await engineOf(this.store).indexTables({ remove: { address } });
  }

  async recover(): Promise<void> {}

  async page(participant: Participant | null, cursor: number, limit: number): Promise<[IndexEntry[], boolean]> {
    const request = { page: { participant, cursor, limit: limit + 1 } } satisfies IndexRequest;
    const entries = await engineOf(this.store).indexTables(request);
    return [entries.slice(0, limit), entries.length > limit];
  }

  entriesOf(participant: Participant | null): Promise<IndexEntry[]> {
    return engineOf(this.store).indexTables({ page: { participant, cursor: 0, limit: Number.MAX_SAFE_INTEGER } });
  }
}
