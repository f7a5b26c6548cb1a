// A run that fails, or stops at a limit, leaves its thread as a killed one does. Only its record tells them apart,
// and that is in the ephemeral slot. So where the slot may be lost or be another process's, such an end is also
// noted in the durable slot, beside the cancelled runs. A turn that answers or parks needs no note, and writes none.
import { engineOf } from '../internal/engine-of.js';
import { isJsonObject, type JsonObject } from '../json.js';
import type { Session } from './session.js';

/** @internal */
export interface RunEnd {
  /** The run that ended, and the earlier runs of its turn. */
  runIds: string[];
  /** Null if it stopped at a limit. */
  failure: string | null;
}

/** @internal */
export async function noteRunEnd(session: Session, { runIds, failure }: RunEnd): Promise<void> {
  if (session.isStateDurable) return;
  const set = { name: 'ended', value: { run_ids: runIds, failure } };
  await engineOf(session.durableStore).edit(session.keyOfPart('cancel'), { session: { set } });
}

/** The last end that was noted in this payload of a session's `cancel` key. @internal */
export function runEndIn(payload: JsonObject | null): RunEnd | null {
  const ended = payload?.ended;
  if (!isJsonObject(ended) || !Array.isArray(ended.run_ids)) return null;
  return { runIds: ended.run_ids.map(String), failure: typeof ended.failure === 'string' ? ended.failure : null };
}
