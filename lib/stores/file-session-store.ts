import { resolve } from 'node:path';
import * as check from '../internal/arguments.js';
import { addon } from '../internal/addon.js';
import { NativeEngine } from '../internal/native-engine.js';
import { NativeSessionStore } from './native-session-store.js';

export interface FileSessionStoreOptions {
  /** Default true: a write is on the disk before it is acknowledged. False survives a killed process, but not a power cut. */
  sync?: boolean;
  /** `'log'` makes appends cost the same at any length, and hides threads from Python and from TS before 0.7. */
  threads?: 'document' | 'log';
  /** `'directory'` is the lock that TS from 0.9 and Python from 0.4 wait for. They throw when they meet a `'file'`. */
  locks?: 'file' | 'directory';
}

/** A durable store: one JSON file for each key, shared safely by the processes of one machine. */
export class FileSessionStore extends NativeSessionStore {
  constructor(directory: string, options: FileSessionStoreOptions = {}) {
    if (check.text('directory', directory) === '' || directory.includes('\0'))
      throw check.mustBe('directory', 'a path', directory);
    check.knownOptions('options', options, ['sync', 'threads', 'locks']);
    const { sync = true, threads = 'document', locks = 'file' } = options;
    if (threads !== 'document' && threads !== 'log') throw check.mustBe('threads', '"document" or "log"', threads);
    if (locks !== 'file' && locks !== 'directory') throw check.mustBe('locks', '"file" or "directory"', locks);
    super(
      new NativeEngine(
        'files',
        addon.openFileStore(resolve(directory), check.boolean('sync', sync), threads === 'log', locks === 'directory'),
      ),
      'host',
    );
  }

  /** Bounds the parsed documents that all file stores in this process keep together. The default is 64 MiB. */
  static setCacheLimit(bytes: number): void {
    addon.setCacheLimit(check.wholeNumber('bytes', bytes));
  }
}
