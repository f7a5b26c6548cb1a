import { ModeRegistry, RunBudget, RunContext, RunLedger, subagentFromConfig } from 'prism-harness-native';
import { expect, it } from 'vitest';
import { contextOf } from '../support/agent.mjs';
import { throwsWith } from '../support/refusals.mjs';

const resolve = (chat) => new ModeRegistry({ modes: { chat } }).resolve();

it.each([
  [100, 50, 50],
  [50, 100, 50],
  [null, 100, 100],
  [100, null, 100],
  [null, null, null],
])('a limit of %j tokens within one of %j is %j', (own, parent, nested) => {
  const budget = RunBudget.fromConfig({ max_output_tokens_per_call: own });
  const within = budget.nestedWithin(new RunBudget(8, null, null, parent), RunLedger.start('root'));
  expect(within.maxOutputTokensPerCall).toBe(nested);
});

it.each([0, -1, 1.5, '5', NaN, Infinity])('refuses a limit of %o tokens', (tokens) => {
  expect(() => new RunBudget(8, null, null, tokens)).toThrow(TypeError);
  throwsWith('mode_malformed', () => resolve({ subagents: { chat: { max_output_tokens_per_call: tokens } } }));
});

it('copies a context with one thing changed, and hands its labels to a child', () => {
  const root = contextOf(8);
  const budget = new RunBudget(3);
  const copy = root.withTurn('t-1').withActor('ada').withBudget(budget);
  expect(root).toMatchObject({ turnId: null, actor: null, metadataOnly: false, budget: { maxSteps: 8 } });
  expect(copy).toMatchObject({ turnId: 't-1', actor: 'ada', metadataOnly: false, budget });
  expect(copy.ledger).toBe(root.ledger);
  expect(copy.forChild(subagentFromConfig('helper', {}), 'r')).toMatchObject({ turnId: 't-1', actor: 'ada', depth: 1 });
  expect(RunContext.metadata('t-2').withActor('bo')).toMatchObject({ turnId: 't-2', actor: 'bo', metadataOnly: true });
});

it.each(['', 7, {}])('refuses the label %j', (label) => {
  const { ledger, budget } = contextOf(8);
  expect(() => RunContext.metadata(label)).toThrow(TypeError);
  expect(() => contextOf(8).withActor(label)).toThrow(TypeError);
  expect(() => new RunContext(ledger, budget, null, 0, { metadataOnly: label })).toThrow(TypeError);
});

it("reads a mode's and a subagent's provider and model", () => {
  const chat = { provider: 'near', model: 'small', inherit_session_model: true };
  const mode = resolve({ provider: 'far', model: 'large', provider_options: { seed: 1 }, subagents: { chat } });
  expect(mode).toMatchObject({ provider: 'far', model: 'large', providerOptions: { seed: 1 }, agents: [] });
  expect(mode.subagents.chat).toMatchObject({
    provider: 'near',
    model: 'small',
    agent: null,
    inheritSessionModel: true,
  });
  expect(resolve({ provider_options: [] }).providerOptions).toEqual({});
});

it.each([
  { provider: '' },
  { model: 4 },
  { provider_options: ['seed'] },
  { agents: 'billing' },
  { agents: ['Billing'] },
  { subagents: { chat: { model: '' } } },
  { subagents: { chat: { agent: ' billing' } } },
  { subagents: { chat: { inherit_session_model: 'yes' } } },
  { subagents: { chat: { inheritSessionModel: true } } },
  { subagents: { chat: { maxOutputTokensPerCall: 5 } } },
])('refuses the mode %j', (config) => {
  throwsWith('mode_malformed', () => resolve(config));
});
