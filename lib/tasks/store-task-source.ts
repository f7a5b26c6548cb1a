import * as check from '../arguments.js';
import type { RunBudget, RunLedger } from '../budget.js';
import { edit, editAsking, read, type Request } from '../driver.js';
import { HarnessError } from '../errors.js';
import { isDurable, type Durability, type SessionStore } from '../stores/session-store.js';
import { StoredAgentTask, type AgentTask, type AgentTaskSource } from './agent-task.js';
import { DEFAULT_LEASE_SECONDS, isTerminalState, type AgentTaskRecord, type TaskOutcome } from './record.js';

/** The time in epoch seconds. */
export type Clock = () => number;

export interface StoreTaskSourceOptions {
  /** Replaces the system clock. Read once for each operation, inside the lock where there is one. */
  now?: Clock;
}

/** A task list under one key of a durable store. Tasks are claimed in the order that they were added. */
export class StoreTaskSource implements AgentTaskSource {
  readonly #store: SessionStore;
  readonly #key: string;
  readonly #clock: Clock | null;

  constructor(store: SessionStore, key: string, options: StoreTaskSourceOptions = {}) {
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
    return new StoredAgentTask(await edit(this.#store, this.#key, { tasks: { add } }));
  }

  /** Appends all of the tasks or none. */
  async addMany(instructions: readonly string[]): Promise<StoredAgentTask[]> {
    const addMany = { instructions: check.list('instructions', instructions, check.text) };
    if (addMany.instructions.length === 0) return [];
    const records = await edit<AgentTaskRecord[]>(this.#store, this.#key, { tasks: { addMany } });
    return records.map((record) => new StoredAgentTask(record));
  }

  /** Leases the first task that is `todo` or whose lease has run out. The claim is stored before this returns. */
  async claim(worker: string, leaseSeconds: number = DEFAULT_LEASE_SECONDS): Promise<StoredAgentTask | null> {
    return toTask(
      await this.#editOnTime({ claim: { worker: identifier('worker id', worker), lease: lease(leaseSeconds) } }),
    );
  }

  /** Finishes a task for good. Only the worker whose lease is still running may. */
  async release(task: AgentTask, worker: string, outcome: TaskOutcome): Promise<void> {
    if (!isTerminalState(outcome)) throw HarnessError.taskOutcomeInvalid('StoreTaskSource.release()', outcome);
    await this.#editOnTime({ release: { worker: identifier('worker id', worker), id: idOf(task), outcome } });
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
    return editAsking(this.#store, this.#key, () => {
      const exhausted = ledger.exhaustion(budget);
      const remaining =
        exhausted === null ? check.numberOrNull('remainingSeconds()', ledger.remainingSeconds(budget)) : null;
      // JSON has no negative infinity, and would turn it into "no limit".
      return this.#timed({ extend: { ...asked, exhausted, remaining: remaining && Math.max(0, remaining) } });
    });
  }

  /** How many tasks can be claimed now. Takes no lock and writes nothing. */
  async pending(): Promise<number> {
    return read(this.#store, this.#key, this.#timed('pending'));
  }

  /** The task as it stands now, `todo` if its lease has run out. Takes no lock and writes nothing. */
  async find(id: string): Promise<StoredAgentTask | null> {
    return typeof id === 'string' ? toTask(await read(this.#store, this.#key, this.#timed({ find: { id } }))) : null;
  }

  #editOnTime<T>(tasks: object): Promise<T> {
    return this.#clock === null
      ? edit(this.#store, this.#key, { tasks })
      : editAsking(this.#store, this.#key, () => this.#timed(tasks));
  }

  #timed(tasks: string | object): Request {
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
