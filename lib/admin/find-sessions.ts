// Finds a store's sessions, a batch at a time. A database is asked for pages; any other store is listed whole.
import { everyIndexStorageOf } from '../address-index/index-storage.js';
import { HarnessError } from '../errors.js';
import { isParticipantsSession, participantPrefix } from '../internal/keys.js';
import type {
  Address,
  Entry,
  IndexEntry,
  Part,
  Participant,
  SessionPosition,
  SessionSelection,
} from '../internal/protocol.js';
import { addressesBySession, groupLive, indexEntriesIn, keylessProblems, ownerIn, problemOf } from './listing.js';
import type { RawStore } from './raw-store.js';
import { SessionReader, type FoundSession, type Slots } from './session-reader.js';

/** Only `after` and `withShared` are obeyed exactly. The rest spare work, and the caller judges each session. @internal */
export interface Search {
  after?: SessionPosition;
  /** How many sessions the caller expects to want. */
  expected?: number;
  selection: SessionSelection;
  participant?: Participant;
  idleSeconds?: number;
  /** Also shared threads, named agents' task lists, and sessions that have nothing in the durable slot. */
  withShared?: boolean;
  /** The parts that will be read, besides those that a status needs. */
  parts?: Part[];
  /** Told of what is wrong with the store and is no one session's fault. */
  onProblem?: (problem: string) => void;
}

/** @internal */
export interface Batch {
  readers: SessionReader[];
  /** The store's time, in epoch milliseconds. */
  now: number;
  /** The addresses in the index, by session key. Other ports store none beside a session. */
  indexed(): Promise<Map<string, Address>>;
}

const STATUS_PARTS: Part[] = ['address', 'ephemeral', 'turn', 'cancel'];
const SESSIONS_PER_PAGE = 256;
const LISTED_SESSIONS_PER_BATCH = 64;

/** @internal */
export function findSessions(slots: Slots, search: Search): AsyncGenerator<Batch> {
  return slots.durable.hasSessionPages ? findInPages(slots, search) : findInListing(slots, search);
}

async function* findInPages(slots: Slots, search: Search): AsyncGenerator<Batch> {
  const { durable, ephemeral } = slots;
  const { participant, idleSeconds, withShared = false } = search;
  // A database cannot select by runs that another store has.
  const selection = search.selection === 'unfinishedThreadsOrRuns' && ephemeral !== durable ? 'all' : search.selection;
  const request = {
    selection,
    participant,
    idleSeconds,
    withShared,
    parts: [...STATUS_PARTS, ...(search.parts ?? [])],
  };
  const indexed = indexReader(slots, search, []);
  const seen = withShared && ephemeral !== durable && selection === 'all' ? new Set<string>() : undefined;

  let { after } = search;
  let limit = search.expected ?? SESSIONS_PER_PAGE;
  do {
    const { sessions, next, now } = await durable.sessionPage({ ...request, after, limit });
    const readers = sessions.map((snapshot) => {
      const { key, position, owner, modifiedAt } = snapshot;
      seen?.add(key);
      return new SessionReader(slots, { key, position, owner: owner ?? undefined, modifiedAt, snapshot });
    });
    yield { readers, now, indexed };
    after = next ?? undefined;
    limit = Math.max(limit, SESSIONS_PER_PAGE);
  } while (after !== undefined);

  if (seen !== undefined) yield* findInEphemeralAlone(slots, search, seen);
}

/** The sessions that have nothing in the durable slot. `seen` has the keys of those that were found there. */
async function* findInEphemeralAlone(slots: Slots, search: Search, seen: Set<string>): AsyncGenerator<Batch> {
  const prefix = search.participant ? participantPrefix(search.participant) : '';
  const groups = groupLive(await slots.ephemeral.entries(), 'session');
  const unseen = groups.filter(([key]) => key.startsWith(prefix) && !seen.has(key));
  const found = unseen.map(([key, entries]) => ({ ...foundIn(key, entries), parts: undefined }));
  yield* inBatches(slots, found, indexReader(slots, search, []));
}

async function* findInListing(slots: Slots, search: Search): AsyncGenerator<Batch> {
  const { durable, ephemeral } = slots;
  const { after, participant, withShared } = search;
  if (after !== undefined && !('key' in after)) throw HarnessError.invalidArgument('the cursor is for another store');

  const ownIndex = participant && indexReader(slots, search, []);
  const inIndex = await ownIndex?.();
  // A listing for one participant lacks a named agent's keys, which are hashes. The index or thread rows lead to those.
  const hasOnlyOwnKeys = inIndex?.size === 0 && durable.engine.capabilities.threadForm !== 'rows';
  const list = (store: RawStore): Promise<Entry[]> => store.engine.list(hasOnlyOwnKeys ? participant : undefined);
  const entries = await list(durable);
  const canListBoth = ephemeral !== durable && ephemeral.engine.capabilities.canList;
  const all = canListBoth ? entries.concat(await list(ephemeral)) : entries;
  for (const problem of keylessProblems(all)) search.onProblem?.(problem);

  const indexed = ownIndex ?? indexReader(slots, search, entries);
  const prefix = participant ? participantPrefix(participant) : '';
  const inDurable = canListBoth ? new Set(entries) : undefined;
  const isWanted = ([key, own]: [string, Entry[]]): boolean => {
    if (after !== undefined && key <= after.key) return false;
    if (!key.startsWith(prefix) && !inIndex?.has(key) && ownerIn(own) === undefined) return false;
    // An address that has outlived the rest of its session is no session.
    const contents = own.filter(({ part }) => part !== 'address');
    if (withShared) return contents.length > 0;
    return isParticipantsSession(key) && contents.some((entry) => inDurable?.has(entry) ?? true);
  };
  const groups = groupLive(all, 'session').filter(isWanted);
  yield* inBatches(
    slots,
    groups.map(([key, own]) => foundIn(key, own)),
    indexed,
  );
}

function* inBatches(slots: Slots, found: FoundSession[], indexed: Batch['indexed']): Generator<Batch> {
  for (let start = 0; start < found.length; start += LISTED_SESSIONS_PER_BATCH) {
    const readers = found.slice(start, start + LISTED_SESSIONS_PER_BATCH).map((one) => new SessionReader(slots, one));
    yield { readers, now: Date.now(), indexed };
  }
}

function foundIn(key: string, entries: Entry[]): FoundSession {
  return {
    key,
    position: { key },
    owner: ownerIn(entries),
    parts: new Set(entries.map(({ part }) => part)),
    messages: entries.find(({ form }) => form === 'rows')?.rows?.messages,
    modifiedAt: Math.max(0, ...entries.map(({ modifiedAt }) => modifiedAt ?? 0)) || null,
  };
}

/** Reads the index at its first call, and only then. `entries` is a listing of the durable slot, if there is one. */
function indexReader({ durable }: Slots, { participant, onProblem }: Search, entries: Entry[]): Batch['indexed'] {
  const read = async (): Promise<IndexEntry[]> => {
    if (participant === undefined) return indexEntriesIn(durable.store, entries);
    const lists = await Promise.all(everyIndexStorageOf(durable.store).map((index) => index.entriesOf(participant)));
    return lists.flat();
  };
  const report = (error: unknown): IndexEntry[] => {
    const problem = problemOf(error);
    onProblem?.(problem);
    return [];
  };
  let addresses: Promise<Map<string, Address>> | undefined;
  return () => (addresses ??= read().catch(report).then(addressesBySession));
}
