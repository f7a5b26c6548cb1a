import type { HarnessError } from '../errors.js';
import type { JsonValue } from '../json.js';

export type JobState = 'todo' | 'claimed' | 'done' | 'failed';

export interface Job<Payload = JsonValue, Result = JsonValue> {
  id: string;
  state: JobState;
  payload: Payload;
  /** The number of the attempt that is running, or else of the last one. It is 0 before the first. */
  attempt: number;
  /** What the handler returned, once the job is done. */
  result: Result | null;
  /** Why the last attempt failed. */
  error: string | null;
}

export interface JobOptions {
  /** Adding an id that the queue still has gives the first job, and changes nothing. Default: a new UUID. */
  id?: string;
  delaySeconds?: number;
  /** A higher one runs first. Default 0. */
  priority?: number;
  /** How many times the job may be tried. Default 3. */
  attempts?: number;
  /** The wait after the first failure, which doubles with each further one. Default 1. */
  backoffSeconds?: number;
  /** The jobs of one group run one at a time, in the order that they were added. */
  group?: string;
}

export interface NewJob<Payload = JsonValue> extends JobOptions {
  payload: Payload;
}

export interface JobContext {
  /** Fires with `job_lease_lost` or `job_cancelled`. Whatever the handler then returns is not stored. */
  readonly signal: AbortSignal;
}

export type JobHandler<Payload = JsonValue, Result = JsonValue> = (
  job: Job<Payload, Result>,
  context: JobContext,
) => Result | void | PromiseLike<Result | void>;

export interface WorkOptions {
  /** How many handlers run at once. Default 1. */
  concurrency?: number;
  /** How long a job stays claimed after its worker has died. Default 30. */
  leaseSeconds?: number;
  /** How many further jobs to hold ready. Default 0. */
  prefetch?: number;
  /** How long a finished job is kept. Default: a week. */
  keepSeconds?: number;
  /** Hears, once for each outage, that the store is failing. The worker keeps trying. Default: a process warning. */
  onError?: (error: HarnessError | Error) => void;
}

export interface JobListOptions {
  state?: JobState;
  /** From 1 to 1,000. Default 100. */
  limit?: number;
  cursor?: string | null;
}

export interface JobPage<Payload = JsonValue, Result = JsonValue> {
  jobs: Job<Payload, Result>[];
  /** Null on the last page. */
  cursor: string | null;
}
