import { AgentRuntime, ModeRegistry, recordApproval, ToolRegistry } from 'prism-harness-native';
import { beforeEach, describe, expect, test } from 'vitest';
import { agent, call, calling, expectPaired, messagesOf, MODES, offeredIn, saying } from '../../support/agent.mjs';
import { SQL_KINDS } from '../../support/servers.mjs';
import { deploy, needLaravel } from './deployment.mjs';

const SHOP = { ...MODES, default: 'shop' };
const [LOOKUP, REFUND] = [call('c1', 'lookup'), call('c2', 'refund', { order: 2 })];

const resultOf = ({ id, name, arguments: args }, result) => ({ tool_call_id: id, tool_name: name, args, result });

/** Once `script` is used up the model says "done". */
async function shop(kind, script, lookupResult = 'lookup ok') {
  const deployment = await deploy(kind);
  const [ran, requests, tools] = [[], [], new ToolRegistry()];
  tools.register({ name: 'lookup', handle: () => (ran.push('lookup'), lookupResult) });
  tools.register({ name: 'refund', handle: () => (ran.push('refund'), 'refund ok') });
  const client = async ({ messages }) => {
    expectPaired(messages);
    requests.push(messages);
    return script.shift() ?? saying('done');
  };
  const runtime = new AgentRuntime({ client, tools, modes: new ModeRegistry(SHOP) });
  return { ...deployment, ran, requests, send: (prompt) => runtime.send(deployment.session, prompt) };
}

const RESUME_AND_DIE = `
  const tools = new harness.ToolRegistry();
  for (const name of ['lookup', 'refund']) tools.register({ name, handle: () => process.kill(process.pid, 'SIGKILL') });
  const modes = new harness.ModeRegistry(${JSON.stringify(SHOP)});
  await new harness.AgentRuntime({ client: async () => {}, tools, modes }).send(session, '');`;

beforeEach(needLaravel);

test('a parked turn keeps its tools on tables that have no run ids', async () => {
  const { session } = await deploy('sqlite', { migration: 1 });
  const { runtime, requests } = await agent({ modes: SHOP, script: [calling(REFUND)] });
  await runtime.send(session, 'go', ['refund']);
  await recordApproval(session, 'c2', true);
  await runtime.send(session, '');
  expect(requests.map(offeredIn)).toEqual([['refund'], ['refund']]);
  expect(await session.thread().record([{ type: 'user', content: 'thanks' }], 'run')).toEqual(
    await session.thread().messages({ last: 1 }),
  );
});

describe.each(SQL_KINDS)('%s', (kind) => {
  test('a turn with tools, an approval and a denial is the same conversation in PHP', async () => {
    const denied = call('c3', 'refund', { order: 3 });
    const { php, session, send } = await shop(kind, [calling(LOOKUP, REFUND, denied)]);

    await send('Refund both');
    const open = await php.ask('openCalls');
    expect(open).toMatchObject([REFUND, denied].map((waiting) => ({ ...waiting, approved: null })));
    const [first, second] = open.map(({ approval_id: id }) => ({ approval_id: id }));

    await recordApproval(session, 'c2', true);
    await recordApproval(session, 'c3', false, 'too old');
    expect(await php.ask('openCalls')).toMatchObject([{ approved: true }, { approved: false }]);

    await send('');
    expect(await php.ask('conversation')).toEqual([
      { type: 'user', content: 'Refund both', parts: [] },
      {
        type: 'assistant',
        content: '',
        calls: [LOOKUP, REFUND, denied],
        requests: [
          { ...first, tool_call_id: 'c2' },
          { ...second, tool_call_id: 'c3' },
        ],
      },
      {
        type: 'tool_result',
        results: [
          resultOf(LOOKUP, 'lookup ok'),
          resultOf(REFUND, 'refund ok'),
          resultOf(denied, expect.stringMatching(/denied.*too old/)),
        ],
        decisions: [
          { ...first, approved: true, reason: '' },
          { ...second, approved: false, reason: 'too old' },
        ],
      },
      { type: 'assistant', content: 'done', calls: [], requests: [] },
    ]);
    const stored = (await php.ask('replay')).flatMap(({ results = [] }) => results);
    expect(stored.map(({ tool_call_id: id }) => id)).toEqual(['c1', 'c2', 'c3']);
  });

  test('our runtime continues a turn that PHP took, approval included', async () => {
    const { php, send, requests, ran } = await shop(kind, []);
    const batch = (results, decisions) => ({
      type: 'tool_result',
      tool_results: results,
      tool_approval_responses: decisions,
    });
    const [looked, refunded] = [resultOf(LOOKUP, { found: true }), resultOf(REFUND, 'refunded')];
    const [request, approval] = [
      { approval_id: 'apr_1', tool_call_id: 'c2' },
      { approval_id: 'apr_1', approved: true, reason: null },
    ];
    await php.ask(
      'append',
      { type: 'user', content: 'Refund it', additional_content: [], additional_attributes: [] },
      { type: 'assistant', content: '', tool_calls: [LOOKUP, REFUND], tool_approval_requests: [request] },
      batch([looked], []),
    );
    expect((await send('')).pendingApprovals).toEqual([
      { id: 'apr_1', toolCallId: 'c2', tool: 'refund', arguments: REFUND.arguments },
    ]);

    await php.ask('append', batch([], [approval]), batch([looked, refunded], [approval]));
    await php.ask('append', { type: 'assistant', content: 'Refunded', tool_calls: [], additional_content: {} });
    await send('Thanks');

    const told = requests[0].map(({ content, result }) => content ?? result);
    expect(told).toEqual(['Refund it', '', '{"found":true}', 'refunded', 'Refunded', 'Thanks']);
    expect((await php.ask('conversation')).slice(-2)).toMatchObject([{ content: 'Thanks' }, { content: 'done' }]);
    expect(ran).toEqual([]);
  });

  test.for(['together', 'one by one'])("the application's own messages, %s, are never empty in PHP", async (how) => {
    const { php, session } = await deploy(kind);
    const note = { type: 'audit', content: 'private' };
    const messages = [
      [note, { type: 'user', content: 'Look' }, note],
      [{ type: 'assistant', content: '', tool_calls: [LOOKUP] }, note],
      [{ type: 'tool_result', tool_call_id: 'c1', name: 'lookup', result: 'found' }, note],
      [{ type: 'assistant', content: 'Found', tool_calls: [] }, note, note],
    ].flat();
    for (const batch of how === 'together' ? [messages] : messages.map((one) => [one])) {
      await session.thread().record(batch);
    }

    const placeholder = { type: 'user', content: '[The application recorded a note here.]' };
    expect(await php.ask('conversation')).toMatchObject([
      placeholder,
      { content: 'Look' },
      placeholder,
      { calls: [LOOKUP] },
      { results: [resultOf(LOOKUP, 'found')] },
      { content: 'Found' },
      placeholder,
      placeholder,
    ]);
    expect(await messagesOf(session)).toEqual(messages);
  });

  test("an earlier release's empty row still opens as the message that it holds", async () => {
    const { php, session } = await deploy(kind);
    const note = { type: 'audit', content: 'private' };
    const empty = { type: 'tool_result', tool_results: [], tool_approval_responses: [] };
    await php.ask('append', { ...empty, node_message: JSON.stringify(note) });
    expect(await messagesOf(session)).toEqual([note]);
  });

  test('PHP sees a new approval when the provider reuses a call id', async () => {
    const { php, session, send } = await shop(kind, [calling(REFUND), saying('done'), calling(REFUND)]);
    await send('Refund it');
    await recordApproval(session, 'c2', true);
    await send('');

    const [{ id }] = (await send('Again')).pendingApprovals;

    expect(await php.ask('openCalls')).toMatchObject([{ ...REFUND, approved: null }]);
    await recordApproval(session, id, true);
    expect(await php.ask('openCalls')).toMatchObject([{ ...REFUND, approved: true }]);
  });

  test.for(['lookup ok', 'a result that mentions node_request'])(
    'PHP is shown a result for an approved call that Node was killed inside, after %j',
    async (lookupResult) => {
      const later = call('c3', 'refund', { order: 3 });
      const { php, session, send, startWorker } = await shop(kind, [calling(LOOKUP, REFUND, later)], lookupResult);
      await send('Refund both');
      for (const id of ['c2', 'c3']) await recordApproval(session, id, true);

      expect(await startWorker(RESUME_AND_DIE).exited).toMatchObject({ signal: 'SIGKILL', stderr: '' });

      expect(await php.ask('openCalls')).toMatchObject([{ ...later, approved: true }]);
      expect((await php.ask('conversation')).at(-1).results).toEqual([
        resultOf(LOOKUP, lookupResult),
        resultOf(REFUND, expect.stringContaining('interrupted')),
      ]);
    },
  );
});

test.for([
  ['has no arguments', [{ id: 'c2', tool: 'refund' }], [REFUND]],
  ['names another tool', [{ id: 'c2', tool: 'lookup', arguments: {} }], []],
  ['is repeated', [1, 2].map(() => ({ id: 'c2', tool: 'refund', arguments: REFUND.arguments })), [REFUND]],
])('PHP is asked only about the call that was made, when a request %s', async ([, approvals, expected]) => {
  const { php, session } = await deploy('sqlite');

  await session.thread().record([
    { type: 'assistant', content: '', tool_calls: [REFUND] },
    { type: 'tool_approval_request', approvals },
  ]);

  expect(await php.ask('openCalls')).toMatchObject(expected);
});
