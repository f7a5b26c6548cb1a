import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../describe.js';
import * as check from '../internal/arguments.js';
import * as wiring from '../internal/wiring.js';
import type { RunBudget, RunLedger } from '../budget.js';
import { engineOf } from '../internal/engine-of.js';
import type { Request } from '../internal/engine.js';
import { isInsideLock } from '../internal/held-locks.js';
import type { AnswerTo, TasksOperation } from '../internal/protocol.js';
import { HarnessError } from '../errors.js';
import { isDurable, type Durability, type SessionStore } from '../session-store.js';
import { StoredAgentTask, type AgentTask, type AgentTaskSource } from './agent-task.js';
import {
  DEFAULT_LEASE_SECONDS,
  isTaskState,
  isTerminalState,
  type AgentTaskRecord,
  type TaskOutcome,
  type TaskState,
} from './record.js';
import { claimWhenReady } from './waiting.js';

/** The time in epoch seconds. */
export type Clock = () => number;

export interface StoreTaskSourceOptions {
  /** Replaces the system clock. Read once for each operation, inside the lock where there is one. */
  now?: Clock;
}

export interface ClaimOptions {
  /** How long to wait for a task when there is none. Default 0; `Infinity` is allowed. */
  waitSeconds?: number;
  /** Ends the wait, rejecting with the signal's reason. */
  signal?: AbortSignal;
}

/** Keeps a store whose lock fails without waiting from being asked in a tight loop. */
const RETRY_PAUSE_MS = 20;

/** A task list under one key of a durable store. Tasks are claimed in the order that they were added. */
export class StoreTaskSource implements AgentTaskSource {
  readonly #store: SessionStore;
  readonly #key: string;
  readonly #clock: Clock | null;

  constructor(store: SessionStore, key: string, options: StoreTaskSourceOptions = {}) {
    wiring.part('store', store);
    wiring.settings('options', options);
    if (!isDurable(store.durability())) throw HarnessError.volatileTaskSource();
    this.#store = store;
    this.#key = check.text('key', key);
    this.#clock = options.now ?? null;
    if (this.#clock !== null) check.callable('now', this.#clock);
  }

  durability(): Durability {
    return this.#store.durability();
  }

  /** Appends a task. Without an `id` it gets the next free `t-<n>`. */
  async add(instruction: string, id?: string): Promise<StoredAgentTask> {
    if (id !== undefined && id !== null) identifier('task id', id);
    const add = { instruction: check.text('instruction', instruction), id };
    return new StoredAgentTask(await this.#edit({ add }));
  }

  /** Appends all of the tasks or none. */
  async addMany(instructions: readonly string[]): Promise<StoredAgentTask[]> {
    const addMany = { instructions: check.list('instructions', instructions, check.text) };
    if (addMany.instructions.length === 0) return [];
    const records = await this.#edit({ addMany });
    return records.map((record) => new StoredAgentTask(record));
  }

  /**
   * Leases the first task that is `todo` or whose lease has run out. The claim is stored before this
   * returns. With `waitSeconds` it waits that long for a task before it returns null.
   */
  async claim(
    worker: string,
    leaseSeconds: number = DEFAULT_LEASE_SECONDS,
    options?: ClaimOptions,
  ): Promise<StoredAgentTask | null> {
    const claim = { worker: identifier('worker id', worker), lease: lease(leaseSeconds) };
    if (options === undefined) return toTask(await this.#editOnTime({ claim }));

    check.knownOptions('options', options, ['waitSeconds', 'signal']);
    const waitSeconds = check.number('waitSeconds', options.waitSeconds ?? 0);
    wiring.optionalPart('signal', options.signal);
    options.signal?.throwIfAborted();
    const attempt = async (): Promise<StoredAgentTask | null> =>
      (await this.pending()) > 0 ? toTask(await this.#editOnTime({ claim })) : null;
    return (
      toTask(await this.#editOnTime({ claim })) ??
      claimWhenReady(this.#store, this.#key, attempt, waitSeconds, options.signal)
    );
  }

  /** Takes a claimed task from its holder, whose release is then refused, and makes it `todo`. */
  async requeue(id: string): Promise<StoredAgentTask> {
    return new StoredAgentTask(await this.#edit({ requeue: { id: identifier('task id', id) } }));
  }

  /** Makes `todo` every task on which this worker's lease is still running, all at once, and returns them. */
  async requeueHeldBy(worker: string): Promise<StoredAgentTask[]> {
    const records = await this.#editOnTime({ requeueHeldBy: { worker: identifier('worker id', worker) } });
    return records.map((record) => new StoredAgentTask(record));
  }

  /** Removes the tasks that are done or failed, which every later change would rewrite. Returns how many there were. */
  async removeFinished(): Promise<number> {
    return this.#edit('removeFinished');
  }

  /** How many tasks are in each state. One whose lease has run out is `todo`. Takes no lock. */
  async counts(): Promise<Record<TaskState, number>> {
    return this.#read('counts');
  }

  /** The tasks as they stand now, in the order that they were added. Takes no lock. */
  async list(filter: { state?: TaskState } = {}): Promise<StoredAgentTask[]> {
    check.knownOptions('filter', filter, ['state']);
    const { state } = filter;
    if (state !== undefined && !isTaskState(state)) throw check.mustBe('state', 'todo, claimed, done or failed', state);
    const records = await this.#read({ list: { state } });
    return records.map((record) => new StoredAgentTask(record));
  }

  /** Finishes a task for good. Only the worker whose lease is still running may, and it waits that long for the list. */
  async release(task: AgentTask, worker: string, outcome: TaskOutcome): Promise<void> {
    if (!isTerminalState(outcome)) throw HarnessError.taskOutcomeInvalid('StoreTaskSource.release()', outcome);
    const release = { worker: identifier('worker id', worker), id: idOf(task), outcome };
    await this.#retryWhileLeased(release, () => this.#editOnTime({ release }));
  }

  /** Ends the lease `seconds` from now, or when the run's time does if that is sooner. Returns the new expiry. */
  async extendLease(
    task: AgentTask,
    worker: string,
    seconds: number,
    ledger: RunLedger,
    budget: RunBudget,
  ): Promise<number> {
    const asked = { worker: identifier('worker id', worker), seconds: lease(seconds), id: idOf(task) };
    wiring.part('ledger', ledger);
    wiring.part('budget', budget);
    const prepare = () => {
      const exhausted = ledger.exhaustion(budget);
      const remaining =
        exhausted === null ? check.numberOrNull('remainingSeconds()', ledger.remainingSeconds(budget)) : null;
      // JSON has no negative infinity, and would turn it into "no limit".
      return this.#timed({ extend: { ...asked, exhausted, remaining: remaining && Math.max(0, remaining) } });
    };
    return this.#retryWhileLeased(asked, () => engineOf(this.#store).editPrepared(this.#key, prepare));
  }

  /** How many tasks can be claimed now. Takes no lock and writes nothing. */
  async pending(): Promise<number> {
    return this.#read('pending');
  }

  /** The task as it stands now, `todo` if its lease has run out. Takes no lock and writes nothing. */
  async find(id: string): Promise<StoredAgentTask | null> {
    return typeof id === 'string' ? toTask(await this.#read({ find: { id } })) : null;
  }

  /**
   * A holder has done its work, and loses it if it gives up on a busy list. So `session_locked` is final only
   * once the lease is gone. That is judged by a read, which needs no lock and goes by the store's clock.
   */
  async #retryWhileLeased<T>({ id, worker }: { id: string; worker: string }, edit: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await edit();
      } catch (error) {
        // A user's store may throw the error class of another copy of this package, so only the code is compared.
        const wasBusy = codeOf(error) === 'session_locked';
        if (!wasBusy || isInsideLock(engineOf(this.#store).identity, this.#key)) throw error;
        const task = await this.#read({ find: { id } });
        if (task?.state !== 'claimed' || task.claimed_by !== worker) throw error;
      }
      await sleep(RETRY_PAUSE_MS);
    }
  }

  #read<const O extends TasksOperation>(tasks: O): Promise<AnswerTo<{ tasks: O }>> {
    return engineOf(this.#store).read(this.#key, this.#timed(tasks));
  }

  #edit<const O extends TasksOperation>(tasks: O): Promise<AnswerTo<{ tasks: O }>> {
    return engineOf(this.#store).edit(this.#key, { tasks });
  }

  /** An edit whose result depends on the time. The user's clock is read only once the lock is held. */
  #editOnTime<const O extends TasksOperation>(tasks: O): Promise<AnswerTo<{ tasks: O }>> {
    if (this.#clock === null) return this.#edit(tasks);
    return engineOf(this.#store).editPrepared(this.#key, () => this.#timed(tasks));
  }

  /** Without a clock of the user's the request has no time, so that the store uses its own. */
  #timed<const O extends TasksOperation>(tasks: O): Request<{ tasks: O }> {
    if (this.#clock === null) return { operation: { tasks } };
    const seconds = this.#clock();
    if (!Number.isFinite(seconds)) throw check.mustBe('the result of now()', 'a finite number', seconds);
    return { operation: { tasks }, now: Math.floor(seconds) * 1000 };
  }
}

function toTask(record: AgentTaskRecord | null): StoredAgentTask | null {
  return record && new StoredAgentTask(record);
}

/** Nothing is trimmed, because each port's language trims different characters. */
function identifier(what: 'task id' | 'worker id', value: unknown): string {
  if (value === '') throw HarnessError.taskIdentifierBlank(what);
  return check.text(`the ${what}`, value);
}

function lease(seconds: number): number {
  if (!Number.isInteger(seconds) || seconds < 1) throw HarnessError.taskLeaseInvalid(seconds);
  return seconds;
}

function idOf(task: AgentTask): string {
  if (typeof task?.id !== 'function') throw check.mustBe('task', 'a task, as claim() and find() return', task);
  return check.text('task.id()', task.id());
}
