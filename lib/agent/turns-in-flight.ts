// The turns that one runtime is running, so that a process can shut down without losing them.
import { setMaxListeners } from 'node:events';
import { HarnessError } from '../errors.js';
import { enclosingTurn } from '../session/session-lock.js';
import { timeoutSignal } from './timeout.js';

export class TurnsInFlight {
  readonly #turns = new Set<Promise<unknown>>();
  readonly #timeUp = new AbortController();
  #isDraining = false;

  constructor() {
    setMaxListeners(0, this.#timeUp.signal);
  }

  get isDraining(): boolean {
    return this.#isDraining;
  }

  /** `turn` is given the signal that tells it to stop where another worker can go on. */
  async run<T>(turn: (drain: AbortSignal) => Promise<T>): Promise<T> {
    // A subagent's turn is part of a turn that is being allowed to finish.
    if (this.#isDraining && enclosingTurn() === undefined) throw HarnessError.runtimeDraining();
    const running = turn(this.#timeUp.signal);
    this.#turns.add(running);
    try {
      return await running;
    } finally {
      this.#turns.delete(running);
    }
  }

  async drain(timeoutSeconds: number): Promise<void> {
    this.#isDraining = true;
    const timeout = timeoutSignal(timeoutSeconds);
    timeout.signal.addEventListener('abort', () => this.#timeUp.abort(HarnessError.runtimeDraining()));
    while (this.#turns.size > 0) await Promise.allSettled(this.#turns);
    timeout.clear();
  }
}
