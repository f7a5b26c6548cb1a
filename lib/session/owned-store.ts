// The durable store as one session sees it. Its thread and its task list are given this in place of the store,
// so that each of their calls passes through the session's `Ownership` without their knowing of it.
import { engineOf, OWN_ENGINE } from '../internal/engine-of.js';
import type { Capabilities, Engine, Request, ThreadLocation } from '../internal/engine.js';
import type { NativeQueues } from '../internal/native-queues.js';
import type {
  Address,
  AnswerTo,
  Entry,
  IndexAnswer,
  IndexRequest,
  Leftover,
  Operation,
  Page,
  Participant,
  ThreadAnswer,
  ThreadEntry,
  ThreadOperation,
} from '../internal/protocol.js';
import { stringify, type JsonObject } from '../json.js';
import type { Durability, SessionStore } from '../session-store.js';
import type { Access, Ownership } from './ownership.js';

export class OwnedStore implements SessionStore {
  readonly [OWN_ENGINE]: Engine;
  readonly #store: SessionStore;
  readonly #ownership: Ownership;

  constructor(store: SessionStore, ownership: Ownership) {
    this[OWN_ENGINE] = new OwnedEngine(store, ownership);
    this.#store = store;
    this.#ownership = ownership;
  }

  durability(): Durability {
    return this.#store.durability();
  }

  get(key: string): Promise<JsonObject | null> {
    return this.#ownership.run('reads', () => this.#store.get(key));
  }

  put(key: string, payload: JsonObject, ttlSeconds?: number | null): Promise<void> {
    return this.#ownership.run('creates', () => this.#store.put(key, payload, ttlSeconds));
  }

  forget(key: string): Promise<void> {
    return this.#ownership.run('uses', () => this.#store.forget(key));
  }

  withLock<T>(key: string, callback: () => T | Promise<T>, ttlSeconds?: number, waitSeconds?: number): Promise<T> {
    return this.#ownership.run('uses', () => this.#store.withLock(key, callback, ttlSeconds, waitSeconds));
  }
}

/** A worker goes on polling the task list of a participant who has been erased, and must not bring the address back. */
function accessOf(operation: Operation): Access {
  if ('tasks' in operation) {
    const { tasks } = operation;
    return typeof tasks === 'object' && ('add' in tasks || 'addMany' in tasks) ? 'creates' : 'uses';
  }
  if ('thread' in operation) return operation.thread === 'clear' ? 'uses' : 'creates';
  if ('session' in operation && typeof operation.session === 'object' && 'forgetCapability' in operation.session) {
    return 'uses';
  }
  return 'creates';
}

class OwnedEngine implements Engine {
  constructor(
    private readonly store: SessionStore,
    private readonly ownership: Ownership,
  ) {}

  get identity(): unknown {
    return engineOf(this.store).identity;
  }

  get capabilities(): Capabilities {
    return engineOf(this.store).capabilities;
  }

  read<const O extends Operation>(key: string, request: Request<O>): Promise<AnswerTo<O>> {
    return this.#run('reads', (engine) => engine.read(key, request));
  }

  edit<const O extends Operation>(key: string, operation: O, ttlSeconds?: number | null): Promise<AnswerTo<O>> {
    const asCalled = this.#asCalled(operation);
    return this.#run(accessOf(operation), (engine) => engine.edit(key, asCalled, ttlSeconds));
  }

  /** Only a task that exists already has a lease to prepare. */
  editPrepared<const O extends Operation>(key: string, prepare: () => Request<O>): Promise<AnswerTo<O>> {
    return this.#run('uses', (engine) => engine.editPrepared(key, prepare));
  }

  getChecked(key: string): Promise<JsonObject | null> {
    return this.#run('reads', (engine) => engine.getChecked(key));
  }

  readThread(thread: ThreadLocation, page: Page): Promise<ThreadEntry[]> {
    return this.#run('reads', (engine) => engine.readThread(thread, page));
  }

  countThread(thread: ThreadLocation): Promise<number> {
    return this.#run('reads', (engine) => engine.countThread(thread));
  }

  hasThread(thread: ThreadLocation): Promise<boolean> {
    return this.#run('reads', (engine) => engine.hasThread(thread));
  }

  editThread<const O extends ThreadOperation>(thread: ThreadLocation, operation: O): Promise<ThreadAnswer<O>> {
    const asCalled = this.#asCalled(operation);
    return this.#run(accessOf({ thread: operation }), (engine) => engine.editThread(thread, asCalled));
  }

  // The rest show nothing of the session's contents.

  list(participant?: Participant): Promise<Entry[]> {
    return engineOf(this.store).list(participant);
  }

  isLocked(key: string): Promise<boolean> {
    return engineOf(this.store).isLocked(key);
  }

  leftovers(remove: boolean): Promise<Leftover[]> {
    return engineOf(this.store).leftovers(remove);
  }

  purge(keys: string[], address: Address): Promise<void> {
    return engineOf(this.store).purge(keys, address);
  }

  indexTables<const R extends IndexRequest>(request: R): Promise<IndexAnswer<R>> {
    return engineOf(this.store).indexTables(request);
  }

  scrub(): Promise<void> {
    return engineOf(this.store).scrub();
  }

  queues(): NativeQueues | null {
    return engineOf(this.store).queues();
  }

  nextChange(key: string, seen: string | null): Promise<string | null> {
    return engineOf(this.store).nextChange(key, seen);
  }

  #run<T>(access: Access, work: (engine: Engine) => Promise<T>): Promise<T> {
    return this.ownership.run(access, () => work(engineOf(this.store)));
  }

  /** What is stored is the value at the time of the call, so an edit that has to wait keeps a copy. */
  #asCalled<O>(operation: O): O {
    return this.ownership.mayWait ? (JSON.parse(stringify(operation)) as O) : operation;
  }
}
