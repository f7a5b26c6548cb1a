// Generated from src/protocol.rs by `npm run types`. Do not edit.
import type { JsonObject, JsonValue } from '../json.js';

/**
 * Whose session, thread or task list a key names. With no type and id, it is shared.
 */
export type Address = {
  type: string | null;
  id: string | null;
  scope: string;
  /**
   * Absent for the unnamed agent.
   */
  agent?: string;
  /**
   * The participant is a `ParticipantRef`. That changes no key, but a database keeps it in other columns.
   */
  reference?: boolean;
};

/**
 * What every store answers.
 */
export type AdminRequest =
  | { list: { participant?: Participant | null } }
  | { locked: { key: string } }
  | { leftovers: { remove: boolean } }
  | { purge: { keys: Array<string>; address: Address; lastPosition?: number | null } }
  | { sessions: SessionPageRequest }
  | { indexTables: IndexRequest };

export type Answered = {
  /**
   * The judgement holds only for the thread as it was read, so these must directly follow `if_last`.
   */
  rows: JsonObject[];
  ifLast: string;
  marked: boolean;
  /**
   * Those of the turn that the answers are for.
   */
  runIds: Array<string>;
  /**
   * For each answer, why it is refused, or null.
   */
  refusals: Array<string | null>;
};

/**
 * Where the first message of a `record` went.
 */
export type Appended = { position: number; recordedAt: string; keepsRunId: boolean };

/**
 * A message with its place in the thread.
 */
export type ConversationEntry = {
  position: number;
  message: JsonObject;
  runId?: string | null;
  recordedAt: string;
  /**
   * A runtime wrote the row, in a thread that can say so.
   */
  harness?: boolean | null;
};

/**
 * Serialized as `{ code, ...fields }`, from which `lib/internal/failure.ts` builds the JavaScript error.
 */
export type CoreError =
  | { code: 'locked'; key: string; waitSeconds: number }
  | { code: 'lock_lost'; key: string }
  | { code: 'unmappable'; detail: string }
  | { code: 'invalid_argument'; detail: string }
  | { code: 'limit_exceeded'; detail: string }
  | { code: 'duplicate_task_id'; id: string }
  | { code: 'task_not_found'; id: string }
  | { code: 'task_already_terminal'; id: string; state: TaskState }
  | { code: 'task_lease_not_held'; id: string; worker: string; detail: string }
  | { code: 'lease_not_extendable'; id: string; reason: string }
  | { code: 'approval_not_pending'; id: string; detail: string }
  | { code: 'parked_elsewhere'; id: string }
  | { code: 'unavailable'; detail: string; mayHaveApplied: boolean }
  | { code: 'server_refused'; detail: string }
  | { code: 'key_collision'; key: string; other: string }
  | { code: 'evicting_server'; policy: string }
  | { code: 'io'; syscall: string; path: string };

export type DamagedJob = { id: string; detail: string };

export type Decision = {
  approvalId: string;
  approved: boolean;
  reason: string | null;
  /**
   * Who gave the answer, in the application's words. It is written and never read.
   */
  by?: string | null;
};

export type Entry = {
  form: Form;
  file: string | null;
  modifiedAt: number | null;
  /**
   * Expired values are listed too, since they are still stored.
   */
  expiresAt: number | null;
  rows?: ThreadRows;
  /**
   * Why a file's key is unknown.
   */
  problem?: string;
};

export type EntryStamp = { position: number; runId: string | null; recordedAt: string };

/**
 * All that is kept of a job when it moves. Its JSON is in strings, so that a 64-bit integer stays exact.
 */
export type ExportedJob = {
  id: string;
  state: TaskState;
  /**
   * When a waiting job is due, or 0; when a finished one may be removed.
   */
  time: number;
  payload: string;
  priority: number;
  attempts: number;
  backoffMillis: number;
  group: string | null;
  spent: number;
  hasLapsed: boolean;
  result: string | null;
  error: string | null;
};

export type ExportedPage = { jobs: Array<ExportedJob>; cursor: string | null };

export type Form = 'value' | 'log' | 'list' | 'rows' | 'retiredRows' | 'draft';

/**
 * Whether the mode wants a person's approval for a call.
 */
export type Gate = 'none' | 'closed' | 'waived';

/**
 * How a handler ended.
 */
export type HandlerReport =
  | { returned: [number, JsonValue] }
  | { threw: [number, string] }
  | { unstorable: [number, string] }
  | { notCalled: number };

export type ImportedJobs = {
  copied: number;
  unchanged: number;
  /**
   * The ids under which the queue has a different job.
   */
  conflicts: Array<string>;
};

/**
 * One address in an index, with the members' names that every port gives them.
 */
export type IndexEntry = { address_key: string; address: IndexedAddress; resources: Array<Resource>; position: number };

/**
 * A request to PHP's address index. Where its tables do not exist, it is empty.
 */
export type IndexRequest =
  | { has: { address: Address; resources: Array<Resource> } }
  | { add: { address: Address; resources: Array<Resource>; limit?: number | null } }
  | { remove: { address: Address } }
  | { page: { participant?: Participant | null; cursor: number; limit: number } }
  | 'all';

export type IndexedAddress = {
  agent: string | null;
  participant_type: string | null;
  participant_id: string | null;
  scope: string;
};

export type JobCheck = { checked: number; damaged: Array<DamagedJob>; cursor: string | null };

export type JobCounts = { todo: number; claimed: number; done: number; failed: number };

export type JobView = {
  id: string;
  state: TaskState;
  payload: JsonValue;
  attempt: number;
  result: JsonValue;
  error: string | null;
};

export type JobViewPage = { jobs: Array<JobView>; cursor: string | null };

/**
 * What a resume could not find out for itself, and so must be kept in the notes. A turn that parks keeps all of it.
 */
export type Keep = 'nothing' | 'terms' | 'termsAndSpending';

/**
 * The run that the session's state names. Every port stores a run there before it runs a call.
 */
export type LastRun = { id: string; isCompleted: boolean; startedAt: string };

export type Leftover = {
  kind: LeftoverKind;
  /**
   * A path or a key.
   */
  name: string;
  removed: boolean;
};

export type LeftoverKind =
  'staleLock' | 'unprovenLock' | 'draft' | 'expiredValue' | 'index' | 'networkFileSystem' | 'laterRelease';

/**
 * A key as a listing gives it: already taken apart, so that its reader needs no further call for each entry.
 */
export type ListedKey = {
  /**
   * Null for a file that does not say whose it is. Those are in every listing.
   */
  key: string | null;
  /**
   * The key of the session that the entry belongs to, if it belongs to one.
   */
  session: string | null;
  part: Part | null;
};

export type ModelResponse = {
  text: string;
  calls: Array<ResponseCall>;
  finishReason: string;
  additionalContent: JsonObject | null;
};

export type NewJob = {
  payload: unknown;
  id?: string;
  delaySeconds?: number;
  priority?: number;
  attempts?: number;
  backoffSeconds?: number;
  group?: string;
};

/**
 * What a caller asks of one key. It arrives as JSON, such as `{"tasks":{"find":{"id":"t-1"}}}`.
 */
export type Operation = { session: SessionOperation } | { tasks: TasksOperation } | { thread: ThreadOperation };

/**
 * Which messages to read: those `after` a position, then the `last` of those, then the first `limit`.
 */
export type Page = {
  after?: number | null;
  last?: number | null;
  limit?: number | null;
  /**
   * Gives each entry of a database its `row`, which has what PHP stored beyond the message.
   */
  withRows?: boolean | null;
};

/**
 * One of the values that make up a session, in our keys and in PHP's.
 */
export type Part =
  | 'ephemeral'
  | 'durable'
  | 'thread'
  | 'tasks'
  | 'turn'
  | 'cancel'
  | 'run-trees'
  | 'address'
  | 'plan'
  | 'plan-budget'
  | 'plan-advance';

export type Participant = { type: string; id: string };

export type Protocol = 'classic' | 'current';

export type Question =
  | { opening: { window: Window; notes: JsonValue } }
  | { status: { window: Window; notes: JsonValue } }
  | { answers: { window: Window; decisions: Array<Decision> } }
  | { truncation: { window: Window; after: number; notes: JsonValue } }
  | { views: { protocol: Protocol; runs: JsonObject[][] } }
  | { arguments: { given: JsonValue } }
  | { narrow: { lists: Array<Array<string>> } };

export type QueueRequest =
  | { add: { queue: string; jobs: Array<NewJob> } }
  | { find: { queue: string; id: string } }
  | { counts: { queue: string } }
  | { list: { queue: string; state: TaskState | null; limit: number | null; cursor: string | null } }
  | { retry: { queue: string; id: string } }
  | { cancel: { queue: string; id: string } }
  | 'names'
  | { groups: { prefix: string } }
  | { check: { queue: string; cursor: string | null } }
  | { export: { queue: string; cursor: string | null } }
  | { import: { queue: string; jobs: Array<ExportedJob>; overwrite: boolean } }
  | { removeGroup: { group: string; dryRun: boolean } };

/**
 * What to read directly after a lock is taken.
 */
export type ReadAhead = {
  /**
   * Keys to `get`. They are read before the thread.
   */
  values: Array<string>;
  thread?: ThreadReadAhead | null;
};

export type Refusal =
  | 'denied'
  | 'unanswered'
  | 'expired'
  | 'revoked'
  | 'interrupted'
  | 'superseded'
  | 'abandoned'
  | 'unknownTool'
  | 'badArguments'
  | 'invalidArguments'
  | 'sharedId'
  | 'modelFailed'
  | 'cutShort'
  | 'unauthorized'
  | 'cancelled';

/**
 * A key that belongs to an address.
 */
export type Resource = { slot: 'ephemeral' | 'durable'; kind: 'state' | 'lock' | 'tasks' | 'thread'; key: string };

export type ResponseCall = {
  id: string;
  name: string;
  arguments: JsonValue;
  providerState: JsonObject;
  gate: Gate;
  /**
   * Why its arguments do not fit the tool's parameters.
   */
  problem: string | null;
};

export type SessionOperation =
  | 'get'
  | 'check'
  | { set: { name: string; value: JsonValue } }
  | { beginRun: { run: JsonObject } }
  | { finishRun: { id: string; status: string; details: JsonObject } }
  | { amendRun: { id: string; details: JsonObject } }
  | { cancelRuns: { ids: Array<string> } }
  | { capability: { name: string } }
  | { setCapability: { name: string; state: JsonObject } }
  | { forgetCapability: { name: string } }
  | { forgetDerived: { names: Array<string>; after: number } }
  | { swapNotes: { ifRevision: number; notes: JsonObject } };

export type SessionPage = {
  sessions: Array<SessionSnapshot>;
  /**
   * Where the next page starts. Only null says that there is none; a short page does not.
   */
  next: SessionPosition | null;
  /**
   * The server's time.
   */
  now: number;
};

export type SessionPageRequest = {
  after?: SessionPosition | null;
  limit: number;
  selection: SessionSelection;
  participant?: Participant | null;
  idleSeconds?: number | null;
  /**
   * Shared threads and named agents' task lists count as sessions.
   */
  withShared: boolean;
  /**
   * The parts whose payloads are wanted.
   */
  parts: Array<Part>;
};

/**
 * A session's place in a listing. Those with thread rows come first, and then those that have only values.
 */
export type SessionPosition = { thread: number } | { key: string };

/**
 * Which sessions a page must have. It may have others too, so its reader judges each one.
 */
export type SessionSelection = 'all' | 'unfinishedThreads' | 'unfinishedThreadsOrRuns';

export type SessionSnapshot = {
  key: string;
  position: SessionPosition;
  /**
   * Whose its thread rows are, if it has any.
   */
  owner: Address | null;
  /**
   * Null if the thread must be read by itself, because it has a document or a row that cannot be read.
   */
  thread: ThreadEnd | null;
  /**
   * The JSON text of each wanted part that is stored, by the part's name.
   */
  payloads: { [key in string]: string };
  /**
   * When one of its values was last written.
   */
  modifiedAt: number | null;
  /**
   * Its lock was held just before the rest was read, or just after.
   */
  isLocked: boolean;
};

export type StoredNotes = { payload: JsonValue };

export type TaskCounts = { todo: number; claimed: number; done: number; failed: number };

export type TaskRecord = {
  claimed_by: string | null;
  claimed_until: number | null;
  id: string;
  instruction: string;
  state: TaskState;
};

export type TaskState = 'todo' | 'claimed' | 'done' | 'failed';

export type TasksOperation =
  | { add: { instruction: string; id?: string | null } }
  | { addMany: { instructions: Array<string> } }
  | { claim: { worker: string; lease: number } }
  | { release: { id: string; worker: string; outcome: TaskState } }
  | { extend: { id: string; worker: string; seconds: number; exhausted?: string | null; remaining?: number | null } }
  | { requeue: { id: string; worker?: string | null } }
  | { requeueHeldBy: { worker: string } }
  | 'removeFinished'
  | 'pending'
  | 'counts'
  | { list: { state?: TaskState | null } }
  | { find: { id: string } };

/**
 * Removes a thread's newest entries. The caller has read them, so a store need not.
 */
export type ThreadCut = {
  ifLast: string;
  /**
   * The entries that go are those with a higher position, and there are `count` of them.
   */
  after: number;
  count: number;
  /**
   * The entry that is then last, if any is left. Its message may be left empty.
   */
  lastKept: JsonObject | null;
};

export type ThreadEnd = {
  /**
   * The newest entries, oldest first.
   */
  entries: ThreadEntry[];
  /**
   * How many the whole thread has.
   */
  count: number;
};

/**
 * A thread's entry as it is stored. Only the message is checked, so another writer may have left out the rest.
 */
export type ThreadEntry = {
  position?: number | null;
  message: JsonObject;
  run_id?: string | null;
  recorded_at?: string | null;
  harness?: boolean | null;
  row?: JsonObject;
};

export type ThreadOperation =
  | { messages: Page }
  | 'count'
  | {
      record: {
        messages: readonly JsonObject[];
        runId?: string | null;
        ifLast?: string | null;
        marked?: boolean | null;
        /**
         * The caller has gone ahead on the ids that it expects. So this is also refused unless the first message
         * gets this position, and the thread keeps run ids.
         */
        ifPosition?: number | null;
        /**
         * The run id holds an idempotency key, so a thread that would drop it refuses the messages.
         */
        needsRunId?: boolean | null;
      };
    }
  | { import: { entries: readonly JsonObject[]; ifLast?: string | null } }
  | 'clear'
  | { truncate: ThreadCut }
  | { noteStart: { result: JsonObject; ifLast: string } };

export type ThreadReadAhead = {
  key: string;
  address?: Address | null;
  /**
   * How many of the newest entries to read. Without it, all are read.
   */
  last?: number | null;
  /**
   * Nothing is read if this key has a value, which may say that most of the thread is not wanted.
   */
  unlessStored?: string | null;
};

/**
 * What only a thread's rows say. A key has a digest of the type, and does not show where the id ends.
 */
export type ThreadRows = { address: Address; messages: number };

export type ToolEnd =
  | { returned: string }
  | { threw: string }
  | 'interrupted'
  | 'notOffered'
  | 'unauthorized'
  | 'revoked'
  | { invalid: string };

export type ToolRun = {
  index: number;
  id: string;
  name: string;
  arguments: JsonObject;
  /**
   * A person is, or has been, asked about it.
   */
  isGated: boolean;
};

export type Truncation = {
  /**
   * How many entries go.
   */
  count: number;
  /**
   * To be swapped in first. The new revision also stops a worker that is about to claim one of the calls that go.
   */
  notes: JsonObject | null;
  ifRevision: number;
};

export type TurnAppend = {
  key: string;
  address?: Address | null;
  /**
   * A `record` with a run id and an `ifLast`.
   */
  operation: Operation;
};

/**
 * Null is no limit.
 */
export type TurnBudget = {
  max_steps: number | null;
  max_cost_usd: number | null;
  max_seconds: number | null;
  max_output_tokens_per_call?: number | null;
};

export type TurnEffect =
  | {
      do: 'append';
      ifLast: string;
      rows: JsonObject[];
      marked: boolean;
      /**
       * The rows are requests. Where PHP can see them they are marked in any format, so that a later read
       * shows whether the thread keeps marks.
       */
      parks: boolean;
      /**
       * The driver may answer `Written` ahead of the write, with the stamps that it expects. It must then make the
       * write before any effect but `OpenTools`, `AskModel` or another append, and if that is refused, go back to
       * a copy of the reducer as it is now.
       */
      mayDefer: boolean;
    }
  | { do: 'saveNotes'; ifRevision: number; notes: JsonObject }
  | { do: 'showStandIn'; ifLast: string; result: JsonObject }
  | { do: 'read'; withNotes: boolean; after: string }
  | { do: 'recall' }
  | { do: 'openTools' }
  | { do: 'askModel' }
  | { do: 'runTools'; calls: Array<ToolRun> }
  | { do: 'park'; text: string; approvals: Array<WaitingCall> }
  | { do: 'finish'; text: string; finishReason: string; stoppedBecause: string | null }
  | { do: 'fail'; failure: TurnFailure };

export type TurnEvent =
  | 'began'
  | { written: Array<EntryStamp> }
  | 'refused'
  | { read: { notes: StoredNotes | null; added: Array<ConversationEntry> | null } }
  | { recalled: Array<ConversationEntry> }
  | { toolsOpened: Array<string> }
  | { modelAnswered: ModelResponse }
  | 'modelAbandoned'
  | { toolEnded: { index: number; end: ToolEnd } }
  | 'threw';

export type TurnFailure =
  | { why: 'unknownTool'; name: string }
  | { why: 'modelFailed'; finishReason: string }
  | { why: 'thrown' }
  | { why: 'overtaken' }
  | { why: 'cleared' }
  | { why: 'paused' };

/**
 * An event, with the state of the run's ledger. Subagents and cancels change that at any time.
 */
export type TurnInput = {
  event: TurnEvent;
  spent: TurnSpending;
  cancelReason: string | null;
  /**
   * Why the budget allows no further step.
   */
  exhaustion: string | null;
  /**
   * The process is shutting down. Nothing more is to start, and another worker must be able to go on.
   */
  isPaused: boolean;
};

export type TurnNotice =
  | { is: 'made'; call: ToolRun }
  | { is: 'ended'; call: ToolRun; text: string; failed: boolean; refusal: Refusal | null };

export type TurnOpening = {
  /**
   * How many of the newest entries the reducer needs.
   */
  length: number;
  /**
   * The model calls that the unfinished turn has made.
   */
  steps: number;
  /**
   * What it ran under, if it left notes.
   */
  terms: TurnTerms | null;
  /**
   * The tools that it was offering, if it parked in rows that say so.
   */
  offered: Array<string> | null;
  /**
   * The run that parked the last step, if one did.
   */
  parkedRunId: string | null;
  /**
   * There is nothing to resume, and the first of the entries is the last turn's answer.
   */
  isAnswered: boolean;
  standing: TurnStanding;
  /**
   * Some call has no result.
   */
  hasOpenCalls: boolean;
  /**
   * Some call has no result, and a resume would give it one without waiting for anybody.
   */
  hasCallsToSettle: boolean;
};

export type TurnOutput = {
  /**
   * What the last event has made true. Empty unless the turn is observed.
   */
  notices: Array<TurnNotice>;
  effect: TurnEffect;
};

export type TurnSpending = {
  steps: number;
  cost_usd: number;
  unmetered: number;
  seconds: number;
  input_tokens: number;
  output_tokens: number;
};

export type TurnStanding = {
  status: TurnStatus;
  /**
   * The status holds only if none of these runs has been cancelled.
   */
  runIds: Array<string>;
};

export type TurnStart = {
  protocol: Protocol;
  runId: string;
  /**
   * Empty to resume the unfinished turn.
   */
  prompt: string;
  attachments: JsonObject[];
  /**
   * From the thread's last prompt or final answer on.
   */
  entries: Array<ConversationEntry>;
  /**
   * Present if they were read, which must have been before `entries` were.
   */
  notes: StoredNotes | null;
  /**
   * Its `step` and `spent` are ignored.
   */
  terms: TurnTerms;
  keep: Keep;
  /**
   * The mode's limit on this session's own steps, whatever the budget of the whole tree is.
   */
  maxSteps: number;
  /**
   * Whether a step's calls may run together.
   */
  parallel: boolean;
  /**
   * Whether the model is told of a call to a tool that is not offered. Otherwise the turn fails.
   */
  reportsUnknownTools: boolean;
  /**
   * A resume leaves unanswered calls waiting, whatever the protocol.
   */
  keepsWaiting: boolean;
  /**
   * The turn before this prompt was cancelled, so none of its calls may run.
   */
  followsACancel: boolean;
  lastRun: LastRun | null;
  /**
   * Whether anyone wants to hear of the calls that are made and how they end.
   */
  isObserved: boolean;
};

export type TurnStateEdits = { key: string; operations: Operation[]; ttlSeconds?: number | null };

export type TurnStatus =
  | { state: 'finished' }
  | { state: 'waiting'; approvals: Array<WaitingCall> }
  | { state: 'answered'; hasApproved: boolean }
  | { state: 'unfinished'; hasStarted: boolean; hasApproved: boolean }
  | { state: 'parkedElsewhere'; id: string };

export type TurnTerms = {
  /**
   * The id of the prompt or assistant message that the turn had reached. Before it has one, its run id.
   */
  step: string;
  mode: string;
  provider: string;
  model: string;
  tools: Array<string>;
  root_run_id: string;
  parent_run_id: string | null;
  depth: number;
  budget: TurnBudget;
  spent: TurnSpending;
  /**
   * The JSON of a structured turn's schema.
   */
  schema?: string | null;
};

/**
 * An append to a session's thread and edits of its state, of which all or none are made.
 *
 * If the request gets no answer, the store looks for what it wrote. So the caller must be the only worker who
 * could write the same: the messages have a run id of its own, and the edits begin or end that run.
 */
export type TurnWrite = { append?: TurnAppend | null; state?: TurnStateEdits | null };

/**
 * One message of the view.
 */
export type ViewItem = number | JsonObject;

export type WaitingCall = { id: string; toolCallId: string; tool: string; arguments: JsonObject };

/**
 * The newest entries of a thread. A question that needs older ones is answered with null.
 */
export type Window = {
  entries: Array<ConversationEntry>;
  /**
   * There are no older ones.
   */
  isWhole: boolean;
};

export type WorkRequest = {
  queue: string;
  concurrency?: number;
  leaseSeconds?: number;
  prefetch?: number;
  keepSeconds?: number;
};

/**
 * What the caller of the handlers has to act on.
 */
export type WorkerNews = {
  /**
   * Each must be answered with a `Report`.
   */
  start: Array<[number, JobView]>;
  lost: Array<number>;
  cancelled: Array<number>;
  /**
   * No news follows.
   */
  isStopped: boolean;
  /**
   * The worker stopped without storing all of its outcomes.
   */
  gaveUp: boolean;
};
