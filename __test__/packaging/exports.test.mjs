// Every name that 0.0.0 exports.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import * as imported from 'prism-harness-native';
import { expect, it } from 'vitest';
import { PROJECT, start } from '../support/processes.mjs';
import { scratchDirectory } from '../support/scratch.mjs';

const require = createRequire(import.meta.url);

const VALUES = `
  HarnessError isJsonObject MemorySessionStore FileSessionStore SessionStoreManager SLOT_EPHEMERAL SLOT_DURABLE
  isDurable PrismHarness PendingSession Session Thread AgentMode ModeRegistry MAX_DEPTH RunBudget RunLedger
  RunContext Subagent subagentFromConfig ToolRegistry ToolAuthorizer authorizedTool HarnessEvents diagnose
  AgentRuntime recordApproval DEFAULT_LEASE_SECONDS TASK_STATES isTaskState isTerminalState canonicalTaskJson
  taskRecordFrom recordToAttributes attributesToRecord asAgentTask withAgentTask StoreTaskSource StoredAgentTask
  agentCompletionTool SkillRegistry SubagentRunner
`.match(/\w+/g);

const TYPES = `
  HarnessErrorCode HarnessErrorOptions JsonObject JsonValue Durability SessionStore StoreFactory StoreManagerOptions
  HarnessOptions Participant RunState SessionOptions ThreadMessage ModeConfig ModeRegistryConfig HarnessTool
  ToolFactory ToolProvider OfferPolicy CallPolicy ToolAuthorizerOptions HarnessEvent HarnessListener RunStarted
  RunFinished RunFailed DoctorFinding DoctorReport DoctorSubjects AgentResponse AgentRuntimeOptions LlmClient
  LlmRequest LlmResponse LlmToolCall PendingApproval TaskState TaskOutcome AgentTask LeasedAgentTask AgentTaskSource
  AgentTaskRecord AgentTaskAttributes AgentTaskAttributeSource Clock StoreTaskSourceOptions CompletionToolOptions
  SubagentOutcome SubagentResult
`.match(/\w+/g);

it('exports the 42 values, the same to import and to require', () => {
  const required = require('prism-harness-native');
  expect(new Set(VALUES).size).toBe(42);
  expect(VALUES.filter((name) => required[name] === undefined || required[name] !== { ...imported }[name])).toEqual([]);
});

it('declares those values and the 49 types', async () => {
  expect(new Set(TYPES).size).toBe(49);
  const app = scratchDirectory();
  mkdirSync(join(app, 'node_modules'));
  symlinkSync(PROJECT, join(app, 'node_modules/prism-harness-native'), 'junction');
  const source = `import { ${VALUES} } from 'prism-harness-native';
    export const values = [${VALUES}];
    export type { ${TYPES} } from 'prism-harness-native';`;
  writeFileSync(join(app, 'names.mts'), source);

  const flags = ['--noEmit', '--strict', '--module', 'node16', '--lib', 'es2023', 'names.mts'];
  const tsc = start(process.execPath, [require.resolve('typescript/bin/tsc'), ...flags], { cwd: app });
  expect(await tsc.exited).toMatchObject({ code: 0, lines: [] });
});

it('has types in which a misspelling does not compile', async () => {
  const file = '__test__/packaging/fixtures/misspellings.mts';
  const flags = ['--noEmit', '--strict', '--skipLibCheck', '--module', 'node16', '--lib', 'es2023', file];
  const tsc = start(process.execPath, [require.resolve('typescript/bin/tsc'), ...flags], { cwd: PROJECT });
  expect(await tsc.exited).toMatchObject({ code: 0, lines: [] });
});

it('gives the messages of either protocol one shape, and leaves out those of the application', () => {
  const result = { type: 'tool_result', tool_call_id: 'a', name: 'lookup', result: 'shipped' };
  expect(imported.typedMessages([{ type: 'user', content: 'Hi' }, { type: 'note' }, result])).toMatchObject([
    { type: 'user', content: 'Hi' },
    { type: 'tool_result', tool_results: [{ tool_call_id: 'a', result: 'shipped' }] },
  ]);
  expect([new Error(), imported.HarnessError.sessionLockLost('a')].map(imported.isHarnessError)).toEqual([false, true]);
});
