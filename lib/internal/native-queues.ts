// The queues of a built-in store. It checks no arguments.
import { existsSync } from 'node:fs';
import { stringify } from '../json.js';
import { addon, type QueueWorker, type Store } from './addon.js';
import { CompletionQueue } from './completion-queue.js';
import { errorFrom, throwIfFailed } from './failure.js';
import { unwrap } from './outcome.js';
import type { HandlerReport, QueueAnswer, QueueRequest, WorkerNews, WorkRequest } from './protocol.js';

export class NativeQueues {
  readonly #store: Store;
  readonly #completions: CompletionQueue;
  /** Set if the queues are a file of their own. */
  readonly #file: string | undefined;

  constructor(store: Store, completions: CompletionQueue, file?: string) {
    this.#store = store;
    this.#completions = completions;
    this.#file = file;
  }

  /** The queues of a file store. */
  static inFile(file: string): NativeQueues {
    const opened = addon.openQueueFile(file);
    if ('failure' in opened) throw errorFrom(opened);
    return new NativeQueues(opened, new CompletionQueue(opened), file);
  }

  async ask<const R extends QueueRequest>(request: R): Promise<QueueAnswer<R>> {
    return unwrap(await this.#completions.outcomeOf(addon.askQueues(this.#store, stringify(request))));
  }

  /** The queues that have jobs. Creates nothing. */
  async names(): Promise<string[]> {
    return this.#isUnused() ? [] : this.ask('names');
  }

  work(request: WorkRequest): NativeWorker {
    const worker = addon.startWorker(this.#store, stringify(request));
    if ('failure' in worker) throw errorFrom(worker);
    return new NativeWorker(worker, this.#store, this.#completions);
  }

  async scrubOwnFile(): Promise<void> {
    if (this.#file !== undefined && !this.#isUnused()) unwrap(await this.#completions.outcomeOf(this.#store.scrub()));
  }

  async closeOwnFile(): Promise<void> {
    if (this.#file !== undefined && !this.#isUnused()) unwrap(await this.#completions.outcomeOf(this.#store.close()));
  }

  #isUnused(): boolean {
    return this.#file !== undefined && !existsSync(this.#file);
  }
}

/** The JSON text of a `HandlerReport`. A result is encoded when its handler returns, since it may change later. */
export type ReportText = string;

export function reportText(report: HandlerReport): ReportText {
  return JSON.stringify(report);
}

export class NativeWorker {
  constructor(
    private readonly worker: QueueWorker,
    private readonly store: Store,
    private readonly completions: CompletionQueue,
  ) {}

  /** Rejects with an error that the worker is riding out, after which it may be asked again. */
  async next(): Promise<WorkerNews> {
    return unwrap(await this.completions.outcomeOf(this.worker.next(this.store)));
  }

  report(reports: readonly ReportText[]): void {
    throwIfFailed(this.worker.report(`[${reports.join(',')}]`));
  }

  stop(): void {
    this.worker.stop();
  }
}
