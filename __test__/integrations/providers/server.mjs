// A loopback server for the real provider packages. It answers 400 to a request that breaks its API's rules.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import * as anthropic6 from '@ai-sdk/anthropic';
import * as openai6 from '@ai-sdk/openai';
import * as anthropic7 from 'ai-7-anthropic';
import * as openai7 from 'ai-7-openai';
import { onTestFinished } from 'vitest';
import * as anthropic from './anthropic.mjs';
import * as chat from './openai-chat.mjs';
import * as responses from './openai-responses.mjs';

const APIS = { '/messages': anthropic, '/chat/completions': chat, '/responses': responses };
const PACKAGES = { 6: { ...anthropic6, ...openai6 }, 7: { ...anthropic7, ...openai7 } };

export const SDKS = [6, 7];
export const API_NAMES = ['anthropic', 'responses', 'chat'];

export const reply = (...blocks) => ({ blocks });
export const toolUse = (tool, input = { order: 1 }) => ({
  tool,
  input: typeof input === 'string' ? input : JSON.stringify(input),
});

/**
 * `script` holds the replies; once it is used up the model says "done". A reply has `blocks`, and may have a `finish`,
 * an HTTP `status`, or a `fault` in place of its last events: `cut`, `reset`, `error` or `hang`.
 */
export async function providerServer(sdk, script = []) {
  const [requests, closed, stored] = [[], [], new Set()];
  const server = createServer(async (request, response) => {
    const refuse = (status, message) => {
      response.writeHead(status, { 'content-type': 'application/json', 'retry-after': '0' });
      response.end(JSON.stringify({ type: 'error', error: { type: 'invalid_request_error', message } }));
    };
    const api = APIS[request.url];
    const body = await json(request).catch(() => null);
    requests.push(body);
    closed.push(once(response, 'close'));
    try {
      assert.doesNotMatch(JSON.stringify(body), /(?<!\\)\\ud[89a-f]/, 'the body has a lone surrogate');
      api.check(body, stored);
    } catch (error) {
      return refuse(400, error.message);
    }

    const next = script.shift() ?? reply({ text: 'done' });
    if (next.status) return refuse(next.status, 'Not now');
    const events = api.events(next, body, requests.length, stored);
    const ending = next.fault === undefined ? events.end : next.fault === 'error' ? [events.error] : [];
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    const text = [...events.body, ...ending].map((event) => `data: ${JSON.stringify(event)}\n\n`).join('');
    if (next.fault === 'reset') response.write(text, () => response.destroy());
    else if (next.fault === 'hang') response.write(text);
    else response.end(text);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());

  const settings = { baseURL: `http://127.0.0.1:${server.address().port}`, apiKey: 'test' };
  const openai = PACKAGES[sdk].createOpenAI(settings);
  const models = {
    anthropic: PACKAGES[sdk].createAnthropic(settings)('claude-sonnet-4-5'),
    responses: openai.responses('gpt-5'),
    chat: openai.chat('gpt-4.1'),
  };
  return { models, script, requests, closed, stored, url: settings.baseURL };
}
