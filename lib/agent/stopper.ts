// Watches for the reasons to stop a run while it waits for the application's code.
import { setMaxListeners } from 'node:events';
import { clearInterval, setInterval } from 'node:timers';
import { RunBudget } from '../budget.js';
import { codeOf } from '../describe.js';
import { HarnessError } from '../errors.js';
import { verifySessionLocks } from '../internal/held-locks.js';
import type { Session } from '../session/session.js';
import type { OpenedTurn } from './turn-opening.js';

/** `error` is also the reason of the run's signal. */
export type Stop =
  { why: 'cancel' | 'drain' | 'failure'; error: unknown } | { why: 'limit'; error: unknown; reason: string };

/** Another process can cancel a run only through the store. Polling this often finds the cancel within 200 ms. */
const CHECK_INTERVAL_MS = 100;

export const STOPPED = Symbol('stopped');

export class Stopper {
  readonly #controller = new AbortController();
  readonly #session: Session;
  readonly #turn: OpenedTurn;
  readonly #timeLimit: RunBudget | undefined;
  readonly #followers: AbortController[] = [];
  readonly #cleanUps: (() => void)[] = [];
  #stop: Stop | undefined;
  #isReading = false;

  /** It must be made inside the session's lock, which it then keeps checking. */
  constructor(session: Session, turn: OpenedTurn, callerSignal: AbortSignal | undefined, drain: AbortSignal) {
    this.#session = session;
    this.#turn = turn;
    this.#timeLimit = timeLimitOf(turn);
    // Every parallel call listens to the signal, and Node takes more than ten listeners for a leak.
    setMaxListeners(0, this.#controller.signal);

    this.#follow(drain, () => ({ why: 'drain', error: drain.reason }));
    if (callerSignal !== undefined) this.#follow(callerSignal, () => stopFor(callerSignal, turn.runId));
    const timer = setInterval(() => this.#check(), CHECK_INTERVAL_MS);
    this.#cleanUps.push(() => clearInterval(timer));
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** The first reason to stop, if there has been one. */
  get stop(): Stop | undefined {
    return this.#stop;
  }

  stopWith(stop: Stop): void {
    this.#stop ??= stop;
    for (const controller of [this.#controller, ...this.#followers]) controller.abort(this.#stop.error);
  }

  /** For a call that may be given up on by itself. It is aborted too when the run stops. */
  newController(): AbortController {
    const controller = new AbortController();
    if (this.#stop === undefined) this.#followers.push(controller);
    else controller.abort(this.#stop.error);
    return controller;
  }

  close(): void {
    for (const cleanUp of this.#cleanUps) cleanUp();
  }

  #follow(signal: AbortSignal, stop: () => Stop): void {
    const listener = (): void => this.stopWith(stop());
    if (signal.aborted) return listener();
    signal.addEventListener('abort', listener);
    this.#cleanUps.push(() => signal.removeEventListener('abort', listener));
  }

  #check(): void {
    const { context } = this.#turn;
    try {
      verifySessionLocks();
      const reason = context.cancelReason ?? (this.#timeLimit && context.ledger.exhaustion(this.#timeLimit)) ?? null;
      if (reason !== null) this.stopWith({ why: 'limit', reason, error: new DOMException(reason, 'TimeoutError') });
    } catch (error) {
      this.stopWith({ why: 'failure', error });
    }
    if (!this.#isReading && this.#stop === undefined) void this.#readCancels();
  }

  async #readCancels(): Promise<void> {
    const { runId, earlierRunIds } = this.#turn;
    this.#isReading = true;
    // A store that is away for a moment must not end the turn. If it stays away, the next write or the lock fails.
    const isCancelled = await this.#session.isAnyCancelled([runId, ...earlierRunIds]).catch(() => false);
    this.#isReading = false;
    if (isCancelled) this.stopWith({ why: 'cancel', error: HarnessError.runCancelled(runId) });
  }
}

/** A caller's signal is a cancel. But a subagent's caller is a tool call, whose signal also passes on a drain. */
function stopFor({ reason }: AbortSignal, runId?: string): Stop {
  if (codeOf(reason) === 'runtime_draining') return { why: 'drain', error: reason };
  return { why: 'cancel', error: HarnessError.runCancelled(runId, { cause: reason }) };
}

/** An approved call runs even if its turn's time is up. It then has that much time again. */
function timeLimitOf({ context: { budget, ledger } }: OpenedTurn): RunBudget | undefined {
  const seconds = budget.maxSeconds ?? Infinity;
  if (!(seconds > 0 && seconds < Infinity)) return undefined;
  const elapsed = ledger.elapsedSeconds();
  return new RunBudget(Infinity, null, elapsed < seconds ? seconds : elapsed + seconds);
}

/** What `work` gives, or `STOPPED` as soon as the signal fires. Whatever `work` does after that is ignored. */
export function unlessStopped<T>(signal: AbortSignal, work: () => T | Promise<T>): Promise<T | typeof STOPPED> {
  if (signal.aborted) return Promise.resolve(STOPPED);
  return new Promise((resolve, reject) => {
    // This listener is added before any that `work` adds, so a rejection that the signal causes comes too late.
    const stop = (): void => resolve(STOPPED);
    signal.addEventListener('abort', stop);
    void (async () => work())()
      .then(resolve, reject)
      .finally(() => signal.removeEventListener('abort', stop));
  });
}

/**
 * Runs `work` inside `hold`, unless one of the signals fires first. A wait for a lock cannot be withdrawn, so the
 * caller is then answered at once, and the lock is given back as soon as it comes.
 */
export function holdUnlessStopped<T>(
  hold: (whileHeld: () => Promise<T>) => Promise<T>,
  work: () => Promise<T>,
  signals: readonly AbortSignal[],
): Promise<T> {
  return new Promise((resolve, reject) => {
    const errorIfStopped = (): unknown => {
      const fired = signals.find(({ aborted }) => aborted);
      return fired && stopFor(fired).error;
    };
    if (errorIfStopped()) return reject(errorIfStopped());

    const giveUp = (): void => reject(errorIfStopped());
    const stopListening = (): void => signals.forEach((signal) => signal.removeEventListener('abort', giveUp));
    for (const signal of signals) signal.addEventListener('abort', giveUp);
    const whileHeld = (): Promise<T> => {
      stopListening();
      return errorIfStopped() ? Promise.reject(errorIfStopped()) : work();
    };
    hold(whileHeld).finally(stopListening).then(resolve, reject);
  });
}
