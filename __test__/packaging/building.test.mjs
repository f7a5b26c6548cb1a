// Each way of getting the package from its source runs the build. A stand-in takes the place of the real one.
import { execFile } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { bareEnvironment } from '../support/installing.mjs';
import { PROJECT } from '../support/processes.mjs';
import { scratchDirectory } from '../support/scratch.mjs';

const BUILD = `import { mkdirSync, writeFileSync } from 'node:fs';
  mkdirSync('dist', { recursive: true });
  writeFileSync('dist/index.js', 'console.log("built")');`;

const SOURCES = {
  async 'a tarball'(run, clone) {
    return join(clone, (await run(clone, 'npm', 'pack', '--silent')).stdout.trim());
  },
  async 'a git URL'(run, clone) {
    await run(clone, 'git', 'init');
    await run(clone, 'git', 'add', '.');
    await run(clone, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '-m', 'Start');
    return `git+file://${clone}`;
  },
};

test.skipIf(process.platform === 'win32').for(Object.keys(SOURCES))(
  'an install from %s has been built, and npm warns of nothing',
  async (source) => {
    const [clone, app, env] = [scratchDirectory(), scratchDirectory(), bareEnvironment(scratchDirectory())];
    env.PATH += delimiter + process.env.PATH;
    const run = (cwd, command, ...args) => promisify(execFile)(command, args, { cwd, env });
    const manifest = JSON.parse(readFileSync(join(PROJECT, 'package.json'), 'utf8'));
    writeFileSync(join(clone, 'package.json'), JSON.stringify({ ...manifest, devDependencies: {} }));
    copyFileSync(join(PROJECT, '.gitignore'), join(clone, '.gitignore'));
    mkdirSync(join(clone, 'scripts'));
    writeFileSync(join(clone, 'scripts/build.mjs'), BUILD);
    writeFileSync(join(app, 'package.json'), '{}');

    const { stderr } = await run(app, 'npm', 'install', '--no-audit', await SOURCES[source](run, clone));

    expect(stderr).toBe('');
    expect((await run(app, 'node', '-e', `require('${manifest.name}')`)).stdout).toBe('built\n');
  },
);
