// Queues on every store that can hold one. A place is what `freshDatabase` gives, or the same for a file store.
import { randomBytes } from 'node:crypto';
import { FileSessionStore, PrismHarness } from 'prism-harness-native';
import { expect, onTestFinished, vi } from 'vitest';
import { startNode } from './processes.mjs';
import { scratchDirectory } from './scratch.mjs';
import { PASSWORD, USER } from './server-processes.mjs';
import { ALL_KINDS, freshDatabase, openStore, sharedServer } from './servers.mjs';

export const QUEUE_KINDS = ['files', ...ALL_KINDS];

/** An empty store. On a SQL server it is a table prefix, which costs far less than a database. */
export async function freshPlace(kind, server) {
  if (kind === 'files') return { kind, directory: scratchDirectory() };
  if (kind === 'sqlite' || kind === 'redis') return freshDatabase(kind, server);
  const { port } = server ?? (await sharedServer(kind));
  const [scheme, name] = kind === 'postgres' ? ['postgres', 'postgres'] : ['mysql', 'common'];
  const options = { prefix: `t${randomBytes(8).toString('hex')}_` };
  return { kind, port, url: `${scheme}://${USER}:${PASSWORD}@127.0.0.1:${port}/${name}`, options };
}

export function storeAt(place) {
  if (place.kind !== 'files') return openStore(place);
  const store = new FileSessionStore(place.directory);
  onTestFinished(() => store.close());
  return store;
}

export const harnessOver = (store) => new PrismHarness({ drivers: { default: () => store } });

export const queueAt = (place, name = 'mail') => harnessOver(storeAt(place)).queue(name);

/** A worker that is stopped when the test ends. */
export function working(queue, handler, options) {
  const worker = queue.work(handler, options);
  onTestFinished(() => worker.stop().catch(() => {}));
  return worker;
}

/** Runs `source` in a new process, in which `queue` is the queue 'mail' at this place. */
export function startWithQueue(place, source, input = {}, options = {}) {
  const prelude = `
    const { kind, directory, url, options } = input.place;
    const Store = { files: harness.FileSessionStore, redis: harness.RedisSessionStore }[kind] ?? harness.DatabaseSessionStore;
    const store = new Store(directory ?? url, options);
    const queue = new harness.PrismHarness({ drivers: { default: () => store } }).queue('mail');
    const sleep = (millis) => new Promise((resolve) => setTimeout(resolve, millis));
    const { writeSync } = await import('node:fs');
    const say = (line) => writeSync(1, line + '\\n');`;
  return startNode(`${prelude}\n${source}`, { ...input, place }, options);
}

export const eventually = (check, timeout = 40_000) => vi.waitFor(check, { timeout, interval: 25 });

/** Waits until the queue has these counts, and none in any other state. */
export const reaches = (queue, counts) =>
  eventually(async () => expect(await queue.counts()).toEqual({ todo: 0, claimed: 0, done: 0, failed: 0, ...counts }));

/** Every job, by following the cursor. */
export async function allJobs(queue, options = {}) {
  const jobs = [];
  let cursor = null;
  do {
    const page = await queue.list({ ...options, cursor });
    jobs.push(...page.jobs);
    cursor = page.cursor;
  } while (cursor !== null);
  return jobs;
}

export const numbered = (count, options = {}) =>
  Array.from({ length: count }, (_, payload) => ({ payload, ...options }));

/** A promise that a test settles by hand. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}
