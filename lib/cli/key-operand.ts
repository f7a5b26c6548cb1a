// What a verb's KEY names: a session, or a thread or task list that belongs to none.
import { isLive } from '../admin/listing.js';
import { HarnessError } from '../errors.js';
import { holderOf, isAmbiguous, partKey } from '../internal/keys.js';
import type { Entry, ParticipantAddress } from '../internal/protocol.js';
import { isSameReading, readAddress } from '../session/address.js';
import type { OpenStore } from './open-store.js';
import { showingProgress } from './output/progress.js';

async function entriesUnder(store: OpenStore, holder: string): Promise<Entry[]> {
  const entries = await showingProgress((onProgress) => store.entries(onProgress));
  return entries.filter(({ key, session }) => (session ?? key) === holder);
}

/** A part's key stands for its session, unless it is a session's key too: a subagent may be called `tasks`. */
export async function resolveKey(store: OpenStore, given: string, named?: ParticipantAddress): Promise<string> {
  if (named !== undefined) {
    const stored = isAmbiguous(named.id, named.scope) ? await readAddress(store.store, given) : null;
    if (stored !== null && !isSameReading(stored, named)) throw HarnessError.sessionOfAnother(given);
    return given;
  }
  const holder = holderOf(given)?.session ?? given;
  return holder === given || (await entriesUnder(store, given)).some(isLive) ? given : holder;
}

export function keyOfPart(holder: string, part: 'thread' | 'tasks'): string {
  const key = partKey(holder, part);
  return holderOf(key)?.session === holder ? key : holder;
}

/** Throws if there are none, since a mistyped key must not look like an empty session. */
export async function requireEntries(store: OpenStore, holder: string): Promise<Entry[]> {
  const found = await entriesUnder(store, holder);
  if (found.some(isLive)) return found;
  throw new Error(`nothing is stored under [${holder}]; the sessions verb lists the keys`);
}
