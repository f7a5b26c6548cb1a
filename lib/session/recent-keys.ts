const REMEMBERED_MS = 60_000;
const MOST_REMEMBERED = 20_000;

/** A set that forgets each key after a minute, and sooner if it grows large. */
export class RecentKeys {
  /** Oldest first. */
  readonly #until = new Map<string, number>();

  has(key: string): boolean {
    return (this.#until.get(key) ?? 0) > performance.now();
  }

  add(key: string): void {
    const now = performance.now();
    this.#until.delete(key);
    for (const [oldest, until] of this.#until) {
      if (until > now && this.#until.size < MOST_REMEMBERED) break;
      this.#until.delete(oldest);
    }
    this.#until.set(key, now + REMEMBERED_MS);
  }

  delete(key: string): void {
    this.#until.delete(key);
  }
}
