// Reading everything in a store, to find what is damaged or left over.
import * as check from '../internal/arguments.js';
import type { Entry, Address } from '../internal/protocol.js';
import * as wiring from '../internal/wiring.js';
import type { SessionStore } from '../session-store.js';
import { checkJobs } from './jobs.js';
import { groupLive, isOutsideDocument, keyless, ownerIn, problemOf } from './listing.js';
import { mapInBatches, type OnProgress } from './progress.js';
import { RawStore } from './raw-store.js';

export interface CheckOptions {
  /** Remove what is provably dead or expired. Damaged values always stay. Safe while workers run. */
  fix?: boolean;
  onProgress?: OnProgress;
}

const LEFTOVERS = {
  staleLock: 'its holder is gone',
  unprovenLock: 'nothing can show that its holder is gone; remove it by hand once you know',
  draft: 'a temporary file whose writer is gone',
  expiredValue: 'past its expiry, and harmless',
  index: 'the index of a log that is gone',
  networkFileSystem: 'locks are not safe between machines; use a database',
  laterRelease:
    "a later release uses this store, and fails on lock files; use locks: 'directory', and --locks directory here",
};

export interface CheckFinding {
  kind: 'damaged' | 'keyless' | keyof typeof LEFTOVERS;
  /** A key, a path or a job. */
  name: string;
  detail: string;
  removed: boolean;
}

export interface CheckReport {
  /** How many keys and jobs were read. */
  checked: number;
  /** How many findings remain, not counting expired values. */
  problems: number;
  findings: CheckFinding[];
}

const PAGE = 1000;

/** Reads every value in a store, and looks for stale locks and leftover files. Without `fix` it changes nothing. */
export async function checkStore(store: SessionStore, options: CheckOptions = {}): Promise<CheckReport> {
  wiring.part('store', store);
  check.knownOptions('options', options, ['fix', 'onProgress']);
  check.boolean('fix', options.fix ?? false);
  if (options.onProgress !== undefined) check.callable('onProgress', options.onProgress);
  return checkRawStore(new RawStore(store), options);
}

/** @internal */
export async function checkRawStore(store: RawStore, { fix, onProgress }: CheckOptions): Promise<CheckReport> {
  const entries = await store.entries(onProgress);
  const keys = groupLive(entries);
  const damage = await mapInBatches('checking', keys, onProgress, ([key, own]) => damageOf(store, key, own));
  const jobs = await checkJobs(store, onProgress);

  onProgress?.({ stage: 'tidying', done: 0, total: null });
  const leftovers = await (fix ? store.writing(() => store.engine.leftovers(true)) : store.engine.leftovers(false));

  const findings: CheckFinding[] = [
    ...damage.flat(),
    ...jobs.damaged.map((job) => ({ kind: 'damaged' as const, ...job, removed: false })),
    ...keyless(entries).map((file) => ({ kind: 'keyless' as const, ...file, removed: false })),
    ...leftovers.map(({ kind, name, removed }) => ({ kind, name, removed, detail: LEFTOVERS[kind] })),
  ];
  const problems = findings.filter(({ kind, removed }) => !removed && kind !== 'expiredValue').length;
  return { checked: keys.length + jobs.checked, problems, findings };
}

async function damageOf(store: RawStore, key: string, entries: Entry[]): Promise<CheckFinding[]> {
  try {
    if (entries.some(({ form }) => form === 'value')) await store.glance(key, { session: 'check' });
    if (entries.some(isOutsideDocument)) await readEveryMessage(store, key, ownerIn(entries));
    else if (entries[0]?.part === 'thread') await store.glance(key, { thread: 'count' });
    else if (entries[0]?.part === 'tasks') await store.glance(key, { tasks: 'counts' });
    return [];
  } catch (error) {
    return [{ kind: 'damaged', name: key, detail: problemOf(error), removed: false }];
  }
}

/** A count alone would trust a log's index, and would decode no row. */
async function readEveryMessage(store: RawStore, key: string, owner: Address | undefined): Promise<void> {
  for (let after: number | undefined; ;) {
    const page = await store.read(key, { thread: { messages: { after, limit: PAGE } } }, owner);
    const reached = page.at(-1)?.position ?? 0;
    if (page.length < PAGE) return;
    if (!(reached > (after ?? 0))) throw new Error(`the positions after ${after ?? 0} do not rise`);
    after = reached;
  }
}
