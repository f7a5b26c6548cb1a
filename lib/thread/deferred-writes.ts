// A turn may ask its model before its last write has been made; see lib/agent/turn-writer.ts. Other code in this
// process must see that write, so it finds the turn here and waits for the write before it uses the session.
import { engineOf } from '../internal/engine-of.js';
import type { SessionStore } from '../session-store.js';

/** @internal */
export interface DeferringTurn {
  /** Makes the write that has been deferred, if there is one. It never rejects. */
  catchUp(): Promise<unknown> | undefined;
  /** Other code is changing the thread, so a write that was deferred would be refused. */
  stopDeferring(): void;
}

/** By the store's identity, and then by the thread's key. */
const turns = new Map<unknown, Map<string, DeferringTurn>>();

/** Returns a function that undoes this. @internal */
export function registerTurn(store: SessionStore, threadKey: string, turn: DeferringTurn): () => void {
  const { identity } = engineOf(store);
  const ofStore = turns.get(identity) ?? new Map<string, DeferringTurn>();
  turns.set(identity, ofStore.set(threadKey, turn));
  return () => {
    if (ofStore.get(threadKey) !== turn) return;
    ofStore.delete(threadKey);
    if (ofStore.size === 0) turns.delete(identity);
  };
}

/** Calls must reach a store in the order that they were made, so `work` starts at once unless it has to wait. @internal */
export function afterDeferredWrite<T>(store: SessionStore, threadKey: string, work: () => Promise<T>): Promise<T> {
  return deferringTurnOn(store, threadKey)?.catchUp()?.then(work) ?? work();
}

/** For a listing, which must find all that the running turns have written. @internal */
export async function catchUpIn(store: SessionStore): Promise<void> {
  await Promise.all(turnsIn(store).map((turn) => turn.catchUp()));
}

/** For an erase, which the running turns must also notice before they ask their models again. @internal */
export function stopDeferringIn(store: SessionStore): Promise<void> {
  for (const turn of turnsIn(store)) turn.stopDeferring();
  return catchUpIn(store);
}

function turnsIn(store: SessionStore): DeferringTurn[] {
  return [...(turns.get(engineOf(store).identity)?.values() ?? [])];
}

/** @internal */
export function deferringTurnOn(store: SessionStore, threadKey: string): DeferringTurn | undefined {
  return turns.size === 0 ? undefined : turns.get(engineOf(store).identity)?.get(threadKey);
}
