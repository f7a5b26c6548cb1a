// Calls a worker's handlers. The native worker decides which jobs run and when, and stores how they end.
import { messageOf } from '../describe.js';
import { HarnessError } from '../errors.js';
import { faithfulJson } from '../faithful-json.js';
import { outsideLocks } from '../internal/held-locks.js';
import { reportText, type NativeWorker, type ReportText } from '../internal/native-queues.js';
import type { WorkerNews } from '../internal/protocol.js';
import type { Job, JobContext, JobHandler } from './job.js';

/** The most that Rust stores of a result. Stopping here keeps a batch of reports within a string's limit. */
const LONGEST_RESULT = 8 * 2 ** 20;
const LONGEST_ERROR = 8 * 2 ** 10;

/** Reports are passed on early once they have this much text. */
const FULL_BATCH = 2 ** 24;

/** One call of the handler. A signal costs more than the rest of a job, so it is made when it is first read. */
class Attempt {
  readonly id: string;
  #controller: AbortController | undefined;

  constructor(id: string) {
    this.id = id;
  }

  get controller(): AbortController {
    return (this.#controller ??= new AbortController());
  }
}

function contextOf(attempt: Attempt): JobContext {
  return {
    get signal() {
      return attempt.controller.signal;
    },
  };
}

/** Keeps the process alive until it is stopped. */
export class QueueWorker {
  readonly #worker: NativeWorker;
  readonly #handler: JobHandler;
  readonly #running = new Map<number, Attempt>();
  readonly #finished: Promise<void>;
  #reports: ReportText[] = [];
  #reportsLength = 0;
  #isStopping = false;

  /** @internal */
  constructor(worker: NativeWorker, handler: JobHandler, onError: (error: Error) => void) {
    this.#worker = worker;
    this.#handler = handler;
    this.#finished = outsideLocks(() => this.#follow(onError));
  }

  /**
   * Takes no new job, gives back those that were fetched ahead, and resolves once the running ones have ended and
   * their outcomes are stored. Rejects if the store stays away for 10 s after that; those jobs then lapse.
   */
  stop(): Promise<void> {
    this.#isStopping = true;
    this.#worker.stop();
    return this.#finished;
  }

  async #follow(onError: (error: Error) => void): Promise<void> {
    let lastError: unknown;
    for (;;) {
      let news: WorkerNews;
      try {
        news = await this.#worker.next();
      } catch (error) {
        lastError = error;
        // If the listener throws, that is an uncaught exception, and not the silent end of this loop.
        queueMicrotask(() => onError(error as Error));
        continue;
      }
      this.#act(news);
      if (news.gaveUp) throw lastError;
      if (news.isStopped) return;
    }
  }

  #act({ start, lost, cancelled }: WorkerNews): void {
    for (const handle of lost) this.#abort(handle, HarnessError.jobLeaseLost);
    for (const handle of cancelled) this.#abort(handle, HarnessError.jobCancelled);
    // One piece of news can have both a job's start and its loss or cancellation.
    const ended = new Set([...lost, ...cancelled]);
    for (const [handle, job] of start) {
      if (this.#isStopping || ended.has(handle)) this.#report(reportText({ notCalled: handle }));
      else void this.#call(handle, job);
    }
  }

  #abort(handle: number, reasonFor: (id: string) => HarnessError): void {
    const attempt = this.#running.get(handle);
    attempt?.controller.abort(reasonFor(attempt.id));
  }

  async #call(handle: number, job: Job): Promise<void> {
    const attempt = new Attempt(job.id);
    const handler = this.#handler;
    this.#running.set(handle, attempt);
    let report: ReportText;
    try {
      report = returned(handle, await handler(job, contextOf(attempt)));
    } catch (error) {
      report = reportText({ threw: [handle, messageOf(error).slice(0, LONGEST_ERROR).toWellFormed()] });
    }
    this.#running.delete(handle);
    this.#report(report);
  }

  /** The handlers that end in one turn of the event loop are reported together, and so share a write. */
  #report(report: ReportText): void {
    if (this.#reports.length === 0) process.nextTick(() => this.#sendReports());
    this.#reports.push(report);
    this.#reportsLength += report.length;
    if (this.#reportsLength > FULL_BATCH) this.#sendReports();
  }

  #sendReports(): void {
    const reports = this.#reports;
    this.#reports = [];
    this.#reportsLength = 0;
    this.#worker.report(reports);
  }
}

/** The handler's work is done, so a result that JSON refuses must not make it run again. This never throws. */
function returned(handle: number, result: unknown): ReportText {
  let json: string;
  try {
    json = JSON.stringify(result) ?? 'null';
  } catch {
    json = faithfulJson(result, LONGEST_RESULT);
  }
  if (json.length > LONGEST_RESULT) return reportText({ unstorable: [handle, 'it takes more than 8 MiB as JSON'] });
  return `{"returned":[${handle},${json}]}`;
}
