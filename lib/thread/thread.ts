import * as check from '../internal/arguments.js';
import * as wiring from '../internal/wiring.js';
import { engineOf } from '../internal/engine-of.js';
import type { ThreadLocation } from '../internal/engine.js';
import type { Address, ThreadEntry } from '../internal/protocol.js';
import type { JsonObject } from '../json.js';
import type { SessionStore } from '../session-store.js';
import { withBytesAsBase64 } from './bytes.js';

export interface ThreadMessage {
  /** From 1, assigned by the thread. */
  position: number;
  message: JsonObject;
  runId: string | null;
  recordedAt: string;
  /** Present if a runtime wrote the message, so that the `harness_*` marks in it can be believed. */
  harness?: true;
}

/** Names an entry. A position alone could name a later message, once the thread has been cleared. @internal */
export function entryId({ position, runId, recordedAt }: ThreadMessage): string {
  return `${position}:${runId ?? recordedAt}`;
}

/** Applied in this order; each is optional. */
export interface ThreadPage {
  /** Only messages with a higher position. */
  after?: number;
  /** Only the newest so many. */
  last?: number;
  /** Only the oldest so many. */
  limit?: number;
}

const MARKED = { harness: true } as const;

/** Another writer may have left out anything but the message. @internal */
export function messageIn(entry: ThreadEntry): ThreadMessage {
  return {
    position: typeof entry.position === 'number' ? entry.position : 0,
    message: entry.message,
    runId: typeof entry.run_id === 'string' ? entry.run_id : null,
    recordedAt: typeof entry.recorded_at === 'string' ? entry.recorded_at : '',
    ...(entry.harness === true ? MARKED : undefined),
  };
}

/** A stored conversation. */
export class Thread {
  readonly #store: SessionStore;
  readonly #location: ThreadLocation;

  constructor(store: SessionStore, key: string) {
    wiring.part('store', store);
    this.#store = store;
    this.#location = { key: check.text('key', key) };
  }

  /** A session's thread, or a shared one. A database keeps it under the participant's type, of which the key has only a digest. @internal */
  static ownedBy(store: SessionStore, key: string, address: Address | undefined): Thread {
    const thread = new Thread(store, key);
    thread.#location.address = address;
    return thread;
  }

  /** Whether the thread has been started. Writes nothing, and takes no lock. */
  async exists(): Promise<boolean> {
    return engineOf(this.#store).hasThread(this.#location);
  }

  /** Oldest first. Takes no lock. */
  async messages(page: ThreadPage = {}): Promise<ThreadMessage[]> {
    check.knownOptions('page', page, ['after', 'last', 'limit']);
    for (const [name, value] of Object.entries(page)) if (value !== undefined) check.wholeNumber(name, value);

    return (await engineOf(this.#store).readThread(this.#location, page)).map(messageIn);
  }

  async count(): Promise<number> {
    return engineOf(this.#store).countThread(this.#location);
  }

  /** Appends the messages together, and returns them with their positions. */
  async record(messages: readonly JsonObject[], runId: string | null = null): Promise<ThreadMessage[]> {
    return (await this.recordIf(null, messages, runId)) ?? [];
  }

  /** Records only after the entry with the id `ifLast` (`''` for none), if given, and otherwise returns null. @internal */
  async recordIf(
    ifLast: string | null,
    messages: readonly JsonObject[],
    runId: string | null,
    { marked = false } = {},
  ): Promise<ThreadMessage[] | null> {
    const record = {
      ifLast,
      marked,
      messages: check.list('messages', messages, (name, message) => check.object(name, withBytesAsBase64(message))),
      runId: check.textOrNull('runId', runId),
    };
    if (record.messages.length === 0) return [];

    const first = await engineOf(this.#store).editThread(this.#location, { record });
    if (first === null) return null;
    return record.messages.map((message, index) => ({
      position: first.position + index,
      message,
      runId: first.keepsRunId ? runId : null,
      recordedAt: first.recordedAt,
      ...(marked ? MARKED : undefined),
    }));
  }

  /** Whether the messages are rows that a PHP app on the same database would find. @internal */
  get isVisibleToPhp(): boolean {
    return engineOf(this.#store).capabilities.threadForm === 'rows' && this.#location.address !== undefined;
  }

  /**
   * Shows PHP this result for an approved call until the real one is recorded, so that PHP never repeats the call.
   * False if PHP may have got there first, because the last entry is not `ifLast`.
   * @internal
   */
  async noteStart(ifLast: string, result: JsonObject): Promise<boolean> {
    return !this.isVisibleToPhp || engineOf(this.#store).editThread(this.#location, { noteStart: { ifLast, result } });
  }

  /** Removes every message; positions restart at 1. */
  async clear(): Promise<void> {
    await engineOf(this.#store).editThread(this.#location, 'clear');
  }
}
