// Asks again when a provider says that its failure may pass.
import { setTimeout as sleep } from 'node:timers/promises';

const FIRST_DELAY_MS = 2000;
/** The turn holds its session's lock while it waits. */
const LONGEST_DELAY_MS = 60_000;

interface ApiCallError {
  isRetryable?: boolean;
  responseHeaders?: Record<string, string | undefined>;
}

export async function withRetries<T>(
  maxRetries: number,
  signal: AbortSignal | undefined,
  call: () => Promise<T>,
): Promise<T> {
  for (let retries = 0; ; retries += 1) {
    signal?.throwIfAborted();
    try {
      return await call();
    } catch (error) {
      const { isRetryable, responseHeaders = {} } = (error ?? {}) as ApiCallError;
      const delay = delayAskedIn(responseHeaders) ?? Math.min(FIRST_DELAY_MS * 2 ** retries, LONGEST_DELAY_MS);
      if (isRetryable !== true || retries >= maxRetries || delay > LONGEST_DELAY_MS) throw error;
      // An abort ends the wait, and the next pass throws its reason.
      await sleep(delay, undefined, { signal }).catch(() => {});
    }
  }
}

function delayAskedIn(headers: Record<string, string | undefined>): number | undefined {
  const delays = [Number(headers['retry-after-ms']), Number(headers['retry-after']) * 1000];
  return delays.find((delay) => delay >= 0);
}
