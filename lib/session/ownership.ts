// When a session's address is stored, and when it is checked.
//
// A *plain* key has one reading, so it has one possible owner. Its address is only a record: it is never checked,
// and it is stored after the first write, which it neither delays nor fails.
//
// An *ambiguous* key belongs to whoever writes to it first. That writer stores the address, under a lock, before
// it stores anything else, and every call checks the address first. Another process may erase the session and so
// free the key, so a check is trusted only for as long as the session's lock is held, which an erase waits for.
import { HarnessError } from '../errors.js';
import { claimKey, isAmbiguous, partKey } from '../internal/keys.js';
import type { ParticipantAddress } from '../internal/protocol.js';
import type { SessionStore } from '../session-store.js';
import { addressIn, addressPayload, areRowsAnothers, hasKeysOfPlainSession, isSameReading } from './address.js';
import { RecentKeys } from './recent-keys.js';

/**
 * What a call does to a session:
 * - `reads` changes nothing.
 * - `uses` locks it or changes what is there, as a clear does, and leaves an empty session empty.
 * - `creates` can put something into an empty session.
 */
export type Access = 'reads' | 'uses' | 'creates';

export interface Ownership {
  /** `run` may wait for a check before it starts the work. */
  readonly mayWait: boolean;
  /** Runs one call on the session, or rejects with `key_collision` if the session is another participant's. */
  run<T>(access: Access, work: () => Promise<T>): Promise<T>;
  /** As `run`, for an edit of the ephemeral state. */
  editState<T>(work: () => Promise<T>): Promise<T>;
  /** Runs the callback of the session's lock. */
  whileLocked<T>(callback: () => T | Promise<T>): T | Promise<T>;
}

/** For a session whose key a subclass chose. Such a key may be shared on purpose, and has no readings. */
export const UNOWNED: Ownership = {
  mayWait: false,
  editState: (work) => work(),
  run: (_access, work) => work(),
  whileLocked: (callback) => callback(),
};

export function ownershipOf(store: SessionStore, session: string, address: ParticipantAddress): Ownership {
  // Most sessions have no colon at all, which is known without a call into Rust.
  const hasColon = address.id.includes(':') || address.scope.includes(':');
  return hasColon && address.agent === undefined && isAmbiguous(address.id, address.scope)
    ? new AmbiguousOwnership(store, session, address)
    : new PlainOwnership(store, session, address);
}

/** Called by an erase, so that the session's next write from this process stores its address again. */
export function forgetAddress(store: SessionStore, session: string): void {
  const memory = memoryOf(store);
  memory.stored.delete(session);
  memory.erasures += 1;
}

/** How many sessions this process has erased from the store. */
export function erasuresOn(store: SessionStore): number {
  return memoryOf(store).erasures;
}

interface Check {
  id: string;
  access: Access;
  /** Whether the stored address is that id's. False if there is none. */
  isStored: Promise<boolean>;
}

/** What all the handles on one store share, by session key. A handle lasts for one request only. */
interface Memory {
  /** Plain sessions whose address is taken to be stored. Another process may erase one, so each is soon forgotten. */
  stored: RecentKeys;
  /** The read of a plain session's address that is in flight. Its first writes share one. */
  lookups: Map<string, Promise<unknown>>;
  /** The latest check in flight on each ambiguous key. */
  checks: Map<string, Check>;
  /**
   * How many sessions this process has erased. A tool may erase the session of its own turn without waiting for the
   * lock, so a check made under the lock holds only while this count stays the same.
   */
  erasures: number;
}

const memories = new WeakMap<SessionStore, Memory>();

function memoryOf(store: SessionStore): Memory {
  let memory = memories.get(store);
  if (memory === undefined) {
    memory = { stored: new RecentKeys(), lookups: new Map(), checks: new Map(), erasures: 0 };
    memories.set(store, memory);
  }
  return memory;
}

class PlainOwnership implements Ownership {
  readonly mayWait = false;

  constructor(
    private readonly store: SessionStore,
    private readonly session: string,
    private readonly address: ParticipantAddress,
  ) {}

  run<T>(access: Access, work: () => Promise<T>): Promise<T> {
    if (access !== 'creates' || this.#isRemembered()) return work();
    return this.#writeThenStoreAddress(work);
  }

  /** The address is durable and this state need not be, so the state alone does not store it. */
  editState<T>(work: () => Promise<T>): Promise<T> {
    return work();
  }

  whileLocked<T>(callback: () => T | Promise<T>): T | Promise<T> {
    return callback();
  }

  #isRemembered(): boolean {
    return memoryOf(this.store).stored.has(this.session);
  }

  /** Every writer would store the same address, so this needs no lock. */
  async #writeThenStoreAddress<T>(write: () => Promise<T>): Promise<T> {
    const key = partKey(this.session, 'address');
    const { stored, lookups } = memoryOf(this.store);
    const written = write();
    // The address is nearly always there, so it is looked for while the write is on its way.
    const lookUp = async (): Promise<unknown> => this.store.get(key);
    const found = lookups.get(this.session) ?? lookUp();
    // Nothing awaits it until the write is done, or at all if that fails.
    found.catch(() => {});
    lookups.set(this.session, found);
    const answer = await written.finally(() => lookups.delete(this.session));

    // Of several first writes at once, only the one that finishes first goes on to the address.
    if (this.#isRemembered()) return answer;
    stored.add(this.session);
    try {
      if (!(await found)) await this.store.put(key, addressPayload(this.address));
    } catch {
      // The caller's own write is stored, and a rejection would tell it otherwise. The next write tries again.
      stored.delete(this.session);
    }
    return answer;
  }
}

class AmbiguousOwnership implements Ownership {
  readonly mayWait = true;
  /** Set while this handle has the session's lock. `confirmedAt` is the count of erasures when the address was seen. */
  #hold: { confirmedAt?: number } | undefined;

  constructor(
    private readonly store: SessionStore,
    private readonly session: string,
    private readonly address: ParticipantAddress,
  ) {}

  async run<T>(access: Access, work: () => Promise<T>): Promise<T> {
    const hold = this.#hold;
    const { checks, erasures } = memoryOf(this.store);
    if (hold?.confirmedAt === erasures && !checks.has(this.session)) return work();

    const isStored = await this.#checkInOrder(access);
    if (hold && isStored) hold.confirmedAt = erasures;
    if (isStored || access !== 'reads') return work();

    // The key was free, but another participant may have claimed it and written before this read was made.
    const answer = await work();
    await this.#lookUp();
    return answer;
  }

  editState<T>(work: () => Promise<T>): Promise<T> {
    return this.run('creates', work);
  }

  async whileLocked<T>(callback: () => T | Promise<T>): Promise<T> {
    if (this.#hold) return callback();
    this.#hold = {};
    try {
      return await callback();
    } finally {
      this.#hold = undefined;
    }
  }

  /** Calls must reach the store in the order that they were made, so each shares the check before it or follows it. */
  #checkInOrder(access: Access): Promise<boolean> {
    const { checks } = memoryOf(this.store);
    const { id } = this.address;
    const earlier = checks.get(this.session);
    if (earlier?.id === id && (earlier.access === 'creates' || access !== 'creates')) return earlier.isStored;

    const start = (): Promise<boolean> => this.#check(access);
    const check = { id, access, isStored: earlier ? earlier.isStored.then(start, start) : start() };
    const finish = (): void => {
      if (checks.get(this.session) === check) checks.delete(this.session);
    };
    checks.set(this.session, check);
    check.isStored.then(finish, finish);
    return check.isStored;
  }

  async #check(access: Access): Promise<boolean> {
    if (hasKeysOfPlainSession(this.address)) throw HarnessError.sessionOfAnother(this.session);
    const found = await this.#lookUp();
    if (found !== 'nothing' || access !== 'creates') return found === 'ours';

    // A session from before addresses were stored must not pass to a stranger who happens to write first.
    if (await areRowsAnothers(this.store, this.address)) throw HarnessError.sessionOfAnother(this.session);
    return this.store.withLock(claimKey(this.session), async () => {
      const latest = await this.#lookUp();
      if (latest === 'nothing') await this.store.put(partKey(this.session, 'address'), addressPayload(this.address));
      return latest !== 'other data';
    });
  }

  /** Throws if the stored address is another participant's. */
  async #lookUp(): Promise<'ours' | 'nothing' | 'other data'> {
    const payload = await this.store.get(partKey(this.session, 'address'));
    if (!payload) return 'nothing';
    const owner = addressIn(payload);
    if (owner === null) return 'other data';
    if (!isSameReading(owner, this.address)) throw HarnessError.sessionOfAnother(this.session);
    return 'ours';
  }
}
