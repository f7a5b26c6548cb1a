import { HarnessError } from '../errors.js';
import * as check from '../internal/arguments.js';
import * as wiring from '../internal/wiring.js';
import { engineOf } from '../internal/engine-of.js';
import type { Engine, ThreadLocation } from '../internal/engine.js';
import { holderOf, partKey } from '../internal/keys.js';
import type { Address, Appended, ThreadAnswer, ThreadCut, ThreadEntry, ThreadOperation } from '../internal/protocol.js';
import { stringify, type JsonObject } from '../json.js';
import type { SessionStore } from '../session-store.js';
import { withBytesAsBase64 } from './bytes.js';
import { afterDeferredWrite, deferringTurnOn } from './deferred-writes.js';
import { askOfTail, askRules } from './questions.js';
import { endsAt, forgetDerived, readDerived, storeDerived, type Derived } from './derived.js';

export interface ThreadMessage {
  /** From 1, assigned by the thread. */
  position: number;
  message: JsonObject;
  runId: string | null;
  recordedAt: string;
  /** Present if a runtime wrote the message, so that the `harness_*` marks in it can be believed. */
  harness?: true;
}

export interface ThreadSummary {
  /** The position of the last message that it stands for. */
  through: number;
  summary: string;
}

/** Names an entry. A position alone could name a later message, after a clear or a truncation. @internal */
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

/** The entries of messages that were appended together. @internal */
export function entriesFrom(
  first: Appended,
  messages: readonly JsonObject[],
  runId: string | null,
  marked: boolean,
): ThreadMessage[] {
  return messages.map((message, index) => ({
    position: first.position + index,
    message,
    runId: first.keepsRunId ? runId : null,
    recordedAt: first.recordedAt,
    ...(marked ? MARKED : undefined),
  }));
}

/** `removed` are the thread's entries after `lastKept`, of which there is at least one. @internal */
export function cutAfter(lastKept: ThreadMessage | undefined, removed: readonly ThreadMessage[]): ThreadCut {
  const cut = { ifLast: entryId(removed.at(-1)!), after: lastKept?.position ?? 0, count: removed.length };
  if (lastKept === undefined) return { ...cut, lastKept: null };
  const { position, runId, recordedAt } = lastKept;
  return { ...cut, lastKept: { position, message: {}, run_id: runId, recorded_at: recordedAt } };
}

/** A stored conversation. */
export class Thread {
  readonly #store: SessionStore;
  readonly #location: ThreadLocation;
  /** The key of the thread's session, or null if it has none. Undefined if only the thread's key can say. */
  #givenSession: string | null | undefined;

  constructor(store: SessionStore, key: string) {
    wiring.part('store', store);
    this.#store = store;
    this.#location = { key: check.text('key', key) };
  }

  /**
   * A session's thread, or a shared one. A database needs `address`, since it keeps the thread under the
   * participant's type, of which the key has only a digest.
   * @internal
   */
  static ownedBy(
    store: SessionStore,
    key: string,
    address: Address | undefined,
    session: string | null = null,
  ): Thread {
    const thread = new Thread(store, key);
    thread.#location.address = address;
    thread.#givenSession = session;
    return thread;
  }

  /** Whether the thread has been started. Writes nothing, and takes no lock. */
  async exists(): Promise<boolean> {
    return this.#read((engine) => engine.hasThread(this.#location));
  }

  /** Oldest first. Takes no lock. */
  async messages(page: ThreadPage = {}): Promise<ThreadMessage[]> {
    check.knownOptions('page', page, ['after', 'last', 'limit']);
    for (const [name, value] of Object.entries(page)) if (value !== undefined) check.wholeNumber(name, value);

    return (await this.#read((engine) => engine.readThread(this.#location, page))).map(messageIn);
  }

  async count(): Promise<number> {
    return this.#read((engine) => engine.countThread(this.#location));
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
    { marked = false, needsRunId = false } = {},
  ): Promise<ThreadMessage[] | null> {
    const record = {
      ifLast,
      marked,
      needsRunId,
      messages: check.list('messages', messages, (name, message) => check.object(name, withBytesAsBase64(message))),
      runId: check.textOrNull('runId', runId),
    };
    if (record.messages.length === 0) return [];

    const first = await this.#edit({ record });
    return first && entriesFrom(first, record.messages, runId, marked);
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
    await this.#edit('clear');
    await forgetDerived(this.#store, this.#session, 0);
  }

  /** Removes every message with a higher position than `after`, all at once. */
  async truncate(options: { after: number }): Promise<void> {
    check.knownOptions('options', options, ['after']);
    const after = check.wholeNumber('after', options.after);
    let isDone = false;
    while (!isDone) isDone = await this.#tryToTruncate(after);
    await forgetDerived(this.#store, this.#session, after);
  }

  /** From the next turn on, the model gets `summary` in place of the messages up to `through`. They stay stored. */
  async summarize(options: ThreadSummary): Promise<void> {
    check.knownOptions('options', options, ['through', 'summary']);
    const through = check.wholeNumber('through', options.through);
    const text = check.text('summary', options.summary);
    if (text.trim() === '') throw HarnessError.invalidArgument('summary must not be blank');

    const last = await this.entryAt(through);
    if (last === undefined) throw check.mustBe('through', "the position of one of the thread's messages", through);
    await this.storeDerived('summary', text, last);
  }

  /** The summary that the next turn would use, if there is one. Takes no lock. */
  async summary(): Promise<ThreadSummary | null> {
    const { summary: stored } = await this.derived();
    if (stored === null || !endsAt(stored, await this.entryAt(stored.through))) return null;
    return { through: stored.through, summary: stored.text };
  }

  /** What is stored, which may be about messages that have gone. `endsAt` tells. @internal */
  derived(): Promise<Derived> {
    return readDerived(this.#store, this.#session);
  }

  /** `last` is the newest entry that `text` covers. @internal */
  async storeDerived(name: keyof Derived, text: string, last: ThreadMessage): Promise<void> {
    const session = this.#session;
    if (session === null) throw HarnessError.invalidArgument(`only a session's thread can have a ${name}`);
    await storeDerived(this.#store, session, name, { text, last });
  }

  /** @internal */
  async entryAt(position: number): Promise<ThreadMessage | undefined> {
    const [entry] = await this.messages({ after: Math.max(0, position - 1), limit: 1 });
    return entry?.position === position ? entry : undefined;
  }

  #read<T>(read: (engine: Engine) => Promise<T>): Promise<T> {
    return afterDeferredWrite(this.#store, this.#location.key, () => read(engineOf(this.#store)));
  }

  #edit<const O extends ThreadOperation>(operation: O): Promise<ThreadAnswer<O>> {
    const edit = (asCalled: O): Promise<ThreadAnswer<O>> => engineOf(this.#store).editThread(this.#location, asCalled);
    const turn = deferringTurnOn(this.#store, this.#location.key);
    turn?.stopDeferring();
    const written = turn?.catchUp();
    if (written === undefined) return edit(operation);
    // What is stored is the value at the time of the call.
    const copy = JSON.parse(stringify(operation)) as O;
    return written.then(() => edit(copy));
  }

  get #session(): string | null {
    if (this.#givenSession !== undefined) return this.#givenSession;
    const holder = holderOf(this.#location.key);
    return holder?.part === 'thread' ? holder.session : null;
  }

  /** What may be removed is judged from the notes and the thread as they were read. False if either has changed. */
  async #tryToTruncate(after: number): Promise<boolean> {
    const [engine, session] = [engineOf(this.#store), this.#session];
    const notesKey = session === null ? undefined : partKey(session, 'turn');
    const stored = notesKey === undefined ? null : await engine.getChecked(notesKey);
    const { entries, count, notes, ifRevision } = await askOfTail(this, (window) => {
      const truncation = askRules({ truncation: { window, after, notes: stored } }, notesKey);
      return truncation && { ...truncation, entries: window.entries as ThreadMessage[] };
    });
    if (count === 0) return true;

    if (notesKey !== undefined && notes !== null) {
      const isSwapped = await engine.edit(notesKey, { session: { swapNotes: { ifRevision, notes } } });
      if (!isSwapped) return false;
    }
    const truncate = { ...cutAfter(entries.at(-count - 1), entries.slice(-count)), after };
    return this.#edit({ truncate });
  }
}
