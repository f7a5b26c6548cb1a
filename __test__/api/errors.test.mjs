import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FileSessionStore, HarnessError, StoreTaskSource, Thread } from 'prism-harness-native';
import { expect, test } from 'vitest';
import { rejectsWith } from '../support/refusals.mjs';
import { fileOf, scratchDirectory } from '../support/scratch.mjs';
import { STORES } from '../support/stores.mjs';

const FACTORIES = [
  ['sessionLocked', 'session_locked', ['oven', 7.5]],
  ['volatileDurableStore', 'unsafe_state_configuration', ['pantry', 'scratchpad']],
  ['volatileTaskSource', 'unsafe_state_configuration', []],
  ['unknownStoreDriver', 'unknown_store_driver', ['pantry', 'tape']],
  ['toolNotAvailable', 'tool_not_available', ['whisk', ['ladle', 'sieve']]],
  ['runNotPermitted', 'run_not_permitted', ['closing time']],
  ['leaseNotExtendable', 'run_not_permitted', ['knead', 'closing time']],
  ['unmappableContent', 'unmappable_content', ['a smudged recipe']],
  ['noAgentRuntime', 'no_agent_runtime', ['bake']],
  ['modeNotConfigured', 'mode_not_configured', ['grill']],
  ['modeMalformed', 'mode_malformed', ['grill', 'no heat']],
  ['policyDefinedButDisabled', 'unsafe_authorization_configuration', []],
  ['completionToolWithoutAuthorizer', 'unsafe_authorization_configuration', ['serve']],
  ['callNotAuthorized', 'call_not_authorized', ['cleaver']],
  ['skillPathRefused', 'skill_path_refused', ['out of the kitchen']],
  ['duplicateTaskId', 'duplicate_task_id', ['knead']],
  ['taskIdentifierBlank', 'task_identifier_blank', ['worker id']],
  ['taskLeaseInvalid', 'task_lease_invalid', [-12]],
  ['taskNotFound', 'task_not_found', ['knead']],
  ['taskAlreadyTerminal', 'task_already_terminal', ['knead', 'failed']],
  ['taskLeaseNotHeld', 'task_lease_not_held', ['knead', 'baker', 'it ran out']],
  ['taskOutcomeInvalid', 'task_outcome_invalid', ['serve', 'burnt']],
  ['sessionLockLost', 'session_lock_lost', ['oven']],
  ['invalidArgument', 'invalid_argument', ['flour must be sifted']],
  ['limitExceeded', 'limit_exceeded', ['too much dough']],
  ['modelStepFailed', 'model_step_failed', ['unknown']],
  ['attachmentByReference', 'attachment_by_reference', [3, 'a URL']],
  ['attachmentNotMedia', 'attachment_not_media', [3, 'a string']],
  ['attachmentEmpty', 'attachment_empty', [3]],
  ['attachmentWithoutPrompt', 'attachment_without_prompt', []],
  ['toolPolicyRefused', 'tool_policy_refused', ['no knives']],
];

test.each(FACTORIES)('%s gives %s and shows its arguments', (factory, code, args) => {
  const error = HarnessError[factory](...args);
  expect(error).toBeInstanceOf(HarnessError);
  expect(error).toMatchObject({ name: 'HarnessError', code });
  for (const shown of args.flat()) expect(error.message).toContain(String(shown));
});

test('the constructor makes an Error with a code and a cause', () => {
  const cause = new SyntaxError('smudge');
  const error = new HarnessError('unmappable_content', 'unreadable', { cause });
  expect(error).toBeInstanceOf(Error);
  expect(String(error)).toBe('HarnessError: unreadable');
  expect(error.code).toBe('unmappable_content');
  expect(error.cause).toBe(cause);
  expect(HarnessError.unmappableContent('a recipe', { cause }).cause).toBe(cause);
  expect(new HarnessError('task_not_found', 'gone')).not.toHaveProperty('cause');
});

test('store_unavailable always says whether the write may have been applied', () => {
  expect(HarnessError.storeUnavailable('no route', false).mayHaveApplied).toBe(false);
  expect(HarnessError.storeUnavailable('no answer', true).mayHaveApplied).toBe(true);
  expect(new HarnessError('store_unavailable', 'it does not say').mayHaveApplied).toBe(true);
  expect(HarnessError.taskNotFound('knead')).not.toHaveProperty('mayHaveApplied');
});

test.each(STORES)('an error about a key has it, on the $name', async ({ open }) => {
  const store = await open();
  await store.put('oven', { tasks: 7, messages: 7 });
  const tasks = new StoreTaskSource(store, 'oven');
  expect((await rejectsWith('unmappable_content', tasks.claim('baker'))).key).toBe('oven');
  expect((await rejectsWith('unmappable_content', new Thread(store, 'oven').count())).key).toBe('oven');
  const nested = store.withLock('oven', () => store.withLock('oven', () => {}, 10, 0));
  expect((await rejectsWith('session_locked', nested)).key).toBe('oven');
  expect(await rejectsWith('task_not_found', new StoreTaskSource(store, 'hob').requeue('t-1'))).not.toHaveProperty(
    'key',
  );
});

test("a structured failure carries the model's text and every problem, and its message only the first ten", () => {
  const problems = Array.from({ length: 12 }, (_, index) => `Problem ${index}.`);
  const violation = HarnessError.structuredSchemaViolation('{"a":1}', problems);
  expect(violation).toMatchObject({ code: 'structured_schema_violation', document: '{"a":1}', problems });
  expect(violation.message).toMatch(/Problem 9\. There are 2 more\.$/);

  const unreadable = HarnessError.structuredUnreadable('Sorry.');
  expect(unreadable).toMatchObject({ code: 'structured_unreadable', document: 'Sorry.', problems: [] });
  expect(unreadable.message).not.toContain('Sorry');
});

test('a failed step has one of two finish reasons', () => {
  expect(HarnessError.modelStepFailed('error').finishReason).toBe('error');
  expect(() => HarnessError.modelStepFailed('length')).toThrow(TypeError);
});

test('runNotPermitted uses the reason as its whole message', () => {
  expect(HarnessError.runNotPermitted('closing time').message).toBe('closing time');
});

test('toolNotAvailable says so when there are no tools', () => {
  expect(HarnessError.toolNotAvailable('whisk', []).message).toContain('none');
});

test('a factory that takes any value copes with ones that JSON cannot show', () => {
  const loop = {};
  loop.self = loop;
  for (const given of [loop, 10n, Symbol('odd'), Object.create(null), undefined]) {
    expect(HarnessError.taskLeaseInvalid(given).code).toBe('task_lease_invalid');
    expect(HarnessError.taskOutcomeInvalid('serve', given).code).toBe('task_outcome_invalid');
  }
});

test('control characters in an id are escaped, so that it stays on one line of a log', () => {
  expect(HarnessError.taskNotFound('one\ntwo\u001b').message).toContain('one\\u000atwo\\u001b');
});

test("a refusal decided in Rust has the caller's stack", async () => {
  const tasks = new StoreTaskSource(new FileSessionStore(scratchDirectory()), 'chores');
  async function addTwice() {
    await tasks.add('knead', 'dough');
    await tasks.add('knead', 'dough');
  }
  expect((await rejectsWith('duplicate_task_id', addTwice())).stack).toContain('addTwice');
});

test('a file-system failure is shaped like those of node:fs', async () => {
  const directory = scratchDirectory();
  const path = fileOf(directory, 'shelf');
  mkdirSync(path);
  const error = await new FileSessionStore(directory).get('shelf').catch((thrown) => thrown);
  expect(error).toBeInstanceOf(Error);
  expect(error).not.toBeInstanceOf(HarnessError);
  expect(error).toMatchObject({ code: 'EISDIR', errno: expect.any(Number), syscall: 'read', path });
});

test('a directory that cannot be created fails in the constructor', () => {
  const file = join(scratchDirectory(), 'file');
  writeFileSync(file, '');
  expect(() => new FileSessionStore(join(file, 'store'))).toThrow(expect.objectContaining({ code: 'ENOTDIR' }));
});
