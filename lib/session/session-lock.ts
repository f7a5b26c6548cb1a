// The lock on a whole session.
//
// `session.lock` and a turn take the same lock, and each may be called from inside the other. The inner one
// would then wait for ever on the store, so it enters as a *guest* of the outer hold, its *host*. A host's
// guests take turns in a queue of their own, and the store's lock lasts until all of them have left.
import { lockRank } from '../address-index/lock-rank.js';
import { HarnessError } from '../errors.js';
import type { Lock } from '../internal/addon.js';
import { engineOf } from '../internal/engine-of.js';
import { enclosingLocks, runInside, SessionLock, StoreLock } from '../internal/held-locks.js';
import { KeyedMutex } from '../internal/mutex.js';
import type { ReadAhead } from '../internal/protocol.js';
import { isDurable, type SessionStore } from '../session-store.js';

export interface LockRequest {
  key: string;
  ephemeral: SessionStore;
  durable: SessionStore;
  /** The session is in the address index. */
  isIndexed: boolean;
  /**
   * A turn may enter its caller's `session.lock`, and the other way round. None may enter its own kind.
   * A delegation is the hold that `SubagentRunner` keeps on a child's session around the child's turn.
   * A stream is a turn that neither enters nor is entered by `session.lock`, as in upstream.
   */
  kind: 'lock' | 'turn' | 'stream' | 'delegation';
  ttlSeconds: number;
  waitSeconds: number;
  /** What the holder will read first from this store, which may then be read together with the lock. */
  readsFrom?: (store: SessionStore) => ReadAhead;
}

type Slots = Pick<LockRequest, 'ephemeral' | 'durable' | 'isIndexed'>;

class Hold extends SessionLock {
  /** Those who entered through this hold queue here, and the store's lock lasts until they have left. */
  readonly guests = new Set<Promise<unknown>>();
  readonly guestQueue = new KeyedMutex();

  constructor(
    readonly request: LockRequest,
    storeLocks: readonly StoreLock[],
    readonly isGuest: boolean,
  ) {
    super(storeLocks, [engineOf(request.ephemeral).identity, engineOf(request.durable).identity]);
  }
}

/** A built-in store renews its locks, so a long ttl would only make a turn that died block its session. */
const RENEWED_TURN_TTL_SECONDS = 15;

function openEnclosingHolds(): Hold[] {
  return enclosingLocks().filter((lock) => lock instanceof Hold);
}

/** Stands for the innermost turn that the running code is part of, for as long as that turn lasts. */
export function enclosingTurn(): object | undefined {
  return openEnclosingHolds().findLast(isTurn);
}

function isTurn({ request }: Hold): boolean {
  return request.kind === 'turn' || request.kind === 'stream';
}

export function withSessionLock<T>(request: LockRequest, callback: () => T | Promise<T>): Promise<T> {
  // Read now, because a user's `withLock` may run its callback in some other caller's async context.
  const outer = enclosingLocks();
  const host = hostFor(request, openEnclosingHolds());

  return new Promise((resolve, reject) => {
    const whileHeld = async (): Promise<T> => {
      const taken = enclosingLocks()
        .filter((lock) => lock instanceof StoreLock)
        .filter((lock) => lock.key === request.key && !outer.includes(lock));
      const hold = new Hold(request, host?.storeLocks ?? taken, host !== undefined);
      const outcome = runInside([...outer, ...taken], hold, callback);
      await Promise.allSettled([outcome]);
      if (hold.guests.size > 0) {
        // The caller did not wait for these guests, so it is answered now and only the unlock waits.
        resolve(outcome);
        await Promise.allSettled(hold.guests);
      }
      return outcome;
    };
    (host ? enterAsGuest(host, request, whileHeld) : lockStores(request, whileHeld)).then(resolve, reject);
  });
}

/**
 * Makes a turn's last write, which gives null if it has done nothing. It is given the session's lock to release, if
 * that is one lock in this store and nothing else is inside it. The running code is then outside the lock.
 */
export async function withUnlock<T>(
  store: unknown,
  write: (lock: Lock | undefined) => Promise<T | null>,
): Promise<T | null> {
  const hold = enclosingLocks().at(-1);
  const isAlone = hold instanceof Hold && !hold.isGuest && hold.guests.size === 0 && hold.storeLocks.length === 1;
  const storeLock = isAlone ? hold.storeLocks[0]! : undefined;
  if (storeLock === undefined || storeLock.store !== store) return write(undefined);

  const sent = write(storeLock.handle);
  hold!.isOpen = storeLock.isOpen = false;
  let written: T | null = null;
  try {
    written = await sent;
    return written;
  } finally {
    if (written === null) hold!.isOpen = storeLock.isOpen = true;
  }
}

/** Whether anyone has the session's lock, the running code included. */
export async function isSessionLocked(session: Slots & { key: string }): Promise<boolean> {
  const { key, durable } = session;
  const isOurs = ({ request }: Hold): boolean => request.key === key && isSameStore(request.durable, durable);
  if (openEnclosingHolds().some(isOurs)) return true;
  const answers = await Promise.all(storesToLock(session).map((store) => engineOf(store).isLocked(key)));
  return answers.includes(true);
}

/**
 * The hold to enter as a guest of, if any: the innermost one on this session that is of the other kind.
 * Any holds of the caller's own kind inside that one are its guests too, so the caller queues behind them.
 * A turn never runs within a turn of its own session, so for a turn only the holds outside the first count.
 */
function hostFor({ key, durable, kind }: LockRequest, outer: readonly Hold[]): Hold | undefined {
  const ours = outer.filter(({ request }) => request.key === key && isSameStore(request.durable, durable));
  if (kind === 'stream' || ours.some(({ request }) => request.kind === 'stream')) return undefined;
  const firstTurn = ours.findIndex(isTurn);
  const candidates = kind === 'turn' && firstTurn >= 0 ? ours.slice(0, firstTurn) : ours;
  return candidates.findLast(({ request }) => request.kind !== kind);
}

function enterAsGuest<T>(host: Hold, { key, waitSeconds }: LockRequest, whileHeld: () => Promise<T>): Promise<T> {
  const stay = host.guestQueue.run(key, whileHeld, waitSeconds).finally(() => host.guests.delete(stay));
  host.guests.add(stay);
  return stay;
}

async function lockStores<T>(request: LockRequest, whileHeld: () => Promise<T>): Promise<T> {
  const { key, kind, ttlSeconds, waitSeconds, readsFrom } = request;
  const ttlOn = (store: SessionStore): number =>
    kind !== 'lock' && engineOf(store).capabilities.renewsLocks
      ? Math.min(ttlSeconds, RENEWED_TURN_TTL_SECONDS)
      : ttlSeconds;
  const takeLastLock = (store: SessionStore, callback: () => Promise<T>, wait: number): Promise<T> => {
    const engine = engineOf(store);
    if (!readsFrom || !engine.turnCalls) return store.withLock(key, callback, ttlOn(store), wait);
    return engine.withLock!(key, callback, ttlOn(store), wait, readsFrom(store));
  };
  const [first, second] = storesToLock(request);
  if (second === undefined) return takeLastLock(first, whileHeld, waitSeconds);

  const giveUpAt = performance.now() + waitSeconds * 1000;
  const lockSecond = async (): Promise<T> => {
    let entered = false;
    const enter = (): Promise<T> => {
      entered = true;
      return whileHeld();
    };
    try {
      return await takeLastLock(second, enter, Math.max(0, giveUpAt - performance.now()) / 1000);
    } catch (error) {
      const timedOut = !entered && error instanceof HarnessError && error.code === 'session_locked';
      throw timedOut ? HarnessError.sessionLocked(key, waitSeconds) : error;
    }
  };
  return first.withLock(key, lockSecond, ttlOn(first), waitSeconds);
}

/**
 * The ephemeral store's lock is the one that PHP takes. Where it may exclude nobody in another process, the
 * durable store is locked too, unless the two could be one server: locking that twice would hang.
 */
function storesToLock({ ephemeral, durable, isIndexed }: Slots): [SessionStore] | [SessionStore, SessionStore] {
  // The other ports lock an indexed session in whichever slot's locks reach further.
  if (isIndexed && lockRank(durable) > lockRank(ephemeral) && lockRank(ephemeral) >= 0) return [ephemeral, durable];

  const { lockReach } = engineOf(ephemeral).capabilities;
  if (lockReach === 'instance') return ephemeral === durable ? [ephemeral] : [ephemeral, durable];

  const isUsersCache = lockReach === 'unknown' && !isDurable(ephemeral.durability());
  return isUsersCache && !engineOf(durable).capabilities.mayBackUsersCache ? [ephemeral, durable] : [ephemeral];
}

export function isSameStore(one: SessionStore, other: SessionStore): boolean {
  return engineOf(one).identity === engineOf(other).identity;
}
