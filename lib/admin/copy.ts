// Copying one store into another. `transfer.ts` moves each key.
import { addressOfEntry, indexStorageOf } from '../address-index/index-storage.js';
import { HarnessError } from '../errors.js';
import * as check from '../internal/arguments.js';
import { holderOf, indexRole, isAmbiguous, parseKey, threadKey, typeDigest } from '../internal/keys.js';
import type { Address, Entry, IndexEntry } from '../internal/protocol.js';
import * as wiring from '../internal/wiring.js';
import type { JsonObject } from '../json.js';
import type { SessionStore } from '../session-store.js';
import { addressIn } from '../session/address.js';
import { copyJobs } from './jobs.js';
import { groupLive, indexEntriesIn, isLive, keyless, ownerIn, problemOf } from './listing.js';
import { inBatches, type OnProgress, type Progress } from './progress.js';
import { RawStore } from './raw-store.js';
import { deliver, pack, type CopyItem } from './transfer.js';

export interface CopyOptions {
  /** Replace what differs in the target, which is otherwise reported and kept. */
  overwrite?: boolean;
  /** Participant types, for sessions with no stored address. A database needs the type to make a thread's rows. */
  types?: readonly string[];
  onProgress?: OnProgress;
}

export interface CopyReport {
  /** How many keys and jobs were written, read back and found the same, and how many addresses were indexed. */
  copied: number;
  /** How many the target had already. */
  unchanged: number;
  expired: number;
  /** Threads that a database holds whole, where PHP does not look, until their session next writes. */
  documents: number;
  /** What was not copied. `name` is a key, a path, a job or a queue. */
  left: { kind: 'conflict' | 'failed' | 'keyless' | 'retired'; name: string; detail: string }[];
}

/** Copies every key and reads it back. It takes no locks, so stop the workers first. It is safe to run again. */
export async function copyStore(from: SessionStore, to: SessionStore, options: CopyOptions = {}): Promise<CopyReport> {
  wiring.part('store', from, 'from');
  wiring.part('store', to, 'to');
  check.knownOptions('options', options, ['overwrite', 'types', 'onProgress']);
  check.boolean('overwrite', options.overwrite ?? false);
  const types = check.list('types', options.types ?? [], check.text);
  if (options.onProgress !== undefined) check.callable('onProgress', options.onProgress);
  return copyRawStore(new RawStore(from), new RawStore(to), { ...options, types });
}

/** @internal */
export async function copyRawStore(source: RawStore, target: RawStore, options: CopyOptions): Promise<CopyReport> {
  if (source.engine.identity === target.engine.identity) {
    throw HarnessError.invalidArgument('the source and the target are the same store');
  }
  const inSource = await source.entries(options.onProgress);
  const inTarget = await target.entries(options.onProgress);
  return new Copy(source, target, inSource, new Map(groupLive(inTarget)), options).run();
}

type Group = [key: string, entries: Entry[]];

class Copy {
  readonly #report: CopyReport;
  /** The source's stored addresses, by session key. */
  readonly #addresses = new Map<string, Address>();
  /** Every participant type that is known, by its digest. */
  readonly #types = new Map<string, string>();
  /** Sessions whose address could not be stored, so that in the target their keys may be another participant's. */
  readonly #refused = new Set<string>();

  constructor(
    private readonly source: RawStore,
    private readonly target: RawStore,
    private readonly inSource: Entry[],
    private readonly inTarget: ReadonlyMap<string, Entry[]>,
    private readonly options: CopyOptions,
  ) {
    this.#report = reportOnListing(inSource);
  }

  /** Addresses go first, because they say whose the threads are and whether the target's session is someone else's. */
  async run(): Promise<CopyReport> {
    const all = groupLive(this.inSource);
    await this.#copyIndex(new Set(all.map(([key]) => key)));
    const groups = all.filter(([key, [entry]]) => entry?.session !== null || indexRole(key) === null);
    const addresses = groups.filter(([, [entry]]) => entry?.part === 'address');
    const others = groups.filter(([, [entry]]) => entry?.part !== 'address');
    await this.#copyAll(addresses, 0, groups.length);

    const types = new Set([
      ...(this.options.types ?? []),
      ...this.inSource.flatMap(({ rows }) => rows?.address.type ?? []),
      ...[...this.#addresses.values()].flatMap(({ type }) => type ?? []),
    ]);
    for (const type of types) this.#types.set(typeDigest(type), type);
    await this.#copyAll(others, addresses.length, groups.length);

    const jobs = await copyJobs(this.source, this.target, this.options);
    this.#report.copied += jobs.copied;
    this.#report.unchanged += jobs.unchanged;
    this.#report.left = this.#report.left.concat(jobs.left);
    return this.#report;
  }

  /** Each address is added to the target's own index, which may have another form and may hold others already. */
  async #copyIndex(sourceKeys: ReadonlySet<string>): Promise<void> {
    const entries = await indexEntriesIn(this.source.store, this.inSource).catch((error: unknown) => {
      this.#leave('failed', 'the address index', problemOf(error));
      return [];
    });
    for (const entry of entries.toSorted((a, b) => a.position - b.position)) {
      try {
        await this.target.writing(() => this.#copyIndexEntry(entry, sourceKeys));
      } catch (error) {
        this.#leave('failed', `the index entry ${entry.address_key}`, problemOf(error));
      }
    }
  }

  async #copyIndexEntry(entry: IndexEntry, sourceKeys: ReadonlySet<string>): Promise<void> {
    const address = addressOfEntry(entry);
    const key = threadKey(address);
    const { session } = holderOf(key)!;
    // An index does not say whether a participant is a reference, but that is the only reason to index an unnamed session.
    if (address.type === null) this.#addresses.set(session, address);
    else if (address.agent === undefined) this.#addresses.set(session, { ...address, reference: true });

    // A database's index lists no threads, and any other's does.
    const lacksThread = sourceKeys.has(key) && !entry.resources.some(({ kind }) => kind === 'thread');
    const resources = entry.resources.concat(lacksThread ? [{ slot: 'durable', kind: 'thread', key }] : []);
    const index = indexStorageOf(this.target.store);
    if (await index.has(address, resources)) {
      this.#report.unchanged += 1;
    } else {
      await index.add(address, resources, null);
      this.#report.copied += 1;
    }
  }

  async #copyAll(groups: Group[], doneBefore: number, total: number): Promise<void> {
    const onProgress = ({ stage, done }: Progress): void =>
      this.options.onProgress?.({ stage, done: doneBefore + done, total });
    // Reads and writes take turns, because the command, as root, reads as itself and writes as the target's user.
    await inBatches('copying', groups, onProgress, async (batch) => {
      const items = (await Promise.all(batch.map((group) => this.#read(group)))).flat();
      return this.target.writing(() => Promise.all(items.map((item) => this.#write(item))));
    });
  }

  async #read([key, entries]: Group): Promise<CopyItem[]> {
    const { session, part } = entries[0] as Entry;
    if (session !== null && this.#refused.has(session)) {
      this.#leave(
        'conflict',
        key,
        "the session's address was not copied, so the target's may be another participant's",
      );
      return [];
    }
    try {
      const item = await pack(this.source, key, entries);
      if (item === null) {
        this.#report.expired += 1;
        return [];
      }
      const address = part === 'address' ? addressIn(JSON.parse(item.payload ?? 'null') as JsonObject | null) : null;
      if (address !== null) this.#addresses.set(session as string, address);
      return [{ ...item, owner: item.owner ?? (part === 'thread' ? this.#ownerOfThread(key) : undefined) }];
    } catch (error) {
      this.#leave('failed', key, problemOf(error));
      return [];
    }
  }

  /** With no address, a key that could be two participants' is left for its session to claim. */
  #ownerOfThread(key: string): Address | undefined {
    const stored = this.#addresses.get(holderOf(key)!.session);
    const parsed = parseKey(key);
    if (stored !== undefined || parsed === null) return stored;
    const { typeDigest: digest, id, scope } = parsed;
    const type = this.#types.get(digest);
    return type === undefined || isAmbiguous(id, scope) ? undefined : { type, id, scope };
  }

  async #write(item: CopyItem): Promise<void> {
    const listed = this.inTarget.get(item.key) ?? [];
    try {
      const delivery = await deliver(this.target, item, listed, this.options.overwrite ?? false);
      if (delivery === 'conflict') {
        this.#refuse('conflict', item.key, 'the target holds different data, which only an overwrite replaces');
        return;
      }
      this.#report[delivery] += 1;
      const needsOwner = this.target.engine.capabilities.threadForm === 'rows' && item.messages !== null;
      if (needsOwner && !item.owner && !ownerIn(listed)) this.#report.documents += 1;
    } catch (error) {
      this.#refuse('failed', item.key, problemOf(error));
    }
  }

  #refuse(kind: 'conflict' | 'failed', key: string, detail: string): void {
    this.#leave(kind, key, detail);
    const parsed = parseKey(key);
    if (parsed && holderOf(key)?.part === 'address' && isAmbiguous(parsed.id, parsed.scope))
      this.#refused.add(parsed.session);
  }

  #leave(kind: 'conflict' | 'failed', name: string, detail: string): void {
    this.#report.left.push({ kind, name, detail });
  }
}

function reportOnListing(entries: Entry[]): CopyReport {
  const retired = ({ key, rows }: Entry): CopyReport['left'][number] => ({
    kind: 'retired',
    name: key as string,
    detail: `a retired thread is not copied (messages: ${rows?.messages ?? 0})`,
  });
  return {
    copied: 0,
    unchanged: 0,
    expired: entries.filter((entry) => entry.form === 'value' && !isLive(entry)).length,
    documents: 0,
    left: [
      ...keyless(entries).map((file) => ({ kind: 'keyless' as const, ...file })),
      ...entries.filter(({ form }) => form === 'retiredRows').map(retired),
    ],
  };
}
