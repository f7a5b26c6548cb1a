// The queues' part in checking, copying and erasing.
import { engineOf } from '../internal/engine-of.js';
import type { NativeQueues } from '../internal/native-queues.js';
import type { DamagedJob, ExportedPage, JobCheck } from '../internal/protocol.js';
import type { SessionStore } from '../session-store.js';
import { problemOf } from './listing.js';
import type { OnProgress } from './progress.js';
import type { RawStore } from './raw-store.js';

/** The store's queues, unless none of them has a job. Asking creates nothing. */
export async function queuesInUse(store: SessionStore): Promise<{ queues: NativeQueues; names: string[] } | null> {
  const queues = engineOf(store).queues();
  const names = (await queues?.names()) ?? [];
  return queues === null || names.length === 0 ? null : { queues, names };
}

const nameOf = (queue: string, id: string): string => `job [${id}] of queue [${queue}]`;

interface Problem {
  name: string;
  detail: string;
}

export async function checkJobs(
  store: RawStore,
  onProgress?: OnProgress,
): Promise<{ checked: number; damaged: Problem[] }> {
  const report = { checked: 0, damaged: [] as Problem[] };
  try {
    const inUse = await queuesInUse(store.store);
    if (inUse === null) return report;
    for (const queue of inUse.names) {
      const problem = ({ id, detail }: DamagedJob): Problem => ({ name: nameOf(queue, id), detail });
      let cursor: string | null = null;
      do {
        const page: JobCheck = await inUse.queues.ask({ check: { queue, cursor } });
        report.checked += page.checked;
        report.damaged.push(...page.damaged.map(problem));
        onProgress?.({ stage: 'jobs', done: report.checked, total: null });
        cursor = page.cursor;
      } while (cursor !== null);
    }
  } catch (error) {
    report.damaged.push({ name: 'the queues', detail: problemOf(error) });
  }
  return report;
}

export interface JobsCopied {
  copied: number;
  unchanged: number;
  left: (Problem & { kind: 'conflict' | 'failed' })[];
}

/** A queue's copy ends at its first failure, since going on would put a group's later jobs before its earlier ones. */
export async function copyJobs(
  source: RawStore,
  target: RawStore,
  { overwrite = false, onProgress }: { overwrite?: boolean; onProgress?: OnProgress },
): Promise<JobsCopied> {
  const report: JobsCopied = { copied: 0, unchanged: 0, left: [] };
  const fail = (name: string, error: unknown): null => {
    report.left.push({ kind: 'failed', name, detail: problemOf(error) });
    return null;
  };
  const inUse = await queuesInUse(source.store).catch((error: unknown) => fail('the queues', error));
  if (inUse === null) return report;
  const into = target.engine.queues();

  const copyQueue = async (queue: string): Promise<void> => {
    if (into === null) throw new Error('the target cannot hold a queue');
    let cursor: string | null = null;
    do {
      const page: ExportedPage = await inUse.queues.ask({ export: { queue, cursor } });
      const imported = await target.writing(() => into.ask({ import: { queue, jobs: page.jobs, overwrite } }));
      report.copied += imported.copied;
      report.unchanged += imported.unchanged;
      for (const id of imported.conflicts) {
        const detail = 'the target holds a different job, which only an overwrite replaces';
        report.left.push({ kind: 'conflict', name: nameOf(queue, id), detail });
      }
      onProgress?.({ stage: 'jobs', done: report.copied + report.unchanged, total: null });
      cursor = page.cursor;
    } while (cursor !== null);
  };
  for (const queue of inUse.names) await copyQueue(queue).catch((error: unknown) => fail(`queue [${queue}]`, error));
  return report;
}
