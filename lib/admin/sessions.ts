// What the harness and the command say about each session of a store.
import { engineOf } from '../internal/engine-of.js';
import { isAmbiguous, parseKey, sessionKey, typeDigest } from '../internal/keys.js';
import type { Address, Participant, SessionSelection } from '../internal/protocol.js';
import type { SessionStore } from '../session-store.js';
import { addressIn } from '../session/address.js';
import { failureOf, statusOf, type SessionStatus, type Latest } from '../session/status.js';
import { catchUpIn } from '../thread/deferred-writes.js';
import { findSessions, type Batch, type Search } from './find-sessions.js';
import { problemOf } from './listing.js';
import { RawStore } from './raw-store.js';
import type { SessionReader, Slots } from './session-reader.js';

/** @internal */
export interface Summary {
  key: string;
  /** Null if nothing says whose session it is. */
  address: Address | null;
  status: SessionStatus | 'damaged';
  /** Epoch milliseconds. */
  lastActivity: number | null;
  /** The store's time less `lastActivity`. */
  idleSeconds: number | null;
  /** Why its last run failed. */
  failure?: string;
  /** Why it is damaged. */
  problem?: string;
  reader: SessionReader;
}

/** @internal */
export interface Query extends Omit<Search, 'selection'> {
  statuses?: readonly Summary['status'][];
  /** By default, the narrowest that has every session with one of those statuses. */
  selection?: SessionSelection;
  /** The participant types that a key's digest may stand for. */
  types?: readonly string[];
}

/** @internal */
export function slotsOf(durable: SessionStore, ephemeral: SessionStore): Slots {
  const raw = new RawStore(durable);
  const isOneStore = engineOf(durable).identity === engineOf(ephemeral).identity;
  return { durable: raw, ephemeral: isOneStore ? raw : new RawStore(ephemeral) };
}

/** The sessions that match, in the order of their positions. @internal */
export async function* summariseSessions(slots: Slots, query: Query): AsyncGenerator<Summary[]> {
  const { statuses, participant, idleSeconds } = query;
  const known = [...(query.types ?? []), ...(participant ? [participant.type] : [])];
  const types = new Map(known.map((type) => [typeDigest(type), type]));
  const matches = (summary: Summary): boolean =>
    (statuses === undefined || statuses.includes(summary.status)) &&
    (participant === undefined || isOf(participant, summary.address)) &&
    (idleSeconds === undefined || (summary.idleSeconds !== null && summary.idleSeconds >= idleSeconds));

  await catchUpIn(slots.durable.store);
  for await (const batch of findSessions(slots, { ...query, selection: query.selection ?? selectionFor(statuses) })) {
    const summaries = await Promise.all(batch.readers.map((reader) => summarise(reader, batch, types)));
    yield summaries.filter(matches);
  }
}

/** The summary of a session that has turned out to be damaged. @internal */
export function asDamaged(summary: Summary, error: unknown): Summary {
  return { ...summary, status: 'damaged', problem: problemOf(error) };
}

/** @internal */
export function selectionFor(statuses: Query['statuses']): SessionSelection {
  if (statuses === undefined || statuses.includes('idle') || statuses.includes('damaged')) return 'all';
  const isOfThread = statuses.every((status) => status === 'waiting' || status === 'answered');
  return isOfThread ? 'unfinishedThreads' : 'unfinishedThreadsOrRuns';
}

function isOf({ type, id }: Participant, address: Address | null): boolean {
  return address?.type === type && address.id === id;
}

async function summarise(reader: SessionReader, batch: Batch, types: Map<string, string>): Promise<Summary> {
  const { key, modifiedAt, owner } = reader.found;
  const summary: Summary = { key, address: owner ?? null, status: 'idle', ...age(modifiedAt, batch), reader };
  try {
    summary.address = await addressOf(reader, batch, types);
    const latest = await reader.readLatest();
    Object.assign(summary, age(lastActivityOf(modifiedAt, latest), batch));
    summary.status = await statusOf(latest, reader);
    if (summary.status === 'failed') summary.failure = await failureOf(latest, reader);
    return summary;
  } catch (error) {
    return asDamaged(summary, error);
  }
}

function lastActivityOf(modifiedAt: number | null, { last, run }: Latest): number | null {
  const stamps = [last?.recorded_at, run?.finished_at ?? run?.started_at];
  return Math.max(modifiedAt ?? 0, ...stamps.map((stamp) => Date.parse(String(stamp)) || 0)) || null;
}

function age(lastActivity: number | null, { now }: Batch): Pick<Summary, 'lastActivity' | 'idleSeconds'> {
  return { lastActivity, idleSeconds: lastActivity === null ? null : Math.max(0, now - lastActivity) / 1000 };
}

async function addressOf(reader: SessionReader, batch: Batch, types: Map<string, string>): Promise<Address | null> {
  const { key, owner } = reader.found;
  const stored = owner ?? addressIn(await reader.payload('address'));
  if (stored !== null) return stored;

  const indexed = (await batch.indexed()).get(key);
  // Without an agent, only a reference's sessions are indexed.
  if (indexed) return indexed.agent === undefined && indexed.type !== null ? { ...indexed, reference: true } : indexed;

  const parsed = parseKey(key);
  const type = parsed && types.get(parsed.typeDigest);
  if (parsed === null || typeof type !== 'string' || isAmbiguous(parsed.id, parsed.scope)) return null;
  const address = { type, id: parsed.id, scope: parsed.scope };
  return sessionKey(address) === key ? address : null;
}
