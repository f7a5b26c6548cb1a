// Which answer each request gets. The shapes themselves are generated from Rust.
//
// Each table below is indexed by the generated names, so an operation that is added or renamed in Rust does
// not compile until it has a row. Rust refuses a field that it does not know.
import type { JsonObject } from '../json.js';
import type * as Rust from './protocol.generated.js';

export type * from './protocol.generated.js';

/** One thing that a store holds. */
export type Entry = Rust.Entry & Rust.ListedKey;

/** The address of a session, which is never shared. */
export type ParticipantAddress = Rust.Address & Rust.Participant;

/** A variant with no fields crosses as its name, and any other as an object with its name for the only key. */
type NameOf<Variant> = Variant extends string ? Variant : keyof Variant;

interface SessionAnswers {
  get: JsonObject | null;
  check: null;
  set: JsonObject;
  beginRun: JsonObject;
  finishRun: JsonObject;
  amendRun: JsonObject;
  cancelRuns: JsonObject;
  capability: JsonObject | null;
  setCapability: null;
  forgetCapability: null;
  forgetDerived: null;
  swapNotes: boolean;
}

interface TasksAnswers {
  add: Rust.TaskRecord;
  addMany: Rust.TaskRecord[];
  claim: Rust.TaskRecord | null;
  release: null;
  extend: number;
  requeue: Rust.TaskRecord;
  requeueHeldBy: Rust.TaskRecord[];
  removeFinished: number;
  pending: number;
  counts: Rust.TaskCounts;
  list: Rust.TaskRecord[];
  find: Rust.TaskRecord | null;
}

interface ThreadAnswers {
  messages: Rust.ThreadEntry[];
  count: number;
  record: Rust.Appended | null;
  import: boolean;
  clear: null;
  truncate: boolean;
  noteStart: boolean;
}

interface AdminAnswers {
  list: Entry[];
  sessions: Rust.SessionPage;
  locked: boolean;
  leftovers: Rust.Leftover[];
  purge: null;
  indexTables: unknown;
}

interface IndexAnswers {
  has: boolean;
  add: boolean;
  remove: null;
  page: Rust.IndexEntry[];
  all: Rust.IndexEntry[];
}

interface QuestionAnswers {
  opening: Rust.TurnOpening | null;
  status: Rust.TurnStanding | null;
  answers: Rust.Answered | null;
  truncation: Rust.Truncation | null;
  views: Rust.ViewItem[][];
  arguments: JsonObject | null;
  narrow: string[];
}

interface QueueAnswers {
  add: Rust.JobView[];
  find: Rust.JobView | null;
  counts: Rust.JobCounts;
  list: Rust.JobViewPage;
  retry: boolean;
  cancel: boolean;
  names: string[];
  groups: string[];
  check: Rust.JobCheck;
  export: Rust.ExportedPage;
  import: Rust.ImportedJobs;
  removeGroup: number;
}

type Row<Table extends Record<NameOf<All>, unknown>, All, One extends All> = Table[NameOf<One> & keyof Table];

export type SessionAnswer<O extends Rust.SessionOperation> = Row<SessionAnswers, Rust.SessionOperation, O>;
export type TasksAnswer<O extends Rust.TasksOperation> = Row<TasksAnswers, Rust.TasksOperation, O>;
export type ThreadAnswer<O extends Rust.ThreadOperation> = Row<ThreadAnswers, Rust.ThreadOperation, O>;
export type AdminAnswer<R extends Rust.AdminRequest> = Row<AdminAnswers, Rust.AdminRequest, R>;
export type IndexAnswer<R extends Rust.IndexRequest> = Row<IndexAnswers, Rust.IndexRequest, R>;
export type QueueAnswer<R extends Rust.QueueRequest> = Row<QueueAnswers, Rust.QueueRequest, R>;
export type QuestionAnswer<Q extends Rust.Question> = Row<QuestionAnswers, Rust.Question, Q>;

export type AnswerTo<O extends Rust.Operation> = O extends { session: infer S extends Rust.SessionOperation }
  ? SessionAnswer<S>
  : O extends { tasks: infer T extends Rust.TasksOperation }
    ? TasksAnswer<T>
    : O extends { thread: infer T extends Rust.ThreadOperation }
      ? ThreadAnswer<T>
      : never;
