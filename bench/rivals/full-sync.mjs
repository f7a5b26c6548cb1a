import assert from 'node:assert/strict';

export const FULL_SYNC = 'WAL, sync FULL';

/** Gives a rival our guarantee. Call it after the rival has set the database up, since that may lower it. */
export function requireFullSync(database, { check }) {
  database.pragma('synchronous = FULL');
  const setting = (name) => database.pragma(name, { simple: true });
  check(() => assert.deepEqual([setting('journal_mode'), setting('synchronous')], ['wal', 2]));
}
