// Hands a run's steps to one reader. The run never waits for the reader, since it holds its session's lock.
import type { RunStep } from './types.js';

/** A reader with this many steps, or characters of deltas, left to read is behind. */
const MAX_UNREAD_STEPS = 256;
const MAX_UNREAD_LENGTH = 1 << 20;

export class StepQueue {
  /** Called whenever the reader has taken every step. */
  onCaughtUp: (() => void) | undefined;
  #unread: RunStep[] = [];
  #unreadLength = 0;
  #hasReader = true;
  #wake: (() => void) | undefined;

  get isBehind(): boolean {
    return this.#unread.length >= MAX_UNREAD_STEPS || this.#unreadLength >= MAX_UNREAD_LENGTH;
  }

  push(step: RunStep): void {
    if (!this.#hasReader) return;
    this.#unread.push(step);
    if ('delta' in step) this.#unreadLength += step.delta.length;
    this.#wake?.();
  }

  /** Starts `run` at the first read. Its result, or its error, comes after its last step. */
  async *read<T>(run: () => Promise<T>): AsyncGenerator<RunStep, T, undefined> {
    let hasEnded = false;
    const end = (): void => {
      hasEnded = true;
      this.#wake?.();
    };
    const result = run();
    // This also keeps a failure from being an unhandled rejection, once the reader has left.
    result.then(end, end);

    try {
      for (;;) {
        yield* this.#take();
        if (this.#unread.length === 0) this.onCaughtUp?.();
        if (this.#unread.length > 0) continue;
        if (hasEnded) return await result;
        await new Promise<void>((resolve) => (this.#wake = resolve));
      }
    } finally {
      this.#hasReader = false;
      this.#take();
    }
  }

  #take(): RunStep[] {
    this.#unreadLength = 0;
    return this.#unread.splice(0);
  }
}
