import { HarnessError } from 'prism-harness-native';
import { expect } from 'vitest';

/** Asserts that `promise` rejects with a HarnessError of this code, and returns the error. */
export async function rejectsWith(code, promise) {
  await expect(promise).rejects.toBeInstanceOf(HarnessError);
  const error = await promise.catch((thrown) => thrown);
  expect(error.code, error.message).toBe(code);
  return error;
}

/** Asserts that `call` throws a HarnessError of this code before it returns, and returns the error. */
export function throwsWith(code, call) {
  let error;
  try {
    call();
  } catch (thrown) {
    error = thrown;
  }
  expect(error).toBeInstanceOf(HarnessError);
  expect(error.code, error.message).toBe(code);
  return error;
}
