// `harness.sessions` and `harness.pendingApprovals`: their options, their cursors and their pages.
import { HarnessError } from '../errors.js';
import * as check from '../internal/arguments.js';
import { isAmbiguous, isWithinScope, parseKey } from '../internal/keys.js';
import type { Address, Participant as StoredParticipant, SessionPosition } from '../internal/protocol.js';
import * as wiring from '../internal/wiring.js';
import { isJsonObject, type JsonObject } from '../json.js';
import { checkParticipant, type Participant } from '../session/participant.js';
import type { Session } from '../session/session.js';
import { STATUSES, type SessionStatus } from '../session/status.js';
import { toApproval, type PendingApproval } from '../thread/approvals.js';
import { isAnyCancelled } from '../thread/cancels.js';
import type { Slots } from './session-reader.js';
import { summariseSessions, type Query, type Summary } from './sessions.js';

export interface PageOptions {
  /** Only this participant's, with every agent. */
  participant?: Participant;
  /** The most that a page holds: 1 to 1,000, and 100 by default. */
  limit?: number;
  /** The `cursor` of the page before. */
  cursor?: string | null;
  /** The application's participant types. They identify sessions that have stored only a digest of theirs. */
  types?: readonly string[];
}

export interface SessionsOptions extends PageOptions {
  /** Only sessions with this status, or with one of these. */
  status?: ListedSession['status'] | readonly ListedSession['status'][];
  /** Only sessions whose last activity was at least this long ago. */
  idleSeconds?: number;
}

export interface ListedSession {
  key: string;
  /** Null if the store does not say whose session it is. The id is always a string. */
  participant: Participant | null;
  scope: string | null;
  /** Null for the unnamed agent. */
  agent: string | null;
  status: SessionStatus | 'damaged';
  /** Why its last run failed, or why it is damaged. */
  reason: string | null;
  /** Null if nothing of it is dated. */
  lastActivity: Date | null;
  /** Null if its participant is unknown, or is a `ParticipantRef` for which this harness has no actor. */
  session: Session | null;
}

export interface SessionsPage {
  sessions: ListedSession[];
  /** Null on the last page. */
  cursor: string | null;
}

export interface ApprovalsOptions extends PageOptions {
  /** Only this session's approvals, and its subagents' at any depth. */
  session?: Session;
}

export interface ListedApproval extends PendingApproval {
  /** The key of the session that waits. */
  key: string;
  /** That session, on which to answer and resume. It is null where a `ListedSession`'s is. */
  session: Session | null;
}

export interface ApprovalsPage {
  approvals: ListedApproval[];
  /** Null on the last page. */
  cursor: string | null;
}

/** Opens the session at an address, or throws why it cannot. @internal */
export type OpenSession = (address: Address) => Session;

/** @internal */
export const LISTED_STATUSES: readonly Summary['status'][] = [...STATUSES, 'damaged'];

const PAGE_OPTIONS = ['participant', 'limit', 'cursor', 'types'];
const LONGEST_PAGE = 1000;

interface Cursor {
  after?: SessionPosition;
  /** The approvals that earlier pages gave of a session that follows `after`. */
  given?: { key: string; ids: string[] };
}

/** @internal */
export async function listSessions(slots: Slots, open: OpenSession, options: SessionsOptions): Promise<SessionsPage> {
  check.knownOptions('options', options, [...PAGE_OPTIONS, 'status', 'idleSeconds']);
  const { limit, query } = checkPageOptions(options);
  const statuses = options.status === undefined ? undefined : [options.status].flat().map(checkStatus);
  const idleSeconds = options.idleSeconds === undefined ? undefined : checkIdleSeconds(options.idleSeconds);

  const sessions: ListedSession[] = [];
  let after: SessionPosition | undefined;
  for await (const batch of summariseSessions(slots, { ...query, statuses, idleSeconds })) {
    for (const summary of batch) {
      if (sessions.length === limit) return { sessions, cursor: encode({ after }) };
      sessions.push(toListedSession(summary, open));
      after = summary.reader.found.position;
    }
  }
  return { sessions, cursor: null };
}

/** @internal */
export async function listApprovals(
  slots: Slots,
  open: OpenSession,
  options: ApprovalsOptions,
): Promise<ApprovalsPage> {
  check.knownOptions('options', options, [...PAGE_OPTIONS, 'session']);
  const { session: parent } = options;
  wiring.optionalPart('session', parent);
  if (parent && options.participant) throw HarnessError.invalidArgument('give a session or a participant, not both');
  const { limit, query, cursor } = checkPageOptions({ ...options, participant: (parent ?? options).participant });

  const outer = parent && { key: parent.key(), address: { ...query.participant!, scope: parent.scope } };
  const approvals: ListedApproval[] = [];
  let { after } = cursor;
  for await (const { summary, waiting } of waitingSessions(slots, query)) {
    if (outer && !isWithin(outer, summary)) continue;
    const { key } = summary;
    const session = tryToOpen(summary, open);
    const ids = cursor.given?.key === key ? [...cursor.given.ids] : [];
    for (const approval of waiting.filter(({ id }) => !ids.includes(id))) {
      if (approvals.length === limit) return { approvals, cursor: encode({ after, given: { key, ids } }) };
      approvals.push({ ...approval, toolCallId: approval.toolCallId, key, session });
      ids.push(approval.id);
    }
    after = summary.reader.found.position;
  }
  return { approvals, cursor: null };
}

/** Each session in which calls wait for a person, with those calls, and each damaged one that may have some. @internal */
export async function* waitingSessions(
  slots: Slots,
  query: Query,
): AsyncGenerator<{ summary: Summary; waiting: PendingApproval[] }> {
  // A call goes on waiting while someone holds its session's lock, which makes the session `working`.
  const search: Query = { ...query, statuses: ['waiting', 'working', 'damaged'], selection: 'unfinishedThreads' };
  for await (const batch of summariseSessions(slots, search)) {
    const found = await Promise.all(batch.map(async (summary) => ({ summary, waiting: await waitingIn(summary) })));
    yield* found.filter(({ summary, waiting }) => waiting.length > 0 || summary.status === 'damaged');
  }
}

/** @internal */
export function checkIdleSeconds(value: unknown): number {
  if (Number.isFinite(value) && (value as number) >= 0) return value as number;
  throw check.mustBe('idleSeconds', 'a number of seconds, 0 or more', value);
}

/** @internal */
export function checkTypes(types: unknown): string[] {
  return check.list('types', types ?? [], check.text);
}

/** A key with no colon in its id or scope shows its scope, even if nothing shows its participant. @internal */
export function scopeOf({ key, address }: Pick<Summary, 'key' | 'address'>): string | null {
  if (address !== null) return address.scope;
  const parsed = parseKey(key);
  return parsed === null || isAmbiguous(parsed.id, parsed.scope) ? null : parsed.scope;
}

async function waitingIn({ reader, problem }: Summary): Promise<PendingApproval[]> {
  if (problem !== undefined) return [];
  const { status, runIds } = await reader.readStanding();
  if (status.state !== 'waiting' || (await isAnyCancelled(runIds, reader.readCancels))) return [];
  return status.approvals.map(toApproval);
}

/**
 * Whether `session` is `parent`, or a subagent under it. They must be one participant's.
 * A subagent may run as another agent than its parent, so its agent is not compared.
 * @internal
 */
export function isWithin(parent: Pick<Summary, 'key' | 'address'>, session: Summary): boolean {
  if (parent.address === null || session.address === null) return isWithinScope(session.key, parent.key);
  const [outer, { scope }] = [parent.address.scope, session.address];
  return scope === outer ? session.key === parent.key : isWithinScope(scope, outer);
}

function toListedSession(summary: Summary, open: OpenSession): ListedSession {
  const { key, address, status, failure, problem, lastActivity } = summary;
  const session = tryToOpen(summary, open);
  return {
    key,
    participant: session?.participant ?? (address && { type: address.type!, id: address.id! }),
    scope: scopeOf(summary),
    agent: address?.agent ?? null,
    status,
    reason: problem ?? failure ?? null,
    lastActivity: lastActivity === null ? null : new Date(lastActivity),
    session,
  };
}

/** One session that this harness cannot open must not hide the rest. */
function tryToOpen({ address }: Summary, open: OpenSession): Session | null {
  try {
    return address && open(address);
  } catch {
    return null;
  }
}

function checkStatus(status: Summary['status']): Summary['status'] {
  if (LISTED_STATUSES.includes(status)) return status;
  throw check.mustBe('status', `one of ${LISTED_STATUSES.join(', ')}`, status);
}

function checkPageOptions(options: PageOptions): { limit: number; cursor: Cursor; query: Query } {
  const { limit = 100 } = options;
  if (!Number.isInteger(limit) || limit < 1 || limit > LONGEST_PAGE) {
    throw check.mustBe('limit', `a whole number from 1 to ${LONGEST_PAGE}`, limit);
  }
  const cursor = decode(options.cursor ?? null);
  const participant = options.participant === undefined ? undefined : storedParticipant(options.participant);
  // One more than the page holds shows whether it is the last.
  const query = { after: cursor.after, expected: limit + 1, participant, types: checkTypes(options.types) };
  return { limit, cursor, query };
}

function storedParticipant(participant: Participant): StoredParticipant {
  const { type, id } = checkParticipant(participant);
  return { type, id: String(id) };
}

function encode(cursor: Cursor): string {
  return Buffer.from(JSON.stringify(cursor)).toString('base64url');
}

/** A cursor often comes back from a browser, so none of it is trusted. */
function decode(text: string | null): Cursor {
  if (text === null) return {};
  const refusal = (): Error => check.mustBe('cursor', 'the cursor of an earlier page', text);
  let parsed: unknown;
  try {
    parsed = JSON.parse(Buffer.from(check.text('cursor', text), 'base64url').toString());
  } catch {
    throw refusal();
  }
  if (!isJsonObject(parsed)) throw refusal();
  const { after, given } = parsed;
  if (after !== undefined && !(isJsonObject(after) && isPosition(after))) throw refusal();
  if (given !== undefined && !(isJsonObject(given) && Array.isArray(given.ids))) throw refusal();
  return parsed as Cursor;
}

function isPosition(position: JsonObject): boolean {
  const { thread, key } = position;
  const isKey = typeof key === 'string';
  return Object.keys(position).length === 1 && (isKey || Number.isSafeInteger(thread));
}
