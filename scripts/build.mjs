// Builds the addon into prebuilds/ and the TypeScript into dist/, installing the tools first if need be.
// PRISM_PROFILE=dev makes an unoptimised addon, which takes seconds to rebuild.
import { execFileSync, execSync, spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const require = createRequire(import.meta.url);

// Standard output is left alone, because `npm pack` prints the tarball's name there.
const toStderr = { stdio: ['ignore', 2, 2] };

function installTools() {
  if (existsSync('node_modules/esbuild')) return;
  execSync('npm ci --include=dev --ignore-scripts --dry-run=false', toStderr);
}

function buildAddon() {
  const cargo = [
    'build',
    `--profile=${process.env.PRISM_PROFILE ?? 'release'}`,
    '--locked',
    '-p',
    'prism-harness-napi',
    '--message-format=json-render-diagnostics',
  ];
  const built = spawnSync('cargo', cargo, { stdio: ['ignore', 'pipe', 2], encoding: 'utf8', maxBuffer: 1 << 26 });
  if (built.error) throw new Error('Building the addon needs Rust, with cargo on the PATH', { cause: built.error });
  // Cargo has printed its errors.
  if (built.status !== 0) process.exit(1);
  const library = built.stdout
    .trim()
    .split('\n')
    .flatMap((line) => JSON.parse(line).filenames ?? [])
    .findLast((file) => /prism_harness_napi\.(so|dylib|dll)$/.test(file));

  const libc = process.report.getReport().header.glibcVersionRuntime ? '-gnu' : '-musl';
  const abi = { linux: libc, win32: '-msvc' }[process.platform] ?? '';
  const addon = `prebuilds/prism-harness.${process.platform}-${process.arch}${abi}.node`;
  mkdirSync('prebuilds', { recursive: true });
  // Renamed into place: writing over a library that a process has loaded crashes that process.
  copyFileSync(library, `${addon}.tmp`);
  renameSync(`${addon}.tmp`, addon);
}

/** An ES module over a CommonJS entry, so that `import` and `require` share their classes. */
function writeModuleOver(entry) {
  const names = Object.keys(require(`../dist/${entry}.js`)).join(', ');
  const load = `import { createRequire } from 'node:module';
let library;
try {
  library = createRequire(import.meta.url)('./${entry}.js');
} catch (cause) {
  if (!['MODULE_NOT_FOUND', 'ERR_INVALID_ARG_VALUE'].includes(cause.code)) throw cause;
  throw new Error('prism-harness-native cannot find its files. If you use a bundler, mark this package external', { cause });
}`;
  writeFileSync(`dist/${entry}.mjs`, `${load}\nexport const { ${names} } = library;\nexport default library;\n`);
}

/** An integration is a bundle of its own, so that only those who import it need its peer dependency. */
async function buildIntegration(name, bundled) {
  // A second copy of `HarnessError` would fail the application's `instanceof`, so it is taken from the root.
  const errorsFromRoot = {
    name: 'errors-from-root',
    setup: (build) => build.onResolve({ filter: /\/errors\.js$/ }, () => ({ path: './index.js', external: true })),
  };
  const entryPoints = { [name]: `lib/integrations/${name}/index.ts` };
  await require('esbuild').build({ ...bundled, entryPoints, packages: 'external', plugins: [errorsFromRoot] });
}

async function buildLibrary() {
  const bundled = { outdir: 'dist', bundle: true, platform: 'node', target: 'node20' };
  require('esbuild').buildSync({ ...bundled, entryPoints: ['lib/index.ts'] });
  require('esbuild').buildSync({ ...bundled, entryPoints: ['lib/current.ts'], external: ['./index.js'] });
  for (const [command, locks] of Object.entries({ cli: 'file', 'current-cli': 'directory' })) {
    const define = { BUILT_WITH_LOCKS: JSON.stringify(locks) };
    require('esbuild').buildSync({ ...bundled, entryPoints: { [command]: 'lib/cli/main.ts' }, define });
  }
  writeModuleOver('index');
  writeModuleOver('current');
  await buildIntegration('ai-sdk', bundled);
  await buildIntegration('opentelemetry', bundled);

  // Not bundled, so that Node can see its export names from an ES module.
  require('esbuild').buildSync({
    entryPoints: ['lib/conformance.ts'],
    outdir: 'dist',
    format: 'cjs',
    platform: 'node',
  });

  rmSync('dist/types', { recursive: true, force: true });
  execFileSync(process.execPath, [require.resolve('typescript/bin/tsc'), '--emitDeclarationOnly'], toStderr);
}

installTools();
buildAddon();
await buildLibrary();
