// Runs a folder of upstream's vitest files, unmodified, against the built package.
// With --current they are a later release's tests, and run against the entry point `prism-harness-native/current`.
import {
  appendFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { startVitest } from 'vitest/node';

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/**
 * Later tests expect upstream's checkout round them: their child processes load `dist/index.js` and `test/` from the
 * working directory. This makes such a directory, with a copy of the built package behind it.
 */
function makeCheckout(tests) {
  const checkout = mkdtempSync(join(tmpdir(), 'prism-upstream-'));
  process.once('exit', () => rmSync(checkout, { recursive: true, force: true }));
  const write = (path, text) => writeFileSync(join(checkout, path), `${text}\n`);

  cpSync(inProject('dist'), join(checkout, 'package/dist'), { recursive: true });
  symlinkSync(inProject('prebuilds'), join(checkout, 'package/prebuilds'), 'junction');
  write('package/package.json', '{ "type": "commonjs" }');
  // One test calls `markRefused`, which is not exported. It works only as the bundle's own function, so the copy exports it.
  appendFileSync(
    join(checkout, 'package/dist/index.js'),
    '\nmodule.exports.markRefused = (...given) => markRefused(...given);\n',
  );

  symlinkSync(tests, join(checkout, 'test'), 'junction');
  mkdirSync(join(checkout, 'dist'));
  write('package.json', '{ "type": "module" }');
  write('dist/index.js', `export * from '../package/dist/current.mjs';`);
  write('dist/refusals.js', `import root from '../package/dist/index.mjs';\nexport const { markRefused } = root;`);
  return checkout;
}

/** The file that stands for each module of upstream's `src/` that the tests import. */
function sourcesIn(checkout) {
  return {
    index: join(checkout, 'dist/index.js'),
    refusals: join(checkout, 'dist/refusals.js'),
    // What the tests use of this module is exported from the index too.
    'thread-rows': join(checkout, 'dist/index.js'),
  };
}

const given = process.argv.slice(2);
const isCurrent = given.includes('--current');
const [folder, ...filters] = given.filter((argument) => argument !== '--current');
const root = folder && resolve(process.env.INIT_CWD ?? '.', folder);
if (!root || !existsSync(root)) {
  console.error(
    `Usage: npm run test:upstream -- [--current] DIR [FILTER...]${root ? `\n${root} does not exist.` : ''}`,
  );
  process.exit(2);
}

let sources = { index: inProject('dist/index.mjs') };
if (isCurrent) {
  const checkout = makeCheckout(root);
  process.chdir(checkout);
  sources = sourcesIn(checkout);
}

const alias = Object.entries(sources).map(([name, replacement]) => ({
  find: new RegExp(`^(\\.\\./)+src/${name}\\.js$`),
  replacement,
}));
await startVitest(
  'test',
  filters,
  { root, config: false, run: true, cache: false, server: { deps: { external: [/\/dist\/\w+\.m?js$/] } } },
  { resolve: { alias } },
);
