// Reads what is stored for one session, by its key: from a database's snapshot where there is one, or else afresh.
import { addon } from '../internal/addon.js';
import { holderOf, partKey } from '../internal/keys.js';
import { unwrap } from '../internal/outcome.js';
import type {
  Address,
  AnswerTo,
  Operation,
  Part,
  SessionPosition,
  SessionSnapshot,
  TurnStanding,
} from '../internal/protocol.js';
import { isJsonObject, stringify, type JsonObject } from '../json.js';
import type { StatusSources, Latest } from '../session/status.js';
import type { TaskState } from '../tasks/record.js';
import { turnStanding } from '../thread/approvals.js';
import { askRules } from '../thread/questions.js';
import { messageIn, Thread } from '../thread/thread.js';
import type { RawStore } from './raw-store.js';

/** A harness's two stores. They are one object if they hold the same data. @internal */
export interface Slots {
  durable: RawStore;
  ephemeral: RawStore;
}

/** What a listing says of a session. @internal */
export interface FoundSession {
  key: string;
  position: SessionPosition;
  /** Whose its thread rows are. */
  owner?: Address;
  /** The parts that are stored, if the listing shows them all. */
  parts?: ReadonlySet<Part | null>;
  messages?: number;
  /** Epoch milliseconds. */
  modifiedAt: number | null;
  snapshot?: SessionSnapshot;
}

const NO_TASKS = { todo: 0, claimed: 0, done: 0, failed: 0 };

/** @internal */
export class SessionReader implements StatusSources {
  constructor(
    private readonly slots: Slots,
    readonly found: FoundSession,
  ) {}

  /** A reader that trusts nothing that the listing said but whose session it is. */
  afresh(): SessionReader {
    const { key, position, owner } = this.found;
    return new SessionReader(this.slots, { key, position, owner, modifiedAt: null });
  }

  payload(part: Part): Promise<JsonObject | null> {
    return this.#read(part, { session: 'get' }, null);
  }

  taskCounts(): Promise<Record<TaskState, number>> {
    return this.#read('tasks', { tasks: 'counts' }, NO_TASKS);
  }

  async messageCount(): Promise<number> {
    const { snapshot, messages, owner } = this.found;
    const known = snapshot ? snapshot.thread?.count : messages;
    if (known !== undefined) return known;
    return this.#lacks('thread') ? 0 : this.slots.durable.glance(this.#keyOf('thread'), { thread: 'count' }, owner);
  }

  async readLatest(): Promise<Latest> {
    const { snapshot, owner } = this.found;
    const readLast = () =>
      this.slots.durable.glance(this.#keyOf('thread'), { thread: { messages: { last: 1 } } }, owner);
    const [newest, state] = await Promise.all([
      snapshot?.thread?.entries ?? (this.#lacks('thread') ? [] : readLast()),
      this.payload('ephemeral'),
    ]);
    return { last: newest.at(-1), run: isJsonObject(state?.run) ? state.run : undefined };
  }

  async readStanding(): Promise<TurnStanding> {
    const { snapshot, owner } = this.found;
    // The notes may have been written since the listing, and they say which calls have started.
    const notes = await (snapshot ? this : this.afresh()).payload('turn');
    if (snapshot?.thread) {
      const { entries, count } = snapshot.thread;
      const standing = askRules({
        status: { window: { entries: entries.map(messageIn), isWhole: entries.length >= count }, notes },
      });
      if (standing !== null) return standing;
    }
    return turnStanding(Thread.ownedBy(this.slots.durable.store, this.#keyOf('thread'), owner), notes);
  }

  readCancels = (): Promise<JsonObject | null> => (this.found.snapshot ? this : this.afresh()).payload('cancel');

  /** A session is locked in either slot or in both, depending on how far their locks reach. */
  async isLocked(): Promise<boolean> {
    const { key, snapshot } = this.found;
    const { durable, ephemeral } = this.slots;
    if (snapshot?.isLocked ?? (await durable.engine.isLocked(key))) return true;
    return ephemeral !== durable && ephemeral.engine.isLocked(key);
  }

  async #read<const O extends Operation>(part: Part, operation: O, ifAbsent: AnswerTo<O>): Promise<AnswerTo<O>> {
    const store = part === 'ephemeral' ? this.slots.ephemeral : this.slots.durable;
    const { snapshot } = this.found;
    if (snapshot === undefined || store !== this.slots.durable) {
      return this.#lacks(part) ? ifAbsent : store.glance(this.#keyOf(part), operation);
    }
    const payload = snapshot.payloads[part];
    if (payload === undefined) return ifAbsent;
    const key = this.#keyOf(part);
    return unwrap(addon.applyRule(key, payload, stringify(operation), Date.now()).outcome, key);
  }

  #lacks(part: Part): boolean {
    const isUnlisted = part === 'ephemeral' && !this.slots.ephemeral.engine.capabilities.canList;
    return this.found.parts?.has(part) === false && !isUnlisted;
  }

  /** A shared thread has no parts: its key is the thread's. */
  #keyOf(part: Part): string {
    const { key } = this.found;
    const ofPart = partKey(key, part);
    return part === 'thread' && holderOf(ofPart) === null ? key : ofPart;
  }
}
