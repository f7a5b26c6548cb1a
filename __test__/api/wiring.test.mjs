// The mistakes of a first hour with the package. Each must be refused in words that say what to change.
import * as harness from 'prism-harness-native';
import { expect, test } from 'vitest';
import { rejectsWith } from '../support/refusals.mjs';
import { DurableMemoryStore } from '../support/stores.mjs';

const { AgentMode, AgentRuntime, HarnessEvents, ModeRegistry, PrismHarness, RunBudget, RunContext } = harness;
const { RunLedger, Session, SessionStoreManager, SkillRegistry, StoredAgentTask, StoreTaskSource } = harness;
const { Subagent, SubagentRunner, Thread, ToolAuthorizer, ToolRegistry } = harness;

const URL_WITH_PASSWORD = 'postgres://app:hunter2@127.0.0.1/app';

const store = new DurableMemoryStore();
const participant = { type: 'User', id: 7 };
const harnessWith = (driver) => new PrismHarness({ drivers: { default: driver } });
const app = harnessWith(() => store);
const session = app.for(participant).session('support');
const sessionWith = (changes) => new Session({ participant, scope: 's', ephemeral: store, durable: store, ...changes });

const modes = new ModeRegistry({ modes: { chat: { tools: ['*'] } } });
const client = async () => ({ text: 'done', finishReason: 'stop' });
const runtimeWith = (changes) => new AgentRuntime({ client, modes, tools: new ToolRegistry(), ...changes });
const runtime = runtimeWith();
const runner = new SubagentRunner(app, runtime);
const budget = new RunBudget(3);
const context = RunContext.root('root', budget);
const clerk = new Subagent('clerk', 'Checks.', 'chat', budget);

const tool = { name: 'refund', handle() {} };
const registry = () => new ToolRegistry();
const authorizer = new ToolAuthorizer({ enabled: true });
const tasks = session.tasks();
const task = harness.asAgentTask({ id: 't-1', instruction: 'dig', state: 'todo' });
const completionWith = (changes) =>
  harness.agentCompletionTool({ source: tasks, task, worker: 'w', authorizer, ...changes });

/** Each row is the mistake, and what its message must say. */
const MISTAKES = [
  [() => harnessWith(store), /driver \[default\] must be a function.*DurableMemoryStore/],
  [() => harnessWith(DurableMemoryStore), /driver \[default\].*the class DurableMemoryStore/],
  [() => harnessWith(URL_WITH_PASSWORD), /driver \[default\].*a string/],
  [() => harnessWith(() => {}).durableStore(), /driver \[default\] returns must be a store, not undefined/],
  [() => harnessWith(async () => store).ephemeralStore(), /driver \[default\].*a promise/],
  [() => harnessWith(() => Promise.reject(new Error('late'))).durableStore(), /a promise/],
  [() => harnessWith(() => ({ get() {}, put() {} })).durableStore(), /no forget\(\)/],
  [() => new PrismHarness(null), /options/],
  [() => new PrismHarness(store), /options.*DurableMemoryStore/],
  [() => new PrismHarness({ drivers: store }), /drivers.*DurableMemoryStore/],
  [() => new PrismHarness({ drivers: () => store }), /drivers.*a function/],
  [() => new PrismHarness({ stores: { durable: store } }), /stores.durable must be the name of a driver/],
  [() => new PrismHarness({ stores: 'files' }), /stores/],
  [() => new SessionStoreManager(), /options/],
  [() => new SessionStoreManager({}), /drivers/],
  [() => app.for().session('support'), /participant/],
  [() => app.for(participant).session(null), /scope/],
  [() => new harness.PendingSession(participant).session('support'), /stores/],

  [() => new Session(), /options/],
  [() => sessionWith({ ephemeral: undefined }), /ephemeral must be a store/],
  [() => sessionWith({ durable: () => store }), /durable must be a store, not a function/],
  [() => sessionWith({ durable: URL_WITH_PASSWORD }), /durable must be a store/],
  [() => new Thread(session, 'key'), /store must be a store.*Session/],
  [() => new StoreTaskSource(), /store must be a store/],
  [() => new StoreTaskSource(app, 'key'), /store must be a store.*PrismHarness/],
  [() => session.tasks(null), /options/],

  [() => tasks.extendLease(task, 'w', 60), /ledger must be a RunLedger/],
  [() => tasks.extendLease(task, 'w', 60, context.ledger), /budget must be a RunBudget/],
  [() => tasks.extendLease(task, 'w', 60, budget, context.ledger), /ledger must be a RunLedger.*RunBudget/],
  [() => tasks.claim('w', 60, { signal: new AbortController() }), /signal must be an AbortSignal.*AbortController/],
  [() => tasks.release('t-1', 'w', 'done'), /task/],
  [() => new StoredAgentTask(), /record/],
  [() => harness.asAgentTask(), /attributes/],
  [() => harness.withAgentTask({}), /Base must be a class/],
  [() => new (harness.withAgentTask(Object))().id(), /no taskAttributes\(\)/],
  [() => harness.taskRecordFrom(null), /record/],
  [() => harness.canonicalTaskJson(), /record/],
  [() => harness.recordToAttributes(), /record/],
  [() => harness.attributesToRecord(), /attributes/],

  [() => new AgentRuntime(), /options/],
  [() => runtimeWith({ client: undefined }), /client must be a function/],
  [() => runtimeWith({ client: { apiKey: 'hunter2' } }), /client must be a function/],
  [() => runtimeWith({ modes: undefined }), /modes must be a ModeRegistry/],
  [() => runtimeWith({ modes: { chat: {} } }), /modes must be a ModeRegistry/],
  [() => runtimeWith({ tools: undefined }), /tools must be a ToolRegistry/],
  [() => runtimeWith({ tools: [tool] }), /tools must be a ToolRegistry, not a list/],
  [() => runtimeWith({ tools: modes }), /tools must be a ToolRegistry.*ModeRegistry/],
  [() => runtimeWith({ authorizer: { enabled: true } }), /authorizer must be a ToolAuthorizer/],
  [() => runtimeWith({ events: () => {} }), /events must be a HarnessEvents/],
  [() => runtime.send('hello'), /session must be a Session, not a string/],
  [() => runtime.send(app.for(participant), 'hello'), /session must be a Session.*PendingSession/],
  [() => runtime.send(session.usingMode('chat'), 'hello'), /session must be a Session, not a promise/],
  [() => runtime.send(session, 'hello', undefined, budget), /context must be a RunContext.*RunBudget/],
  [() => harness.recordApproval(session.key(), 'a', true), /session must be a Session/],
  [() => new HarnessEvents().listen('run.started', () => {}), /listener must be a function/],
  [() => new SkillRegistry(), /root/],
  [() => new SkillRegistry('.').augmentPrompt('Hi.'), /names/],

  [() => new ModeRegistry(null), /config/],
  [() => new ModeRegistry({ modes: [{ name: 'chat' }] }), /modes.*a list/],
  [() => new AgentMode('chat', '', [], [], 8, {}, 'refund'), /requiresApproval/],
  [() => new AgentMode('chat', '', [], [], 8, {}, [tool]), /requiresApproval/],
  [() => harness.diagnose(), /subjects/],
  [() => harness.diagnose({ modes: { chat: {} } }), /modes must be a ModeRegistry/],
  [() => harness.diagnose({ modes, tools: [tool] }), /tools must be a ToolRegistry/],
  [() => harness.diagnose({ stores: app }), /stores must be a SessionStoreManager/],

  [() => registry().register(), /tool must be/],
  [() => registry().register('refund', tool), /tool must be.*a string/],
  [() => registry().register({ name: 'refund', execute() {} }), /handle of the tool \[refund\]/],
  [() => registry().register({ handle() {} }), /name of the tool/],
  [() => registry().register({ ...tool, name: '' }), /name of the tool/],
  [() => registry().registerMany(tool), /tools must be a list/],
  [() => registry().registerFactory(() => tool), /name/],
  [() => registry().registerFactory('refund', tool), /factory \[refund\] must be a function/],
  [() => registry().registerProvider([tool]), /provider must be a function/],
  [() => registry().resolve('refund'), /names must be a list/],
  [() => resolveAll(registry().registerFactory('refund', () => {})), /factory \[refund\].*undefined/],
  [() => resolveAll(registry().registerFactory('refund', async () => tool)), /factory \[refund\].*a promise/],
  [() => resolveAll(registry().registerProvider(() => tool)), /provider returns must be a list/],
  [() => resolveAll(registry().registerProvider(() => [{ name: 'refund' }])), /handle of .*\[refund\]/],
  [() => new ToolAuthorizer(true), /options/],
  [() => new ToolAuthorizer({ enabled: true, call: false }), /call must be a function/],
  [() => new ToolAuthorizer({ enabled: true, offer: ['refund'] }), /offer must be a function/],
  [
    () =>
      authorizer.allowed(
        session,
        [tool].map(({ name }) => name),
      ),
    /tool must be/,
  ],
  [() => authorizer.allowed(session), /tools must be a Map/],
  [() => harness.authorizedTool(tool, session), /authorizer must be a ToolAuthorizer/],
  [() => harness.authorizedTool(undefined, session, authorizer), /tool must be/],
  [() => harness.agentCompletionTool(), /options/],
  [() => completionWith({ authorizer: undefined }), /authorizer must be a ToolAuthorizer/],
  [() => completionWith({ source: session }), /source must be a task source/],
  [() => completionWith({ task: null }), /task must be a task, not null/],
  [() => completionWith({ worker: undefined }), /worker/],

  [() => new SubagentRunner(runtime, app), /harness must be a PrismHarness.*AgentRuntime/],
  [() => new SubagentRunner(app), /runtime must be an AgentRuntime/],
  [() => runner.tool(undefined, session, context, 'run'), /subagent must be a Subagent/],
  [() => runner.tool(clerk, app, context, 'run'), /parent must be a Session/],
  [() => runner.run(clerk, session, budget, 'run', 'go'), /context must be a RunContext/],
  [() => runner.run(clerk, session, context, undefined, 'go'), /parentRunId/],
  [() => new Subagent('clerk', 'Checks.', 'chat'), /budget must be a RunBudget/],
  [() => harness.subagentFromConfig('clerk'), /config/],
  [() => RunContext.root('root'), /budget must be a RunBudget/],
  [() => new RunContext(budget, context.ledger), /ledger must be a RunLedger/],
  [() => context.forChild('clerk', 'run'), /subagent must be a Subagent/],
  [() => RunBudget.fromConfig(), /config/],
  [() => budget.nestedWithin(budget), /ledger must be a RunLedger/],
  [() => new RunLedger('root').exhaustion(), /budget must be a RunBudget/],
];

function resolveAll(tools) {
  return tools.resolve(['*'], session);
}

test.each(MISTAKES.map(([mistake, says]) => [String(mistake).slice(6), mistake, says]))(
  '%s',
  async (_, mistake, says) => {
    const { message } = await rejectsWith('invalid_argument', Promise.resolve().then(mistake));
    expect(message).toMatch(says);
    expect(message).not.toContain('hunter2');
  },
);

test('a driver that is left out by a condition is unknown only to a slot that names it', () => {
  expect(new PrismHarness({ drivers: { default: () => store, redis: undefined } }).durableStore()).toBe(store);
});

test('stand-ins need only the methods that are called', async () => {
  const standIns = { modes: { resolve: () => modes.resolve() }, tools: { resolve: async () => new Map() } };
  expect((await runtimeWith({ ...standIns, events: { emit() {} } }).send(session, 'hello')).text).toBe('done');
});
