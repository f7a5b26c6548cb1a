import { toStandardJsonSchema } from '@valibot/to-json-schema';
import * as ai6 from 'ai';
import * as ai7 from 'ai-7';
import { HarnessError, recordApproval } from 'prism-harness-native';
import { fromAiSdk } from 'prism-harness-native/ai-sdk';
import * as valibot from 'valibot';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import * as mini from 'zod/mini';
import { z as zod3 } from 'zod/v3';
import { agent, MODES, readAll, withCode } from '../support/agent.mjs';
import { signatureOf } from './providers/anthropic.mjs';
import { API_NAMES, providerServer, reply, SDKS, toolUse } from './providers/server.mjs';

const PROTOCOLS = ['classic', 'current'];
const THINKING = { anthropic: { thinking: { type: 'enabled', budgetTokens: 1024 } } };
const PNG = Buffer.from('\x89PNG\r\n\x1a\nrest of it', 'latin1').toString('base64');
const PDF = Buffer.from('%PDF-1.7 rest of it').toString('base64');
const REQUEST = {
  systemPrompt: '',
  messages: [{ type: 'user', content: 'Hi' }],
  tools: [],
  provider: 'unknown',
  model: 'unknown',
  providerOptions: {},
};

async function shop({ sdk, api, protocol }, script = [], options = {}, settings = {}) {
  const server = await providerServer(sdk, script);
  const client = fromAiSdk(server.models[api], options);
  return { ...(await agent({ client, protocol, ...settings })), ...server, client };
}

const sent = ({ requests }) => JSON.stringify(requests.at(-1));
const types = async (messages) => (await messages()).map(({ type }) => type);

const MODELS = SDKS.flatMap((sdk) => API_NAMES.map((api) => ({ sdk, api })));
const RUNTIMES = MODELS.flatMap((model) => PROTOCOLS.map((protocol) => ({ ...model, protocol })));

describe.each(RUNTIMES)('AI SDK $sdk, $api, $protocol', (setting) => {
  test('a turn streams, runs a tool, waits for an approval, and adds up its cost', async () => {
    const step = reply({ thinking: 'Check it.' }, { text: 'Wait' }, toolUse('lookup'), toolUse('refund', { order: 2 }));
    const options = { providerOptions: THINKING, pricing: { input: 10, output: 50, cacheRead: 1 } };
    const app = await shop(setting, [step], options);

    const { steps, response } = await readAll(app.runtime.streamSteps(app.session, 'Refund it'));
    const streamed = (kind) => steps.filter((each) => each.type === kind).map(({ delta }) => delta);
    expect(streamed('text').join('')).toBe('Wait');
    expect(streamed('thinking').join('')).toBe(setting.api === 'chat' ? '' : 'Check it.');
    expect(app.ran).toEqual([['lookup', { order: 1 }]]);

    await recordApproval(app.session, response.pendingApprovals[0].id, true);
    expect(await app.send('')).toMatchObject({
      text: 'done',
      finishReason: 'stop',
      usage: { inputTokens: 200, outputTokens: 40 },
      costUsd: expect.closeTo((2 * (60 * 10 + 40 * 1 + 20 * 50)) / 1e6, 9),
    });
    expect(app.ran.at(-1)).toEqual(['refund', { order: 2 }]);
    expect(sent(app)).toMatch(/Serve\..*lookup ok.*refund ok/);
  });

  test('a bad call reaches the runtime as it was made, and the thread stays acceptable', async () => {
    const modes = { modes: { shop: { tools: ['lookup', 'typed'], unknown_tools: 'report' } } };
    const calls = [
      toolUse('lookup', '{"order":'),
      toolUse('look.up!'),
      toolUse('typed', { order: 'x' }),
      toolUse('lookup', ''),
    ];
    const app = await shop(setting, [reply(...calls)], {}, { modes, handlers: { lookup: () => '' } });
    app.tools.register({
      name: 'typed',
      parameters: z.object({ order: z.number() }),
      handle: () => app.ran.push('typed'),
    });

    expect((await app.send('Go')).text).toBe('done');
    expect(app.ran).toEqual([['lookup', {}]]);
    expect((await app.messages())[1].tool_calls.map(({ name }) => name)).toEqual(calls.map(({ tool }) => tool));
    expect(sent(app)).toContain('expected number');
  });

  test('blank prompts and answers, and half a surrogate pair, do not end the session', async () => {
    const script = [reply({ thinking: 'Hm' }), reply({ text: '\n\n' }, toolUse('lookup')), reply({ text: ' ' })];
    const app = await shop(setting, script, {}, { handlers: { lookup: () => 'cut \ud83d' } });
    for (const prompt of ['One', ' \n', 'cut \ud83d']) await app.send(prompt);
    expect((await app.messages()).at(-1).content).toBe('done');
  });

  test.each(API_NAMES)('a thread is carried on by %s', async (next) => {
    const app = await shop(setting, [reply({ thinking: 'Check.' }, { redacted: 'x' }, toolUse('lookup'))]);
    await app.send('Go');
    const { runtime } = await agent({ client: fromAiSdk(app.models[next]), protocol: setting.protocol });
    expect((await runtime.send(app.session, 'And now?')).text).toBe('done');
    expect(sent(app)).toContain('lookup ok');
  });

  test('a summary and a window make a request that is accepted', async () => {
    const modes = { modes: { shop: { tools: ['lookup'], keep_recent: 3 } } };
    const app = await shop(setting, [reply({ text: 'Forgotten' }), reply(toolUse('lookup'))], {}, { modes });
    await app.send('One');
    await app.session.thread().summarize({ through: 2, summary: 'They said hello.' });
    expect((await app.send('Two')).text).toBe('done');
    expect(sent(app)).toMatch(/They said hello.*Two.*lookup ok/);
    expect(sent(app)).not.toContain('Forgotten');
  });

  test('ids that are repeated, long or oddly spelled are replaced, in the same way each time', async () => {
    const app = await shop(setting);
    for (const id of ['c1', 'c1', 'functions.lookup:0', 'x'.repeat(80), '']) {
      await app.session.thread().record([
        { type: 'assistant', content: '', tool_calls: [{ id, name: 'lookup', arguments: [] }] },
        { type: 'tool_result', tool_call_id: id, name: 'lookup', result: 'found' },
      ]);
    }
    await app.send('One');
    await app.send('Two');
    const [first, second] = app.requests.map(({ messages, input }) => messages ?? input);
    expect(second.slice(0, first.length)).toEqual(first);
    expect(sent(app).match(/found/g)).toHaveLength(5);
  });
});

describe.each(MODELS)('AI SDK $sdk, $api', (setting) => {
  test.each(['length', 'content_filter', 'other'])('finishes as %s', async (finish) => {
    const { client } = await shop(setting, [{ ...reply({ text: 'Some' }), finish }]);
    expect(await client(REQUEST)).toMatchObject({ text: 'Some', finishReason: finish, costUsd: null });
  });

  test.each(['length', 'content_filter'])('runs no call of a response that finished as %s', async (finish) => {
    const app = await shop(setting, [{ ...reply(toolUse('lookup')), finish }]);
    await app.send('Go');
    expect(app.ran).toEqual([]);
  });

  test.each(['cut', 'reset', 'error'])('a stream that ends in "%s" is no answer', async (fault) => {
    const app = await shop(setting, [{ ...reply({ text: 'Half' }, toolUse('lookup')), fault }], { maxRetries: 0 });
    await expect(app.send('Go')).rejects.toThrow({ cut: 'ended before', error: 'It broke' }[fault]);
    expect([await types(app.messages), app.ran]).toEqual([['user'], []]);
    expect((await app.send('')).text).toBe('done');
  });

  test('retries a rate limit, and not a refusal', async () => {
    const app = await shop(setting, [{ status: 429 }, { status: 500 }]);
    expect((await app.client(REQUEST)).text).toBe('done');
    app.script.push({ status: 401 }, { status: 429 }, { status: 429 }, { status: 429 });
    await expect(app.client(REQUEST)).rejects.toMatchObject({ statusCode: 401, message: 'Not now' });
    await expect(app.client(REQUEST)).rejects.toMatchObject({ statusCode: 429 });
    expect(app.requests).toHaveLength(7);
  });

  test('text comes before the response ends, and stopping the turn closes the request', async () => {
    const app = await shop(setting, [{ ...reply({ text: 'Half' }), fault: 'hang' }]);
    const stop = new AbortController();
    const read = async () => {
      for await (const { delta } of app.runtime.streamSteps(app.session, 'Go', { signal: stop.signal })) {
        if (delta) stop.abort();
      }
    };
    await expect(read()).rejects.toEqual(withCode('run_cancelled'));
    await app.closed[0];
    expect(await types(app.messages)).toEqual(['user']);
  });

  test('describes tools of every kind of schema', async () => {
    const app = await shop(setting);
    const properties = { order: { type: 'number' }, note: { type: 'string' } };
    const schemas = [
      { type: 'object', properties, required: ['order'] },
      z.object({ order: z.number(), note: z.string().optional() }),
      mini.object({ order: mini.number(), note: mini.optional(mini.string()) }),
      toStandardJsonSchema(valibot.object({ order: valibot.number(), note: valibot.optional(valibot.string()) })),
      zod3.object({ order: zod3.number(), note: zod3.string().optional() }),
      undefined,
    ];
    await app.client({ ...REQUEST, tools: schemas.map((parameters, n) => ({ name: `t${n}`, parameters })) });
    const described = app.requests[0].tools.map((tool) => tool.input_schema ?? (tool.function ?? tool).parameters);
    const order = { type: 'object', properties, required: ['order'] };
    expect(described).toMatchObject([order, order, order, order, order, { type: 'object', properties: {} }]);
  });

  test.each([true, false])('gives a document, when its schema is closed: %s', async (isClosed) => {
    const schema = { name: 'a review', type: 'object', properties: { stars: { type: 'integer' } } };
    if (isClosed) Object.assign(schema, { required: ['stars'], additionalProperties: false });
    const app = await shop(setting, [reply(toolUse('lookup')), reply({ text: '{"stars":5}' }), reply({ text: 'No.' })]);
    const rate = () => app.runtime.sendStructured(app.session, 'Rate it', schema);
    expect((await rate()).structured).toEqual({ stars: 5 });
    expect(JSON.stringify(app.requests[0])).toContain('"stars"');
    expect(sent(app).includes('"strict":true')).toBe(isClosed && setting.api !== 'anthropic');
    await expect(rate()).rejects.toEqual(withCode('structured_unreadable'));
  });

  test('sends attachments, and the prompt once', async () => {
    const app = await shop(setting);
    const attachments = [
      { kind: 'image', base64: PNG, mime_type: 'image/jpeg' },
      { kind: 'document', base64: PDF },
      { kind: 'document', base64: btoa('a,b'), mime_type: 'text/csv', document_title: 'Sales' },
      { kind: 'document', chunks: ['First chunk'] },
    ];
    await app.send('Read these', { attachments });
    for (const piece of [PNG, 'image/png', PDF, 'a,b', 'Sales', 'First chunk']) expect(sent(app)).toContain(piece);
    expect(sent(app).match(/Read these/g)).toHaveLength(1);
  });

  test("sends a provider's file id, where the SDK can", async () => {
    const app = await shop(setting);
    const attachments = [{ kind: 'document', file_id: 'file-abc' }];
    const outcome = await app.send('Read', { attachments }).then(() => sent(app), String);
    expect(outcome).toContain(setting.sdk === 6 && setting.api === 'anthropic' ? 'AI SDK 7' : '"file_id":"file-abc"');
  });

  test('an attachment that the provider cannot take fails only its own turn', async () => {
    const app = await shop(setting);
    const attachments = [{ kind: 'video', base64: btoa('frames'), mime_type: 'video/mp4' }];
    await expect(app.send('Watch', { attachments })).rejects.toThrow(/video/i);
    expect((await app.send('Never mind')).text).toBe('done');
    expect(sent(app)).toContain('An attached video cannot be shown');
  });

  test('a stored URL is neither fetched nor sent', async () => {
    const app = await shop(setting);
    const parts = [
      { kind: 'image', url: `${app.url}/a.png` },
      { kind: 'image', base64: `${app.url}/b.png`, mime_type: 'image/gif' },
    ];
    await app.client({ ...REQUEST, messages: [{ type: 'user', content: 'See', additional_content: parts }] });
    expect(app.requests).toHaveLength(1);
    expect(sent(app)).not.toContain(app.url);
  });

  test('takes a model that middleware wraps', async () => {
    const { models } = await providerServer(setting.sdk);
    const { wrapLanguageModel, defaultSettingsMiddleware } = setting.sdk === 6 ? ai6 : ai7;
    const middleware = defaultSettingsMiddleware({ settings: { maxOutputTokens: 50 } });
    const client = fromAiSdk(wrapLanguageModel({ model: models[setting.api], middleware }));
    expect((await client({ ...REQUEST, messages: [] })).text).toBe('done');
  });
});

describe.each(SDKS.flatMap((sdk) => PROTOCOLS.map((protocol) => ({ sdk, protocol }))))(
  'reasoning on AI SDK $sdk, $protocol',
  (setting) => {
    const blocks = [{ thinking: 'One.' }, { redacted: 'opaque' }, { text: 'So' }, { thinking: '' }, toolUse('lookup')];

    test('Anthropic gets every block back, in its place', async () => {
      const app = await shop({ ...setting, api: 'anthropic' }, [reply(...blocks)], { providerOptions: THINKING });
      await app.send('Go');
      expect(app.requests[1].messages[1].content).toEqual([
        { type: 'thinking', thinking: 'One.', signature: signatureOf('One.') },
        { type: 'redacted_thinking', data: 'opaque' },
        { type: 'text', text: 'So' },
        { type: 'thinking', thinking: '', signature: signatureOf('') },
        expect.objectContaining({ type: 'tool_use', id: 'toolu_1_4', name: 'lookup', input: { order: 1 } }),
      ]);
    });

    test('OpenAI gets its encrypted items back, and is asked to keep nothing', async () => {
      const app = await shop({ ...setting, api: 'responses' }, [reply(...blocks)]);
      await app.send('Go');
      const item = (id, summary) => ({ type: 'reasoning', id, encrypted_content: `sealed:${id}`, summary });
      expect(app.requests[1].input.slice(2)).toMatchObject([
        item('rs_1_0', [{ type: 'summary_text', text: 'One.' }]),
        item('rs_1_1', []),
        { role: 'assistant' },
        item('rs_1_3', []),
        { type: 'function_call', call_id: 'call_1_4' },
        { type: 'function_call_output', call_id: 'call_1_4' },
      ]);
      expect(app.stored.size).toBe(0);
    });

    test('with store: true, OpenAI gets references', async () => {
      const options = { providerOptions: { openai: { store: true } } };
      const app = await shop({ ...setting, api: 'responses' }, [reply(...blocks)], options);
      await app.send('Go');
      const references = app.requests[1].input.filter(({ type }) => type === 'item_reference');
      expect(references.map(({ id }) => id)).toEqual(['rs_1_0', 'rs_1_1', 'msg_1_2', 'rs_1_3']);
    });
  },
);

describe('options', () => {
  test("the model can be chosen for each call, and a mode's options go over the client's", async () => {
    const { models, requests } = await providerServer(6);
    const asked = [];
    const client = fromAiSdk((choice) => (asked.push(choice), models[choice.provider]), {
      maxOutputTokens: 500,
      temperature: 0.5,
      providerOptions: { openai: { user: 'ada', serviceTier: 'auto' } },
      pricing: ({ model }) => (model === 'gpt-4.1' ? { input: 1, output: 5 } : null),
    });
    const mode = {
      ...MODES.modes.shop,
      provider: 'chat',
      model: 'small',
      provider_options: { openai: { user: 'bob' } },
    };
    const app = await agent({ client, modes: { modes: { shop: mode } }, config: { max_output_tokens_per_call: 90 } });

    expect((await app.send('Go')).costUsd).toBeCloseTo(200 / 1e6, 9);
    expect(asked).toEqual([{ provider: 'chat', model: 'small' }]);
    expect(requests[0]).toMatchObject({ max_tokens: 90, temperature: 0.5, user: 'bob', service_tier: 'auto' });
  });

  test('takes a model of the second specification', async () => {
    const parts = [
      { type: 'text-delta', id: '0', delta: 'Hello' },
      { type: 'finish', finishReason: 'unknown', usage: { inputTokens: 3, outputTokens: 1 } },
    ];
    const doStream = async () => ({ stream: ai6.simulateReadableStream({ chunks: parts }) });
    const response = await fromAiSdk({ specificationVersion: 'v2', provider: 'old', modelId: 'm', doStream })(REQUEST);
    expect(response).toMatchObject({
      text: 'Hello',
      finishReason: 'unknown',
      usage: { inputTokens: 3, outputTokens: 1 },
    });
  });

  test('converts a Standard Schema once, and sends it with every request', async () => {
    const { models, requests } = await providerServer(6);
    const schema = { type: 'object', properties: { order: { type: 'number' } } };
    const input = vi.fn(() => schema);
    const tools = [{ name: 'typed', parameters: { '~standard': { jsonSchema: { input } } } }];
    const client = fromAiSdk(models.chat);
    await client({ ...REQUEST, tools });
    await client({ ...REQUEST, tools });
    expect(requests.map((request) => request.tools[0].function.parameters)).toEqual([schema, schema]);
    expect(input).toHaveBeenCalledOnce();
  });

  test('names what is wrong, and sends nothing', async () => {
    const { models, requests } = await providerServer(6);
    const { chat } = models;
    const tools = [{ name: 'typed', parameters: valibot.object({}) }];
    const mistakes = [
      [() => fromAiSdk('openai/gpt-5'), 'AI SDK language model'],
      [() => fromAiSdk(chat, { maxTokens: 5 }), 'maxTokens'],
      [() => fromAiSdk(chat, { maxOutputTokens: 0 }), 'maxOutputTokens'],
      [() => fromAiSdk(chat, { pricing: { input: 1 } }), 'pricing.output'],
      [() => fromAiSdk(() => undefined)(REQUEST), 'model function'],
      [() => fromAiSdk(chat)({ ...REQUEST, providerOptions: { effort: 'low' } }), "under a provider's name"],
      [() => fromAiSdk(chat)({ ...REQUEST, tools }), 'toStandardJsonSchema'],
      [() => fromAiSdk(chat)({ ...REQUEST, tools: [{ name: 'odd', parameters: { order: 'number' } }] }), '[odd]'],
    ];
    for (const [make, words] of mistakes) {
      const error = await Promise.resolve()
        .then(make)
        .catch((thrown) => thrown);
      expect(error).toBeInstanceOf(HarnessError);
      expect(error).toMatchObject({ code: 'invalid_argument', message: expect.stringContaining(words) });
    }
    expect(requests).toEqual([]);
  });
});
