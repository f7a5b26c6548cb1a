// A deferred append is sent from the event loop. A client that blocks the loop, as one that runs a local model
// synchronously does, would keep the append unsent for the whole call. So nothing is deferred for such a client.
import { clearImmediate, setImmediate } from 'node:timers';
import type { LlmClient } from './llm.js';

const LONGEST_UNBLOCKED_MILLIS = 100;

const blockingClients = new WeakSet<LlmClient>();

/** Judged by the client's last call. */
export function blocksEventLoop(client: LlmClient): boolean {
  return blockingClients.has(client);
}

/** Times a call that is about to be made, until the loop turns or the function that this returns is called. */
export function watchForBlocking(client: LlmClient): () => void {
  const calledAt = performance.now();
  let isJudged = false;
  const judge = (): void => {
    if (isJudged) return;
    isJudged = true;
    clearImmediate(timer);
    if (performance.now() - calledAt > LONGEST_UNBLOCKED_MILLIS) blockingClients.add(client);
    else blockingClients.delete(client);
  };
  const timer = setImmediate(judge);
  return judge;
}
