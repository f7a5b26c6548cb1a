// What is derived from a thread's start and kept beside it, as a member of its session's `durable` key.
//
// Another port can clear the thread and leave such a member behind. So each names the last entry that it covers, and
// counts only while the thread has that entry.
import { codeOf } from '../describe.js';
import { engineOf } from '../internal/engine-of.js';
import { partKey } from '../internal/keys.js';
import { isJsonObject, type JsonObject } from '../json.js';
import type { SessionStore } from '../session-store.js';
import type { ThreadMessage } from './thread.js';

/** @internal */
export interface DerivedText extends JsonObject {
  text: string;
  through: number;
  /** These two are of the entry at `through`. */
  run_id: string | null;
  recorded_at: string;
}

/** @internal */
export interface Derived {
  /** It is not a message, so no other port sends it to a provider, and it cannot come between a call and its result. */
  summary: DerivedText | null;
  /** See lib/agent/idempotency.ts. */
  prompt_digests: DerivedText | null;
}

const NOTHING: Derived = { summary: null, prompt_digests: null };

/** A copy into a database drops a time's fraction, and in some tables the run id. @internal */
export function endsAt(derived: DerivedText, entry: ThreadMessage | undefined): boolean {
  if (entry?.position !== derived.through) return false;
  if (entry.runId !== null && derived.run_id !== null && entry.runId !== derived.run_id) return false;
  return Object.is(secondOf(entry.recordedAt), secondOf(derived.recorded_at));
}

function secondOf(time: string): number {
  return Math.floor(Date.parse(time) / 1000);
}

/** @internal */
export async function readDerived(store: SessionStore, session: string | null): Promise<Derived> {
  if (session === null) return NOTHING;
  try {
    const stored = await store.get(partKey(session, 'durable'));
    return { summary: derivedText(stored?.summary), prompt_digests: derivedText(stored?.prompt_digests) };
  } catch (error) {
    // The thread still has every message, so damage to this key need not stop a turn or a clear.
    if (codeOf(error) === 'unmappable_content') return NOTHING;
    throw error;
  }
}

function derivedText(value: unknown): DerivedText | null {
  if (!isJsonObject(value) || typeof value.text !== 'string') return null;
  return Number.isSafeInteger(value.through) && Number(value.through) >= 1 ? (value as DerivedText) : null;
}

/** @internal */
export async function storeDerived(
  store: SessionStore,
  session: string,
  name: keyof Derived,
  { text, last }: { text: string; last: ThreadMessage },
): Promise<void> {
  const value: DerivedText = { text, through: last.position, run_id: last.runId, recorded_at: last.recordedAt };
  await engineOf(store).edit(partKey(session, 'durable'), { session: { set: { name, value } } });
}

/** Removes whatever covers a higher position than `after`. @internal */
export async function forgetDerived(store: SessionStore, session: string | null, after: number): Promise<void> {
  if (session === null) return;
  const stored = Object.entries(await readDerived(store, session)) as [string, DerivedText | null][];
  const names = stored.filter(([, derived]) => derived !== null && derived.through > after).map(([name]) => name);
  if (names.length === 0) return;
  await engineOf(store).edit(partKey(session, 'durable'), { session: { forgetDerived: { names, after } } });
}
