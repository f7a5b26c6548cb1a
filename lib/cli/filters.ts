// The options that choose among a store's sessions.
import type { Participant } from '../internal/protocol.js';
import { UsageError, type Flags, type Options } from './verb.js';

export const PARTICIPANT_OPTIONS: Options = { type: { type: 'string', multiple: true }, id: { type: 'string' } };

export const PARTICIPANT_HELP = `  --type TYPE --id ID   only this participant's
  --type TYPE           without --id: a type that may own sessions with no stored address; may be repeated`;

const SECONDS_IN = { s: 1, m: 60, h: 3600, d: 86_400 };

export function participantFilter(flags: Flags): { participant?: Participant; types: string[] } {
  const [types = [], id] = [flags.list('type'), flags.text('id')];
  if (id === undefined) return { types };
  if (types.length !== 1) throw new UsageError('--id needs one --type');
  return { participant: { type: types[0]!, id }, types };
}

/** The unit is required, so that nobody prunes by seconds who meant days. */
export function idleSecondsIn(flags: Flags): number | undefined {
  const given = flags.text('idle');
  if (given === undefined) return undefined;
  const [, count, unit] = /^(\d{1,9})([smhd])$/.exec(given) ?? [];
  if (unit === undefined) throw new UsageError('--idle takes a number and a unit: 90s, 15m, 12h or 30d');
  return Number(count) * SECONDS_IN[unit as keyof typeof SECONDS_IN];
}
