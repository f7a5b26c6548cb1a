// The locks that the running code is inside, carried by its async context.
//
// Any lock can be lost, so each write passes the native locks that it is made under, and the store applies
// it only while they are still held. A lock that some other code in this process holds is never passed.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Lock } from './addon.js';
import { throwIfFailed } from './failure.js';
import type { ReadAheadAnswers } from './read-ahead.js';

/** A native store's lock, or a session's. */
export interface HeldLock {
  /** False once the holder's callback has settled. Work that the callback left running is then outside the lock. */
  isOpen: boolean;
}

/** A lock on one key of a native store. */
export class StoreLock implements HeldLock {
  isOpen = true;

  constructor(
    readonly handle: Lock,
    readonly key: string,
    /** The identity of the store that has the lock. */
    readonly store: unknown,
    public readAhead?: ReadAheadAnswers,
  ) {}
}

/** A lock on a session. It is taken on one or both of the session's stores, and guards writes to both. */
export class SessionLock implements HeldLock {
  isOpen = true;

  constructor(
    /** The native locks that it rests on. A store that lives in JavaScript has none. */
    readonly storeLocks: readonly StoreLock[],
    /** The identities of the stores in the session's two slots. */
    readonly slots: readonly unknown[],
  ) {}
}

const NONE: readonly HeldLock[] = [];

const context = new AsyncLocalStorage<readonly HeldLock[]>();
let openCount = 0;

/** Outermost first. */
export function enclosingLocks(): readonly HeldLock[] {
  if (openCount === 0) return NONE;
  return context.getStore()?.filter((lock) => lock.isOpen) ?? NONE;
}

/** Runs `callback` inside `outer` and `lock`, and closes `lock` when it settles. */
export async function runInside<T>(
  outer: readonly HeldLock[],
  lock: HeldLock,
  callback: () => T | Promise<T>,
): Promise<T> {
  openCount += 1;
  try {
    return await context.run([...outer, lock], callback);
  } finally {
    lock.isOpen = false;
    openCount -= 1;
    // While an AsyncLocalStorage is enabled, Node 20 slows every promise in the process.
    if (openCount === 0) context.disable();
  }
}

/** Runs `callback`, and whatever it starts, as code that holds no lock. */
export function outsideLocks<T>(callback: () => T): T {
  return insideLocks(NONE, callback);
}

/** Runs `callback` as code that is inside these locks, which `enclosingLocks` gave earlier. */
export function insideLocks<T>(locks: readonly HeldLock[], callback: () => T): T {
  return openCount === 0 ? callback() : context.run(locks, callback);
}

/** What this native store has read together with a lock that the running code is inside. */
export function readAheadOf(store: unknown): ReadAheadAnswers | undefined {
  const hasAnswers = (lock: HeldLock): lock is StoreLock =>
    lock instanceof StoreLock && lock.store === store && lock.readAhead !== undefined;
  return enclosingLocks().find(hasAnswers)?.readAhead;
}

/** From here on, every read is made afresh. */
export function dropReadAhead(): void {
  for (const lock of enclosingLocks()) if (lock instanceof StoreLock) lock.readAhead = undefined;
}

/** Throws `session_lock_lost` if the running code is inside a session's lock that is known to be lost. */
export function verifySessionLocks(): void {
  for (const lock of enclosingLocks()) {
    if (!(lock instanceof SessionLock)) continue;
    for (const { handle } of lock.storeLocks) throwIfFailed(handle.verify());
  }
}

/** This native store's lock on this very key, if the running code is inside it. */
export function enclosingLockOn(store: unknown, key: string): StoreLock | undefined {
  const isIt = (lock: HeldLock): lock is StoreLock =>
    lock instanceof StoreLock && lock.store === store && lock.key === key;
  return enclosingLocks().find(isIt);
}

/** Whether the running code is inside this native store's lock on this very key, which it would wait for in vain. */
export function isInsideLock(store: unknown, key: string): boolean {
  return enclosingLockOn(store, key) !== undefined;
}

/** The handles to pass with a write to the store that has this identity. */
export function fencesFor(store: unknown): Lock[] | undefined {
  const enclosing = enclosingLocks();
  if (enclosing.length === 0) return undefined;

  const fences = new Set<Lock>();
  for (const lock of enclosing) {
    if (lock instanceof StoreLock && lock.store === store) {
      fences.add(lock.handle);
    } else if (lock instanceof SessionLock && lock.slots.includes(store)) {
      for (const storeLock of lock.storeLocks) fences.add(storeLock.handle);
    }
  }
  return [...fences];
}
