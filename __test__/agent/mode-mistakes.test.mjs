// A gate that is misspelled stops nothing, so its tool would run with nobody's approval.
import { diagnose, ModeRegistry, ToolRegistry } from 'prism-harness-native';
import { describe, expect, it } from 'vitest';
import { agent, call, calling } from '../support/agent.mjs';
import { rejectsWith, throwsWith } from '../support/refusals.mjs';

const tool = (name) => ({ name, handle: () => 'ok' });
const onlyMode = (chat) => ({ modes: { chat } });

function expectRefused(config, ...named) {
  const modes = new ModeRegistry(config);
  const { message } = throwsWith('mode_malformed', () => modes.resolve('chat'));
  for (const name of named) expect(message).toContain(name);
  expect(diagnose({ modes }).findings).toContainEqual(expect.objectContaining({ ok: false, detail: message }));
}

describe('a key that is nearly a known one', () => {
  it.each([
    'requiresApproval',
    'require_approval',
    'requires_aproval',
    'requires_approvals',
    'required_approval',
    'requireApprovals',
    'REQUIRES_APPROVAL',
    'requires-approval',
    'requires_approval ',
    'requries_apporval',
    'needsApproval',
    'approval_required',
  ])('is refused in place of the gate: %j', (key) => {
    expectRefused(onlyMode({ [key]: ['refund'] }), `[${key}]`, '[requires_approval]');
  });

  it.each([
    ['systemPrompt', 'system_prompt'],
    ['maxSteps', 'max_steps'],
    ['max_step', 'max_steps'],
    ['tool', 'tools'],
    ['Tools', 'tools'],
    ['toools', 'tools'],
    ['skils', 'skills'],
    ['sub_agents', 'subagents'],
  ])('is refused in a mode: %s', (key, known) => {
    expectRefused(onlyMode({ [key]: [] }), `[${key}]`, `[${known}]`);
  });

  it('is refused even beside the right one', () => {
    expectRefused(onlyMode({ requires_approval: [], requiresApproval: ['refund'] }), 'requiresApproval');
  });

  it.each(['maxCostUsd', 'max_cost', 'max_second', 'Mode', 'mdoe', 'scopes', 'descripton'])(
    "is refused in a subagent's declaration: %s",
    (key) => expectRefused(onlyMode({ subagents: { chat: { [key]: 1 } } }), `[${key}]`, 'subagent [chat]'),
  );

  it.each(['Default', 'defualt', 'mode', 'Modes'])("is refused in the registry's own config: %s", (key) => {
    expectRefused({ [key]: {} }, `[${key}]`);
    expectRefused({ ...onlyMode({}), [key]: {} }, `[${key}]`);
  });
});

it.each(['requires_approval', 'requiresApproval'])('refuses %s where only a mode would read it', (key) => {
  expectRefused({ ...onlyMode({}), [key]: ['refund'] }, `[${key}]`, 'in a mode');
  expectRefused(onlyMode({ subagents: { chat: { [key]: ['refund'] } } }), `[${key}]`, 'in a mode');
});

it("allows an application's own keys, and those that are read elsewhere", () => {
  const own = 'label title icon roles pools notes code node score models approvers max_tokens max_stars temperature';
  const later = 'providers providerOptions owners max_steps_ceiling spend_ceiling lock_ttl lock_wait';
  const extras = Object.fromEntries(`${own} ${later}`.split(/\s+/).map((key) => [key, 'x']));
  const modes = new ModeRegistry({ ...extras, ...onlyMode({ ...extras, subagents: { chat: extras } }) });
  expect(modes.resolve().name).toBe('chat');
});

it.each([[null], [undefined], [false], [7], [['refund']], [/refund/], [tool('refund')]])(
  'refuses the gate %o',
  (gate) => {
    expectRefused(onlyMode({ requires_approval: ['lookup', gate] }), 'requires_approval');
  },
);

describe('a gate', () => {
  async function shopWith(gates, tools = ['*'], called = 'refund') {
    const modes = onlyMode({ tools, requires_approval: gates });
    const shop = await agent({ mode: 'chat', modes, script: [calling(call('a', called))] });
    const report = () => diagnose({ modes: new ModeRegistry(modes), tools: shop.tools });
    return { ...shop, report };
  }

  it.each(['refunds', 'Refund', 'issue_refund', 'refund*', ''])(
    'on %j, which is no tool, stops the turn',
    async (gate) => {
      const { send, ran, requests, report } = await shopWith(['wipe', gate]);
      expect((await rejectsWith('mode_malformed', send('go'))).message).toContain(`[${gate}]`);
      expect([ran, requests]).toEqual([[], []]);
      expect(report().summary()).toContain(`FAIL mode:chat: The mode [chat] is malformed: it gates [${gate}]`);
    },
  );

  it('may name a tool that the mode or the turn leaves out', async () => {
    const { send, tools, report } = await shopWith(
      ['wipe', 'refund', 'export'],
      ['lookup', 'refund', 'export'],
      'lookup',
    );
    tools.registerProvider(() => [tool('export')]);
    expect((await send('go', ['lookup'])).toolCalls).toEqual(['lookup']);
    expect(report().ok).toBe(true);
  });

  it.each(['payments', 'pay_out'])('holds by either name of a tool that its factory renames: %s', async (gate) => {
    const { send, tools, report } = await shopWith([gate], ['*'], 'pay_out');
    tools.registerFactory('payments', () => tool('pay_out'));
    expect((await send('go')).pendingApprovals).toMatchObject([{ tool: 'pay_out' }]);
    expect((await send('go', ['lookup'])).text).toBe('done');
    expect(report().ok).toBe(true);
  });

  it('is judged at the turn where only a factory could match it', async () => {
    const { send, tools, report } = await shopWith(['pay_out'], ['refund']);
    tools.registerFactory('payments', () => tool('transfer'));
    tools.registerFactory('staff', () => {
      throw new Error('not for customers');
    });
    expect(report().summary()).toContain('gates left to a factory or provider: pay_out');
    await rejectsWith('mode_malformed', send('go'));
  });

  it('builds no tool outside the turn when the registered names settle it', async () => {
    const { send, tools } = await shopWith(['payments'], ['refund']);
    let built = 0;
    tools.registerFactory('payments', () => {
      built += 1;
      return tool('payments');
    });
    await send('go');
    expect(built).toBe(0);
  });

  it('may name a tool that a provider gives only to other sessions', async () => {
    const { send, tools, report } = await shopWith(['close_account']);
    tools.registerProvider(() => []);
    expect((await send('go')).toolCalls).toEqual(['refund']);
    expect(report().ok).toBe(true);
  });

  it.each([
    ['refunds', ['*']],
    ['exports', ['*']],
    ['export_*', ['*']],
    ['close_account', ['refund']],
  ])('on %s is not excused by a provider, with the tools %j', async (gate, listed) => {
    const { send, tools, ran } = await shopWith([gate], listed);
    tools.registerProvider(() => [tool('export')]);
    await rejectsWith('mode_malformed', send('go'));
    expect(ran).toEqual([]);
  });

  it('is excused for resembling a tool once the mode lists it', async () => {
    const { send, tools } = await shopWith(['refunds'], ['*', 'refunds']);
    tools.registerProvider(() => []);
    expect((await send('go')).toolCalls).toEqual(['refund']);
  });

  it('is reported for resembling a tool, whatever else the registry has', () => {
    const tools = new ToolRegistry().registerFactory('refund', () => tool('refund')).registerProvider(() => []);
    const modes = new ModeRegistry(onlyMode({ tools: ['*'], requires_approval: ['refunds'] }));
    expect(diagnose({ modes, tools }).summary()).toMatch(/FAIL mode:chat: .*\[refunds\].*\[refund\]/);
  });
});
