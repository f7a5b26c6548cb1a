// Matches a native store's completions to its calls; see napi/src/completions.rs.
import type { CallId, Outcome, Store } from './addon.js';

/** About a millisecond of parsing, after which the event loop and the answered callers get their turn. */
const PAGES_PER_TURN = 10;

interface Caller {
  resolve(outcome: Outcome): void;
  reject(error: unknown): void;
  onPage: ((page: string) => void) | undefined;
}

export class CompletionQueue {
  readonly #store: Store;
  readonly #callers = new Map<CallId, Caller>();
  #isPolling = false;

  constructor(store: Store) {
    this.#store = store;
  }

  /** `onPage` gets the pages that come ahead of the outcome. */
  outcomeOf(callId: CallId, onPage?: (page: string) => void): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      this.#callers.set(callId, { resolve, reject, onPage });
      if (!this.#isPolling) void this.#poll();
    });
  }

  /**
   * A pending `ready()` keeps the process alive, so this runs only while some caller waits.
   *
   * Node can lose a worker thread's termination inside a native call. The thread then runs on, and each native call
   * gives undefined. So polling stops for good at an undefined, and leaves its callers waiting, which lets the thread end.
   */
  async #poll(): Promise<void> {
    this.#isPolling = true;
    while (this.#callers.size > 0) {
      await this.#store.ready();
      let pages = 0;
      while (pages < PAGES_PER_TURN) {
        const callId = this.#store.nextCallId();
        if (callId === null) break;
        if (callId === undefined || !this.#deliver(callId)) return;
        if (callId < 0) pages += 1;
      }
    }
    this.#isPolling = false;
  }

  /** A negated call id marks a page, and that call's outcome is still to come. Gives false if the thread is ending. */
  #deliver(callId: CallId): boolean {
    const isPage = callId < 0;
    const caller = this.#callers.get(Math.abs(callId));
    if (!isPage) this.#callers.delete(callId);
    try {
      const completion = this.#store.takeCompletion() as Outcome | undefined;
      if (completion === undefined) return false;
      if (isPage) caller?.onPage?.(completion as string);
      else caller?.resolve(completion);
    } catch (error) {
      caller?.reject(error);
    }
    return true;
  }
}
