// What a `send` reads and settles before it writes anything: the thread, the mode and the budget.
import { RunBudget } from '../budget.js';
import { HarnessError } from '../errors.js';
import { dropReadAhead } from '../internal/held-locks.js';
import type { LastRun, Protocol, StoredNotes, TurnOpening, TurnStart, TurnStatus } from '../internal/protocol.js';
import { stringify, type JsonObject } from '../json.js';
import { isOfEarlierTurn, type RunState } from '../session/run-state.js';
import type { Session } from '../session/session.js';
import type { TurnStartReads } from '../session/turn-reads.js';
import { hasCallsThatMayRun } from '../thread/approvals.js';
import { askRules } from '../thread/questions.js';
import type { ThreadMessage } from '../thread/thread.js';
import { Conversation } from './conversation.js';
import { findRepeatedTurn, runIdPrefixOf } from './idempotency.js';
import type { AgentMode } from './modes.js';
import { MAX_DEPTH, RunContext } from './run-context.js';
import { newRunId } from './run-ids.js';
import type { AgentSetup } from './runtime-options.js';
import { carryOver, readNotes, termsOf, type TurnSettings } from './turn-notes.js';
import type { TurnRequest } from './turn-request.js';
import { budgetContextOf, contextFor, toolsFor, whatToKeep, withLabels } from './turn-terms.js';

/** A resume may learn its mode, and so its `keep_recent`, only from the turn's notes. Until then it reads this many. */
const RESUME_READS_FIRST = 32;

export interface RunIdentity {
  runId: string;
  context: RunContext;
  /** Present if a parked run is being continued under its own id. */
  continuesAfterSeq: number | undefined;
}

export interface OpenedTurn extends RunIdentity {
  answer?: undefined;
  /** The earlier runs of a turn that is being resumed. */
  earlierRunIds: readonly string[];
  schema: Readonly<JsonObject> | undefined;
  /** The key is kept in the run's id, so the thread must be able to store that. */
  hasIdempotencyKey: boolean;
  /** The turn starts with a prompt, and no call of the last turn is open. */
  startsAfresh: boolean;
  conversation: Conversation;
  mode: AgentMode;
  settings: TurnSettings;
  /** What another runtime was offering when it parked the turn. A resume offers no more. */
  offered: readonly string[] | null;
  start: Omit<TurnStart, 'isObserved'>;
}

/** What an empty prompt finds when there is nothing to resume, and a repeated one when its turn is over. */
export interface FinishedTurn extends RunIdentity {
  answer: JsonObject;
}

/** What `openTurn` is likely to read first. Absent if something else happens under the lock before it. */
export function firstReadsOf({ modes }: AgentSetup, request: TurnRequest): TurnStartReads | undefined {
  if (request.onlyIf || request.decisions) return undefined;
  // A stand-in for the registry need not have the method.
  return { last: request.prompt === '' ? RESUME_READS_FIRST : modes.likelyKeepRecent?.() };
}

/** Null if the request is optional and the turn cannot go on. */
export async function openTurn(setup: AgentSetup, request: TurnRequest): Promise<OpenedTurn | FinishedTurn | null> {
  const { modes, protocol } = setup;
  const { session, prompt, attachments } = request;
  const isResume = prompt === '';
  const needsNotes = isResume || whatToKeep(request, false) !== 'nothing';
  const [chosenMode, derived, earlyNotes] = await Promise.all([
    session.mode(),
    session.thread().derived(),
    needsNotes ? readNotes(session) : null,
  ]);
  // A stand-in for the registry need not name its default, and then any chosen mode is kept.
  const keep = whatToKeep(request, chosenMode !== null && chosenMode !== modes.default?.());

  // The reducer relies on the notes being read before the thread.
  const notes = earlyNotes ?? (keep === 'nothing' ? null : await readNotes(session));
  const newTurnMode = isResume ? undefined : modes.resolve(chosenMode ?? undefined);
  const last = newTurnMode ? (newTurnMode.keepRecent ?? null) : RESUME_READS_FIRST;
  const conversation = await Conversation.read(session, protocol, { summary: derived.summary, last });
  dropReadAhead();
  const earlier = await findRepeatedTurn(conversation, derived.prompt_digests, request);
  if (earlier === 'unfinished') return openTurn(setup, { ...request, prompt: '', attachments: [], keepsWaiting: true });
  if (earlier !== undefined) return finishedWith(earlier, request);

  const opening = await openingOf(conversation, notes, session);
  const entries = conversation.entries.slice(conversation.entries.length - opening.length);
  const lastRun = await session.run();
  if (isResume && opening.isAnswered) return request.isOptional ? null : finishedWith(entries[0]!, request);

  const { status, runIds } = opening.standing;
  const isCancelled = (isResume || hasCallsThatMayRun(status)) && (await session.isAnyCancelled(runIds));
  const lastRunOfTurn = lastRun !== null && isOfEarlierTurn(lastRun, entries[0]) ? null : lastRun;
  if (request.isOptional && (isCancelled || !canGoOn(opening, lastRunOfTurn, request))) return null;
  if (isResume && isCancelled) throw HarnessError.runCancelled(runIds.at(-1));
  if (!isResume && !isCancelled && request.ifParked === 'reject') refuseToClose(status, protocol);

  // Another worker may have stored its terms and its prompt between the two reads. Resuming that turn without
  // its terms would drop its gates, so their absence is believed only if the notes still say the same.
  if (isResume && opening.terms === null && opening.length > 0) {
    if (stringify(await readNotes(session)) !== stringify(notes)) return openTurn(setup, request);
  }

  // The notes stand in for an ephemeral slot that is lost, or that belongs to another process.
  const resumed = isResume ? opening.terms : null;
  const mode = newTurnMode ?? modes.resolve(chosenMode ?? resumed?.mode);
  await conversation.prepareView(mode.keepRecent ?? null, !isResume);
  const settings = {
    mode: mode.name,
    provider: (await session.provider()) ?? resumed?.provider ?? mode.provider ?? setup.config.provider ?? 'unknown',
    model: (await session.model()) ?? resumed?.model ?? mode.model ?? setup.config.model ?? 'unknown',
    tools: toolsFor(setup, mode, request.toolNames, resumed),
  };

  // A streamed decision goes on under the id of the run that parked, as upstream's does.
  const continuesRun =
    request.decisions !== undefined && lastRun?.id === opening.parkedRunId && lastRun.status !== 'failed';
  const runId = continuesRun ? lastRun.id : newRunId(runIdPrefixOf(request));
  const context = contextFor(setup, request, resumed, () => RunContext.root(runId, new RunBudget(mode.maxSteps)));
  if (context.tooDeep()) {
    throw HarnessError.runNotPermitted(
      `Runs nest ${MAX_DEPTH} deep at most, and this one is at depth ${context.depth}.`,
    );
  }
  if (isResume) carryOver(context.ledger, opening.steps, resumed?.spent);

  // As in upstream, an empty prompt asks for a plain answer. `resume` and a repeated prompt keep the turn's schema.
  const keptSchema = request.keepsWaiting ? resumed?.schema : undefined;
  const schema = request.schema ?? (keptSchema ? (JSON.parse(keptSchema) as JsonObject) : undefined);
  const start: OpenedTurn['start'] = {
    protocol,
    runId,
    prompt,
    attachments,
    entries,
    notes,
    terms: termsOf(settings, context, schema),
    keep: resumed ? 'termsAndSpending' : keep,
    maxSteps: Math.min(mode.maxSteps, setup.config.max_steps_ceiling ?? Number.MAX_VALUE),
    parallel: mode.parallelTools === true,
    reportsUnknownTools: mode.unknownTools === 'report',
    keepsWaiting: request.keepsWaiting === true,
    followsACancel: isCancelled,
    lastRun: lastRun && describeRun(lastRun),
  };
  const continuesAfterSeq = continuesRun ? lastSeqOf(lastRun) : undefined;
  const offered = isResume ? opening.offered : null;
  const earlierRunIds = isResume ? runIds : [];
  return {
    runId,
    context,
    continuesAfterSeq,
    earlierRunIds,
    schema,
    hasIdempotencyKey: request.idempotencyKey !== undefined,
    startsAfresh: !isResume && !opening.hasOpenCalls,
    conversation,
    mode,
    settings,
    offered,
    start,
  };
}

async function finishedWith(answer: ThreadMessage, request: TurnRequest): Promise<FinishedTurn> {
  const runId = answer.runId ?? newRunId();
  const lastRun = await request.session.run();
  const context = withLabels(budgetContextOf(request) ?? RunContext.root(runId, new RunBudget(0)), request.context);
  const continuesAfterSeq = lastRun?.id === runId ? lastSeqOf(lastRun) : 0;
  return { runId, context, continuesAfterSeq, answer: answer.message };
}

/** A turn that has reached its limit goes on only if the caller brings a new budget, or a call still needs its result. */
function canGoOn({ standing, hasCallsToSettle }: TurnOpening, lastRun: RunState | null, request: TurnRequest): boolean {
  if (hasCallsToSettle) return true;
  const isSpent = lastRun?.finish_reason === 'budget_exhausted' && budgetContextOf(request) === undefined;
  return standing.status.state === 'unfinished' && !isSpent;
}

/** Throws `approval_pending` if a new prompt would close a call that waits or has been approved. */
function refuseToClose(status: TurnStatus, protocol: Protocol): void {
  if (status.state === 'waiting') throw HarnessError.approvalPending(status.approvals.map(({ tool }) => tool));
  // The current protocol runs an approved call before the prompt, and so closes nothing.
  if (hasCallsThatMayRun(status) && protocol === 'classic') throw HarnessError.approvalPending([]);
}

function lastSeqOf({ last_seq: seq }: RunState): number {
  return Number.isSafeInteger(seq) ? Math.max(0, seq!) : 0;
}

function describeRun({ id, status, started_at: startedAt }: RunState): LastRun {
  return { id, isCompleted: status === 'completed', startedAt: String(startedAt ?? '') };
}

/** A finished turn ends in one message, so the rules are first shown only that one. */
async function openingOf(
  conversation: Conversation,
  notes: StoredNotes | null,
  session: Session,
): Promise<TurnOpening> {
  for (let last = 1; ; last *= 8) {
    const hasAllRead = last >= conversation.entries.length;
    const window = { entries: conversation.entries.slice(-last), isWhole: hasAllRead && conversation.isWhole };
    const question = { opening: { window, notes: notes?.payload ?? null } };
    const opening = askRules(question, session.keyOfPart('turn'));
    if (opening !== null) return opening;
    if (hasAllRead) await conversation.readOlder();
  }
}
