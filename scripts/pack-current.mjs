// Packs what is built as `prism-harness-native-current`, into the working directory, and prints the tarball's name.
// An npm alias names a whole package, so replacing upstream 0.11 takes one whose root is the `current` entry point.
import { execSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const project = fileURLToPath(new URL('..', import.meta.url));
const original = JSON.parse(readFileSync(join(project, 'package.json'), 'utf8'));
const entry = original.exports['./current'];

const manifest = {
  ...original,
  name: `${original.name}-current`,
  description: `${original.description} 0.11`,
  main: entry.default,
  types: entry.types,
  bin: { 'prism-harness': 'dist/current-cli.js' },
  exports: { ...original.exports, '.': entry },
  // The copy has no sources, so `npm pack` must not try to build it.
  scripts: undefined,
  devDependencies: undefined,
};

const copy = mkdtempSync(join(tmpdir(), 'prism-pack-'));
try {
  for (const path of ['README.md', 'LICENSE', ...original.files]) {
    cpSync(join(project, path), join(copy, path), { recursive: true });
  }
  writeFileSync(join(copy, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);
  // npm is a batch file on Windows and needs a shell. The path goes in the environment, so the shell never reads it.
  const env = { ...process.env, npm_config_pack_destination: process.cwd() };
  execSync('npm pack --loglevel=error', { cwd: copy, env, stdio: 'inherit' });
} finally {
  rmSync(copy, { recursive: true, force: true });
}
