import { HarnessError } from '../errors.js';
import type { Protocol } from '../internal/protocol.js';
import type { JsonObject } from '../json.js';
import type { Session } from '../session/session.js';
import { askOfTail } from '../thread/questions.js';
import { endsAt, type DerivedText } from '../thread/derived.js';
import { entryId, type Thread, type ThreadMessage, type ThreadPage } from '../thread/thread.js';
import { ModelView } from './model-view.js';
import { startAfter, viewStart } from './view-start.js';

const SUMMARY_HEADING = 'A summary of the conversation so far:';

/** What a turn expects to need of its thread. If that proves too little, more is read. */
export interface FirstRead {
  summary: DerivedText | null;
  /** How many of the newest entries to read. Null is all that follow the summary, or all. */
  last: number | null;
}

/** The newest entries of a thread, as one turn knows them. None that is stored is ever dropped. */
export class Conversation {
  readonly #session: Session;
  readonly #thread: Thread;
  #view: ModelView;
  #entries: ThreadMessage[] = [];
  #isWhole = false;
  #olderPageSize = 0;
  #summary: DerivedText | null = null;
  #keepRecent: number | null = null;
  /** The index of the first entry that the model sees. It is fixed at the run's first request, for a provider's cache. */
  #viewStart: number | undefined;

  private constructor(session: Session, protocol: Protocol) {
    this.#session = session;
    this.#thread = session.thread();
    this.#view = new ModelView(protocol);
  }

  static async read(session: Session, protocol: Protocol, firstRead: FirstRead): Promise<Conversation> {
    const conversation = new Conversation(session, protocol);
    await conversation.#readFirst(firstRead);
    return conversation;
  }

  get entries(): readonly ThreadMessage[] {
    return this.#entries;
  }

  /** Whether the thread has no entries before `entries`. */
  get isWhole(): boolean {
    return this.#isWhole;
  }

  /** Adds entries at the start. Each call reads several times as many as the last, so all of them cost little more. */
  readOlder(): Promise<void> {
    this.#olderPageSize = 4 * Math.max(this.#olderPageSize, this.#entries.length) + 32;
    return this.#extendWith({ last: this.#olderPageSize });
  }

  /** `page` must reach the thread's end. */
  async #extendWith(page: ThreadPage): Promise<void> {
    const read = await this.#thread.messages(page);
    const lastId = entryId(this.#entries.at(-1)!);
    const end = read.findLastIndex((entry) => entryId(entry) === lastId) + 1;
    if (end === 0) throw HarnessError.turnConflict(this.#session.key(), 'its thread was cleared or truncated');
    this.#entries = read.slice(0, Math.max(0, end - this.#entries.length)).concat(this.#entries);
    this.#isWhole = isWholeThread(page, read);
  }

  /** Reads whatever else the model must be shown. A prompt that is about to be stored can start a window. */
  async prepareView(keepRecent: number | null, hasPrompt: boolean): Promise<void> {
    this.#keepRecent = keepRecent;
    const through = this.#summary?.through ?? null;
    while (!this.#isWhole) {
      if (through !== null && startAfter(this.#entries, through) !== undefined) return;
      if (keepRecent === null) {
        // The model needs all that follows the summary, and also the start of a step that the summary ends inside.
        const hasReadSummaryEnd = through !== null && this.#entries[0]!.position <= through;
        await (hasReadSummaryEnd ? this.readOlder() : this.#extendWith(pageFrom(this.#summary)));
      } else {
        const hasStart = hasPrompt || viewStart(this.#entries, null, keepRecent) !== undefined;
        if (hasStart && this.#entries.length >= keepRecent) return;
        await this.readOlder();
      }
    }
  }

  /** Every entry of the thread. */
  async recall(): Promise<ThreadMessage[]> {
    return this.#isWhole ? this.#entries : this.#thread.messages();
  }

  add(entries: ThreadMessage[] | null): ThreadMessage[] | null {
    for (const entry of entries ?? []) this.#entries.push(entry);
    return entries;
  }

  /** For entries that were added ahead of their write, which was then refused. The model may have been shown them. */
  removeLast(count: number): void {
    this.#entries.length -= count;
    this.#view = new ModelView(this.#view.protocol);
    if (this.#viewStart !== undefined && this.#viewStart >= this.#entries.length) this.#viewStart = undefined;
  }

  /** What others have added after the entry with this id, or null if that entry has gone. */
  async readAfter(id: string): Promise<ThreadMessage[] | null> {
    const { added } = await askOfTail(this.#thread, ({ entries, isWhole }) => {
      const index = (entries as ThreadMessage[]).findLastIndex((entry) => entryId(entry) === id);
      if (index < 0 && !isWhole) return null;
      return { added: index >= 0 || id === '' ? (entries.slice(index + 1) as ThreadMessage[]) : null };
    });
    return this.add(added);
  }

  forModel(): JsonObject[] {
    const summary = this.#summary;
    this.#viewStart ??= viewStart(this.#entries, summary?.through ?? null, this.#keepRecent) ?? 0;
    const messages = this.#view.of(this.#viewStart === 0 ? this.#entries : this.#entries.slice(this.#viewStart));
    // Some providers take no system message among the others, and some need a user's to come first.
    if (summary !== null) messages.unshift({ type: 'user', content: `${SUMMARY_HEADING}\n\n${summary.text}` });
    return messages;
  }

  async #readFirst({ summary, last }: FirstRead): Promise<void> {
    const isCounted = last !== null;
    const page = isCounted ? { last } : pageFrom(summary);
    const [entries, summaryEnd] = await Promise.all([
      this.#thread.messages(page),
      summary !== null && isCounted ? this.#thread.entryAt(summary.through) : undefined,
    ]);
    if (summary !== null && !endsAt(summary, isCounted ? summaryEnd : entries[0])) {
      return this.#readFirst({ summary: null, last });
    }
    this.#summary = summary;
    this.#entries = entries;
    this.#isWhole = isWholeThread(page, entries);
  }
}

/** Starts with the summary's last entry, which shows whether the summary is of this thread. */
function pageFrom(summary: DerivedText | null): ThreadPage {
  return summary === null ? {} : { after: summary.through - 1 };
}

function isWholeThread({ after = 0, last = Infinity }: ThreadPage, read: readonly ThreadMessage[]): boolean {
  return after === 0 && read.length < last;
}
