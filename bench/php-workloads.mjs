// The PHP driver, in batches so that the pipe to its process counts for nothing.
import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { SMALL_VALUE } from './fixtures.mjs';
import { BOTH, SYNCED } from './stores.mjs';

const SCRIPT = fileURLToPath(new URL('php-driver.php', import.meta.url));

const inPhp = (name, operation, batch, variants) => ({
  name: `PHP ${name}`,
  variants,
  steps: 1,
  batch,
  alone: true,
  async prepare({ store, directory, options, check, defer }) {
    if (operation === 'get') await store.put('key', SMALL_VALUE);
    const job = { directory, sync: options.sync ?? true, operation, batch, value: SMALL_VALUE };
    const php = spawn('php', [SCRIPT, JSON.stringify(job)], { stdio: ['pipe', 'pipe', 'inherit'] });
    const closed = once(php, 'close');
    defer(() => {
      php.stdin.end();
      return closed;
    });
    const answers = createInterface(php.stdout)[Symbol.asyncIterator]();
    check(async ({ value }) => assert.deepEqual(JSON.parse(value) ?? (await store.get('key')), SMALL_VALUE));
    return () => {
      php.stdin.write('\n');
      return answers.next();
    };
  },
});

export function phpWorkloads() {
  if (spawnSync('php', ['--version']).error) {
    console.error('The PHP driver is left out: php is not installed.');
    return [];
  }
  return [
    inPhp('get, small value', 'get', 2000, SYNCED),
    inPhp('put, small value', 'put', 200, BOTH),
    inPhp('empty withLock', 'withLock', 500, SYNCED),
  ];
}
