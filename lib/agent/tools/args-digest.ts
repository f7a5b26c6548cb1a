// A fingerprint of a call's arguments, which an event can carry in their place.
import { createHash } from 'node:crypto';
import { shown } from '../../describe.js';

/** Deeper than any value that a store accepts, and well within the call stack. A cycle ends here too. */
const DEEPEST = 1000;

/** JSON as RFC 8785 writes it: no spaces, and keys in the order of their UTF-16 code units. */
export function canonicalJson(value: unknown): string {
  return write(value, 0);
}

/** `sha256:` and the hash of the canonical JSON, in hex. Every port gives the same one. */
export function argsDigest(args: unknown): string {
  return `sha256:${createHash('sha256')
    .update(canonicalJson(args ?? {}))
    .digest('hex')}`;
}

function write(value: unknown, depth: number): string {
  if (value === null || typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value)) {
    return JSON.stringify(value);
  }
  if (typeof value !== 'object') throw new TypeError(`Canonical JSON cannot hold ${shown(value)}.`);
  if (depth >= DEEPEST) throw new TypeError(`Canonical JSON cannot hold a cycle, or nest past ${DEEPEST} levels.`);

  if (Array.isArray(value)) return `[${Array.from(value, (item) => write(item, depth + 1)).join(',')}]`;
  const members = Object.entries(value)
    .filter(([, member]) => member !== undefined)
    .toSorted(([one], [other]) => (one < other ? -1 : 1))
    .map(([key, member]) => `${JSON.stringify(key)}:${write(member, depth + 1)}`);
  return `{${members.join(',')}}`;
}
