// The tool call that the running code is part of.
import { AsyncLocalStorage } from 'node:async_hooks';

export interface CallScope {
  isRefused: boolean;
  signal: AbortSignal;
}

const scopes = new AsyncLocalStorage<CallScope>();
let openCount = 0;

/**
 * A subagent that is not run, or a completion that is not allowed, gives the model an ordinary result. The text of a
 * result proves nothing, so the tool marks its own call, for whoever reads the run's steps.
 */
export function markRefused(): void {
  const scope = scopes.getStore();
  if (scope !== undefined) scope.isRefused = true;
}

/** A subagent stops with the call that started it. */
export function enclosingCallSignal(): AbortSignal | undefined {
  return scopes.getStore()?.signal;
}

export async function inCallScope<T>(scope: CallScope, call: () => T | Promise<T>): Promise<T> {
  openCount += 1;
  try {
    return await scopes.run(scope, call);
  } finally {
    openCount -= 1;
    // While an AsyncLocalStorage is enabled, Node 20 slows every promise in the process.
    if (openCount === 0) scopes.disable();
  }
}
