// Hands a run's steps to one reader. The run never waits for the reader, since it holds its session's lock.
import type { RunStep } from './types.js';

export type StepSink = (step: RunStep) => void;

/** Starts `run` at the first read. Its result, or its error, comes after its last step. */
export async function* streamOf<T>(run: (sink: StepSink) => Promise<T>): AsyncGenerator<RunStep, T, undefined> {
  let unread: RunStep[] = [];
  let hasReader = true;
  let hasEnded = false;
  let wake: (() => void) | undefined;

  const result = run((step) => {
    if (hasReader) unread.push(step);
    wake?.();
  });
  const end = (): void => {
    hasEnded = true;
    wake?.();
  };
  // This also keeps a failure from being an unhandled rejection, once the reader has left.
  result.then(end, end);

  try {
    for (;;) {
      const steps = unread;
      unread = [];
      yield* steps;
      if (unread.length > 0) continue;
      if (hasEnded) return await result;
      await new Promise<void>((resolve) => (wake = resolve));
    }
  } finally {
    hasReader = false;
  }
}
