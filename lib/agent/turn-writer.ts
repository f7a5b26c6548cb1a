// Makes a run's appends, and the first and last edits of its record.
//
// On a database or Redis, an append that the reducer allows to be *deferred* is made while the model is being asked.
// It is sent when the event loop next turns. If the run has more to write before then, the two go together.
import { clearImmediate, setImmediate } from 'node:timers';
import { codeOf } from '../describe.js';
import { enclosingLocks, insideLocks } from '../internal/held-locks.js';
import type { Appended } from '../internal/protocol.js';
import { stringify, type JsonObject } from '../json.js';
import { beginning, type StateEdit } from '../session/run-state.js';
import type { RunEdits, TurnRecord, TurnWrites } from '../session/turn-writes.js';
import { registerTurn, type DeferringTurn } from '../thread/deferred-writes.js';
import { entriesFrom, type ThreadMessage } from '../thread/thread.js';
import { blocksEventLoop } from './blocking-clients.js';
import type { RunParts } from './turn.js';

export interface Append {
  ifLast: string;
  rows: JsonObject[];
  marked: boolean;
}

interface Deferred {
  ifLast: string;
  marked: boolean;
  /** A copy, since the client is given the entries' messages and may change them. */
  messages: JsonObject[];
  /** As they are expected to be stored. The conversation has them already. */
  entries: ThreadMessage[];
  timer: NodeJS.Immediate;
  /** Present once it has been sent. False if nothing was written. */
  outcome?: Promise<boolean>;
}

export class TurnWriter implements DeferringTurn {
  /** Called when the deferred append has been stored or refused. */
  onOutcome: ((isStored: boolean) => void) | undefined;
  readonly #parts: RunParts;
  /** Absent where each write is an ordinary call on the session. */
  readonly #writes: TurnWrites | undefined;
  readonly #locks = enclosingLocks();
  readonly #unregister: (() => void) | undefined;
  /** The edit that begins the run, until it has been sent. */
  #beginning: RunEdits | undefined;
  #begun: Promise<unknown> | undefined;
  /** It stays if its write fails, and if it is refused it stays until `takeBack`. */
  #deferred: Deferred | undefined;
  #isRefused = false;
  #mayDefer = true;
  #hasEndedRun = false;

  constructor(parts: RunParts) {
    const { session, opened } = parts;
    const { mode, provider, model } = opened.settings;
    this.#parts = parts;
    // Two workers may both continue a parked run under its id. Any other run's id is new.
    this.#writes = opened.continuesAfterSeq === undefined ? session.turnWrites() : undefined;
    if (this.#writes === undefined) {
      this.#begun = session.beginRun(opened.runId, mode, provider, model);
    } else {
      this.#beginning = { edits: [beginning(opened.runId, mode, provider, model)], endsRun: false };
      this.#unregister = registerTurn(session.durableStore, session.keyOfPart('thread'), this);
    }
  }

  get mayDefer(): boolean {
    return this.#mayDefer && this.#writes?.canForeseeIds === true && !blocksEventLoop(this.#parts.setup.client);
  }

  get hasDeferred(): boolean {
    return this.#deferred !== undefined;
  }

  get isRefused(): boolean {
    return this.#isRefused;
  }

  /** Whether `flush` has made the edits that end the run. */
  get hasEndedRun(): boolean {
    return this.#hasEndedRun;
  }

  /** Resolves once the run is recorded as begun, or at once if that has been deferred with its prompt. */
  async begin(): Promise<void> {
    if (this.#beginning && !this.#deferred) this.#begun = this.#writes!.editRun(this.#takeBeginning()!);
    await this.#begun;
  }

  /** Null if the thread's last entry is not `ifLast`. */
  async append({ ifLast, rows, marked }: Append): Promise<ThreadMessage[] | null> {
    const { session, opened } = this.#parts;
    const { runId, conversation, hasIdempotencyKey } = opened;
    const options = { marked, needsRunId: hasIdempotencyKey };
    if (!this.#writes) return conversation.add(await session.thread().recordIf(ifLast, rows, runId, options));

    const { appended, edited } = this.#send({ ifLast, messages: rows, runId, ...options }, this.#takeBeginning());
    this.#begun ??= edited;
    const first = await appended;
    return conversation.add(first && entriesFrom(first, rows, runId, marked));
  }

  /** Whether this append can be made as a part of the deferred one. */
  canJoin({ marked }: Append): boolean {
    return this.#deferred?.marked === marked && this.#deferred.outcome === undefined;
  }

  /** Gives the entries that are expected. */
  defer({ ifLast, rows, marked }: Append): ThreadMessage[] {
    const { runId, conversation } = this.#parts.opened;
    const position = (conversation.entries.at(-1)?.position ?? 0) + 1;
    const entries = entriesFrom({ position, recordedAt: '', keepsRunId: true }, rows, runId, marked);
    conversation.add(entries);
    this.#deferred ??= { ifLast, marked, messages: [], entries: [], timer: setImmediate(() => this.catchUp()) };
    this.#deferred.messages.push(...(JSON.parse(stringify(rows)) as JsonObject[]));
    this.#deferred.entries.push(...entries);
    return entries;
  }

  /**
   * Makes the deferred append, and then these last edits if it can. False if the append was refused, which here
   * includes any failure but an unavailable store: the caller makes it again in the ordinary way, and gets the error.
   */
  async flush(ending?: StateEdit[]): Promise<boolean> {
    const run = ending && { edits: ending, endsRun: true };
    const deferred = this.#deferred;
    if (deferred !== undefined) {
      deferred.outcome ??= this.#sendDeferred(deferred, run);
      if (!(await deferred.outcome)) return false;
    }
    if (run && this.#writes && !this.#hasEndedRun) {
      await this.#writes.editRun(run);
      this.#hasEndedRun = true;
    }
    return true;
  }

  /** Forgets an append that was refused. The thread is in use, so no other is deferred. */
  takeBack(): void {
    this.#parts.opened.conversation.removeLast(this.#deferred!.entries.length);
    this.#deferred = undefined;
    this.#isRefused = false;
    this.stopDeferring();
  }

  catchUp(): Promise<unknown> | undefined {
    if (this.#deferred === undefined || this.#isRefused) return undefined;
    // The caller may be outside the turn, and the write must carry the turn's locks.
    const flushed = insideLocks(this.#locks, () => this.flush());
    return flushed.catch((error: unknown) => this.#parts.stopper.stopWith({ why: 'failure', error }));
  }

  stopDeferring(): void {
    this.#mayDefer = false;
  }

  close(): void {
    this.#unregister?.();
  }

  async #sendDeferred(deferred: Deferred, ending: RunEdits | undefined): Promise<boolean> {
    const { ifLast, marked, messages, entries, timer } = deferred;
    clearImmediate(timer);
    const { runId } = this.#parts.opened;
    const record = { ifLast, ifPosition: entries[0]!.position, messages, runId, marked };
    // A run is recorded as begun even if its append is refused, so that edit never shares a write with its end.
    const run = this.#takeBeginning() ?? ending;
    const { appended, edited } = this.#send(record, run);
    await Promise.allSettled([appended, edited]);
    await edited;

    // Rows that the store will not take together are tried again apart, and the one at fault then fails as itself.
    const first = await appended.catch((error: unknown) => {
      if (codeOf(error) === 'store_unavailable') throw error;
      return null;
    });
    if (first === null) {
      this.#isRefused = true;
      this.onOutcome?.(false);
      return false;
    }
    for (const entry of entries) entry.recordedAt = first.recordedAt;
    this.#deferred = undefined;
    this.#hasEndedRun = run?.endsRun === true;
    this.onOutcome?.(true);
    return true;
  }

  #send(record: TurnRecord, run: RunEdits | undefined): { appended: Promise<Appended | null>; edited?: Promise<void> } {
    return run ? this.#writes!.appendAndEditRun(record, run) : { appended: this.#writes!.append(record) };
  }

  #takeBeginning(): RunEdits | undefined {
    const edits = this.#beginning;
    this.#beginning = undefined;
    return edits;
  }
}
