// Installs the packed tarball into an application outside the checkout, under the name of the package it replaces.
import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as built from 'prism-harness-native';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { bareEnvironment } from '../support/installing.mjs';
import { PROJECT } from '../support/processes.mjs';
import { scratchDirectory } from '../support/scratch.mjs';

const ALIAS = '@particle-academy/prism-harness';
const TSC = createRequire(import.meta.url).resolve('typescript/bin/tsc');

const CONSUMER = `
  import { FileSessionStore, HarnessError, MemorySessionStore, PrismHarness, RunBudget, RunLedger, withAgentTask } from '${ALIAS}';
  import type { AgentTaskAttributes, HarnessErrorCode, JsonObject, LeasedAgentTask, SessionStore, ThreadMessage } from '${ALIAS}';

  class Cache extends MemorySessionStore {
    override async get(key: string): Promise<JsonObject | null> {
      return super.get(key);
    }
  }
  class Row {
    taskAttributes(): AgentTaskAttributes {
      return { id: 'a', instruction: 'dig', state: 'todo', claimedBy: null, claimedUntil: null };
    }
  }
  export const adapted: LeasedAgentTask = new (withAgentTask(Row))();
  export const codeOf = (error: unknown): HarnessErrorCode | null => (error instanceof HarnessError ? error.code : null);

  export async function work(): Promise<ThreadMessage[]> {
    const files: SessionStore = new FileSessionStore('store', { sync: false, threads: 'log' });
    const harness = new PrismHarness({ drivers: { default: () => files, cache: () => new Cache() }, stores: { ephemeral: 'cache' } });
    const session = harness.for({ type: 'Guest', id: 1 }).session('booking');
    const task = await session.lock((live) => live.tasks().claim('ada'));
    // @ts-expect-error A claim may be null.
    task.id();
    if (task) {
      await session.tasks().extendLease(task, 'ada', 30, RunLedger.start('run'), new RunBudget(4));
      // @ts-expect-error Only "done" and "failed" are outcomes.
      await session.tasks().release(task, 'ada', 'todo');
    }
    return session.thread().messages({ last: 5 });
  }`;

describe.skipIf(process.platform === 'win32')('the installed tarball', { timeout: 180_000 }, () => {
  let root, app, installed, env;

  const run = (command, args, cwd) => promisify(execFile)(command, args, { cwd, env });
  const evaluate = async (type, source, cwd = app) =>
    JSON.parse((await run('node', [`--input-type=${type}`, '-e', source], cwd)).stdout);

  /** Packs a copy whose build does nothing: `npm pack` builds, and other tests are using dist/. */
  async function pack() {
    const copy = join(root, 'copy');
    const { files } = JSON.parse(readFileSync(join(PROJECT, 'package.json'), 'utf8'));
    for (const path of ['package.json', '.gitignore', 'LICENSE', ...files]) {
      if (existsSync(join(PROJECT, path))) cpSync(join(PROJECT, path), join(copy, path), { recursive: true });
    }
    mkdirSync(join(copy, 'scripts'), { recursive: true });
    writeFileSync(join(copy, 'scripts/build.mjs'), '');
    const { stdout } = await run('npm', ['pack', '--silent'], copy);
    return join(copy, stdout.trim());
  }

  beforeAll(async () => {
    root = mkdtempSync(join(tmpdir(), 'prism-install-'));
    app = join(root, 'app');
    installed = join(app, 'node_modules', ALIAS);
    env = bareEnvironment(root);
    mkdirSync(app);
    writeFileSync(join(app, 'package.json'), JSON.stringify({ dependencies: { [ALIAS]: `file:${await pack()}` } }));
    await run('npm', ['install', '--no-audit', '--no-fund'], app);
  });

  afterAll(() => rmSync(root, { recursive: true, force: true }));

  test('has no install script and no dependencies', () => {
    const { packages } = JSON.parse(readFileSync(join(app, 'package-lock.json'), 'utf8'));
    expect(Object.keys(packages)).toEqual(['', `node_modules/${ALIAS}`]);
    expect(packages[`node_modules/${ALIAS}`]).not.toHaveProperty('hasInstallScript');
  });

  test.each([
    ['module', `import { FileSessionStore, StoreTaskSource } from '${ALIAS}';`],
    ['commonjs', `const { FileSessionStore, StoreTaskSource } = require('${ALIAS}');`],
  ])('works from %s code', async (type, load) => {
    const source = `${load}
      const tasks = new StoreTaskSource(new FileSessionStore('${type}'), 'chores');
      tasks.add('dig').then(() => tasks.claim('ada')).then((task) => console.log(JSON.stringify(task.toRecord())));`;
    expect(await evaluate(type, source)).toMatchObject({ id: 't-1', instruction: 'dig', claimed_by: 'ada' });
  });

  test('gives import and require the same objects, so one HarnessError catches both', async () => {
    const source = `
      import { createRequire } from 'node:module';
      import * as imported from '${ALIAS}';
      const required = createRequire(process.cwd() + '/')('${ALIAS}');
      const error = await new required.MemorySessionStore().get(7).catch((thrown) => thrown);
      const shared = Object.keys(required).filter((name) => imported[name] === required[name]).sort();
      console.log(JSON.stringify({ shared, caught: error instanceof imported.HarnessError }));`;
    const names = Object.keys(built).filter((name) => name !== 'default');
    expect(await evaluate('module', source)).toEqual({ shared: names.toSorted(), caught: true });
  });

  test.each([
    ['node16', 'node16', ['consumer.mts', 'consumer.cts']],
    ['bundler', 'esnext', ['consumer.ts']],
  ])('type-checks strictly under %s resolution, without Node’s types', async (moduleResolution, module, files) => {
    for (const file of files) writeFileSync(join(app, file), CONSUMER);
    const compilerOptions = {
      strict: true,
      noEmit: true,
      target: 'es2022',
      types: [],
      skipDefaultLibCheck: true,
      module,
      moduleResolution,
    };
    writeFileSync(join(app, 'tsconfig.json'), JSON.stringify({ compilerOptions, files }));
    const { code = 0, stdout } = await run('node', [TSC], app).catch((failure) => failure);
    expect({ code, stdout }).toEqual({ code: 0, stdout: '' });
  });

  describe('names the platform and the cause when its binary', () => {
    async function failureAfter(tamper) {
      const broken = scratchDirectory();
      cpSync(installed, join(broken, 'node_modules', ALIAS), { recursive: true });
      const prebuilds = join(broken, 'node_modules', ALIAS, 'prebuilds');
      for (const name of readdirSync(prebuilds)) tamper(join(prebuilds, name));
      const report = `({ message, cause }) => console.log(JSON.stringify({ message, cause: cause && { code: cause.code, message: cause.message } }))`;
      const failure = await evaluate('module', `import('${ALIAS}').catch(${report});`, broken);
      expect(failure.message).toContain(`for ${process.platform}-${process.arch}`);
      return failure;
    }

    test('is missing', async () => {
      expect((await failureAfter((binary) => rmSync(binary))).message).toMatch(/missing.*prebuilds/);
    });

    test('is not a library', async () => {
      const { message, cause } = await failureAfter((binary) => writeFileSync(binary, 'a placeholder\n'.repeat(20)));
      expect(cause.code).toBe('ERR_DLOPEN_FAILED');
      expect(message).toContain(cause.message);
    });

    // glibc reports this as a missing file, which would send the reader looking for the wrong thing.
    test.runIf(process.platform === 'linux')('is for another processor', async () => {
      const [MACHINE_AT, SPARC] = [18, 2];
      const retarget = (binary) => writeFileSync(binary, readFileSync(binary).fill(SPARC, MACHINE_AT, MACHINE_AT + 1));
      const { message, cause } = await failureAfter(retarget);
      expect(cause.code).toBe('ERR_DLOPEN_FAILED');
      expect(message).toContain('another processor');
    });
  });
});
