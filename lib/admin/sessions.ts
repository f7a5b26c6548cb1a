// A line about each session in a store. A shared thread, or a named agent's task list, counts as one.
import { partKey } from '../internal/keys.js';
import type { Entry, Part, Address } from '../internal/protocol.js';
import { isJsonObject } from '../json.js';
import { addressIn } from '../session/address.js';
import { statusOf, type SessionStatus, type Traces } from '../session/status.js';
import type { TaskState } from '../tasks/record.js';
import { Thread } from '../thread/thread.js';
import { addressesBySession, groupLive, indexEntriesIn, keylessProblems, ownerIn, problemOf } from './listing.js';
import { mapInBatches, type OnProgress } from './progress.js';
import type { RawStore } from './raw-store.js';

/** @internal */
export interface Summary {
  key: string;
  /** Null for a session with no stored address, thread rows or index entry. */
  address: Address | null;
  status: SessionStatus | 'damaged';
  messages: number | null;
  tasks: Record<TaskState, number> | null;
  /** Epoch milliseconds. */
  lastActivity: number | null;
  problem?: string;
}

const NO_TASKS = { todo: 0, claimed: 0, done: 0, failed: 0 };

/** `problems` says why each damaged session is so, and names the files that belong to no key. @internal */
export async function summariseSessions(
  durable: RawStore,
  ephemeral: RawStore,
  onProgress?: OnProgress,
): Promise<{ sessions: Summary[]; problems: string[] }> {
  const entries = await durable.entries(onProgress);
  const all = ephemeral === durable ? entries : entries.concat(await ephemeral.entries(onProgress));
  // An address that has outlived the rest of its session is no session.
  const groups = groupLive(all, 'session').filter(([, own]) => own.some(({ part }) => part !== 'address'));
  const sessions = await mapInBatches('reading', groups, onProgress, ([key, own]) =>
    summarise(key, own, durable, ephemeral),
  );
  const problems = [...sessions.flatMap(({ problem }) => problem ?? []), ...keylessProblems(all)];
  // Other ports store no address beside a session, but their index has it.
  if (sessions.some(({ address }) => address === null)) {
    try {
      const indexed = addressesBySession(await indexEntriesIn(durable.store, entries));
      for (const session of sessions) session.address ??= indexed.get(session.key) ?? null;
    } catch (error) {
      problems.push(problemOf(error));
    }
  }
  return { sessions, problems };
}

async function summarise(key: string, entries: Entry[], durable: RawStore, ephemeral: RawStore): Promise<Summary> {
  const listedKey = (part: Part): string | null | undefined => entries.find((entry) => entry.part === part)?.key;
  const [threadKey, tasksKey, stateKey] = [listedKey('thread'), listedKey('tasks'), listedKey('ephemeral')];
  const addressKey = listedKey('address');
  const rows = entries.find(({ form }) => form === 'rows')?.rows;
  const owner = ownerIn(entries);
  const readTraces = async (): Promise<Traces> => {
    const [tail, state] = await Promise.all([
      threadKey ? durable.glance(threadKey, { thread: { messages: { last: 1 } } }, owner) : [],
      stateKey ? ephemeral.glance(stateKey, { session: 'get' }) : null,
    ]);
    return { last: tail[0], run: isJsonObject(state?.run) ? state.run : undefined };
  };
  const lastActivity = (...stamps: unknown[]): number | null => {
    const times = [...entries.map(({ modifiedAt }) => modifiedAt), ...stamps.map((stamp) => Date.parse(String(stamp)))];
    return Math.max(0, ...times.map((time) => time || 0)) || null;
  };

  try {
    const [traces, stored, messages, tasks] = await Promise.all([
      readTraces(),
      addressKey ? durable.glance(addressKey, { session: 'get' }) : null,
      rows?.messages ?? (threadKey ? durable.glance(threadKey, { thread: 'count' }) : 0),
      tasksKey ? durable.glance(tasksKey, { tasks: 'counts' }) : NO_TASKS,
    ]);
    const status = await statusOf(traces, {
      readTraces,
      readNotes: () => durable.read(partKey(key, 'turn'), { session: 'get' }),
      readCancels: () => durable.read(partKey(key, 'cancel'), { session: 'get' }),
      isLocked: () => ephemeral.engine.isLocked(key),
      thread: () => Thread.ownedBy(durable.store, threadKey ?? partKey(key, 'thread'), owner),
    });
    const { last, run } = traces;
    return {
      key,
      address: addressIn(stored) ?? owner ?? null,
      status,
      messages,
      tasks,
      lastActivity: lastActivity(last?.recorded_at, run?.finished_at ?? run?.started_at),
    };
  } catch (error) {
    const problem = problemOf(error);
    return {
      key,
      address: null,
      status: 'damaged',
      messages: null,
      tasks: null,
      lastActivity: lastActivity(),
      problem,
    };
  }
}
