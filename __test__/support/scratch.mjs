import { createHash } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

/** An empty directory that is removed when the test ends. */
export function scratchDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'prism-test-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true, maxRetries: 3 }));
  return directory;
}

/** The path of a key's file: `.json`, `.json.lock` or `.jsonl`. */
export function fileOf(directory, key, extension = '.json') {
  return join(directory, createHash('sha256').update(key).digest('hex').slice(0, 32) + extension);
}
