// Stores people's answers.
//
// An answer is judged against the thread as it was read, so it is stored only if nothing has been added since.
// Answers given at once would each make all the others try again. So while one append is in flight, this process's
// further answers for that session gather, and go together in the next.
import { shown } from '../describe.js';
import { HarnessError } from '../errors.js';
import * as check from '../internal/arguments.js';
import { engineOf } from '../internal/engine-of.js';
import { enclosingLocks } from '../internal/held-locks.js';
import type { Decision } from '../internal/protocol.js';
import * as wiring from '../internal/wiring.js';
import type { Session } from '../session/session.js';
import { askOfTail, askRules } from '../thread/questions.js';

export interface ApprovalDecision {
  /** The `id` of a pending approval. */
  approvalId: string;
  approved: boolean;
  reason?: string | null;
  /** Who gave the answer. It is stored with it. */
  by?: string | null;
}

/** For each answer, why it is refused, or null. */
type Refusals = (string | null)[];

interface Batch {
  decisions: Decision[];
  isOpen: boolean;
  stored: Promise<Refusals>;
}

/** The newest batch of each session, by its store's identity and then by its address. */
const batches = new Map<unknown, Map<string, Batch>>();

/**
 * Stores a person's answer to a waiting call; `send(session, '')` then acts on it. The first answer
 * counts, and repeating it does nothing. Whether this person may answer is for the application to check.
 */
export async function recordApproval(
  session: Session,
  approvalId: string,
  approved: boolean,
  reason: string | null = null,
  options: Pick<ApprovalDecision, 'by'> = {},
): Promise<void> {
  wiring.part('session', session);
  check.knownOptions('options', options, ['by']);
  const decision = {
    approvalId: check.text('approvalId', approvalId),
    approved: check.boolean('approved', approved),
    reason: check.textOrNull('reason', reason),
    by: check.textOrNull('by', options.by ?? null),
  };
  // A write is fenced by the locks that its caller is inside, so such a caller cannot join a batch.
  const refusal =
    enclosingLocks().length > 0 ? (await store(session, [decision]))[0] : await storeInBatch(session, decision);
  if (typeof refusal === 'string') throw HarnessError.approvalNotPending(approvalId, refusal);
}

/** Stores several answers together. If any is refused, none is stored. */
export async function recordDecisions(session: Session, decisions: readonly ApprovalDecision[]): Promise<void> {
  wiring.part('session', session);
  await storeDecisions(session, checkDecisions(decisions));
}

/** @internal */
export async function storeDecisions(session: Session, decisions: Decision[]): Promise<void> {
  const refusals = await store(session, decisions, { allOrNone: true });
  const index = refusals.findIndex((refusal) => refusal !== null);
  if (index >= 0) throw HarnessError.approvalNotPending(decisions[index]!.approvalId, refusals[index]!);
}

/** A malformed list is a `TypeError`, since programs written for upstream 0.11 catch that. @internal */
export function checkDecisions(decisions: unknown, actor: string | null = null): Decision[] {
  if (!Array.isArray(decisions) || decisions.length === 0) {
    throw new TypeError(`decisions must be a list of one or more, not ${shown(decisions)}.`);
  }
  return Array.from(decisions, (decision: Partial<ApprovalDecision> | null) => {
    const { approvalId, approved, reason = null, by } = decision ?? {};
    const hasId = typeof approvalId === 'string' && approvalId !== '';
    if (!hasId || typeof approved !== 'boolean' || (reason !== null && typeof reason !== 'string')) {
      throw new TypeError(
        'Each decision needs an approvalId, approved as true or false, and text or null as its reason.',
      );
    }
    return { approvalId, approved, reason, by: check.textOrNull('by', by ?? actor) };
  });
}

async function storeInBatch(session: Session, decision: Decision): Promise<string | null | undefined> {
  const { identity } = engineOf(session.durableStore);
  // Two owners can have one key, when an id or a scope has a colon in it.
  const address = JSON.stringify([session.key(), session.scope]);
  const ofStore = batches.get(identity) ?? new Map<string, Batch>();
  batches.set(identity, ofStore);

  let batch = ofStore.get(address);
  if (!batch?.isOpen) {
    batch = openBatch(session, batch);
    ofStore.set(address, batch);
  }
  const index = batch.decisions.push(decision) - 1;
  try {
    return (await batch.stored)[index];
  } finally {
    if (ofStore.get(address) === batch) ofStore.delete(address);
    if (ofStore.size === 0 && batches.get(identity) === ofStore) batches.delete(identity);
  }
}

function openBatch(session: Session, previous: Batch | undefined): Batch {
  const close = (): Promise<Refusals> => {
    batch.isOpen = false;
    return store(session, batch.decisions);
  };
  const batch: Batch = { decisions: [], isOpen: true, stored: Promise.resolve(previous?.stored).then(close, close) };
  return batch;
}

/** Stores the answers that are not refused, and judges them all again if the thread has grown meanwhile. */
async function store(session: Session, decisions: Decision[], { allOrNone = false } = {}): Promise<Refusals> {
  const thread = session.thread();
  const runId = (await session.run())?.id ?? null;
  for (;;) {
    const { rows, ifLast, marked, refusals, runIds } = await askOfTail(thread, (window) =>
      askRules({ answers: { window, decisions } }),
    );
    if (rows.length === 0 || (allOrNone && refusals.some((refusal) => refusal !== null))) return refusals;
    if (await session.isAnyCancelled(runIds)) return decisions.map(() => 'its turn was cancelled');
    if ((await thread.recordIf(ifLast, rows, runId, { marked })) !== null) return refusals;
  }
}
