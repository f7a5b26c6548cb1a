// A store as the operator's tools use it: by key and rule, with no session in between.
import { engineOf } from '../internal/engine-of.js';
import type { Engine } from '../internal/engine.js';
import { NativeEngine } from '../internal/native-engine.js';
import { pagesOf, unwrap } from '../internal/outcome.js';
import type { AnswerTo, Entry, Operation, Address, SessionPage, SessionPageRequest } from '../internal/protocol.js';
import { stringify, type JsonObject } from '../json.js';
import type { SessionStore } from '../session-store.js';
import type { OnProgress } from './progress.js';

/** Few enough that a batch of sessions keeps several threads busy. */
const GLANCES_PER_CALL = 64;

interface Glances {
  reads: [key: string, operation: string][];
  /** Each in a list of one, or null where the read failed. */
  answers: Promise<([unknown] | null)[]>;
}

export class RawStore {
  readonly engine: Engine;
  /** Absent where values must pass through the store's own `get` and `put`, and so through JavaScript's numbers. */
  readonly #native: NativeEngine | undefined;
  #unsent: Glances | undefined;

  constructor(readonly store: SessionStore) {
    this.engine = engineOf(store);
    this.#native = this.engine instanceof NativeEngine ? this.engine : undefined;
  }

  entries(onProgress?: OnProgress): Promise<Entry[]> {
    onProgress?.({ stage: 'listing', done: 0, total: null });
    return this.engine.list();
  }

  /** A subclass's `get` may change what is stored, as by decrypting it, and a page would pass it by. */
  get hasSessionPages(): boolean {
    return this.#native?.capabilities.threadForm === 'rows';
  }

  sessionPage(request: SessionPageRequest): Promise<SessionPage> {
    return this.#native!.sessionPage(request);
  }

  /** Runs an operation that writes nothing. */
  async read<const O extends Operation>(key: string, operation: O, owner?: Address): Promise<AnswerTo<O>> {
    if (this.#native) return unwrap(await this.#native.runUnparsed({ key, address: owner }, operation), key);
    return (await this.#readThroughMethods(key, operation, owner)) as AnswerTo<O>;
  }

  /** The answer as the store's own text, in which a 64-bit integer is still exact. */
  async readText(key: string, operation: Operation, owner?: Address): Promise<string> {
    if (!this.#native) return stringify(await this.#readThroughMethods(key, operation, owner));
    const outcome = await this.#native.runUnparsed({ key, address: owner }, operation);
    if (typeof outcome === 'string') return outcome;
    return `[${Array.from(pagesOf(outcome, key), (page) => page.slice(1, -1)).join(',')}]`;
  }

  /**
   * A read with a short answer. On files, waking a thread costs more than a read, so those of one tick go
   * together, which takes a third off a list of sessions. One that fails there is made again alone, which says why.
   */
  async glance<const O extends Operation>(key: string, operation: O, owner?: Address): Promise<AnswerTo<O>> {
    if (!this.#native?.capabilities.isDirectory) return this.read(key, operation, owner);
    const { reads, answers } = this.#glancesWithRoom(this.#native);
    const index = reads.push([key, JSON.stringify(operation)]) - 1;
    const answer = (await answers)[index];
    return answer ? (answer[0] as AnswerTo<O>) : this.read(key, operation, owner);
  }

  /** `payload` is JSON text. */
  putText(key: string, payload: string, ttlSeconds: number | null): Promise<void> {
    if (this.#native) return this.#native.put(key, payload, ttlSeconds);
    return this.store.put(key, JSON.parse(payload) as JsonObject, ttlSeconds);
  }

  /** Replaces a thread with `entries`, which are JSON text. */
  async importText(key: string, entries: string, owner: Address | undefined): Promise<void> {
    const thread = { key, address: owner };
    if (this.#native) return this.#native.importThreadText(thread, entries);
    await this.engine.editThread(thread, { import: { entries: JSON.parse(entries) as JsonObject[] } });
  }

  /** Removes these keys, and the thread rows at the address. The caller holds the keys' locks. */
  async remove(keys: string[], address: Address | null, lastPosition?: number): Promise<void> {
    // A purge on files reads the whole directory for drafts, which is too much to do for each of many sessions.
    if (address !== null && !this.#native?.capabilities.isDirectory)
      return this.engine.purge(keys, address, lastPosition);
    for (const key of keys) await this.store.forget(key);
  }

  /** Whatever writes or takes a lock goes inside this, so that the command can do it as the store's own user. */
  writing<T>(work: () => Promise<T>): Promise<T> {
    return work();
  }

  async #readThroughMethods(key: string, operation: Operation, address: Address | undefined): Promise<unknown> {
    if ('thread' in operation) {
      const { thread } = operation;
      if (thread === 'count') return this.engine.countThread({ key, address });
      if (typeof thread === 'object' && 'messages' in thread) {
        return this.engine.readThread({ key, address }, thread.messages);
      }
    }
    // A store's `get` gives null for a damaged payload, as it does for an absent one.
    if ('session' in operation && operation.session === 'check') await this.engine.getChecked(key);
    return this.engine.read(key, { operation });
  }

  #glancesWithRoom(native: NativeEngine): Glances {
    if (this.#unsent && this.#unsent.reads.length < GLANCES_PER_CALL) return this.#unsent;
    const reads: Glances['reads'] = [];
    const send = (): Glances['answers'] => {
      this.#unsent = undefined;
      return native.readTogether(reads);
    };
    this.#unsent = { reads, answers: Promise.resolve().then(send) };
    return this.#unsent;
  }
}
