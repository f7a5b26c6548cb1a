import {
  agentCompletionTool,
  diagnose,
  isAgentId,
  ModeRegistry,
  RegistrationCollision,
  ToolAuthorizer,
  ToolRegistry,
} from 'prism-harness-native';
import { describe, expect, it } from 'vitest';
import { rejectsWith, throwsWith } from '../support/refusals.mjs';

const [UNNAMED, BILLING, SALES] = [{ agent: null }, { agent: 'billing' }, { agent: 'sales' }];
const tool = (name, result = 'ok') => ({ name, handle: () => result });

it.each(['', 'Billing', ' billing', 'billing\n', '1st', 'a'.repeat(65), 7, undefined])('%j is no agent id', (id) => {
  expect(isAgentId(id)).toBe(false);
  for (const root of [new ToolRegistry(), new ModeRegistry(), new ToolAuthorizer()]) {
    expect(() => root.forAgent(id)).toThrow(TypeError);
  }
});

it('an agent may be named like a member of Object', () => {
  expect(new ModeRegistry({ agents: {} }).forAgent('constructor').names()).toEqual([]);
});

it.each([undefined, '', 'é'.repeat(65), 'a\nb', '\ud800', 7])('a named agent refuses the owner %j', (owner) => {
  expect(() => new ToolRegistry().forAgent('billing').register(tool('a'), owner)).toThrow(TypeError);
  expect(() => new ModeRegistry().forAgent('billing').register('a', {}, owner)).toThrow(TypeError);
  expect(() => new ModeRegistry({ agents: { a: { owner, modes: { chat: {} } } } }).forAgent('a')).toThrow(TypeError);
});

describe('ToolRegistry', () => {
  it("gives a session its own agent's tools, and says whose each is", async () => {
    const root = new ToolRegistry().register(tool('wipe'));
    root
      .forAgent('billing')
      .register(tool('refund'), 'payments')
      .registerFactory('invoice', () => tool('invoice'), 'ledger')
      .registerProvider(() => [tool('rates')], 'bank', 'fx');
    const listed = async (session) =>
      [...(await root.resolveDetailed(['*'], session))].map(
        ([name, { owner, source }]) => `${name} ${owner} ${source}`,
      );

    expect(await listed(BILLING)).toEqual(['refund payments static', 'invoice ledger factory', 'rates bank provider']);
    expect([await listed(UNNAMED), await listed(SALES)]).toEqual([['wipe legacy static'], []]);
    await rejectsWith('tool_not_available', root.resolve(['wipe'], BILLING));
    await rejectsWith('invalid_argument', root.forAgent('billing').resolve(['*'], SALES));
    await rejectsWith('invalid_argument', root.forAgent('billing').resolve(['*'], UNNAMED));
    expect(root.forAgent('billing').forAgent(null)).toBe(root);
  });

  describe.each([
    ['of a named agent', () => new ToolRegistry().forAgent('billing'), BILLING],
    ['that refuses duplicates', () => new ToolRegistry({ refuseDuplicates: true }), UNNAMED],
  ])('%s', (_, open, session) => {
    it('keeps the first of two registrations, and none of a list with a collision', async () => {
      const tools = open().register(tool('a', 'first'), 'one');
      expect(() => tools.register(tool('a'), 'two')).toThrow('owners [one] and [two]');
      expect(() => tools.registerFactory('a', () => tool('a'), 'one')).toThrow(RegistrationCollision);
      expect(() => tools.registerMany([tool('b'), tool('a')], 'two')).toThrow(RegistrationCollision);
      expect(() => tools.registerMany([tool('b'), tool('b')], 'two')).toThrow(RegistrationCollision);
      expect([...(await tools.resolve(['*'], session)).values()].map(({ handle }) => handle())).toEqual(['first']);
    });

    it("refuses a provider's tool whose name is taken, even if the turn leaves it out", async () => {
      const tools = open()
        .registerFactory('a', () => tool('a'), 'one')
        .registerProvider(() => [tool('a')], 'two', 'remote');
      await expect(tools.resolve([], session)).rejects.toMatchObject({ code: 'registration_collision' });
      tools.replaceProvider('remote', () => [tool('b'), tool('b')], 'two', 'three');
      await expect(tools.resolve([], session)).rejects.toThrow('owners [three] and [three]');
    });

    it('replaces only for a caller that names the owner', async () => {
      const tools = open().register(tool('a'), 'one');
      throwsWith('invalid_argument', () => tools.replace(tool('a'), 'two', 'two'));
      throwsWith('invalid_argument', () => tools.replace(tool('b'), undefined, 'two'));
      throwsWith('invalid_argument', () => tools.replaceProvider('a', () => [], 'one', 'two'));
      tools.replaceFactory('a', () => tool('a'), 'one', 'two');
      expect((await tools.resolveDetailed(['a'], session)).get('a')).toMatchObject({ owner: 'two', source: 'factory' });
      tools.replace(tool('a'), 'two', 'three');
      expect((await tools.resolveDetailed(['a'], session)).get('a')).toMatchObject({
        owner: 'three',
        source: 'static',
      });
    });

    it("lets no factory's tool take another's name", async () => {
      const tools = open()
        .register(tool('a'), 'one')
        .registerFactory('b', () => tool('a'), 'two');
      await expect(tools.resolve(['b'], session)).rejects.toThrow('[a]');
    });
  });

  it("needs a name for a named agent's provider, and a new one", () => {
    const tools = new ToolRegistry().forAgent('billing').registerProvider(() => [], 'one', 'remote');
    expect(() => tools.registerProvider(() => [], 'one')).toThrow(TypeError);
    expect(() => tools.registerProvider(() => [], 'two', 'remote')).toThrow(RegistrationCollision);
  });

  it.each([[true], [[]], [{ refuseDuplicates: 'yes' }], [{ refuse_duplicates: true }]])(
    'refuses the options %j',
    (options) => {
      expect(() => new ToolRegistry(options)).toThrow(TypeError);
    },
  );
});

describe('ModeRegistry', () => {
  it("keeps agents' modes apart, and shares only the default's name", () => {
    const root = new ModeRegistry({
      default: 'reply',
      modes: { reply: { tools: ['wipe'] } },
      agents: { billing: { owner: 'app', modes: { reply: { tools: ['refund'] } } } },
    });
    expect(root.forAgent('billing').resolve().tools).toEqual(['refund']);
    throwsWith('mode_not_configured', () => root.forAgent('sales').resolve());
    expect(() => root.forAgent('billing').register('reply', {}, 'other')).toThrow('owners [app] and [other]');
    throwsWith('invalid_argument', () => root.forAgent('billing').replace('reply', {}, 'other', 'other'));
    expect(root.forAgent('billing').replace('reply', {}, 'app', 'other').resolve().tools).toEqual([]);
  });

  it("keeps a copy of what is registered, and leaves the caller's config alone", () => {
    const config = Object.freeze({ modes: Object.freeze({ chat: {} }) });
    const mode = { requires_approval: ['refund'], subagents: { chat: { max_steps: 2 } } };
    const modes = new ModeRegistry(config).register('__proto__', mode).setDefault('__proto__');
    mode.requires_approval.pop();
    mode.subagents.chat.max_steps = 99;
    expect(modes.names()).toEqual(['chat', '__proto__']);
    expect(modes.resolve()).toMatchObject({
      requiresApproval: ['refund'],
      subagents: { chat: { budget: { maxSteps: 2 } } },
    });
    throwsWith('mode_not_configured', () => modes.setDefault('absent'));
    throwsWith('invalid_argument', () => modes.register('text', 'Be brief.'));
  });

  it('lets the unnamed agent register a name twice, unless it refuses duplicates', () => {
    const twice = (config) => new ModeRegistry(config).register('chat', {}).register('chat', { max_steps: 2 });
    expect(twice({}).resolve().maxSteps).toBe(2);
    expect(() => twice({ refuseDuplicates: true })).toThrow(RegistrationCollision);
  });

  it('lets a subagent run as another agent only if the mode lists it, and that agent has the mode', () => {
    const resolve = (agents, mode) =>
      new ModeRegistry({
        modes: { chat: { agents, subagents: { helper: { agent: 'billing', mode } } } },
        agents: { billing: { owner: 'app', modes: { audit: {} } } },
      }).resolve();
    expect(resolve(['billing'], 'audit').subagents.helper.agent).toBe('billing');
    throwsWith('mode_malformed', () => resolve(['sales'], 'audit'));
    throwsWith('mode_malformed', () => resolve(['billing'], 'chat'));
  });
});

describe('ToolAuthorizer', () => {
  const tools = new Map(['a', 'b'].map((name) => [name, tool(name)]));

  it("gives an agent the root's policies, less those that it overrides", async () => {
    const root = new ToolAuthorizer({
      enabled: true,
      offer: (_, { name }) => name === 'a',
      agents: { billing: { call: () => false } },
    });
    const [[forBilling, ...others], [forSales]] = [
      await root.allowed(BILLING, tools),
      await root.allowed(SALES, tools),
    ];
    expect(others).toEqual([]);
    await rejectsWith('call_not_authorized', forBilling.handle({}));
    expect(await forSales.handle({})).toBe('ok');
    expect(['billing', 'sales', null].map((id) => root.forAgent(id).hasCallPolicy())).toEqual([true, false, false]);
    await rejectsWith('invalid_argument', root.forAgent('sales').allowed(BILLING, tools));
    await rejectsWith('invalid_argument', root.forAgent('sales').allowsCall(BILLING, tools.get('a'), {}));
  });

  it("applies a subclass's checks to named agents", async () => {
    class Closed extends ToolAuthorizer {
      async allowsCall() {
        return false;
      }
    }
    const [guarded] = await new Closed({ enabled: true }).forAgent('billing').allowed(BILLING, tools);
    await rejectsWith('call_not_authorized', guarded.handle({}));
  });

  it.each([
    ['unsafe_authorization_configuration', { enabled: false }],
    ['invalid_argument', { enabled: 'no' }],
    ['invalid_argument', { call: false }],
    ['invalid_argument', { calls: () => false }],
    ['invalid_argument', null],
  ])("gives %s for an agent's options %j", (code, billing) => {
    throwsWith(code, () => new ToolAuthorizer({ enabled: true, offer: () => true, agents: { billing } }));
  });
});

it("a named agent's completion tool needs a call policy, whatever it is called", () => {
  const authorizer = new ToolAuthorizer({ enabled: true, agents: { billing: { call: () => true } } });
  const source = { find() {}, release() {} };
  const factory = agentCompletionTool({ source, task: { id: () => 't-1' }, worker: 'w', authorizer, name: 'finish' });
  expect([factory(BILLING).name, factory(UNNAMED).name]).toEqual(['finish', 'finish']);
  throwsWith('unsafe_authorization_configuration', () => factory(SALES));
});

describe('diagnose', () => {
  const failures = (subjects) =>
    diagnose(subjects)
      .findings.filter(({ ok }) => !ok)
      .map(({ check }) => check);

  it("holds each agent's modes against its own tools, and needs none for the unnamed agent", () => {
    const [modes, tools] = [new ModeRegistry(), new ToolRegistry().register(tool('refund'))];
    modes.forAgent('billing').register('chat', { tools: ['refund'] }, 'app');
    modes.forAgent('visitor');
    tools.forAgent('biling').register(tool('refund'), 'app');
    expect(failures({ modes, tools })).toEqual(['agent:billing:mode:chat', 'agent:biling:modes']);

    const right = new ToolRegistry();
    right.forAgent('billing').register(tool('refund'), 'app');
    expect(diagnose({ modes, tools: right }).ok).toBe(true);
    right.forAgent('billing').register(tool('complete_task'), 'app');
    const authorizer = new ToolAuthorizer({ enabled: true });
    expect(failures({ modes, tools: right, authorizer })).toEqual(['agent:billing:authorizer']);
  });

  it.each([
    ['agents', 'billing'],
    ['agent:Billing', { Billing: {} }],
    ['agent:billing', { billing: { modes: { chat: {} } } }],
    ['agent:billing:default mode', { billing: { owner: 'app', modes: { audit: {} } } }],
  ])('fails %s for the agents %j', (check, agents) => {
    expect(failures({ modes: new ModeRegistry({ modes: { chat: {} }, agents }) })).toEqual([check]);
  });
});
