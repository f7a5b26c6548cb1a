// The stores that the operations are tested on, and a way to run the command.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import {
  FileSessionStore,
  MemorySessionStore,
  ParticipantAdapters,
  ParticipantRef,
  PrismHarness,
} from 'prism-harness-native';
import { PROJECT, start } from './processes.mjs';
import { scratchDirectory } from './scratch.mjs';
import { ALL_KINDS, freshDatabase, openStore } from './servers.mjs';
import { DurableMemoryStore, userWrittenStore } from './stores.mjs';

export const ALICE = { type: 'App\\Models\\User', id: 7 };
export const BOB = { type: 'App\\Models\\User', id: 70 };

export const COMMAND = join(PROJECT, 'dist/cli.js');

/** Kinds of store that another process can open. */
export const SHARED_KINDS = ['files', 'logs', ...ALL_KINDS];
export const LISTABLE_KINDS = ['memory', ...SHARED_KINDS];
export const EVERY_KIND = [...LISTABLE_KINDS, 'user-written'];

async function emptyStore(kind) {
  if (kind === 'memory') return { store: new DurableMemoryStore() };
  if (kind === 'user-written') return { store: userWrittenStore() };
  if (kind === 'files' || kind === 'logs') {
    const directory = scratchDirectory();
    const store = new FileSessionStore(directory, { sync: false, threads: kind === 'logs' ? 'log' : 'document' });
    return { store, directory, location: directory, settings: [] };
  }
  const database = await freshDatabase(kind);
  const store = openStore(database);
  // The tables are made on first use.
  await store.get('any');
  const settings = kind === 'redis' ? ['--prefix', database.options.prefix] : [];
  return { store, database, directory: database.path && dirname(database.path), location: database.url, settings };
}

/** An empty store with a harness on it. `run` and `json` give it to the command, after the verb. */
export async function deployment(kind, { ephemeralInMemory = false } = {}) {
  const made = await emptyStore(kind);
  const harness = harnessOn(made.store, ephemeralInMemory ? new MemorySessionStore() : made.store, withBots());
  const run = (verb, ...args) => command([verb, made.location, ...args, ...made.settings]);
  const json = async (...args) => parsed(await run(...args, '--json'));
  return { ...made, harness, run, json, session: (scope, who = ALICE) => harness.for(who).session(scope) };
}

export const BOT = new ParticipantRef('automation', 'bot/雪');

/** The options of a harness that can open `BOT`'s sessions. */
export function withBots(options = {}) {
  const participantAdapters = new ParticipantAdapters();
  participantAdapters.register(BOT.type, ({ id }) => ({ bot: id }));
  return { participantAdapters, ...options };
}

export function harnessOn(durable, ephemeral = durable, options = {}) {
  return new PrismHarness({
    ...options,
    drivers: { durable: () => durable, ephemeral: () => ephemeral },
    stores: { durable: 'durable', ephemeral: 'ephemeral' },
  });
}

export async function command(args, input = '') {
  const { child, exited } = start(process.execPath, [COMMAND, ...args]);
  child.stdin.on('error', () => {}).end(input);
  const { code, lines, stderr } = await exited;
  return { code, lines, stdout: lines.join('\n'), stderr };
}

export function parsed({ code, stdout, stderr }) {
  if (stdout === '') throw new Error(`The command printed nothing, and exited with ${code}: ${stderr}`);
  return { code, value: JSON.parse(stdout) };
}

export const said = (content) => ({ type: 'user', content });

/** Puts `text` in every part of a session. */
export async function fill(session, text) {
  await session.usingMode(text);
  await session.usingCapability('notes', { text });
  await session.thread().record([said(text), { type: 'assistant', content: `about ${text}` }], 'run-1');
  await session.tasks().add(text);
  return session;
}

export async function contentsOf(session) {
  return {
    mode: await session.mode(),
    notes: await session.capability('notes'),
    messages: (await session.thread().messages()).map(({ message }) => message),
    tasks: (await session.tasks().list()).map((task) => task.instruction()),
  };
}

export const NOTHING = { mode: null, notes: null, messages: [], tasks: [] };

export function filesHolding(directory, text) {
  return readdirSync(directory).filter((name) => readFileSync(join(directory, name)).includes(text));
}
