// A PHP-FPM worker outlives its requests, so a later release cannot tell by its pid that a request has died.
import { chmodSync, existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FileSessionStore } from 'prism-harness-native';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { tryLock, until } from '../../support/contenders.mjs';
import { recordIn } from '../../support/owner-records.mjs';
import { HOUR } from '../../support/peers.mjs';
import { PROJECT, start } from '../../support/processes.mjs';
import { needFpm, phpFpm } from '../../support/programs.mjs';
import { fileOf, scratchDirectory } from '../../support/scratch.mjs';
import { freePort } from '../../support/server-processes.mjs';

let directory;
beforeEach((context) => {
  needFpm(context);
  directory = scratchDirectory();
});

/** Starts a pool of one worker, whose script takes the lock and then runs `ending`. Gives a function that requests it. */
async function startPool(ending, settings = '') {
  const home = scratchDirectory();
  const [script, config, log] = ['index.php', 'fpm.conf', 'fpm.log'].map((name) => join(home, name));
  const address = `127.0.0.1:${await freePort()}`;
  writeFileSync(
    script,
    `<?php require '${join(PROJECT, '__test__/interop/php/worker/autoload.php')}';
     $store = new Prism\\Harness\\Native\\FileSessionStore('${directory}', locks: 'directory');
     $store->acquireFencedLock('key', ${HOUR}, 0);
     header('Entered-By: ' . getmypid());
     ${ending};`,
  );
  const pool = `listen = ${address}\npm = static\npm.max_children = 1\nphp_flag[display_errors] = on\n${settings}`;
  writeFileSync(config, `[global]\nerror_log = ${log}\n[test]\n${pool}\n`);

  const fpm = start(phpFpm(), ['--nodaemonize', '--force-stderr', '--allow-to-run-as-root', '--fpm-config', config]);
  // Killing the master outright would leave its worker running.
  onTestFinished(async () => {
    fpm.child.kill('SIGTERM');
    await fpm.exited;
  });
  let said = '';
  fpm.child.stderr.on('data', (text) => (said += text));
  await until(() => said.includes('ready to handle connections'));

  return async () => {
    const env = { PATH: process.env.PATH, REQUEST_METHOD: 'GET', SCRIPT_FILENAME: script };
    const client = start('cgi-fcgi', ['-bind', '-connect', address], { env });
    client.child.stdin.end();
    return (await client.exited).lines.join('\n');
  };
}

test.for([
  ['exits', 'exit("own")', 'own'],
  ['runs out of memory', `ini_set('memory_limit', '8M'); for ($list = null; ; $list = [$list]);`, 'Allowed memory'],
  ['runs out of time', 'set_time_limit(1); for (;;);', 'Maximum execution time'],
  ['throws past a token', 'throw new Exception("own")', 'Exception: own'],
  ['throws after its response', 'echo "own"; fastcgi_finish_request(); throw new Exception()', 'own'],
])('a request that %s removes its lock, and the same worker takes the next', async ([, ending, reason]) => {
  const request = await startPool(ending);
  const workers = [];
  for (let count = 0; count < 2; count++) {
    const response = await request();
    expect(response).toContain(reason);
    workers.push(/^Entered-By: (\d+)/m.exec(response)[1]);
    await until(() => readdirSync(directory).length === 0);
  }
  expect(workers[1]).toBe(workers[0]);
});

test('a request that the pool terminates leaves a record that proves its death', async () => {
  const request = await startPool('for (;;) sleep(1)', 'request_terminate_timeout = 1');
  await request();
  const lock = fileOf(directory, 'key', '.json.lock');
  expect(existsSync(lock)).toBe(true);
  // Without our mark, the record is judged as a later release would judge it.
  chmodSync(recordIn(lock), 0o644);

  expect(await tryLock(new FileSessionStore(directory, { locks: 'directory' }), 'key', 20)).toBe('entered');
});
