import type { Backing } from '../stores/backing.js';

/** Few enough that a batch of sessions keeps several threads busy. */
const READS_PER_CALL = 64;

type Gathering = { reads: [key: string, operation: string][]; answers: Promise<unknown[]> };

/** Sends the reads of one tick to a file store together, since waking a thread costs more than a read. */
export class GatheredReads {
  #open: Gathering | undefined;

  constructor(private readonly backing: Backing) {}

  /** Null if the read failed. */
  async read<T>(key: string, operation: object): Promise<[T] | null> {
    if (this.#open === undefined || this.#open.reads.length === READS_PER_CALL) {
      const reads: Gathering['reads'] = [];
      this.#open = { reads, answers: Promise.resolve().then(() => this.#send(reads)) };
    }
    const index = this.#open.reads.push([key, JSON.stringify(operation)]) - 1;
    return (await this.#open.answers)[index] as [T] | null;
  }

  #send(reads: Gathering['reads']): Promise<unknown[]> {
    this.#open = undefined;
    return this.backing.survey({ read: { reads } });
  }
}
