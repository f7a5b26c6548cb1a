/** `run_` and 24 hex digits is the only shape of id that PHP will cancel. */
const ID_LENGTH = 'run_'.length + 24;

export function newRunId(prefix: string = 'run_'): string {
  // Node makes UUIDs from a cached pool, and their last group is wholly random.
  const random = crypto.randomUUID().slice(-12) + crypto.randomUUID().slice(-12);
  return (prefix + random).slice(0, ID_LENGTH);
}
