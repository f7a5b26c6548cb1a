// The lock on a whole session, and which of those locks the running code is inside.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { RunContext } from './runtime/run-context.js';
import { HarnessError } from './errors.js';
import { backingOf } from './stores/native-session-store.js';
import { MemorySessionStore } from './stores/memory-session-store.js';
import { KeyedMutex } from './stores/mutex.js';
import { isDurable, type SessionStore } from './stores/session-store.js';

export interface LockRequest {
  key: string;
  ephemeral: SessionStore;
  durable: SessionStore;
  /** A turn may enter its caller's `session.lock`, and the other way round. Neither may enter its own kind. */
  kind: 'lock' | 'turn';
  ttlSeconds: number;
  waitSeconds: number;
}

interface Hold {
  readonly request: LockRequest;
  /** False once the callback has settled, after which nobody enters through this hold. */
  open: boolean;
  /** Those who entered through this hold queue here, and the store's lock lasts until they have left. */
  readonly guests: Set<Promise<unknown>>;
  readonly guestQueue: KeyedMutex;
  context?: RunContext;
}

/** A built-in store renews its locks, so a long ttl would only make a turn that died block its session. */
const RENEWED_TURN_TTL_SECONDS = 15;

const enclosingHolds = new AsyncLocalStorage<readonly Hold[]>();
let openHolds = 0;

function openEnclosingHolds(): Hold[] {
  return enclosingHolds.getStore()?.filter((hold) => hold.open) ?? [];
}

/** Throws `session_lock_lost` if the running code is inside a session's lock that it no longer has. */
export function verifySessionLocks(): void {
  if (openHolds === 0) return;
  for (const { request } of openEnclosingHolds()) {
    for (const store of storesToLock(request)) backingOf(store)?.verifyHeld(request.key);
  }
}

/** The innermost turn that the running code is part of; its subagents spend from its context. */
export function enclosingTurn(): { context?: RunContext } | undefined {
  return openEnclosingHolds().findLast(({ request }) => request.kind === 'turn');
}

export function withSessionLock<T>(request: LockRequest, callback: () => T | Promise<T>): Promise<T> {
  const outer = openEnclosingHolds();
  const hold: Hold = { request, open: true, guests: new Set(), guestQueue: new KeyedMutex() };

  return new Promise((resolve, reject) => {
    const whileHeld = async (): Promise<T> => {
      const outcome = runInside([...outer, hold], hold, callback);
      await Promise.allSettled([outcome]);
      if (hold.guests.size > 0) {
        // The caller did not wait for these guests, so it is answered now and only the unlock waits.
        resolve(outcome);
        await Promise.allSettled(hold.guests);
      }
      return outcome;
    };
    const host = hostFor(request, outer);
    (host ? enterAsGuest(host, request, whileHeld) : lockStores(request, whileHeld)).then(resolve, reject);
  });
}

async function runInside<T>(holds: readonly Hold[], hold: Hold, callback: () => T | Promise<T>): Promise<T> {
  openHolds += 1;
  try {
    return await enclosingHolds.run(holds, callback);
  } finally {
    hold.open = false;
    // While it is enabled, Node 20 slows every promise in the process.
    if (--openHolds === 0) enclosingHolds.disable();
  }
}

/** The hold to enter through. A caller that may not enter the innermost one queues beside it instead. */
function hostFor({ key, durable, kind }: LockRequest, outer: readonly Hold[]): Hold | undefined {
  const ours = outer.filter(({ request }) => request.key === key && isSameStore(request.durable, durable));
  const firstTurn = ours.findIndex(({ request }) => request.kind === 'turn');
  const candidates = kind === 'turn' && firstTurn >= 0 ? ours.slice(0, firstTurn) : ours;
  return candidates.findLast(({ request }) => request.kind !== kind);
}

function enterAsGuest<T>(host: Hold, { key, waitSeconds }: LockRequest, whileHeld: () => Promise<T>): Promise<T> {
  const stay = host.guestQueue.run(key, whileHeld, waitSeconds).finally(() => host.guests.delete(stay));
  host.guests.add(stay);
  return stay;
}

async function lockStores<T>(request: LockRequest, whileHeld: () => Promise<T>): Promise<T> {
  const { key, kind, ttlSeconds, waitSeconds } = request;
  const ttlOn = (store: SessionStore): number =>
    kind === 'turn' && backingOf(store) ? Math.min(ttlSeconds, RENEWED_TURN_TTL_SECONDS) : ttlSeconds;
  const [first, second] = storesToLock(request);
  if (second === undefined) return first.withLock(key, whileHeld, ttlOn(first), waitSeconds);

  const giveUpAt = performance.now() + waitSeconds * 1000;
  const lockSecond = async (): Promise<T> => {
    let entered = false;
    const enter = (): Promise<T> => ((entered = true), whileHeld());
    try {
      return await second.withLock(key, enter, ttlOn(second), Math.max(0, giveUpAt - performance.now()) / 1000);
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
function storesToLock({ ephemeral, durable }: LockRequest): [SessionStore, SessionStore?] & SessionStore[] {
  const isUsersCache = backingOf(ephemeral) === undefined && !isDurable(ephemeral.durability());
  const cannotBeThatCache = ['files', 'database'].includes(backingOf(durable)?.kind ?? '');
  const locksBoth = ephemeral instanceof MemorySessionStore ? ephemeral !== durable : isUsersCache && cannotBeThatCache;
  return locksBoth ? [ephemeral, durable] : [ephemeral];
}

function isSameStore(one: SessionStore, other: SessionStore): boolean {
  return (backingOf(one)?.identity ?? one) === (backingOf(other)?.identity ?? other);
}
