// The calls of a database or Redis that save a turn round trips. See src/storage/turn_requests.rs.
import { stringify, type JsonObject } from '../json.js';
import type { Lock, Store } from './addon.js';
import type { CompletionQueue } from './completion-queue.js';
import { fencesFor, verifySessionLocks } from './held-locks.js';
import { addItems, unwrap } from './outcome.js';
import type { Appended, ReadAhead, ThreadEntry, TurnWrite } from './protocol.js';
import { ReadAheadAnswers } from './read-ahead.js';

export interface TurnWritten {
  append: Appended | null;
  state: JsonObject | null;
}

/** The first item of the answer to a `ReadAhead`. Each value is in a list of one, or is null if it was not read. */
interface ReadSummary {
  values: ([JsonObject | null] | null)[];
  thread: 'unread' | 'streamed' | 'included';
}

export class TurnCalls {
  /** What the last append of a turn showed. Some of PHP's tables have no column for a run id. */
  keepsRunIds = false;

  constructor(
    private readonly store: Store,
    private readonly completions: CompletionQueue,
    readonly identity: string,
  ) {}

  /** Waits for the key's lock, and leaves it in `lock`. */
  async acquire(
    lock: Lock,
    { key, ttlSeconds, waitSeconds }: { key: string; ttlSeconds: number; waitSeconds: number },
    reads: ReadAhead,
  ): Promise<ReadAheadAnswers | undefined> {
    const streamed: ThreadEntry[] = [];
    const callId = this.store.acquire(lock, key, JSON.stringify(key), ttlSeconds, waitSeconds, stringify(reads));
    const outcome = await this.completions.outcomeOf(callId, (text) => addItems(streamed, text));
    const answer = unwrap<[ReadSummary, ...ThreadEntry[]] | null>(outcome, key);
    if (answer === null) return undefined;

    const { values, thread } = answer.shift() as ReadSummary;
    const entries = { unread: undefined, streamed, included: answer as ThreadEntry[] }[thread];
    return new ReadAheadAnswers(reads, values, entries);
  }

  /** Null if the store has declined, and so has neither written nor unlocked. */
  async write(write: TurnWrite, unlock: Lock | undefined): Promise<TurnWritten | null> {
    verifySessionLocks();
    const { key } = (write.append ?? write.state)!;
    const callId = this.store.writeTurn(key, stringify(write), fencesFor(this.identity), unlock);
    return unwrap(await this.completions.outcomeOf(callId), key);
  }
}
