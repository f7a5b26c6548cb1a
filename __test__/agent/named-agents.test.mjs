import {
  agentCompletionTool,
  AgentRuntime,
  ModeRegistry,
  PrismHarness,
  recordApproval,
  RunBudget,
  RunContext,
  SubagentRunner,
  ToolAuthorizer,
  ToolRegistry,
} from 'prism-harness-native';
import { describe, expect, it } from 'vitest';
import { call, calling, contextOf, CUSTOMER, messagesOf, offeredIn, saying } from '../support/agent.mjs';
import { rejectsWith } from '../support/refusals.mjs';
import { DurableMemoryStore } from '../support/stores.mjs';

const tool = (name) => ({ name, handle: () => 'ok' });

/** The agent `sales` is in the mode `chat`, whose subagent `clerk` uses `audit`. `billing` has that mode too. */
function office({ agent = 'sales', declared, chat, audit, script = [], ...options } = {}) {
  const own = {
    chat: { tools: ['*'], agents: ['billing'], subagents: { clerk: { mode: 'audit', ...declared } }, ...chat },
    audit: { tools: ['*'], ...audit },
  };
  const agents = { sales: { owner: 'app', modes: own }, billing: { owner: 'app', modes: { audit: own.audit } } };
  const modes = new ModeRegistry({ modes: own, agents });
  const tools = new ToolRegistry();
  tools.forAgent('sales').register(tool('quote'), 'app');
  tools.forAgent('billing').register(tool('refund'), 'app');

  const requests = [];
  const client = async (request) => {
    requests.push(request);
    return script.shift() ?? saying('done');
  };
  const runtime = new AgentRuntime({ client, modes, tools, ...options });
  const harness = new PrismHarness({ drivers: { default: () => new DurableMemoryStore() } });
  const session = harness.forAgent(agent).for(CUSTOMER).asActor({ staff: 1 }).session('desk');
  const runner = new SubagentRunner(harness, runtime);
  const { clerk } = modes.forAgent(agent).resolve().subagents;
  return {
    runtime,
    session,
    requests,
    tools: tools.forAgent(agent),
    childOf: (id) => harness.forAgent(id).for(CUSTOMER).session('desk::sub::clerk'),
    clerkTool: (context = contextOf(20)) => runner.tool(clerk, session, context, 'parent-run'),
    run: (context = contextOf(20)) => runner.run(clerk, session, context, 'parent-run', 'check it'),
  };
}

async function resultSteps(stream) {
  const results = [];
  for await (const step of stream) if (step.type === 'tool_result') results.push(step);
  return results;
}

describe('a subagent', () => {
  it.each([
    [undefined, 'sales', 'quote'],
    ['billing', 'billing', 'refund'],
  ])('declared with the agent %s runs as %s, with its tools only', async (declared, agent, offered) => {
    const { run, requests, childOf } = office({ declared: { agent: declared } });
    expect((await run()).outcome).toBe('completed');
    expect(requests.map(offeredIn)).toEqual([[offered]]);
    expect([(await messagesOf(childOf(agent))).length, await messagesOf(childOf(null))]).toEqual([2, []]);
  });

  it("acts for its parent's actor", async () => {
    const { run, tools } = office();
    let actor;
    tools.registerProvider(
      (session) => {
        ({ actor } = session);
        return [];
      },
      'app',
      'watcher',
    );
    await run();
    expect(actor).toEqual({ staff: 1 });
  });

  const OWN = { model: 'declared' };
  const MODES = { audit: { model: 'child mode' }, chat: { model: 'parent mode' } };
  const CONFIG = { config: { model: 'config' } };
  it.each([
    ['session', 'session', { ...MODES, declared: { ...OWN, inherit_session_model: true } }],
    ['declared', 'declared', { ...MODES, declared: OWN }],
    ['child mode', 'child mode', MODES],
    ['session', 'parent mode', { ...CONFIG, chat: MODES.chat }],
    ['session', 'agent', { ...CONFIG, agents: { sales: { model: 'agent' } } }],
    ['session', 'config', CONFIG],
    ['session', 'session', {}],
    ['config', 'config', { ...CONFIG, chat: MODES.chat, declared: { agent: 'billing' } }],
    ['unknown', 'unknown', { chat: MODES.chat, declared: { agent: 'billing' } }],
  ])('takes the %s model in the classic protocol, and the %s one in the current', async (classic, current, setup) => {
    for (const [protocol, model] of Object.entries({ classic, current })) {
      const { run, session, requests } = office({ ...setup, protocol });
      await session.usingModel('session');
      await run();
      expect(requests, protocol).toMatchObject([{ provider: 'unknown', model }]);
    }
  });

  it('keeps its model and its token limit when it is resumed', async () => {
    const { run, runtime, requests, childOf } = office({
      declared: { provider: 'near', model: 'small', max_output_tokens_per_call: 40 },
      audit: { requires_approval: ['quote'] },
      script: [calling(call('a', 'quote'))],
      protocol: 'current',
    });
    const [{ id }] = (await run()).pendingApprovals;
    await recordApproval(childOf('sales'), id, true);
    await runtime.send(childOf('sales'), '');
    const asked = { provider: 'near', model: 'small', maxOutputTokens: 40 };
    expect(requests).toMatchObject([asked, asked]);
  });

  it("is held to the token limit of its tool's context, inside a turn that has none", async () => {
    const { runtime, session, tools, clerkTool, requests } = office({
      script: [calling(call('a', 'clerk', { task: 'go' }))],
    });
    tools.register(clerkTool(RunContext.root('root', new RunBudget(9, null, null, 30))), 'app');
    await runtime.send(session, 'go');
    expect(requests.map((request) => request.maxOutputTokens)).toEqual([undefined, 30, undefined]);
  });

  it('has its own limits under a context that only labels', async () => {
    const { run } = office({ declared: { max_steps: 1 }, script: [calling(call('a', 'quote'))] });
    const labels = RunContext.metadata('t-1');
    expect([(await run(labels)).outcome, (await run(labels)).outcome]).toEqual(['exhausted', 'completed']);
  });

  it('takes nothing but a task from a named agent', async () => {
    const { clerkTool, requests } = office();
    await rejectsWith('run_not_permitted', clerkTool().handle({ task: 'go', agent: 'billing' }));
    expect(requests).toEqual([]);
    expect(await office({ agent: null }).clerkTool().handle({ task: 'go', agent: 'billing' })).toBe('done');
  });

  it.each([
    [0, true],
    [9, false],
  ])('with %i steps left is reported as refused: %s', async (steps, refused) => {
    const { runtime, session, tools, clerkTool } = office({ script: [calling(call('a', 'clerk', { task: 'go' }))] });
    tools.register(clerkTool(contextOf(steps)), 'app');
    expect(await resultSteps(runtime.streamSteps(session, 'go'))).toMatchObject([{ ok: !refused, refused }]);
  });
});

it.each([
  ['a task that is gone', async () => null, 'tool_call_refused'],
  ['a source that fails', () => Promise.reject(new Error('no route')), 'tool_failed'],
])('completing %s is reported as such', async (_, find, code) => {
  const authorizer = new ToolAuthorizer({ enabled: true, call: () => true });
  const { runtime, session, tools } = office({
    authorizer,
    script: [calling(call('a', 'complete_task', { outcome: 'done' }))],
  });
  const options = { source: { find, release() {} }, task: { id: () => 't-1' }, worker: 'w', authorizer };
  tools.registerFactory('complete_task', agentCompletionTool(options), 'app');
  expect(await resultSteps(runtime.streamSteps(session, 'go'))).toMatchObject([{ error: { code } }]);
});

describe('while tools are chosen', () => {
  const WRITES = {
    mode: (session) => session.usingMode('audit'),
    capability: (session) => session.usingCapability('seen', {}),
    lock: (session) => session.lock(() => {}),
    thread: (session) => session.thread().record([{ type: 'user', content: 'forged' }]),
    tasks: (session) => session.tasks().add('forged'),
  };

  it.each(Object.keys(WRITES))("a named agent's provider cannot use the %s to write", async (name) => {
    const { runtime, session, tools, requests } = office();
    tools.registerProvider((view) => WRITES[name](view).then(() => []), 'app', 'writer');
    await rejectsWith('run_not_permitted', runtime.effectiveTools(session));
    await rejectsWith('run_not_permitted', runtime.send(session, 'go'));
    const stored = [await session.mode(), await session.capability('seen'), await session.tasks().pending()];
    expect([requests, await messagesOf(session), stored]).toEqual([
      [],
      [{ type: 'user', content: 'go' }],
      [null, null, 0],
    ]);
  });

  it("the unnamed agent's provider may write in the classic protocol only", async () => {
    const send = (protocol) => {
      const { runtime, session, tools } = office({ agent: null, protocol });
      tools.registerProvider((view) => WRITES.capability(view).then(() => []));
      return runtime.send(session, 'go');
    };
    expect((await send('classic')).text).toBe('done');
    await rejectsWith('run_not_permitted', send('current'));
  });

  it('a provider can read, and its tool can write once it is called', async () => {
    const { runtime, session, tools } = office({ script: [calling(call('a', 'note'))] });
    const provider = async (view) => {
      const tasks = view.tasks();
      const seen = `${await view.mode()} ${await view.thread().count()} ${await tasks.pending()}`;
      return [{ name: 'note', handle: () => tasks.add(seen) }];
    };
    tools.registerProvider(provider, 'app', 'notes');
    await runtime.send(session, 'go');
    expect((await session.tasks().list()).map((task) => task.instruction())).toEqual(['chat 1 0']);
  });
});
