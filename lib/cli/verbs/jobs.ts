import { queuesInUse } from '../../admin/jobs.js';
import type { Job, JobPage, JobState } from '../../queue/job.js';
import { Queue } from '../../queue/queue.js';
import { TASK_STATES } from '../../tasks/record.js';
import type { OpenStore } from '../open-store.js';
import { openStore } from '../open.js';
import { printJson, printLines, warn } from '../output/print.js';
import { printTable } from '../output/table.js';
import { UsageError, type Flags, type Verb } from '../verb.js';

const DEFAULT_LIMIT = 100;
const LONGEST_PAGE = 1000;
const LONGEST_CELL = 60;

async function namesIn(store: OpenStore): Promise<string[]> {
  return (await queuesInUse(store.store))?.names ?? [];
}

async function existingQueue(store: OpenStore, name: string): Promise<Queue> {
  if (!(await namesIn(store)).includes(name)) throw new Error(`no queue named [${name}] has any job`);
  return new Queue(store.store, name);
}

async function existingJob(queue: Queue, id: string): Promise<Job> {
  const job = await queue.find(id);
  if (job === null) throw new Error(`the queue [${queue.name}] has no job [${id}]`);
  return job;
}

function shortened(text: string | null): string | null {
  return text !== null && text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL).toWellFormed()}…` : text;
}

async function showQueues(store: OpenStore, flags: Flags): Promise<void> {
  const rows = [];
  for (const queue of await namesIn(store)) rows.push({ queue, ...(await new Queue(store.store, queue).counts()) });
  if (flags.has('json')) return printJson(rows);
  if (rows.length === 0) return warn('There are no jobs.');
  return printTable(
    ['QUEUE', 'TODO', 'CLAIMED', 'DONE', 'FAILED'],
    rows.map(({ queue, todo, claimed, done, failed }) => [queue, todo, claimed, done, failed]),
  );
}

async function showJobs(queue: Queue, state: JobState | undefined, limit: number, flags: Flags): Promise<void> {
  const found: Job[] = [];
  let cursor: string | null = null;
  while (found.length < limit) {
    const page: JobPage = await queue.list({ state, cursor, limit: Math.min(limit - found.length, LONGEST_PAGE) });
    found.push(...page.jobs);
    cursor = page.cursor;
    if (cursor === null) break;
  }
  if (cursor !== null) warn(`These are the first ${limit}. For more, give --limit.`);
  if (flags.has('json')) return printJson(found);
  if (found.length === 0) return warn(state ? `No job is ${state}.` : 'There are no jobs.');
  return printTable(
    ['ID', 'STATE', 'ATTEMPT', 'PAYLOAD', 'ERROR'],
    found.map((job) => [job.id, job.state, job.attempt, shortened(JSON.stringify(job.payload)), shortened(job.error)]),
  );
}

export const jobs: Verb = {
  operands: 'STORE [QUEUE] [JOB]',
  summary: "count each queue's jobs, list one queue's, or show one job",
  help: `  --state STATE         list only these: ${TASK_STATES.join(', ')}
  --limit N             list up to N (default: ${DEFAULT_LIMIT})`,
  options: { state: { type: 'string' }, limit: { type: 'string' } },

  async run([location, name, id], flags) {
    const [state, limit] = [flags.oneOf('state', TASK_STATES), flags.wholeNumber('limit') ?? DEFAULT_LIMIT];
    if (limit === 0) throw new UsageError('--limit must be at least 1');
    const store = openStore(location, flags);
    if (name === undefined) {
      await showQueues(store, flags);
    } else if (id === undefined) {
      await showJobs(await existingQueue(store, name), state, limit, flags);
    } else {
      const job = await existingJob(await existingQueue(store, name), id);
      await (flags.has('json') ? printJson(job) : printLines(JSON.stringify(job, null, 2).split('\n')));
    }
    return true;
  },
};

function changingJob(action: 'retry' | 'cancel', summary: string, done: string): Verb {
  return {
    operands: 'STORE QUEUE JOB',
    summary,
    help: '',
    options: {},

    async run([location, name = '', id = ''], flags) {
      const store = openStore(location, flags);
      const queue = await existingQueue(store, name);
      if (!(await store.writing(() => queue[action](id)))) {
        throw new Error(`cannot ${action} the job [${id}], which is ${(await existingJob(queue, id)).state}`);
      }
      await (flags.has('json') ? printJson({ queue: name, id }) : printLines([`${done} the job [${id}].`]));
      return true;
    },
  };
}

export const retryJob = changingJob('retry', 'give a failed job all of its attempts again', 'Retrying');
export const cancelJob = changingJob('cancel', 'fail a job that is waiting or running', 'Cancelled');
