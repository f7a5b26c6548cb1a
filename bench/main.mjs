// npm run bench -- [--suite NAME[,NAME]|all] [--peer MODULE] [--only TEXT] [--rounds N] [--dir DIRECTORY]
//                  [--postgres URL] [--mysql URL] [--redis URL] [--operations N]
//
// workloads/ has what each suite measures, probes/ the programs that run in a process of their own, support/ the
// stores, timing and tables, and rivals/ the other packages.
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { compare } from './support/compare.mjs';
import { featureWorkloads } from './workloads/features.mjs';
import { operationWorkloads } from './workloads/operations.mjs';
import { phpWorkloads } from './workloads/php.mjs';
import { reportProcessCosts } from './workloads/process-costs.mjs';
import { reportBacklogs, reportQueues } from './workloads/queues.mjs';
import { rivalWorkloads } from './workloads/rivals.mjs';
import { runtimeWorkloads } from './workloads/runtime.mjs';
import { serverWorkloads } from './workloads/servers.mjs';
import { sizeWorkloads } from './workloads/sizes.mjs';
import { storeWorkloads } from './workloads/stores.mjs';
import { turnWorkloads } from './workloads/turns.mjs';

const { values } = parseArgs({
  options: {
    suite: { type: 'string', default: 'stores' },
    peer: { type: 'string' },
    only: { type: 'string', default: '' },
    rounds: { type: 'string' },
    dir: { type: 'string', default: tmpdir() },
    postgres: { type: 'string' },
    mysql: { type: 'string' },
    redis: { type: 'string' },
    operations: { type: 'string', default: '1000000' },
  },
});
const fromCaller = (path) => resolve(process.env.INIT_CWD ?? '.', path);

/** A path, or the name of a package installed where the command was run. */
function locate(module) {
  const path = existsSync(fromCaller(module)) ? fromCaller(module) : module;
  return pathToFileURL(createRequire(fromCaller('index.js')).resolve(path)).href;
}

const urls = { postgres: values.postgres, mysql: values.mysql, redis: values.redis };
const settings = {
  peer: values.peer && locate(values.peer),
  only: values.only,
  rounds: Number(values.rounds ?? 7),
  parent: fromCaller(values.dir),
  operations: Number(values.operations),
};

/** A round of a queue suite takes seconds. */
const queueSettings = { ...settings, rounds: Number(values.rounds ?? 3) };

const SUITES = {
  stores: () => compare(storeWorkloads, settings),
  runtime: () => compare(runtimeWorkloads(urls), settings),
  features: () => compare(featureWorkloads(urls), settings),
  turns: async () => compare(await turnWorkloads(urls), settings),
  servers: () => compare(serverWorkloads(urls), settings),
  rivals: async () => compare(await rivalWorkloads(urls), settings),
  queue: () => reportQueues(urls, queueSettings),
  backlog: () => reportBacklogs(urls, queueSettings),
  operations: () => compare(operationWorkloads, settings),
  process: () => reportProcessCosts(settings),
  sizes: () => compare([...sizeWorkloads(urls), ...phpWorkloads()], settings),
};

const chosen = values.suite === 'all' ? Object.keys(SUITES) : values.suite.split(',');
if (!chosen.every((name) => Object.hasOwn(SUITES, name))) {
  console.error(`--suite takes all, or some of: ${Object.keys(SUITES).join(', ')}`);
  process.exit(2);
}
for (const name of chosen) await SUITES[name]();
