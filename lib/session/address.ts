// A session's stored address, which says whose it is.
//
// A key holds only a digest of the participant's type, and does not escape colons: id `7` with scope `eu:a` has
// the keys of id `7:eu` with scope `a`. Each such pair is a *reading* of the key.
import { codeOf } from '../describe.js';
import { engineOf } from '../internal/engine-of.js';
import { isAmbiguous, otherReadings, partKey, sessionKey } from '../internal/keys.js';
import type { ParticipantAddress } from '../internal/protocol.js';
import type { JsonObject } from '../json.js';
import type { SessionStore } from '../session-store.js';

const VERSION = 1;

export function addressPayload({ type, id, scope, agent, reference }: ParticipantAddress): JsonObject {
  return { version: VERSION, type, id, scope, agent: agent ?? null, ...(reference && { reference }) };
}

/**
 * Null for any other payload. Early PHP releases kept a session's state under the session's own key, so for a
 * scope that ends in `:address` that state is where the shorter scope's address would be.
 */
export function addressIn(payload: JsonObject | null): ParticipantAddress | null {
  const { version, type, id, scope, agent, reference } = payload ?? {};
  const isAddress =
    typeof version === 'number' && typeof type === 'string' && typeof id === 'string' && typeof scope === 'string';
  if (!isAddress) return null;
  return { type, id, scope, ...(typeof agent === 'string' && { agent }), ...(reference === true && { reference }) };
}

/** Null if the session has no address. */
export async function readAddress(store: SessionStore, session: string): Promise<ParticipantAddress | null> {
  return addressIn(await store.get(partKey(session, 'address')));
}

/** Two readings of one key differ in where the id ends. A store may have replaced half of a surrogate pair. */
export function isSameReading(one: ParticipantAddress, other: ParticipantAddress): boolean {
  return one.id.toWellFormed() === other.id.toWellFormed();
}

/**
 * Whether an ambiguous address has the keys of a subagent's plain session, as id `7:desk` with scope `:sub::a`
 * does. A plain session never checks its address, so its keys are nobody else's even before it has one.
 */
export function hasKeysOfPlainSession(address: ParticipantAddress): boolean {
  return otherReadings(address).some(({ id, scope }) => !isAmbiguous(id, scope));
}

/** Whether another reading has thread rows and this one has none. Rows name their owner, with an address or without. */
export async function areRowsAnothers(store: SessionStore, address: ParticipantAddress): Promise<boolean> {
  const engine = engineOf(store);
  if (engine.capabilities.threadForm !== 'rows') return false;
  const key = partKey(sessionKey(address), 'thread');
  const hasMessages = async (reading: ParticipantAddress): Promise<boolean> => {
    try {
      return (await engine.countThread({ key, address: reading })) > 0;
    } catch (error) {
      // A lost connection leaves the question open. Any other failure, such as an id that does not fit its
      // column or a database with no thread tables, means that there are no such rows.
      if (codeOf(error) === 'store_unavailable') throw error;
      return false;
    }
  };
  const [ours, ...others] = await Promise.all([address, ...otherReadings(address)].map(hasMessages));
  return !ours && others.includes(true);
}
