// Installs `prism-harness-native-current` outside the checkout, under the name of the package that it replaces.
import { execFile } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { bareEnvironment } from '../support/installing.mjs';
import { brokenLinks } from '../support/markdown.mjs';
import { NONCE, owner, RECORD } from '../support/owner-records.mjs';
import { PROJECT } from '../support/processes.mjs';
import { fileOf, scratchDirectory } from '../support/scratch.mjs';

const ALIAS = '@particle-academy/prism-harness';
const TSC = createRequire(import.meta.url).resolve('typescript/bin/tsc');

describe.skipIf(process.platform === 'win32')('the installed current tarball', { timeout: 180_000 }, () => {
  let root, app, env;

  const run = (command, args) => promisify(execFile)(command, args, { cwd: app, env });

  async function outcomeOf(command, args) {
    const { code = 0, stdout } = await run(command, args).catch((failure) => failure);
    return { code, stdout };
  }

  beforeAll(async () => {
    root = mkdtempSync(join(tmpdir(), 'prism-install-'));
    app = join(root, 'an app');
    env = bareEnvironment(root);
    mkdirSync(app);
    const tarball = (await run('node', [join(PROJECT, 'scripts/pack-current.mjs')])).stdout.trim();
    writeFileSync(join(app, 'package.json'), JSON.stringify({ dependencies: { [ALIAS]: `file:${tarball}` } }));
    await run('npm', ['install', '--no-audit', '--no-fund']);
  });

  afterAll(() => rmSync(root, { recursive: true, force: true }));

  test('has its own name, no install script and no dependencies', () => {
    const { packages } = JSON.parse(readFileSync(join(app, 'package-lock.json'), 'utf8'));
    expect(Object.keys(packages)).toEqual(['', `node_modules/${ALIAS}`]);
    expect(packages[`node_modules/${ALIAS}`].name).toBe('prism-harness-native-current');
    expect(packages[`node_modules/${ALIAS}`]).not.toHaveProperty('hasInstallScript');
  });

  test('has a manual whose links all work', () => {
    expect(brokenLinks(join(app, 'node_modules', ALIAS))).toEqual([]);
  });

  test('type-checks and runs a program written for 0.11', async () => {
    copyFileSync(join(PROJECT, '__test__/packaging/fixtures/written-for-0.11.mts'), join(app, 'program.mts'));
    const flags = ['--strict', '--target', 'es2022', '--module', 'node16', '--skipDefaultLibCheck'];
    expect(await outcomeOf('node', [TSC, ...flags, 'program.mts'])).toEqual({ code: 0, stdout: '' });

    expect(JSON.parse((await run('node', ['program.mjs'])).stdout)).toEqual({
      approval: {
        pending: [['apr_', 'call-1']],
        answer: 'Done.',
        sent: ['user', 'assistant', 'tool_result'],
        settings: ['acme', 'small', { effort: 'low' }],
      },
      stream: { verdicts: [['denied', 'ada']], text: ['Done.'], isNumbered: true },
      refunded: [12],
      structured: [{ stars: 5 }, 'structured_schema_violation'],
      attachments: [[expect.objectContaining({ kind: 'image' }), { text: 'See this.' }], 'attachment_without_prompt'],
      named: { tools: [{ name: 'invoice', owner: 'app.billing', source: 'static' }], messages: 2 },
      store: { scope: 'host', pending: [], sampled: true, hasLogs: true, threadIsLog: true },
    });
  });

  test('gives import, require and the subpath the same classes, and has the conformance cases', async () => {
    const source = `
      import { createRequire } from 'node:module';
      import { FileSessionStore } from '${ALIAS}';
      import { appendLogConformance } from '${ALIAS}/conformance';
      const require = createRequire(process.cwd() + '/');
      await appendLogConformance[0].run(new FileSessionStore('conforming'));
      console.log(['${ALIAS}', '${ALIAS}/current'].map((name) => require(name).FileSessionStore === FileSessionStore).join());`;
    expect(await outcomeOf('node', ['--input-type=module', '-e', source])).toEqual({ code: 0, stdout: 'true,true\n' });
  });

  test('has a command whose locks are directories unless it is told otherwise', async () => {
    const directory = scratchDirectory();
    const candidate = fileOf(directory, 'key', `.json.lock.candidate-${NONCE}`);
    mkdirSync(candidate);
    writeFileSync(join(candidate, RECORD), owner({ pid: process.pid }));
    const check = (...flags) => outcomeOf(join(app, 'node_modules/.bin/prism-harness'), ['check', directory, ...flags]);

    expect(await check()).toMatchObject({ code: 0 });
    expect(await check('--locks', 'file')).toMatchObject({ code: 1, stdout: expect.stringContaining('laterRelease') });
  });
});
