/** Given a longer delay, `setTimeout` fires after one millisecond. */
const LONGEST_DELAY_MS = 2 ** 31 - 1;

export interface Timeout {
  signal: AbortSignal;
  clear(): void;
}

/**
 * A signal that fires after so many seconds, or with `outer`. The timer of `AbortSignal.timeout` cannot be cleared,
 * and does not keep the process alive.
 */
export function timeoutSignal(seconds: number, outer?: AbortSignal): Timeout {
  const controller = new AbortController();
  const timeOut = (): void => controller.abort(new DOMException(`Timed out after ${seconds}s.`, 'TimeoutError'));
  const timer = setTimeout(timeOut, Math.min(Math.max(0, seconds * 1000), LONGEST_DELAY_MS));
  const follow = (): void => controller.abort(outer?.reason);
  if (outer?.aborted) follow();
  outer?.addEventListener('abort', follow);
  return {
    signal: controller.signal,
    clear() {
      clearTimeout(timer);
      outer?.removeEventListener('abort', follow);
    },
  };
}
