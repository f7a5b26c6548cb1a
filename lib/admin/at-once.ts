// Works through many sessions, a few at a time.

/** Enough for a database's writes to share their commits, and few enough to leave it to the application. */
const SESSIONS_AT_ONCE = 8;

/** Starts no more after a failure, and throws it once the work in flight has ended. @internal */
export async function forEachAtOnce<T>(items: T[], work: (item: T) => Promise<unknown>): Promise<void> {
  const failures: unknown[] = [];
  const queue = items.values();
  const workThrough = async (): Promise<void> => {
    for (const item of queue) {
      if (failures.length > 0) return;
      await work(item).catch((error: unknown) => failures.push(error));
    }
  };
  await Promise.all(Array.from({ length: SESSIONS_AT_ONCE }, workThrough));
  if (failures.length > 0) throw failures[0];
}
