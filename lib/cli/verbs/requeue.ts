import { requeueEverywhere, type RequeueReport } from '../../admin/requeue.js';
import { keyOfPart, requireEntries, resolveKey } from '../key-operand.js';
import type { OpenStore } from '../open-store.js';
import { openStore } from '../open.js';
import { counted, printJson, printLines, warn } from '../output/print.js';
import { showingProgress } from '../output/progress.js';
import { printTable } from '../output/table.js';
import { UsageError, type Verb } from '../verb.js';

async function requeueOne(
  store: OpenStore,
  key: string,
  id: string,
  worker: string | undefined,
): Promise<RequeueReport> {
  await store.writing(() => store.engine.edit(key, { tasks: { requeue: { id, worker } } }));
  return { requeued: [{ key, id }], problems: [] };
}

function requeueWorker(store: OpenStore, session: string | undefined, worker: string): Promise<RequeueReport> {
  return showingProgress(async (onProgress) => {
    const entries = await (session === undefined ? store.entries(onProgress) : requireEntries(store, session));
    return requeueEverywhere(store, entries, worker, onProgress);
  });
}

export const requeue: Verb = {
  operands: 'STORE [KEY] [TASK]',
  summary: 'put a claimed task, or all that a worker holds, back to todo',
  help: '  --worker NAME         without TASK, every task that this worker holds; with it, only if it holds that one',
  options: { worker: { type: 'string' } },

  async run([location, key, id], flags, named) {
    const worker = flags.text('worker');
    if (id === undefined && worker === undefined) throw new UsageError('give KEY and TASK, or --worker');
    const store = openStore(location, flags);
    const session = key === undefined ? undefined : await resolveKey(store, key, named);
    const report = await (id === undefined
      ? requeueWorker(store, session, worker as string)
      : requeueOne(store, keyOfPart(session as string, 'tasks'), id, worker));

    if (flags.has('json')) {
      await printJson(report);
    } else {
      await printTable(
        ['LIST', 'TASK'],
        report.requeued.map((task) => [task.key, task.id]),
      );
      await printLines([`Requeued ${counted(report.requeued.length, 'task')}.`]);
      report.problems.forEach(warn);
    }
    return report.problems.length === 0;
  },
};
