import type { LockScope, SessionStore } from '../session-store.js';
import { IndexLockScopeUnsupported } from './errors.js';

const NARROWEST_FIRST: readonly (LockScope | undefined)[] = ['process', 'host', 'distributed'];

/** Higher for locks that reach further, and negative for a store that does not say. */
export function lockRank(store: SessionStore): number {
  return NARROWEST_FIRST.indexOf(store.lockScope?.());
}

export function checkLockScope(store: SessionStore): void {
  const sharingRank = NARROWEST_FIRST.indexOf(store.sharingScope?.());
  if (sharingRank < 0 || lockRank(store) < sharingRank) throw new IndexLockScopeUnsupported();
}
