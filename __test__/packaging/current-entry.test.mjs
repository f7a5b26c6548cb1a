// `prism-harness-native/current` is the root entry with other defaults.
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import * as root from 'prism-harness-native';
import * as current from 'prism-harness-native/current';
import { expect, test } from 'vitest';
import { scratchDirectory } from '../support/scratch.mjs';

const require = createRequire(import.meta.url);

const runtimeOptions = () => ({
  client: async () => ({ text: 'hello', finishReason: 'stop' }),
  modes: new root.ModeRegistry({}),
  tools: new root.ToolRegistry(),
});

async function formsOf(FileSessionStore, options) {
  const directory = scratchDirectory();
  const store = new FileSessionStore(directory, options);
  await new root.Thread(store, 'chat:thread').record([{ type: 'user', content: 'hello' }]);
  const entries = await store.withLock('key', () => readdirSync(directory, { withFileTypes: true }));
  return {
    locks: entries.find(({ name }) => name.endsWith('.lock')).isDirectory() ? 'directory' : 'file',
    threads: entries.some(({ name }) => name.endsWith('.jsonl')) ? 'log' : 'document',
  };
}

test('it exports what the root does, and all but two are the same objects', () => {
  const names = Object.keys(require('prism-harness-native')).toSorted();
  const required = require('prism-harness-native/current');

  expect(Object.keys(required).toSorted()).toEqual(names);
  expect(names.filter((name) => required[name] !== { ...current }[name])).toEqual([]);
  expect(names.filter((name) => required[name] !== { ...root }[name])).toEqual(['AgentRuntime', 'FileSessionStore']);
});

test.for([
  [undefined, { locks: 'directory', threads: 'log' }],
  [
    { locks: undefined, sync: false },
    { locks: 'directory', threads: 'log' },
  ],
  [{ locks: 'file' }, { locks: 'file', threads: 'log' }],
  [{ threads: 'document' }, { locks: 'directory', threads: 'document' }],
])('its file store, given %j, uses %j', async ([options, forms]) => {
  expect(await formsOf(current.FileSessionStore, options)).toEqual(forms);
});

test('loading it leaves the defaults of the root alone', async () => {
  expect(await formsOf(root.FileSessionStore)).toEqual({ locks: 'file', threads: 'document' });
});

test('an instance from either entry is an instance of both classes, and of no subclass', () => {
  class Cached extends current.FileSessionStore {}

  for (const [maker, other] of [
    [root, current],
    [current, root],
  ]) {
    expect(new maker.FileSessionStore(scratchDirectory())).toBeInstanceOf(other.FileSessionStore);
    expect(new maker.AgentRuntime(runtimeOptions())).toBeInstanceOf(other.AgentRuntime);
    expect(new maker.FileSessionStore(scratchDirectory())).not.toBeInstanceOf(Cached);
  }
  expect(new Cached(scratchDirectory())).toBeInstanceOf(Cached);
  expect(new root.MemorySessionStore()).not.toBeInstanceOf(current.FileSessionStore);
});

test.for([[null], ['log'], [[]], [{ lock: 'file' }], [{ locks: null }]])('%j is refused as options', ([options]) => {
  const refusal = expect.objectContaining({ code: 'invalid_argument' });
  expect(() => new current.FileSessionStore(scratchDirectory(), options)).toThrow(refusal);
  expect(() => new current.AgentRuntime(options)).toThrow(refusal);
});
