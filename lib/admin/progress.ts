// Long work on a store, a batch at a time.

export interface Progress {
  /** What is being done now. */
  stage: 'listing' | 'reading' | 'checking' | 'tidying' | 'copying' | 'jobs';
  done: number;
  /** How many keys the stage has, or null where that is not known. */
  total: number | null;
}

export type OnProgress = (progress: Progress) => void;

const BATCH = 64;

export async function inBatches<T, R>(
  stage: Progress['stage'],
  items: readonly T[],
  onProgress: OnProgress | undefined,
  work: (batch: T[]) => Promise<R[]>,
): Promise<R[]> {
  const results: R[] = [];
  const total = items.length;
  for (let done = 0; done < total; done += BATCH) {
    onProgress?.({ stage, done, total });
    results.push(...(await work(items.slice(done, done + BATCH))));
  }
  onProgress?.({ stage, done: total, total });
  return results;
}

export function mapInBatches<T, R>(
  stage: Progress['stage'],
  items: readonly T[],
  onProgress: OnProgress | undefined,
  work: (item: T) => Promise<R>,
): Promise<R[]> {
  return inBatches(stage, items, onProgress, (batch) => Promise.all(batch.map(work)));
}
