// `HarnessError` as a union, in which the code says which further members an error has.
import { HarnessError, type HarnessErrorCode } from './errors.js';

interface MembersByCode {
  session_locked: { key: string };
  session_lock_lost: { key: string };
  store_unavailable: { mayHaveApplied: boolean };
  model_step_failed: { finishReason: 'error' | 'unknown' };
  structured_unreadable: { document: string };
  structured_schema_violation: { document: string };
}

export type AnyHarnessError = {
  [Code in HarnessErrorCode]: HarnessError & { code: Code } & (Code extends keyof MembersByCode
      ? MembersByCode[Code]
      : unknown);
}[HarnessErrorCode];

/** `instanceof HarnessError`, after which a test of `code` narrows the error's type. */
export function isHarnessError(error: unknown): error is AnyHarnessError {
  return error instanceof HarnessError;
}
