// The deltas of one model call, on their way to a reader that may be slower than the model.

export type DeltaKind = 'text' | 'thinking';

/** Past this, deltas are dropped. The model's response has all of its text, so what is missing follows from that. */
const MAX_HELD_LENGTH = 4 << 20;

export class Deltas {
  readonly #write: (kind: DeltaKind, delta: string) => void;
  /** How much of each kind has been written or is held. */
  readonly #lengths = { thinking: 0, text: 0 };
  #held = { thinking: '', text: '' };
  #hasDropped = false;
  /** While this is set, only `finish` writes anything. */
  isPaused = false;

  constructor(write: (kind: DeltaKind, delta: string) => void) {
    this.#write = write;
  }

  /** While the reader is behind, deltas are joined, so that they cost no more memory than their text. */
  add(kind: DeltaKind, delta: string, isReaderBehind: boolean): void {
    this.#hasDropped ||= this.#held.thinking.length + this.#held.text.length > MAX_HELD_LENGTH;
    if (this.#hasDropped) return;
    this.#lengths[kind] += delta.length;
    this.#held[kind] += delta;
    if (!isReaderBehind) this.flush();
  }

  flush(): void {
    if (this.isPaused) return;
    const { thinking, text } = this.#held;
    this.#held = { thinking: '', text: '' };
    if (thinking !== '') this.#write('thinking', thinking);
    if (text !== '') this.#write('text', text);
  }

  /** Writes whatever of the whole response has not come as a delta. */
  finish(whole: Record<DeltaKind, string>): void {
    this.#held.thinking += whole.thinking.slice(this.#lengths.thinking);
    this.#held.text += whole.text.slice(this.#lengths.text);
    this.isPaused = false;
    this.flush();
  }
}
