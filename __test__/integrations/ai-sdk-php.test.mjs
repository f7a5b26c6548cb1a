// Threads that a PHP worker writes and reads, on one database with Node.
import { fromAiSdk } from 'prism-harness-native/ai-sdk';
import { beforeEach, describe, expect, test } from 'vitest';
import { deploy, needLaravel } from '../interop/laravel/deployment.mjs';
import { agent, MODES } from '../support/agent.mjs';
import { signatureOf } from './providers/anthropic.mjs';
import { API_NAMES, providerServer, reply, SDKS, toolUse } from './providers/server.mjs';

const THINKING = { anthropic: { thinking: { type: 'enabled', budgetTokens: 1024 } } };
const SIGNED = { thinking: 'Look first.', thinking_signature: signatureOf('Look first.') };
const PNG = Buffer.from('\x89PNG\r\n\x1a\nrest of it', 'latin1').toString('base64');

const image = (data) => ({ class: 'Prism\\Prism\\ValueObjects\\Media\\Image', data });
const user = (content, parts = []) => ({ type: 'user', content, additional_content: parts, additional_attributes: [] });
const assistant = (content, calls, additional = []) => ({
  type: 'assistant',
  content,
  tool_calls: calls.map((call) => ({ name: 'lookup', result_id: null, reasoning_id: null, ...call })),
  additional_content: additional,
  tool_approval_requests: [],
});
const result = (id, value) => ({
  type: 'tool_result',
  tool_results: [{ tool_call_id: id, tool_name: 'lookup', args: [], result: value, artifacts: [] }],
  tool_approval_responses: [],
});

beforeEach(needLaravel);

describe.each(SDKS.flatMap((sdk) => ['classic', 'current'].map((protocol) => ({ sdk, protocol }))))(
  'AI SDK $sdk, $protocol',
  ({ sdk, protocol }) => {
    async function shop(api, script, providerOptions) {
      const [{ php, session }, server] = [await deploy('sqlite'), await providerServer(sdk, script)];
      const client = fromAiSdk(server.models[api], { providerOptions });
      const { runtime, ran } = await agent({ client, protocol, modes: { ...MODES, default: 'shop' } });
      return { ...server, php, ran, session, send: (prompt) => runtime.send(session, prompt) };
    }

    test.each(API_NAMES)("%s accepts PHP's history", async (api) => {
      const { php, send, requests } = await shop(api);
      await php.ask(
        'append',
        user('See', [image({ base64: PNG, mime_type: 'image/png' }), image({ url: 'https://example.invalid/a.png' })]),
        assistant('', [{ id: 'toolu_1', arguments: [] }], SIGNED),
        result('toolu_1', { status: 'shipped' }),
        { type: 'system', content: 'Be brief.' },
        assistant('', [{ id: 'fc_1', result_id: 'call_1', reasoning_id: 'rs_gone', arguments: '{"order":41}' }]),
        result('fc_1', null),
        assistant('', []),
      );
      expect((await send('And now?')).text).toBe('done');
      const sent = JSON.stringify(requests[0]);
      for (const piece of [PNG, 'shipped', 'Be brief.', '"call_1"', ':41}']) expect(sent).toContain(piece);
      expect(sent).not.toContain('example.invalid');
      expect(sent.includes('Look first.')).toBe(api === 'anthropic');
    });

    test('Anthropic gets the thinking of a step that PHP parked', async () => {
      const { php, send, requests, ran, session } = await shop('anthropic', [], THINKING);
      const step = assistant('', [{ id: 'toolu_1', name: 'refund', arguments: { order: 2 } }], SIGNED);
      const asked = [{ approval_id: 'apr_1', tool_call_id: 'toolu_1' }];
      await php.ask('append', user('Refund it'), { ...step, tool_approval_requests: asked });
      // PHP completes a run that parks.
      await session.beginRun('run_php', 'shop', 'anthropic', 'claude-sonnet-4-5');
      await session.completeRun('run_php', 'tool_calls', []);
      await php.ask('answer', 'apr_1', true);
      expect((await send('')).text).toBe('done');
      expect(ran).toEqual([['refund', { order: 2 }]]);
      expect(requests[0].messages[1].content[0]).toMatchObject({ type: 'thinking', thinking: 'Look first.' });
    });

    test("PHP finds Anthropic's thinking under its own names", async () => {
      const step = reply({ thinking: 'Look first.' }, { thinking: 'And again.' }, toolUse('lookup'));
      const { php, send } = await shop('anthropic', [step], THINKING);
      await send('Go');
      expect(JSON.parse((await php.ask('rows'))[1].payload).additional_content).toMatchObject(SIGNED);
      expect((await php.ask('conversation')).at(-1).content).toBe('done');
    });

    test("OpenAI's item ids cross in both directions", async () => {
      const step = reply({ thinking: 'Look first.' }, toolUse('lookup'));
      const { php, send, requests, stored } = await shop('responses', [step], { openai: { store: true } });
      stored.add('rs_php');
      const call = {
        id: 'fc_php',
        result_id: 'call_php',
        reasoning_id: 'rs_php',
        reasoning_summary: [],
        arguments: [],
      };
      await php.ask('append', user('Before'), assistant('', [call]), result('fc_php', 'found'));
      await send('Go');
      expect(requests[0].input).toContainEqual({ type: 'item_reference', id: 'rs_php' });

      const [ours, results] = (await php.ask('rows')).slice(4).map(({ payload }) => JSON.parse(payload));
      const summary = [{ type: 'summary_text', text: 'Look first.' }];
      expect(ours.tool_calls).toMatchObject([
        { id: 'fc_1_1', result_id: 'call_1_1', reasoning_id: 'rs_1_0', reasoning_summary: summary },
      ]);
      expect(results.tool_results).toMatchObject([{ tool_call_id: 'fc_1_1', tool_call_result_id: 'call_1_1' }]);
    });
  },
);
