import { SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import * as conventions from '@opentelemetry/semantic-conventions/incubating';
import {
  AgentRuntime,
  authorizedTool,
  ModeRegistry,
  recordApproval,
  RunBudget,
  RunContext,
  SubagentRunner,
  subagentFromConfig,
  ToolAuthorizer,
} from 'prism-harness-native';
import { fromAiSdk } from 'prism-harness-native/ai-sdk';
import { instrument } from 'prism-harness-native/opentelemetry';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { agent, call, calling, CUSTOMER, deferred, readAll, saying, withCode } from '../support/agent.mjs';
import { providerServer } from './providers/server.mjs';

const exporter = new InMemorySpanExporter();
const open = new Set();
const counter = { onStart: (span) => open.add(span), onEnd: (span) => open.delete(span) };
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter), counter] }).register();
const tracer = trace.getTracer('application');

const spans = () => exporter.getFinishedSpans();
const named = (name) => spans().find((span) => span.name === name);
const failures = () => spans().map(({ name, attributes }) => [name, attributes['error.type']]);
const never = () => new Promise(() => {});

/** Each span's name, after those of its ancestors. */
function paths() {
  const byId = new Map(spans().map((span) => [span.spanContext().spanId, span]));
  const pathOf = ({ name, parentSpanContext: parent }) =>
    parent ? `${pathOf(byId.get(parent.spanId))} > ${name}` : name;
  expect([...open]).toEqual([]);
  return spans().map(pathOf);
}

const inSpan = (name, work) => tracer.startActiveSpan(name, (span) => work().finally(() => span.end()));

beforeEach(() => exporter.reset());

describe.each(['classic', 'current'])('%s', (protocol) => {
  async function traced(settings = {}, options = {}) {
    const app = await agent({ protocol, ...settings });
    return { ...app, stop: instrument(app.runtime, options) };
  }

  test('a turn, its model calls and its tools have the attributes of the conventions', async () => {
    const usage = { inputTokens: 10, outputTokens: 2 };
    const { send, session } = await traced({
      script: [
        { ...calling(call('c1', 'lookup')), usage, costUsd: 0.5 },
        { ...saying('Hi'), usage },
      ],
      config: { provider: 'xai', model: 'small', max_output_tokens_per_call: 90 },
    });
    const { runId } = await send('Go');

    const conversation = { 'gen_ai.conversation.id': session.key() };
    const model = { ...conversation, 'gen_ai.provider.name': 'x_ai', 'gen_ai.request.model': 'small' };
    expect(spans().map(({ name, kind, status }) => [name, kind, status.code])).toEqual([
      ['chat small', SpanKind.CLIENT, SpanStatusCode.UNSET],
      ['execute_tool lookup', SpanKind.INTERNAL, SpanStatusCode.UNSET],
      ['chat small', SpanKind.CLIENT, SpanStatusCode.UNSET],
      ['invoke_agent', SpanKind.INTERNAL, SpanStatusCode.UNSET],
    ]);
    expect(named('chat small').attributes).toEqual({
      ...model,
      'gen_ai.operation.name': 'chat',
      'gen_ai.request.max_tokens': 90,
      'gen_ai.response.finish_reasons': ['tool_calls'],
      'gen_ai.usage.input_tokens': 10,
      'gen_ai.usage.output_tokens': 2,
      'prism.cost_usd': 0.5,
    });
    expect(named('execute_tool lookup').attributes).toEqual({
      ...conversation,
      'gen_ai.operation.name': 'execute_tool',
      'gen_ai.tool.name': 'lookup',
      'gen_ai.tool.call.id': 'c1',
      'gen_ai.tool.type': 'function',
    });
    expect(named('invoke_agent').attributes).toEqual({
      ...model,
      'gen_ai.operation.name': 'invoke_agent',
      'gen_ai.response.finish_reasons': ['stop'],
      'gen_ai.usage.input_tokens': 20,
      'gen_ai.usage.output_tokens': 4,
      'prism.run.id': runId,
      'prism.mode': 'shop',
    });
  });

  test.each([false, true])('with captureContent: %s, content is recorded only if asked', async (captureContent) => {
    const fail = (message) => () => Promise.reject(new Error(message));
    const step = calling(call('c1', 'lookup', { card: 'secret-argument' }), call('c2', 'wipe'));
    const script = [
      { ...step, text: 'secret-text', additionalContent: { thinking: 'secret-thought' } },
      fail('secret-refusal'),
    ];
    const handlers = { lookup: () => 'secret-result', wipe: fail('secret-failure') };
    const modes = { modes: { shop: { tools: ['*'], system_prompt: 'secret-system' } } };
    const { send } = await traced({ script, handlers, modes }, { captureContent });
    await expect(send('secret-prompt')).rejects.toThrow('secret-refusal');

    const recorded = JSON.stringify(
      spans().map(({ name, attributes, status, events }) => [name, attributes, status, events]),
    );
    expect(new Set(recorded.match(/secret-\w+/g)).size).toBe(captureContent ? 8 : 0);
    expect(failures()).toEqual([
      ['chat', undefined],
      ['execute_tool lookup', undefined],
      ['execute_tool wipe', 'tool_error'],
      ['chat', 'Error'],
      ['invoke_agent', 'Error'],
    ]);
    const names = spans().flatMap(({ attributes }) => Object.keys(attributes));
    expect(Object.values(conventions)).toEqual(
      expect.arrayContaining(names.filter((name) => !name.startsWith('prism.'))),
    );
  });

  test('captured messages have the shape of the conventions', async () => {
    const { send } = await traced({ script: [calling(call('c1', 'lookup'))] }, { captureContent: true });
    await send('Go');
    const { attributes } = spans()[2];
    expect(JSON.parse(attributes['gen_ai.input.messages'])).toEqual([
      { role: 'user', parts: [{ type: 'text', content: 'Go' }] },
      { role: 'assistant', parts: [{ type: 'tool_call', id: 'c1', name: 'lookup', arguments: { order: 1 } }] },
      { role: 'tool', parts: [{ type: 'tool_call_response', id: 'c1', response: 'lookup ok' }] },
    ]);
    expect(JSON.parse(attributes['gen_ai.output.messages'])).toEqual([
      { role: 'assistant', parts: [{ type: 'text', content: 'done' }], finish_reason: 'stop' },
    ]);
  });

  test('concurrent turns and parallel tools keep their own children', async () => {
    const allStarted = deferred();
    let started = 0;
    const work =
      (tool) =>
      async ({ who }) => {
        started += 1;
        if (started === 4) allStarted.resolve();
        await allStarted.promise;
        return inSpan(`${tool} of ${who}`, async () => 'ok');
      };
    const client = ({ messages: [{ content: who }, ...rest] }) =>
      inSpan(`POST of ${who}`, async () =>
        rest.length > 0 ? saying('done') : calling(call('c1', 'lookup', { who }), call('c2', 'wipe', { who })),
      );
    const modes = { default: 'shop', modes: { shop: { tools: ['*'], parallel_tools: true } } };
    const { runtime, harness } = await traced({
      client,
      modes,
      handlers: { lookup: work('lookup'), wipe: work('wipe') },
    });
    const sessionOf = (who) => harness.for(CUSTOMER).session(who);
    await Promise.all([
      inSpan('ada', () => runtime.send(sessionOf('ada'), 'ada')),
      inSpan('bob', () => readAll(runtime.streamSteps(sessionOf('bob'), 'bob'))),
    ]);

    const expected = ['ada', 'bob'].flatMap((who) => [
      ...['lookup', 'wipe'].map((tool) => `${who} > invoke_agent > execute_tool ${tool} > ${tool} of ${who}`),
      ...Array(2).fill(`${who} > invoke_agent > chat > POST of ${who}`),
    ]);
    expect(
      paths()
        .filter((path) => path.includes(' of '))
        .toSorted(),
    ).toEqual(expected.toSorted());
  });

  test("a subagent's turn is under its tool call", async () => {
    const modes = { modes: { shop: { tools: ['research'] }, research: {} } };
    const script = [calling(call('c1', 'research', { task: 'Dig' }))];
    const { runtime, harness, session, tools, send } = await traced({ modes, script });
    const context = RunContext.root('root', new RunBudget(10));
    tools.register(
      new SubagentRunner(harness, runtime).tool(subagentFromConfig('research', {}), session, context, 'root'),
    );
    await send('Go', { context });
    expect(paths()).toContain('invoke_agent > execute_tool research > invoke_agent > chat');
  });

  test('a parked turn ends its span, and the approved call is under the resume', async () => {
    const { send, session } = await traced({ script: [calling(call('c1', 'refund'))] });
    const { pendingApprovals } = await send('Go');
    expect(paths()).toEqual(['invoke_agent > chat', 'invoke_agent']);
    expect(named('invoke_agent').attributes['gen_ai.response.finish_reasons']).toEqual(['awaiting_approval']);

    exporter.reset();
    await recordApproval(session, pendingApprovals[0].id, true);
    await send('');
    expect(paths()).toEqual(['invoke_agent > execute_tool refund', 'invoke_agent > chat', 'invoke_agent']);
  });

  test.each(['chat', 'execute_tool lookup'])('a cancel ends a hung %s', async (name) => {
    const stop = new AbortController();
    const hang = () => (stop.abort(), never());
    const script = [name === 'chat' ? hang : calling(call('c1', 'lookup'))];
    const { send } = await traced({ script, handlers: { lookup: hang } });
    await expect(send('Go', { signal: stop.signal })).rejects.toEqual(withCode('run_cancelled'));
    expect(failures().slice(-2)).toEqual([
      [name, 'interrupted'],
      ['invoke_agent', 'run_cancelled'],
    ]);
    expect([...open]).toEqual([]);
  });

  test('a made-up name is content, and a refused call is an error', async () => {
    const script = [calling(call('c1', 'secret')), calling(call('c2', 'guarded'))];
    const modes = { modes: { shop: { tools: ['*'], unknown_tools: 'report' } } };
    const { send, tools, session } = await traced({ script, modes });
    const authorizer = new ToolAuthorizer({ enabled: true, call: () => false });
    tools.register(authorizedTool({ name: 'guarded', handle: () => 'ran' }, session, authorizer));
    await expect(send('Go')).rejects.toEqual(withCode('call_not_authorized'));
    expect(JSON.stringify(spans().map(({ name, attributes }) => [name, attributes]))).not.toContain('secret');
    expect(failures()).toContainEqual(['execute_tool guarded', 'call_not_authorized']);
  });

  test('a turn that never gets its lock has a span', async () => {
    const { send, session } = await traced({ lockWaitSeconds: 0 });
    const [held, release] = [deferred(), deferred()];
    const holding = session.lock(() => (held.resolve(), release.promise));
    await held.promise;
    await expect(send('Go')).rejects.toEqual(withCode('session_locked'));
    release.resolve();
    await holding;
    expect(failures()).toEqual([['invoke_agent', 'session_locked']]);
  });

  test('a second call replaces the first, and what it returns stops the tracing', async () => {
    const { runtime, send, stop: stopFirst } = await traced();
    const stopSecond = instrument(runtime);
    stopFirst();
    await send('One');
    stopSecond();
    await send('Two');
    expect(paths()).toEqual(['invoke_agent > chat', 'invoke_agent']);
  });
});

test('a call through fromAiSdk is named for its model, and a turn for its agent', async () => {
  const { models } = await providerServer(6);
  const { harness, tools } = await agent();
  const modes = new ModeRegistry();
  modes.forAgent('billing').register('reply', {}, 'app').setDefault('reply');
  const runtime = new AgentRuntime({ client: fromAiSdk(models.anthropic), modes, tools });
  instrument(runtime);
  await runtime.send(harness.forAgent('billing').for(CUSTOMER).session('support'), 'Go');
  expect(paths()[0]).toBe('invoke_agent billing > chat claude-sonnet-4-5');
  expect(spans()[0].attributes).toMatchObject({ 'gen_ai.provider.name': 'anthropic', 'gen_ai.response.id': 'msg_1' });
});

test.each(['onStart', 'onEnd'])('a span processor that throws in %s does not fail the turn', async (hook) => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const broken = { onStart() {}, onEnd() {}, [hook]: () => JSON.parse('') };
  const { runtime, send, ran } = await agent({ script: [calling(call('c1', 'lookup'))] });
  instrument(runtime, { tracerProvider: new NodeTracerProvider({ spanProcessors: [broken] }) });
  expect([(await send('Go')).text, ran.length, spans()]).toEqual(['done', 1, []]);
  expect(warn).toHaveBeenCalled();
  warn.mockRestore();
});

test('names a bad argument', async () => {
  const { runtime } = await agent();
  expect(() => instrument({})).toThrow('runtime must be an AgentRuntime');
  expect(() => instrument(runtime, { content: true })).toThrow('[content]');
  expect(() => instrument(runtime, { captureContent: 'false' })).toThrow('captureContent');
  expect(() => instrument(runtime, { tracerProvider: {} })).toThrow('tracerProvider');
});
