// What this process knows about its lock directories. The member names are upstream's.
import { addon } from '../internal/addon.js';

/** A lock directory that this process has finished with and could not remove. */
export interface PendingFileLockRelease {
  readonly key_digest: string;
  readonly nonce: string;
}

/** How the latest reading of this process's boot id and pid namespace went. */
export interface FileLockIdentityStatus {
  readonly sampled: boolean;
  /** Whether this process and upstream's later releases can clear each other's lock directories after a death. */
  readonly recovery_available: boolean;
  /** Whether another reading would give the same answer. */
  readonly definitive: boolean;
  /** 0 after a failure that may pass, since every lock reads again. Otherwise null. */
  readonly retry_after_ms: number | null;
  readonly sample_duration_ms: number;
  readonly code: 'file_lock_identity_unavailable' | null;
}

/** Does no I/O. */
export function fileLockIdentityStatus(): FileLockIdentityStatus {
  const sample = addon.latestIdentitySample();
  return Object.freeze({
    sampled: sample !== null,
    recovery_available: sample?.isKnown ?? false,
    definitive: sample?.isDefinitive ?? false,
    retry_after_ms: sample?.isDefinitive === false ? 0 : null,
    sample_duration_ms: sample?.durationMs ?? 0,
    code: sample?.isKnown === false ? 'file_lock_identity_unavailable' : null,
  });
}

/** Reads the identity now, so that `fileLockIdentityStatus` has an answer before the first lock. */
export async function warmLockIdentity(): Promise<void> {
  addon.sampleIdentity();
}

/** @internal */
export function pendingReleasesIn(directory: string): readonly PendingFileLockRelease[] {
  const pending = addon.pendingReleases(directory);
  return Object.freeze(pending.map(({ keyDigest, nonce }) => Object.freeze({ key_digest: keyDigest, nonce })));
}
