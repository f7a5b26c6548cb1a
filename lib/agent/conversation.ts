import type { Protocol } from '../internal/protocol.js';
import type { JsonObject } from '../json.js';
import { askOfTail } from '../thread/decisions.js';
import { entryId, type Thread, type ThreadMessage } from '../thread/thread.js';
import { ModelView } from './model-view.js';

/** A thread as one turn knows it. It is read once, and only ever grows. */
export class Conversation {
  readonly #thread: Thread;
  readonly #view: ModelView;

  private constructor(
    thread: Thread,
    readonly entries: ThreadMessage[],
    protocol: Protocol,
  ) {
    this.#thread = thread;
    this.#view = new ModelView(protocol);
  }

  static async read(thread: Thread, protocol: Protocol): Promise<Conversation> {
    return new Conversation(thread, await thread.messages(), protocol);
  }

  /** Null if the thread's last entry is not `ifLast`. */
  async append(ifLast: string, rows: JsonObject[], runId: string, marked: boolean): Promise<ThreadMessage[] | null> {
    return this.#add(await this.#thread.recordIf(ifLast, rows, runId, { marked }));
  }

  /** What others have added after the entry with this id, or null if that entry has gone. */
  async readAfter(id: string): Promise<ThreadMessage[] | null> {
    const { added } = await askOfTail(this.#thread, ({ entries, isWhole }) => {
      const index = (entries as ThreadMessage[]).findLastIndex((entry) => entryId(entry) === id);
      if (index < 0 && !isWhole) return null;
      return { added: index >= 0 || id === '' ? (entries.slice(index + 1) as ThreadMessage[]) : null };
    });
    return this.#add(added);
  }

  forModel(): JsonObject[] {
    return this.#view.of(this.entries);
  }

  #add(entries: ThreadMessage[] | null): ThreadMessage[] | null {
    for (const entry of entries ?? []) this.entries.push(entry);
    return entries;
  }
}
