import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

export function installRivals() {
  const folder = new URL('../rivals/', import.meta.url);
  // npm writes this file last, so an interrupted install is tried again.
  if (existsSync(new URL('node_modules/.package-lock.json', folder))) return;
  execSync('npm ci', { cwd: folder, stdio: ['ignore', 2, 2] });
}
