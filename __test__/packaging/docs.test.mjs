// Checks every code block of the README and the manual, according to its language:
//
//   ts    A whole program, which must pass `tsc --strict` and run in an empty folder. A comment at the end of a line
//         that prints is what it prints. If the first line is `// NAME.mts`, it is saved for the page's commands instead.
//   sh    Runs after the page's earlier commands, in one folder. `# prints: TEXT` is checked, and `[--optional]` parts
//         are left out. `npm` would build, download or start this suite again, so fixtures/check-npm-command.mjs only
//         checks what it is given. install.test.mjs and install-current.test.mjs run the real installs.
//   php   Part of a Laravel app's configuration, through which a value must get stored; or code that adds jobs to the
//         queue `questions`, which Node must then find.
//   sql   Makes tables on the database that its first line names, and a queue must then work on them.
//   json  Must parse.
//   text  A drawing, with nothing to check.
//
// Every server URL in a sample is replaced by that of an empty store on loopback, and so is the model provider's.
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { AgentRuntime, FileSessionStore, ModeRegistry, PrismHarness, ToolRegistry } from 'prism-harness-native';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { providerServer } from '../integrations/providers/server.mjs';
import { needLaravel } from '../interop/laravel/deployment.mjs';
import { blocksOf, brokenLinks, pagesIn } from '../support/markdown.mjs';
import { PROJECT, start } from '../support/processes.mjs';
import { LOAD_ILLUMINATE, needComposer, needIlluminate, needPhp } from '../support/programs.mjs';
import { ON_MYSQL } from '../support/server-processes.mjs';
import { available, freshDatabase, openStore, privateServer } from '../support/servers.mjs';
import { sql } from '../support/sql.mjs';

const MANIFEST = JSON.parse(readFileSync(join(PROJECT, 'package.json'), 'utf8'));
const TARBALL = `${MANIFEST.name}-${MANIFEST.version}.tgz`;
const SERVER_URL = /\b(postgres|mysql|redis)\w*:\/\/[^\s'"`]+/g;

const pages = pagesIn(PROJECT);
const blocks = pages.flatMap((page) => blocksOf(PROJECT, page));
const inLanguage = (wanted) => blocks.filter(({ language }) => language === wanted);
const fileNameOf = ({ language, source }) => (language === 'ts' ? /^\/\/ (\S+\.mts)\n/.exec(source)?.[1] : undefined);
const placeOf = ({ page, line }) => `${page}:${line}`;
const run = promisify(execFile);

let root;
beforeAll(() => {
  root = mkdtempSync(join(tmpdir(), 'prism-docs-'));
  mkdirSync(join(root, 'node_modules'));
  symlinkSync(PROJECT, join(root, 'node_modules', MANIFEST.name), 'junction');
  for (const name of ['@ai-sdk', '@opentelemetry', '@types', 'zod']) {
    symlinkSync(join(PROJECT, 'node_modules', name), join(root, 'node_modules', name), 'junction');
  }
});
afterAll(() => rmSync(root, { recursive: true, force: true }));

function makeFolder(name) {
  mkdirSync(join(root, name));
  return join(root, name);
}

async function emptyServer(kind, context) {
  context.skip(!available(kind), `${kind} is not installed`);
  // A sample chooses its own key prefix, so it cannot share a Redis with other tests.
  return freshDatabase(kind, kind === 'redis' ? await privateServer(kind) : undefined);
}

async function onLoopback(source, context) {
  const urls = {};
  for (const [url, scheme] of source.matchAll(SERVER_URL)) {
    urls[url] ??= (await emptyServer(scheme === 'mysql' ? 'mariadb' : scheme, context)).url;
  }
  return source.replace(SERVER_URL, (url) => urls[url]);
}

/** Has none of the caller's keys or database URLs. */
async function environment(home) {
  const { url } = await providerServer(6);
  const PATH = [join(PROJECT, '__test__/packaging/fixtures/bin'), dirname(process.execPath), process.env.PATH];
  return { PATH: PATH.join(delimiter), HOME: home, PROJECT, ANTHROPIC_BASE_URL: url, OPENAI_BASE_URL: url };
}

function expectToPrint(lines, source, comment) {
  let unread = lines.join(' ').replace(/\s+/g, ' ');
  for (const [, promised] of source.matchAll(comment)) {
    expect(unread).toContain(promised);
    unread = unread.slice(unread.indexOf(promised) + promised.length);
  }
}

test('every block is in a language that is checked', () => {
  const unchecked = blocks.filter(({ language }) => !['ts', 'sh', 'php', 'sql', 'json', 'text'].includes(language));
  expect(unchecked.map((block) => `${placeOf(block)} is in [${block.language}]`)).toEqual([]);
});

test.for(inLanguage('json'))('the JSON at $page line $line is an object', ({ source }) => {
  expect(JSON.parse(source)).toBeTypeOf('object');
});

test.for(inLanguage('sql'))('the tables at $page line $line hold a queue', async ({ source }, context) => {
  const kind = { PostgreSQL: 'postgres', MariaDB: 'mariadb', SQLite: 'sqlite' }[/^-- (\w+)/.exec(source)[1]];
  const database = await emptyServer(kind, context);
  const statements = ON_MYSQL ? source.replaceAll('utf8mb4_nopad_bin', 'utf8mb4_0900_bin') : source;
  await sql(database, statements.replace(/;\s*$/, ''));

  const store = openStore(database, { createTables: false });
  const queue = new PrismHarness({ drivers: { default: () => store } }).queue('jobs');
  const { id } = await queue.add({ order: 12 });
  expect(await queue.find(id)).toMatchObject({ state: 'todo', payload: { order: 12 } });
});

test('the README lists every page', () => {
  const readme = readFileSync(join(PROJECT, 'README.md'), 'utf8');
  expect(pages.slice(1).filter((page) => !readme.includes(`](${page}) |`))).toEqual([]);
});

test.for(pages)('%s names only this version’s tarballs', (page) => {
  const named = readFileSync(join(PROJECT, page), 'utf8').matchAll(/-([\d.]+)\.tgz/g);
  expect([...named].map(([, version]) => version).filter((version) => version !== MANIFEST.version)).toEqual([]);
});

describe('TypeScript', () => {
  const folderNameOf = ({ page, line }) => `${basename(page)}-${line}`;
  let problems;

  // Each block gets a folder, with the files that its page has saved up to there.
  beforeAll(async () => {
    for (const block of inLanguage('ts')) {
      const folder = makeFolder(folderNameOf(block));
      const saved = blocks.filter((other) => other.page === block.page && other.line < block.line && fileNameOf(other));
      for (const file of [...saved, block]) writeFileSync(join(folder, fileNameOf(file) ?? 'sample.mts'), file.source);
    }
    const compilerOptions = {
      strict: true,
      noUncheckedIndexedAccess: true,
      noImplicitOverride: true,
      // What Node needs to run the files as they are.
      verbatimModuleSyntax: true,
      erasableSyntaxOnly: true,
      rewriteRelativeImportExtensions: true,
      target: 'es2023',
      module: 'nodenext',
      types: ['node'],
      skipLibCheck: true,
    };
    writeFileSync(join(root, 'tsconfig.json'), JSON.stringify({ compilerOptions, include: ['*.md-*/*.mts'] }));
    const tsc = join(PROJECT, 'node_modules/typescript/bin/tsc');
    problems = (await run(process.execPath, [tsc], { cwd: root }).catch((failure) => failure)).stdout;
  });

  test('type-checks', () => expect(problems).toBe(''));

  test.for(inLanguage('ts').filter((block) => !fileNameOf(block)))('$page line $line runs', async (block, context) => {
    const cwd = join(root, folderNameOf(block));
    const program = join(cwd, 'sample.mjs');
    writeFileSync(program, await onLoopback(readFileSync(program, 'utf8'), context));

    const { lines, ...end } = await start(process.execPath, [program], { cwd, env: await environment(cwd) }).exited;
    expect(end).toMatchObject({ code: 0, stderr: '' });
    expectToPrint(lines, block.source, /(?:console\.log|stdout\.write)\(.*; \/\/ (.*)/g);
  });

  test.for(blocks.filter(fileNameOf))('the file at $page line $line is run or imported', (block) => {
    const stem = basename(fileNameOf(block), '.mts');
    const sources = blocks.filter(({ page }) => page === block.page).map(({ source }) => source);
    expect(sources.join('')).toMatch(new RegExp(`(node |from '\\./)${stem}\\.mts`));
  });
});

describe.skipIf(process.platform === 'win32')('with the tarball', () => {
  // Packed without the addon, which takes long to compress.
  beforeAll(async () => {
    const copy = makeFolder('copy');
    for (const path of ['README.md', 'LICENSE', ...MANIFEST.files.filter((shipped) => shipped !== 'prebuilds')]) {
      cpSync(join(PROJECT, path), join(copy, path), { recursive: true });
    }
    writeFileSync(join(copy, 'package.json'), JSON.stringify({ ...MANIFEST, scripts: {} }));
    await run('npm', ['pack', '--silent', '--pack-destination', root], { cwd: copy });
    await run('tar', ['-xzf', TARBALL], { cwd: root });
  });

  test('every link leads to a file and a heading inside it', () => {
    expect(brokenLinks(join(root, 'package'))).toEqual([]);
  });

  /** What a page's commands expect to find. Each may give further environment variables. */
  const SET_UP = { 'docs/operating.md': storesToOperate, 'docs/sharing.md': laravelApp };
  const pagesWithCommands = [...new Set([...inLanguage('sh'), ...inLanguage('php')].map(({ page }) => page))];

  test.for(pagesWithCommands)('the commands of %s work, in order', { timeout: 120_000 }, async (page, context) => {
    const cwd = makeFolder(basename(page, '.md'));
    const env = { ...(await environment(cwd)), ...(await SET_UP[page]?.(cwd, context)) };
    writeFileSync(join(cwd, 'exported'), '');

    for (const block of blocks.filter((candidate) => candidate.page === page)) {
      if (fileNameOf(block)) writeFileSync(join(cwd, fileNameOf(block)), await onLoopback(block.source, context));
      if (block.language === 'sh') await runCommands(block, { cwd, env }, context);
      if (block.language !== 'php') continue;
      await (block.source.includes('JobQueue') ? addJobs : storeThroughConfiguration)(block, { cwd, env }, context);
    }
  });
});

async function runCommands(block, options, context) {
  let commands = (await onLoopback(block.source, context)).replace(/ \[(--|[A-Z])[^\]]*\]/g, '');
  // As the README tells those whose Node does not run TypeScript.
  if (!process.features.typescript) commands = commands.replace(/^node (?=\S+\.mts)/gm, 'npx tsx ');
  const shell = start(
    'bash',
    ['--norc', '-euo', 'pipefail', '-c', `. ./exported\n${commands}export -p > exported`],
    options,
  );
  // The answer for a command that asks before it removes something. Most exit without reading it.
  shell.child.stdin.on('error', () => {}).end('y\n');
  const { code, lines, stderr } = await shell.exited;
  expect(code, `${placeOf(block)}\n${lines.join('\n')}\n${stderr}`).toBe(0);
  expectToPrint(lines, block.source, /# prints: (.*)/g);
}

/** A directory with two waiting calls, three claimed tasks and two jobs, and the servers that the page has variables for. */
async function storesToOperate(cwd, context) {
  const harness = new PrismHarness({ drivers: { default: () => new FileSessionStore(join(cwd, 'sessions')) } });
  const session = harness.for({ type: 'User', id: 7 }).session('support');
  const toolCalls = [1, 2].map((order) => ({ id: `call_${order}`, name: 'refund', arguments: { order } }));
  const runtime = new AgentRuntime({
    tools: new ToolRegistry().register({ name: 'refund', handle: () => 'Refunded.' }),
    modes: new ModeRegistry({ modes: { chat: { tools: ['refund'], requires_approval: ['refund'] } } }),
    client: async () => ({ text: '', finishReason: 'tool_calls', toolCalls }),
  });
  await runtime.send(session, 'Refund both orders.');
  await session.tasks().addMany(['find', 'refund', 'reply']);
  for (const worker of ['worker-1', 'worker-2', 'worker-3']) await session.tasks().claim(worker);
  await harness.for({ type: 'App\\Models\\User', id: 7 }).session('support').tasks().add('reply');
  await harness.queue('mail').addMany(['order-1017', 'order-1018'].map((id) => ({ id, payload: {} })));
  await harness.queue('mail').cancel('order-1017');

  const [database, newDatabase] = [await emptyServer('postgres', context), await emptyServer('postgres', context)];
  await openStore(database).put('greeting', { text: 'Hello.' });
  await newDatabase.query('CREATE SCHEMA agents');
  const redis = await emptyServer('redis', context);
  return { USER: 'staff', DATABASE_URL: database.url, NEW_DATABASE_URL: newDatabase.url, REDIS_URL: redis.url };
}

/** Composer is offline, so the app says that it already has Laravel and upstream's package. */
function laravelApp(cwd, context) {
  for (const need of [needPhp, needIlluminate, needComposer]) need(context);
  const replace = {
    'illuminate/database': '12.0.0',
    'illuminate/support': '12.0.0',
    'particle-academy/prism-harness': '1.0.0',
  };
  writeFileSync(join(cwd, 'composer.json'), JSON.stringify({ replace, repositories: { 'packagist.org': false } }));
  cpSync(join(root, TARBALL), join(cwd, TARBALL));
  return { COMPOSER_DISABLE_NETWORK: '1', COMPOSER_ALLOW_SUPERUSER: '1' };
}

async function addJobs({ source }, options, context) {
  needLaravel(context);
  const database = await freshDatabase('sqlite');
  const queue = new PrismHarness({ drivers: { default: () => openStore(database) } }).queue('questions');
  await queue.add('This makes the tables.');
  writeFileSync(join(options.cwd, 'sample.php'), `<?php\n${source}`);

  const script = join(PROJECT, '__test__/packaging/fixtures/laravel-script.php');
  await run('php', [script, database.url.replace('sqlite:', ''), 'sample.php'], options);
  expect(await queue.counts()).toMatchObject({ todo: 4 });
}

/** Works in a new checkout of the app, which has no tarball, no vendor/ and no node_modules/. */
async function storeThroughConfiguration({ source }, options) {
  for (const path of [TARBALL, 'vendor']) rmSync(join(options.cwd, path), { recursive: true });
  await run('composer', ['install', '--no-interaction'], options);

  const program = `${LOAD_ILLUMINATE}
    require $argv[1]; // Stands in for upstream's package. Composer's loader goes before it.
    require 'vendor/autoload.php';
    function storage_path(string $path): string { return "storage/$path"; }
    $provider = json_decode(file_get_contents('vendor/composer/installed.json'))->packages[0]->extra->laravel->providers[0];
    $app = new Illuminate\\Container\\Container();
    $manager = Prism\\Harness\\Sessions\\SessionStoreManager::class;
    (new $provider($app))->register();
    $app->singleton($manager, fn () => new $manager($app, [${source}]));
    $store = $app->make($manager)->slot('durable');
    $store->put('greeting', ['text' => 'Hello.']);
    echo (new ReflectionClass($store))->getFileName();`;
  const { stdout } = await run(
    'php',
    ['-r', program, join(PROJECT, '__test__/interop/php/worker/autoload.php')],
    options,
  );

  expect(stdout).toContain(options.cwd);
  expect(await new FileSessionStore(join(options.cwd, 'storage/harness')).get('greeting')).toEqual({ text: 'Hello.' });
}
