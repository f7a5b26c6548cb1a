import { test } from 'vitest';

/** `test` if the prerequisite is met. If not, its tests are skipped with the remedy, and in CI they fail. */
export function testNeeding(isMet, name, remedy) {
  if (isMet) return test;
  const reason = `needs ${name}: ${remedy}`;
  return (title) =>
    test(title, ({ skip }) => {
      if (process.env.CI) throw new Error(`This test ${reason}`);
      process.stderr.write(`Skipped "${title}", which ${reason}\n`);
      skip(reason);
    });
}

export const isRoot = process.getuid?.() === 0;
