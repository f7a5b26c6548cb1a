import { createHash } from 'node:crypto';

/** Repeatable choices from a seed. */
export function seeded(seed) {
  let draws = 0;
  const fraction = () => createHash('sha256').update(`${seed}:${draws++}`).digest().readUInt32BE() / 2 ** 32;
  const below = (bound) => Math.floor(fraction() * bound);
  return { fraction, below, pick: (choices) => choices[below(choices.length)] };
}
