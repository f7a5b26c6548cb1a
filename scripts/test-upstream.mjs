// Runs a folder of upstream's vitest files, unmodified, against the built package.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { startVitest } from 'vitest/node';

const [folder, ...filters] = process.argv.slice(2);
const root = folder && resolve(process.env.INIT_CWD ?? '.', folder);
if (!root || !existsSync(root)) {
  console.error(`Usage: npm run test:upstream -- DIR [FILTER...]${root ? `\n${root} does not exist.` : ''}`);
  process.exit(2);
}

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
await startVitest(
  'test',
  filters,
  { root, config: false, run: true, cache: false, server: { deps: { external: [/\/dist\/index\.m?js$/] } } },
  { resolve: { alias: [{ find: /^\.\.\/src\/index\.js$/, replacement: inProject('dist/index.mjs') }] } },
);
