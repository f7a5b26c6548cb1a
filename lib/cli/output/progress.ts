// Progress on standard error.
import type { OnProgress, Progress } from '../../admin/progress.js';

const { isTTY } = process.stderr;

/** A log gets a line now and then, and a terminal one line that is rewritten. */
const INTERVAL_MS = isTTY ? 250 : 5000;
const CLEAR_LINE = '\r\x1b[K';

/** Runs `work` while showing what `describe` says. Work that ends soon shows nothing. */
export async function withProgress<T>(describe: () => string, work: () => Promise<T>): Promise<T> {
  const show = (): boolean => process.stderr.write(isTTY ? CLEAR_LINE + describe() : `${describe()}\n`);
  const timer = setInterval(show, INTERVAL_MS);
  try {
    return await work();
  } finally {
    clearInterval(timer);
    if (isTTY) process.stderr.write(CLEAR_LINE);
  }
}

const STAGES: Record<Progress['stage'], string> = {
  listing: 'Listing',
  reading: 'Reading',
  checking: 'Checking key',
  tidying: 'Looking for leftovers',
  copying: 'Copying key',
  jobs: 'Going through the jobs',
};

/** Runs `work` while showing the latest progress that it has reported. */
export function showingProgress<T>(work: (onProgress: OnProgress) => Promise<T>): Promise<T> {
  let latest: Progress = { stage: 'listing', done: 0, total: null };
  const describe = (): string =>
    STAGES[latest.stage] + (latest.total === null ? '' : ` ${latest.done} of ${latest.total}`);
  const onProgress = (progress: Progress): void => {
    latest = progress;
  };
  return withProgress(describe, () => work(onProgress));
}
