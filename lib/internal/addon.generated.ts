// Generated from napi/src by `npm run types`. Do not edit.
import type { Part } from './protocol.generated.js';

type JsText = string;

/** Names one call. Negated, it marks a page that comes ahead of that call's answer. */
export type CallId = number;

/** JSON text, an array in several texts, or a failure. */
export type Outcome = JsText | Pages | Failure;

/** What only some calls have, so that the usual call reads no object. */
export interface CallOptions {
  /** Epoch milliseconds, in place of the store's clock. */
  now?: number;
  ttlSeconds?: number;
  /** The caller took the key's lock for this one edit, and passes it among the locks. */
  holdsKey?: boolean;
  /** A thread's `Address`, as JSON. */
  address?: string;
  /** The caller takes a long answer's pages as they are made. */
  streams?: boolean;
}

export interface DatabaseOptions {
  table: string;
  prefix: string;
  schema: string | null;
  timezone: string | null;
  createTables: boolean;
  connections: number | null;
}

export interface Failure {
  /** A `CoreError` as JSON, or `{"code":"panic"}`. */
  failure: string;
  /** For an I/O error, its number as Node's own errors have it. */
  errno?: number;
}

export interface IdentitySample {
  isKnown: boolean;
  isDefinitive: boolean;
  durationMs: number;
}

export interface IndexKeys {
  lock: string;
  head: string;
  pagePrefix: string;
  entryPrefix: string;
}

export interface KeyHolder {
  session: string;
  part: Part | null;
}

export interface KeyReading {
  id: string;
  scope: string;
}

export interface Limits {
  maxSteps: number;
  maxCostUsd: number | null;
  maxSeconds: number | null;
}

/**
 * Owns a key's lock for JavaScript. The object is made before the lock is taken, so that its finalizer
 * frees the key if a worker thread is terminated at any point while it waits or holds.
 */
export declare class Lock {
  constructor();
  /** Fails if the lock is known to be lost. Never waits on a network. */
  verify(): Failure | null;
}

export interface LockDefaults {
  ttlSeconds: number;
  waitSeconds: number;
}

/** One array in several texts. They become strings one at a time, so that V8 never has to keep or move them. */
export declare class Pages {
  take(): JsText | null;
}

/** A tool's JSON Schema, compiled once. A schema that cannot be used is reported by `problems`. */
export declare class ParameterChecker {
  constructor(schema: string);
  problems(json: string): Outcome;
}

export interface ParsedKey {
  session: string;
  typeDigest: string;
  /** Up to the first colon, which is the whole id unless the key is ambiguous. */
  id: string;
  scope: string;
}

export interface PendingRelease {
  keyDigest: string;
  nonce: string;
}

/** Its finalizer ends the worker, so the leases of a worker thread that is terminated lapse. */
export declare class QueueWorker {
  /** Answers with `WorkerNews`, or with a failure that the worker is riding out. */
  next(store: Store): CallId;
  /** `reports` is a JSON list of `HandlerReport`s. */
  report(reports: string): Failure | null;
  stop(): void;
}

export interface RuleOutput {
  /** The payload to store, if the rule changed it. */
  payload?: JsText;
  outcome: Outcome;
}

export interface Spent {
  steps: number;
  costUsd: number;
  unmeteredRuns: number;
  seconds: number;
}

/**
 * Each key arrives twice, as text and as JSON. A method that returns a call id answers through the
 * completion queue. `locks` are those that a write is made under.
 */
export declare class Store {
  put(
    text: string,
    json: string,
    payload: string,
    ttlSeconds?: number | undefined | null,
    locks?: Array<Lock> | undefined | null,
  ): CallId;
  forget(text: string, json: string, locks?: Array<Lock> | undefined | null): CallId;
  run(
    text: string,
    json: string,
    operation: string,
    options?: CallOptions | undefined | null,
    locks?: Array<Lock> | undefined | null,
  ): CallId;
  isThreadOutsideDocument(text: string, json: string, address?: string | undefined | null): CallId;
  /** Waits for the key's lock and leaves it in `lock`. `reads` is a `ReadAhead`, as JSON. */
  acquire(
    lock: Lock,
    text: string,
    json: string,
    ttlSeconds: number,
    waitSeconds: number,
    reads?: string | undefined | null,
  ): CallId;
  /** `write` is a `TurnWrite`, as JSON, and `key` is any of its keys. Its caller still calls `release` on `unlock`. */
  writeTurn(
    key: string,
    write: string,
    locks?: Array<Lock> | undefined | null,
    unlock?: Lock | undefined | null,
  ): CallId;
  release(lock: Lock): CallId;
  admin(request: string): CallId;
  nextChange(key: string, seen?: string | undefined | null): CallId;
  scrub(): CallId;
  /** `reads` is a JSON list of pairs, each a key and an operation's text. */
  readTogether(reads: string): CallId;
  /** `entries` is a JSON list of objects. */
  appendLog(text: string, json: string, entries: string, locks?: Array<Lock> | undefined | null): CallId;
  readLog(text: string, json: string): CallId;
  logLength(text: string, json: string): CallId;
  clearLog(text: string, json: string, locks?: Array<Lock> | undefined | null): CallId;
  close(): CallId;
  identity(): string;
  ready(): Promise<void>;
  nextCallId(): CallId | null;
  takeCompletion(): Outcome | null;
}

/** One run of a turn. A start that cannot be used is reported by the first `handle`. */
export declare class TurnReducer {
  constructor(start: string);
  handle(input: string): Outcome;
  copy(): TurnReducer;
}

export declare function agentListKey(address: string): string;

export declare function allPartKeys(session: string): Array<string>;

/** Applies an operation to the payload stored under `key`. */
export declare function applyRule(key: string, payload: string, operation: string, now: number): RuleOutput;

/** `request` is a `QueueRequest` as JSON. */
export declare function askQueues(store: Store, request: string): CallId;

export declare function checkPayload(payload: string): Failure | null;

export declare function checkQueueName(json: string): Failure | null;

export declare function claimKey(session: string): string;

/** Applies an edit to a thread of `count` entries, and gives only the new ones as the payload. */
export declare function continueThread(
  key: string,
  count: number,
  lastEntry: string | undefined | null,
  operation: string,
  now: number,
): RuleOutput;

export declare function decide(question: string): Outcome;

export declare function exhaustion(limits: Limits, spent: Spent): string | null;

export declare function hashedSessionKey(address: string): string;

export declare function holderOf(key: string): KeyHolder | null;

export declare function indexHash(address: string): string;

export declare function indexKeys(
  participantType?: string | undefined | null,
  id?: string | undefined | null,
): IndexKeys;

export declare function indexRole(key: string): 'head' | 'page' | 'entry' | null;

export declare function isAmbiguous(id: string, scope: string): boolean;

export declare function isParticipantsSession(holder: string): boolean;

export declare function isSameThread(source: string, copy: string, keepsLoneSurrogates: boolean): boolean;

export declare function isSameValue(source: string, copy: string, keepsLoneSurrogates: boolean): boolean;

export declare function isWithinScope(scope: string, outer: string): boolean;

export declare function latestIdentitySample(): IdentitySample | null;

export declare function livePlansKey(): string;

export declare function lockDefaults(): LockDefaults;

export declare function nestBudget(own: Limits, parent: Limits, spent: Spent): Limits;

export declare function openDatabaseStore(url: string, options: DatabaseOptions): Store | Failure;

export declare function openFileStore(
  directory: string,
  sync: boolean,
  logs: boolean,
  lockDirectories: boolean,
): Store | Failure;

/** The SQLite file in which a file store keeps its queues. It is created on first use. */
export declare function openQueueFile(path: string): Store | Failure;

export declare function openRedisStore(url: string, prefix: string, durable: boolean): Store | Failure;

export declare function otherReadings(id: string, scope: string): Array<KeyReading>;

export declare function parseKey(key: string): ParsedKey | null;

export declare function partKey(session: string, part: Part): string;

export declare function participantPrefix(participantType: string, id: string): string;

export declare function pendingReleases(directory: string): Array<PendingRelease>;

export declare function remainingCost(limits: Limits, spent: Spent): number | null;

export declare function remainingSeconds(limits: Limits, spent: Spent): number | null;

export declare function rootScope(scope: string): string;

export declare function sampleIdentity(): void;

export declare function scopeFor(key: string, id: string): string | null;

export declare function sessionKey(participantType: string, id: string, scope: string): string;

export declare function setCacheLimit(bytes: number): void;

export declare function spendCost(spent: Spent, costUsd?: number | undefined | null): Spent;

export declare function spendSteps(spent: Spent, steps: number): Spent;

/** `request` is a `WorkRequest` as JSON. */
export declare function startWorker(store: Store, request: string): QueueWorker | Failure;

export declare function subagentScope(scope: string, name: string): string;

export declare function taskListScope(name: string): string;

export declare function threadHash(address: string): string;

export declare function threadKey(address: string): string;

export declare function typeDigest(participantType: string): string;
