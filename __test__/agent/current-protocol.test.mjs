// The ways in which `protocol: 'current'` differs from the default.
import { AgentRuntime, ModeRegistry, recordApproval, recordDecisions, ToolRegistry } from 'prism-harness-native';
import { describe, expect, it } from 'vitest';
import { agent, call, calling, MODES, offeredIn, saying, withCode } from '../support/agent.mjs';
import { STORES } from '../support/stores.mjs';

const told = (request) => request.messages.findLast(({ type }) => type === 'tool_result').tool_results;
const textsIn = (request) => told(request).map(({ result }) => result);
const TWO_REFUNDS = calling(call('a', 'refund'), call('b', 'refund', { order: 2 }));

describe.each(STORES)('on $name', ({ open }) => {
  const current = (options) => agent({ store: open(), protocol: 'current', ...options });

  it("writes PHP's rows, and shows the model one message for a step's results", async () => {
    const step = calling({ ...call('a', 'lookup'), resultId: 'r1' }, call('b', 'lookup'), call('c', 'refund'));
    const { send, session, messages, requests } = await current({
      script: [{ ...step, additionalContent: { thinking: 'Hm.' } }],
    });
    const { pendingApprovals } = await send('go');
    const id = expect.stringMatching(/^apr_[0-9a-f]{32}$/);
    expect(pendingApprovals).toEqual([{ id, toolCallId: 'c', tool: 'refund', arguments: { order: 1 } }]);
    expect(await session.pendingApprovals()).toEqual(pendingApprovals);
    expect((await messages()).slice(1)).toMatchObject([
      { additional_content: { thinking: 'Hm.' }, tool_approval_requests: [{ approval_id: id, tool_call_id: 'c' }] },
      { tool_results: [{ tool_call_id: 'a', tool_call_result_id: 'r1' }, { tool_call_id: 'b' }] },
    ]);

    await recordApproval(session, pendingApprovals[0].id, true);
    await send('');
    expect(requests[1].messages.map(({ type }) => type)).toEqual(['user', 'assistant', 'tool_result']);
    expect(textsIn(requests[1])).toEqual(['lookup ok', 'lookup ok', 'refund ok']);
    expect(told(requests[1])[0].tool_call_result_id).toBe('r1');
    expect(JSON.stringify(requests[1].messages)).not.toContain('harness_');
  });

  it.each([
    ['lookup', 'refund'],
    ['refund', 'lookup'],
  ])('asks only about the gated call when %s and %s share an id', async (...names) => {
    const { send, session, handlers, ran, requests } = await current({
      script: [calling(...names.map((name) => call('a', name)))],
    });
    let waitingMeanwhile;
    handlers.lookup = async () => {
      waitingMeanwhile = await session.pendingApprovals();
      return 'found';
    };
    const { pendingApprovals } = await send('go');
    expect(waitingMeanwhile).toEqual([]);
    expect(pendingApprovals).toMatchObject([{ tool: 'refund' }]);
    expect(await session.pendingApprovals()).toEqual(pendingApprovals);

    await recordApproval(session, pendingApprovals[0].id, true);
    await send('');
    expect(ran).toEqual([['lookup', { order: 1 }]]);
    const results = Object.fromEntries(told(requests[1]).map((one) => [one.tool_name, one.result]));
    expect(results).toEqual({ lookup: 'found', refund: expect.stringContaining('shares its id') });
  });

  it('refuses the unanswered calls of a turn that is resumed', async () => {
    const { send, session, ran, requests } = await current({ script: [TWO_REFUNDS] });
    const [first] = (await send('go')).pendingApprovals;
    await recordApproval(session, first.id, false, 'Too late.');
    expect((await send('')).text).toBe('done');
    expect([ran, textsIn(requests[1])]).toEqual([[], ['Too late.', 'No approval response provided']]);
  });

  it('runs the approved calls before it stores a new prompt, and closes the others', async () => {
    const { send, session, ran, requests } = await current({ script: [TWO_REFUNDS] });
    const [, second] = (await send('go')).pendingApprovals;
    await recordApproval(session, second.id, true);
    expect(await send('And then?')).toMatchObject({ text: 'done', toolCalls: ['refund'], steps: 1 });
    expect(ran).toEqual([['refund', { order: 2 }]]);
    expect(textsIn(requests[1])).toEqual([expect.stringContaining('not run'), 'refund ok']);
    expect(requests[1].messages.at(-1)).toEqual({ type: 'user', content: 'And then?' });
  });

  it.each([
    ['classic', 'current'],
    ['current', 'classic'],
  ])('finishes in %s rows what %s resumes, and shows each client its own shape', async (parks, resumes) => {
    const store = await open();
    const first = await agent({ store, protocol: parks, script: [calling(call('a', 'lookup'), call('b', 'refund'))] });
    const [{ id }] = (await first.send('go')).pendingApprovals;
    await recordApproval(first.session, id, true);

    const second = await agent({ store, protocol: resumes });
    await second.send('');
    expect(second.ran).toEqual([['refund', { order: 1 }]]);
    const isBatch = (row) => 'tool_results' in row;
    expect(new Set((await second.results()).map(isBatch))).toEqual(new Set([parks === 'current']));
    const shown = second.requests[0].messages.filter(({ type }) => type === 'tool_result');
    expect(shown.map(isBatch)).toEqual(resumes === 'current' ? [true] : [false, false]);
  });

  it('stores all of a list of decisions or none', async () => {
    const { send, session, messages } = await current({ script: [TWO_REFUNDS] });
    const decisions = (await send('go')).pendingApprovals.map(({ id }) => ({ approvalId: id, approved: true }));
    const withUnknown = [...decisions, { approvalId: 'apr_0', approved: true }];
    await expect(recordDecisions(session, withUnknown)).rejects.toEqual(withCode('approval_not_pending'));
    expect(await messages()).toHaveLength(2);
    await recordDecisions(session, decisions);
    expect((await messages())[2].tool_approval_responses).toHaveLength(2);
  });
});

const current = (options) => agent({ protocol: 'current', ...options });

it('goes on when an approved call is no longer offered', async () => {
  const { send, session, ran, requests } = await current({ script: [calling(call('a', 'refund'))] });
  await recordApproval(session, (await send('go')).pendingApprovals[0].id, true);
  expect((await send('', ['lookup'])).text).toBe('done');
  expect([ran, textsIn(requests[1])]).toEqual([[], ['Not run: refund is not available to this run.']]);
});

it('runs no gated call of a step whose ids repeat, whatever is answered', async () => {
  const step = calling(call('a', 'lookup'), call('a', 'refund'), call('b', 'refund'));
  const { send, session, ran, requests } = await current({ script: [step] });
  const { pendingApprovals } = await send('go');
  expect(await session.pendingApprovals()).toEqual(pendingApprovals);
  for (const { id } of pendingApprovals) await recordApproval(session, id, true);
  await send('');
  expect(ran).toEqual([['lookup', { order: 1 }]]);
  expect(told(requests[1]).map(({ tool_name: name }) => name)).toEqual(['lookup', 'refund', 'refund']);
});

it.each([
  [undefined, [], ['tool_approval_expired']],
  [1, [['refund', {}]], []],
])('takes no arguments for lost ones unless arguments_format is 1 (%s)', async (format, expected, events) => {
  const { send, session, ran, emitted } = await current();
  const request = { approval_id: 'apr_1', tool_call_id: 'a', arguments_format: format };
  const step = { type: 'assistant', tool_calls: [call('a', 'refund', {})], tool_approval_requests: [request] };
  await session.thread().record([{ type: 'user', content: 'go' }, step]);
  await recordApproval(session, 'apr_1', true);
  await send('');
  expect(ran).toEqual(expected);
  expect(emitted.map(({ type }) => type).filter((type) => type.startsWith('tool_'))).toEqual(events);
});

it('refuses a name in toolNames that the mode lacks, and writes nothing', async () => {
  const { send, session, messages } = await current();
  await expect(send('go', ['lookup', 'wipe'])).rejects.toEqual(withCode('tool_not_available'));
  expect([await messages(), await session.run()]).toEqual([[], null]);
});

it.each(['classic', 'current'])('lets toolNames widen the mode only on request (%s)', async (protocol) => {
  const { send, requests } = await agent({ protocol, allowLegacyToolListWidening: true });
  await send('go', ['wipe']);
  expect(offeredIn(requests[0])).toEqual(['wipe']);
});

it('gives a factory a session that refuses writes', async () => {
  const { send, tools, session } = await current({ mode: 'open' });
  tools.registerProvider(async (view) => (await view.usingModel('other'), []));
  await expect(send('go')).rejects.toEqual(withCode('run_not_permitted'));
  expect(await session.model()).toBeNull();
});

describe("a runtime's settings", () => {
  it('come after the session and the mode', async () => {
    const modes = { modes: { chat: { model: 'of the mode', provider_options: { effort: 'high' } } } };
    const config = { provider: 'of the runtime', model: 'of the runtime', max_output_tokens_per_call: 64 };
    const { send, session, requests } = await agent({ mode: 'chat', modes, config });
    await send('one');
    await session.usingModel('of the session');
    await send('two');
    const shared = { provider: 'of the runtime', providerOptions: { effort: 'high' }, maxOutputTokens: 64 };
    expect(requests).toMatchObject([
      { ...shared, model: 'of the mode' },
      { ...shared, model: 'of the session' },
    ]);
  });

  it('hold their ceilings across a resume', async () => {
    const config = { max_steps_ceiling: 2, max_output_tokens_per_call: 9 };
    const script = [calling(call('a', 'refund')), calling(call('b', 'lookup')), saying('never')];
    const { send, session, requests } = await agent({ config, script });
    await recordApproval(session, (await send('go')).pendingApprovals[0].id, true);
    expect((await send('')).finishReason).toBe('budget_exhausted');
    expect(requests.map(({ maxOutputTokens }) => maxOutputTokens)).toEqual([9, 9]);
  });

  it.each([
    [{ protocol: 'newest' }, 'protocol must be'],
    [{ config: { model: '' } }, 'config.model must be'],
    [{ config: { lock_wait: -1 } }, 'config.lock_wait must be'],
    [{ agents: { support: { max_steps_ceiling: 1.5 } } }, 'agents.support.max_steps_ceiling must be'],
    [{ agents: { support: { spend_ceiling: 1 } } }, 'not supported'],
    [{ stepEvents: 'yes' }, 'stepEvents must be'],
    [{ narrowRequestedTools: false }, 'cannot be false'],
    [{ toolPolicy: { allow: [] } }, 'toolPolicy must be'],
  ])('are checked: %j', (options, message) => {
    const parts = { client: async () => {}, modes: new ModeRegistry(MODES), tools: new ToolRegistry() };
    expect(() => new AgentRuntime({ ...parts, ...options })).toThrow(message);
  });
});
