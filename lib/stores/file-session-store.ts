import { join, resolve } from 'node:path';
import * as check from '../internal/arguments.js';
import { addon } from '../internal/addon.js';
import { NativeEngine } from '../internal/native-engine.js';
import { BUILT_IN_LOG_METHODS } from '../internal/log-threads.js';
import type { JsonObject } from '../json.js';
import type { AppendLogStore } from '../session-store.js';
import {
  fileLockIdentityStatus,
  pendingReleasesIn,
  type FileLockIdentityStatus,
  type PendingFileLockRelease,
} from './file-lock-status.js';
import { FileLogs } from './file-logs.js';
import { NativeSessionStore } from './native-session-store.js';

export interface FileSessionStoreOptions {
  /** Default true: a write is on the disk before it is acknowledged. False survives a killed process, but not a power cut. */
  sync?: boolean;
  /** `'log'` makes appends cost the same at any length, and hides threads from Python and from TS before 0.7. */
  threads?: 'document' | 'log';
  /** `'directory'` is the lock that TS from 0.9 and Python from 0.4 wait for. They throw when they meet a `'file'`. */
  locks?: 'file' | 'directory';
}

/** Not a private field, which a Proxy would not have. */
const PARTS = Symbol('parts');

/** A durable store: one JSON file for each key, shared safely by the processes of one machine. */
export class FileSessionStore extends NativeSessionStore implements AppendLogStore {
  /** @internal */
  declare readonly [PARTS]: { path: string; logs: FileLogs };

  constructor(directory: string, options: FileSessionStoreOptions = {}) {
    if (check.text('directory', directory) === '' || directory.includes('\0'))
      throw check.mustBe('directory', 'a path', directory);
    check.knownOptions('options', options, ['sync', 'threads', 'locks']);
    const { sync = true, threads = 'document', locks = 'file' } = options;
    if (threads !== 'document' && threads !== 'log') throw check.mustBe('threads', '"document" or "log"', threads);
    if (locks !== 'file' && locks !== 'directory') throw check.mustBe('locks', '"file" or "directory"', locks);
    const path = resolve(directory);
    const opened = addon.openFileStore(path, check.boolean('sync', sync), threads === 'log', locks === 'directory');
    const engine = new NativeEngine('files', opened, join(path, 'queues.sqlite'));
    super(engine, 'host');
    Object.defineProperty(this, PARTS, { value: { path, logs: new FileLogs(engine) } });
    Object.defineProperty(this, BUILT_IN_LOG_METHODS, { value: { appendLog, readLog, logLength, clearLog } });
  }

  /** Takes the key's lock, unless the caller is inside it. */
  appendLog(key: string, entries: readonly JsonObject[]): Promise<void> {
    return this[PARTS].logs.appendLog(key, entries);
  }

  readLog(key: string): Promise<JsonObject[] | null> {
    return this[PARTS].logs.readLog(key);
  }

  logLength(key: string): Promise<number | null> {
    return this[PARTS].logs.logLength(key);
  }

  /** Takes the key's lock, unless the caller is inside it. */
  clearLog(key: string): Promise<void> {
    return this[PARTS].logs.clearLog(key);
  }

  /** The lock directories here that this process could not remove. Each further lock that it takes tries again. */
  pendingReleases(): readonly PendingFileLockRelease[] {
    return pendingReleasesIn(this[PARTS].path);
  }

  identityStatus(): FileLockIdentityStatus {
    return fileLockIdentityStatus();
  }

  /** Bounds the parsed documents that all file stores in this process keep together. The default is 64 MiB. */
  static setCacheLimit(bytes: number): void {
    addon.setCacheLimit(check.wholeNumber('bytes', bytes));
  }
}

// Copied now, so that a spy put on the prototype later is seen to differ.
const { appendLog, readLog, logLength, clearLog } = FileSessionStore.prototype;
