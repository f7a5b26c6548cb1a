// What a turn reads first, which a database or Redis can read together with the session's lock.
import type { Part, ReadAhead } from '../internal/protocol.js';
import type { SessionStore } from '../session-store.js';
import { isSameStore } from './session-lock.js';
import type { SessionParts } from './turn-writes.js';

/** @internal */
export interface TurnStartReads {
  /** How many of the thread's newest entries: null for all, and undefined if that is not known yet. */
  last: number | null | undefined;
}

/** @internal */
export function readsOfTurnStart(session: SessionParts, store: SessionStore, { last }: TurnStartReads): ReadAhead {
  const { ephemeral, durable, ownership, address, keyOf } = session;
  const parts: Part[] = isSameStore(store, ephemeral) ? ['ephemeral'] : [];
  if (!isSameStore(store, durable)) return { values: parts.map(keyOf) };

  parts.push('durable', 'turn');
  if (ownership.mayWait) parts.push('address');
  // A summary is kept in the `durable` part, and a turn reads nothing of what a summary covers.
  const unlessStored = last === null ? keyOf('durable') : null;
  const thread = last === undefined ? null : { key: keyOf('thread'), address, last, unlessStored };
  return { values: parts.map(keyOf), thread };
}
