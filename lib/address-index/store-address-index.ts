import { shown } from '../describe.js';
import { HarnessError } from '../errors.js';
import * as check from '../internal/arguments.js';
import type { Address, Participant as StoredParticipant, Resource } from '../internal/protocol.js';
import * as wiring from '../internal/wiring.js';
import type { JsonObject } from '../json.js';
import { isDurable, type SessionStore } from '../session-store.js';
import { checkParticipant, type Participant } from '../session/participant.js';
import { publicAddress, SessionAddress } from '../session/session-address.js';
import { AddressLimitExceeded } from './errors.js';
import { indexStorageOf, type IndexStorage } from './index-storage.js';
import { PAGE_SIZE } from './keyed-index.js';
import { checkLockScope } from './lock-rank.js';

export interface AddressIndexPage {
  /** Each has `address_key`, `address`, `resources` and `position`. */
  entries: JsonObject[];
  /** Null on the last page. */
  next_cursor: number | null;
}

const SLOTS = ['ephemeral', 'durable'];
const KINDS = ['state', 'lock', 'tasks', 'thread'];

/** Which addresses each participant has, and which keys each address uses. A null participant has the shared ones. */
export class StoreAddressIndex {
  static readonly PAGE_SIZE: number = PAGE_SIZE;
  readonly #storage: IndexStorage;
  readonly #limit: number | null;

  constructor(store: SessionStore, maxAddressesPerParticipant: number | null = null) {
    wiring.part('store', store);
    if (!isDurable(store.durability())) {
      throw new HarnessError(
        'unsafe_state_configuration',
        'An address index needs a durable store, and this one is VOLATILE.',
      );
    }
    checkLockScope(store);
    this.#limit = checkAddressLimit(maxAddressesPerParticipant);
    this.#storage = indexStorageOf(store);
  }

  /** Notes that the address uses this key. Sessions call it themselves, before they write. */
  async record(
    address: SessionAddress,
    slot: 'ephemeral' | 'durable',
    kind: 'state' | 'lock' | 'tasks' | 'thread',
    key: string,
  ): Promise<void> {
    if (!(address instanceof SessionAddress)) throw wiring.miswired('address', 'a SessionAddress', address);
    if (!SLOTS.includes(slot)) throw check.mustBe('slot', SLOTS.join(' or '), slot);
    if (!KINDS.includes(kind)) throw check.mustBe('kind', `one of ${KINDS.join(', ')}`, kind);
    const { participantType: type, participantId: id, scope, agent } = address;
    await this.#add(
      { type, id, scope, agent: agent ?? undefined },
      [{ slot, kind, key: check.text('key', key) }],
      this.#limit,
    );
  }

  /** As `record` for each resource, in one change unless that would skip a subclass's `record`. @internal */
  async recordAll(address: Address, resources: Resource[], { isLimited }: { isLimited: boolean }): Promise<void> {
    if (this.record === record) return this.#add(address, resources, isLimited ? this.#limit : null);
    for (const { slot, kind, key } of resources) await this.record(publicAddress(address), slot, kind, key);
  }

  /** Finishes a change that a crash cut short. Recording a new address does so too. */
  async recover(participant: Participant | null): Promise<void> {
    await this.#storage.recover(asStored(participant));
  }

  /** The participant's addresses from the position `cursor`. Takes no lock. */
  async page(
    participant: Participant | null,
    cursor: number = 0,
    limit: number = PAGE_SIZE,
  ): Promise<AddressIndexPage> {
    if (!Number.isSafeInteger(cursor) || cursor < 0) {
      throw new TypeError(`cursor must be a whole number, 0 or more, not ${shown(cursor)}.`);
    }
    if (!Number.isInteger(limit) || limit < 1 || limit > PAGE_SIZE) {
      throw new TypeError(`limit must be a whole number from 1 to ${PAGE_SIZE}, not ${shown(limit)}.`);
    }
    const [entries, hasMore] = await this.#storage.page(asStored(participant), cursor, limit);
    const last = entries.at(-1);
    return { entries, next_cursor: hasMore && last ? last.position + 1 : null };
  }

  async #add(address: Address, resources: Resource[], limit: number | null): Promise<void> {
    if (await this.#storage.has(address, resources)) return;
    if (!(await this.#storage.add(address, resources, limit))) throw new AddressLimitExceeded();
  }
}

// Copied now, so that a spy put on the prototype later is seen to differ.
const { record } = StoreAddressIndex.prototype;

/** @internal */
export function checkAddressLimit(limit: unknown): number | null {
  if (limit === null || (Number.isSafeInteger(limit) && (limit as number) > 0)) return limit as number | null;
  throw new TypeError(`maxAddressesPerParticipant must be a positive integer or null, not ${shown(limit)}.`);
}

function asStored(participant: Participant | null): StoredParticipant | null {
  return participant === null ? null : { type: checkParticipant(participant).type, id: String(participant.id) };
}
