// A subagent that is not run, or a completion that is not allowed, gives the model an ordinary result. The text of a
// result proves nothing, so the tool marks its own call as refused, for whoever reads the run's steps.
import { AsyncLocalStorage } from 'node:async_hooks';

export interface RefusalMark {
  isRefused: boolean;
}

const marks = new AsyncLocalStorage<RefusalMark>();
let openCount = 0;

/** Does nothing outside a tool call. */
export function markRefused(): void {
  const mark = marks.getStore();
  if (mark !== undefined) mark.isRefused = true;
}

export async function withRefusalMark<T>(mark: RefusalMark, call: () => T | Promise<T>): Promise<T> {
  openCount += 1;
  try {
    return await marks.run(mark, call);
  } finally {
    openCount -= 1;
    // While an AsyncLocalStorage is enabled, Node 20 slows every promise in the process.
    if (openCount === 0) marks.disable();
  }
}
