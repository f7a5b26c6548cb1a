// npm run bench -- [--peer MODULE] [--only TEXT] [--rounds N] [--dir DIRECTORY]
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { measure } from './measure.mjs';
import { storeWorkloads } from './store-workloads.mjs';

const { values } = parseArgs({
  options: {
    peer: { type: 'string' },
    only: { type: 'string', default: '' },
    rounds: { type: 'string', default: '7' },
    dir: { type: 'string', default: tmpdir() },
  },
});
const fromCaller = (path) => resolve(process.env.INIT_CWD ?? '.', path);
const settings = { rounds: Number(values.rounds), parent: fromCaller(values.dir) };

/** A path, or the name of a package installed where the command was run. */
function locate(module) {
  const path = existsSync(fromCaller(module)) ? fromCaller(module) : module;
  return pathToFileURL(createRequire(fromCaller('index.js')).resolve(path)).href;
}
const peer = values.peer && { module: locate(values.peer) };

const figure = (number) => Number(number.toPrecision(3)).toLocaleString('en-US');
function printRow(name, variant, ...figures) {
  console.log(
    `| ${name.padEnd(44)} | ${variant.padEnd(18)} | ${figures.map((text) => text.padStart(12)).join(' | ')} |`,
  );
}

printRow('Workload', 'Store', 'Ours (µs)', 'Peer (µs)', 'Times faster');
printRow('---', '---', '---:', '---:', '---:');
for (const workload of storeWorkloads.filter(({ name }) => name.includes(values.only))) {
  const ours = Object.values(workload.variants).map((options) => ({ module: 'prism-harness-native', options }));
  const times = await measure(workload, peer ? [...ours, peer] : ours, settings);
  const theirs = times[ours.length];
  Object.keys(workload.variants).forEach((variant, index) => {
    const comparison = theirs ? [figure(theirs), figure(theirs / times[index])] : ['', ''];
    printRow(workload.name, variant, figure(times[index]), ...comparison);
  });
}
