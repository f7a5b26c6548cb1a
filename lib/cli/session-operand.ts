// Opens the session that a verb's KEY, or its TYPE ID SCOPE, names.
import { indexStorageOf } from '../address-index/index-storage.js';
import { ownerIn } from '../admin/listing.js';
import type { Slots } from '../admin/session-reader.js';
import { isParticipantsSession, partKey } from '../internal/keys.js';
import type { Address, ParticipantAddress } from '../internal/protocol.js';
import { readAddress } from '../session/address.js';
import type { CancelOutcome } from '../session/cancel.js';
import { resourcesOf } from '../session/indexed-ownership.js';
import { Session } from '../session/session.js';
import { Thread } from '../thread/thread.js';
import { requireEntries, resolveKey } from './key-operand.js';
import type { OpenStore } from './open-store.js';

/** A session whose participant need not be known. It stores no address. */
export class SessionByKey extends Session {
  constructor(
    private readonly storedKey: string,
    /** Null if nothing says whose it is. */
    readonly owner: Address | null,
    slots: Slots,
  ) {
    super({
      participant: { type: '', id: '' },
      scope: '',
      durable: slots.durable.store,
      ephemeral: slots.ephemeral.store,
    });
  }

  override key(): string {
    return this.storedKey;
  }

  override thread(): Thread {
    return Thread.ownedBy(this.durableStore, partKey(this.storedKey, 'thread'), this.owner ?? undefined);
  }

  /**
   * An erase may end between a cancel's reads and its writes, and a later one finds a named agent's keys only through
   * the address index. So the address is recorded again if it has gone, as it is after the application's own writes.
   */
  override async cancel(runId?: string): Promise<CancelOutcome> {
    const outcome = await super.cancel(runId);
    if (outcome !== 'ok' || this.owner?.agent === undefined) return outcome;
    const [index, resources] = [indexStorageOf(this.durableStore), resourcesOf(this.storedKey)];
    if (!(await index.has(this.owner, resources))) await index.add(this.owner, resources, null);
    return outcome;
  }
}

/** Throws if nothing is stored for it. */
export async function openSession(
  slots: Slots & { durable: OpenStore },
  given: string,
  named: ParticipantAddress | undefined,
): Promise<SessionByKey> {
  const { durable } = slots;
  const key = await resolveKey(durable, given, named);
  if (!isParticipantsSession(key)) throw new Error(`[${key}] is no participant's session`);
  const stored = await readAddress(durable.store, key);
  if (stored !== null) return new SessionByKey(key, stored, slots);
  const entries = await requireEntries(durable, key);
  return new SessionByKey(key, named ?? ownerIn(entries) ?? null, slots);
}
