// Both integrations from the tarball of `prism-harness-native-current`, installed outside the checkout.
import { execFile } from 'node:child_process';
import { copyFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { bareEnvironment } from '../support/installing.mjs';
import { PROJECT } from '../support/processes.mjs';
import { scratchDirectory } from '../support/scratch.mjs';

const ALIAS = '@particle-academy/prism-harness';
const TSC = createRequire(import.meta.url).resolve('typescript/bin/tsc');

test.skipIf(process.platform === 'win32')(
  'the current tarball has both, with types, for import and for require',
  { timeout: 180_000 },
  async () => {
    const [app, env] = [scratchDirectory(), bareEnvironment(scratchDirectory())];
    const run = (command, ...args) => promisify(execFile)(command, args, { cwd: app, env });
    const tarball = (await run('node', join(PROJECT, 'scripts/pack-current.mjs'))).stdout.trim();
    writeFileSync(join(app, 'package.json'), JSON.stringify({ dependencies: { [ALIAS]: `file:${tarball}` } }));
    await run('npm', 'install', '--no-audit', '--no-fund');

    await run('node', '-e', `require('${ALIAS}'); require('${ALIAS}/ai-sdk')`);
    await expect(run('node', '-e', `require('${ALIAS}/opentelemetry')`)).rejects.toThrow("'@opentelemetry/api'");

    for (const name of ['@ai-sdk', '@opentelemetry', 'ai-7-openai']) {
      symlinkSync(join(PROJECT, 'node_modules', name), join(app, 'node_modules', name));
    }
    const fixture = join(PROJECT, '__test__/integrations/fixtures/integrated.ts');
    for (const name of ['program.mts', 'program.cts']) copyFileSync(fixture, join(app, name));
    const flags = ['--strict', '--target', 'es2022', '--module', 'nodenext', '--skipLibCheck'];
    const { stdout: problems } = await run('node', TSC, ...flags, 'program.mts', 'program.cts').catch((error) => error);
    expect(problems).toBe('');
    for (const name of ['program.mjs', 'program.cjs']) expect((await run('node', name)).stdout).toBe('true\n');
  },
);
