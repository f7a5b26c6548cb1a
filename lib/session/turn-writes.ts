// A turn's writes to its session's thread and state, in as few requests as its stores allow.
import { engineOf } from '../internal/engine-of.js';
import type { Address, Appended, Part, ThreadOperation, TurnWrite } from '../internal/protocol.js';
import type { TurnCalls, TurnWritten } from '../internal/turn-calls.js';
import type { JsonObject } from '../json.js';
import type { SessionStore } from '../session-store.js';
import type { Ownership } from './ownership.js';
import type { StateEdit } from './run-state.js';
import { withUnlock } from './session-lock.js';

/** @internal */
export type TurnRecord = Extract<ThreadOperation, { record: unknown }>['record'];

/** Edits of the run's record. Those that end it are made only if the append is, and may take the unlock with them. @internal */
export interface RunEdits {
  edits: StateEdit[];
  endsRun: boolean;
}

/** What a `Session` keeps to itself. @internal */
export interface SessionParts {
  ephemeral: SessionStore;
  durable: SessionStore;
  ownership: Ownership;
  address: Address;
  ttlSeconds: number | null;
  keyOf(part: Part): string;
  setState(state: JsonObject): void;
}

/** Only for a run whose id no other worker has; see `TurnWrite`. @internal */
export class TurnWrites {
  constructor(
    private readonly session: SessionParts,
    private readonly durableCalls: TurnCalls,
  ) {}

  /** Whether the ids of the next entries can be known before they are written. */
  get canForeseeIds(): boolean {
    return this.durableCalls.keepsRunIds;
  }

  /** Null if it was refused. */
  async append(record: TurnRecord): Promise<Appended | null> {
    const { durable, ownership, address, keyOf } = this.session;
    const thread = { key: keyOf('thread'), address };
    const written = await this.#try(this.durableCalls, { append: this.#appendOf(record) }, false);
    const appended =
      written?.append ?? (await ownership.run('creates', () => engineOf(durable).editThread(thread, { record })));
    if (appended !== null) this.durableCalls.keepsRunIds = appended.keepsRunId;
    return appended;
  }

  async editRun({ edits, endsRun }: RunEdits): Promise<void> {
    const { ephemeral, ownership, keyOf, ttlSeconds, setState } = this.session;
    const calls = engineOf(ephemeral).turnCalls;
    if (calls && (await this.#try(calls, { state: this.#stateOf(edits) }, endsRun))) return;
    const edit = (session: StateEdit): Promise<JsonObject> =>
      ownership.editState(() => engineOf(ephemeral).edit(keyOf('ephemeral'), { session }, ttlSeconds));
    setState((await Promise.all(edits.map(edit))).at(-1)!);
  }

  /** Either of the two may fail without the other. */
  appendAndEditRun(record: TurnRecord, run: RunEdits): { appended: Promise<Appended | null>; edited: Promise<void> } {
    const write = { append: this.#appendOf(record), state: this.#stateOf(run.edits) };
    const isOneStore = engineOf(this.session.ephemeral).turnCalls?.identity === this.durableCalls.identity;
    const together = isOneStore ? this.#try(this.durableCalls, write, run.endsRun) : Promise.resolve(null);

    const appended = together.then((written) => written?.append ?? this.append(record));
    const edited = together.then(async (written) => {
      if (written !== null || (run.endsRun && !(await appended.catch(() => null)))) return;
      await this.editRun(run);
    });
    return { appended, edited };
  }

  async #try(calls: TurnCalls, write: TurnWrite, unlocks: boolean): Promise<TurnWritten | null> {
    const { ownership, setState } = this.session;
    const send = (): Promise<TurnWritten | null> =>
      unlocks ? withUnlock(calls.identity, (lock) => calls.write(write, lock)) : calls.write(write, undefined);
    const written = await (write.append ? ownership.run('creates', send) : ownership.editState(send));
    if (written?.append) calls.keepsRunIds = written.append.keepsRunId;
    if (written?.state) setState(written.state);
    return written;
  }

  #appendOf(record: TurnRecord): TurnWrite['append'] {
    const { keyOf, address } = this.session;
    return { key: keyOf('thread'), address, operation: { thread: { record } } };
  }

  #stateOf(edits: StateEdit[]): TurnWrite['state'] {
    const { keyOf, ttlSeconds } = this.session;
    return { key: keyOf('ephemeral'), operations: edits.map((session) => ({ session })), ttlSeconds };
  }
}
