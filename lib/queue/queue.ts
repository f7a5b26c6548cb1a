import { messageOf } from '../describe.js';
import { HarnessError } from '../errors.js';
import { addon } from '../internal/addon.js';
import * as check from '../internal/arguments.js';
import { engineOf } from '../internal/engine-of.js';
import { throwIfFailed } from '../internal/failure.js';
import type { NativeQueues } from '../internal/native-queues.js';
import type { NewJob as JobRequest } from '../internal/protocol.js';
import type { JsonValue } from '../json.js';
import type { SessionStore } from '../session-store.js';
import { isTaskState, TASK_STATES } from '../tasks/record.js';
import type { Job, JobHandler, JobListOptions, JobOptions, JobPage, JobState, NewJob, WorkOptions } from './job.js';
import { QueueWorker } from './worker.js';

const JOB_OPTIONS = ['id', 'delaySeconds', 'priority', 'attempts', 'backoffSeconds', 'group'];
const JOB_FIELDS = ['payload', ...JOB_OPTIONS];

/** A backlog of jobs in the durable store, which any number of processes add to and work on. */
export class Queue<Payload = JsonValue, Result = JsonValue> {
  readonly name: string;
  readonly #queues: NativeQueues;

  /** @internal */
  constructor(store: SessionStore, name: string) {
    throwIfFailed(addon.checkQueueName(JSON.stringify(check.text("a queue's name", name))));
    const queues = engineOf(store).queues();
    if (queues === null) throw HarnessError.storeCannotQueue();
    this.name = name;
    this.#queues = queues;
  }

  /** Resolves once the job is stored. */
  async add(payload: Payload, options: JobOptions = {}): Promise<Job<Payload, Result>> {
    check.knownOptions('options', options, JOB_OPTIONS);
    const [job] = await this.#add([jobRequest(payload, options)]);
    return job as Job<Payload, Result>;
  }

  /** Adds all of the jobs or none, in order. */
  async addMany(jobs: Iterable<NewJob<Payload>>): Promise<Job<Payload, Result>[]> {
    const requests = check.list('jobs', jobs, (name, job) => {
      check.knownOptions(name, job, JOB_FIELDS);
      return jobRequest((job as NewJob).payload, job as NewJob);
    });
    return this.#add(requests);
  }

  /** Calls `handler` for each job until `stop()`. What it returns is the result, and a throw fails the attempt. */
  work(handler: JobHandler<Payload, Result>, options: WorkOptions = {}): QueueWorker {
    check.callable('handler', handler);
    check.knownOptions('options', options, ['concurrency', 'leaseSeconds', 'prefetch', 'keepSeconds', 'onError']);
    const { concurrency, leaseSeconds, prefetch, keepSeconds, onError = warn } = options;
    check.callable('onError', onError);
    const worker = this.#queues.work({
      queue: this.name,
      concurrency: optionalNumber('concurrency', concurrency),
      leaseSeconds: optionalNumber('leaseSeconds', leaseSeconds),
      prefetch: optionalNumber('prefetch', prefetch),
      keepSeconds: optionalNumber('keepSeconds', keepSeconds === Infinity ? Number.MAX_VALUE : keepSeconds),
    });
    return new QueueWorker(worker, handler as unknown as JobHandler, onError);
  }

  async find(id: string): Promise<Job<Payload, Result> | null> {
    const job = await this.#queues.ask({ find: { queue: this.name, id: check.text('id', id) } });
    return job as Job<Payload, Result> | null;
  }

  counts(): Promise<Record<JobState, number>> {
    return this.#queues.ask({ counts: { queue: this.name } });
  }

  async list(options: JobListOptions = {}): Promise<JobPage<Payload, Result>> {
    check.knownOptions('options', options, ['state', 'limit', 'cursor']);
    const { state = null, limit, cursor = null } = options;
    if (state !== null && !isTaskState(state)) {
      throw check.mustBe('state', `one of ${TASK_STATES.join(', ')}`, state);
    }
    const page = await this.#queues.ask({
      list: {
        queue: this.name,
        state,
        limit: optionalNumber('limit', limit) ?? null,
        cursor: check.textOrNull('cursor', cursor)?.toWellFormed() ?? null,
      },
    });
    return page as JobPage<Payload, Result>;
  }

  /** Gives a failed job all of its attempts again. False if the queue has no failed job with this id. */
  async retry(id: string): Promise<boolean> {
    return this.#queues.ask({ retry: { queue: this.name, id: check.text('id', id) } });
  }

  /** Fails a job: at once if it is waiting, and otherwise when its handler ends. False if it is finished or unknown. */
  async cancel(id: string): Promise<boolean> {
    return this.#queues.ask({ cancel: { queue: this.name, id: check.text('id', id) } });
  }

  async #add(jobs: JobRequest[]): Promise<Job<Payload, Result>[]> {
    try {
      return (await this.#queues.ask({ add: { queue: this.name, jobs } })) as Job<Payload, Result>[];
    } catch (error) {
      // This is how JSON refuses a BigInt or a cycle.
      if (!(error instanceof TypeError)) throw error;
      throw HarnessError.invalidArgument(`a job's payload must be JSON (${messageOf(error)})`);
    }
  }
}

/** Checks the types. Rust has the defaults and the ranges. */
function jobRequest(payload: unknown, options: JobOptions): JobRequest {
  if (payload === undefined || typeof payload === 'function' || typeof payload === 'symbol') {
    throw check.mustBe("a job's payload", 'a JSON value', payload);
  }
  const { id, group } = options;
  return {
    payload,
    id: id === undefined ? id : check.text('id', id),
    group: group === undefined ? group : check.text('group', group),
    delaySeconds: optionalNumber('delaySeconds', options.delaySeconds),
    priority: optionalNumber('priority', options.priority),
    attempts: optionalNumber('attempts', options.attempts),
    backoffSeconds: optionalNumber('backoffSeconds', options.backoffSeconds),
  };
}

/** JSON would turn NaN and the infinities into null, which Rust takes for the default. */
function optionalNumber(name: string, value: unknown): number | undefined {
  if (value === undefined || Number.isFinite(value)) return value as number | undefined;
  throw check.mustBe(name, 'a finite number', value);
}

function warn(error: Error): void {
  process.emitWarning(`A queue's worker is waiting for its store. ${error.message}`, 'PrismHarnessWarning');
}
