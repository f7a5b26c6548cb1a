// Drives examples/chat in headless Chromium.
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { get } from 'node:http';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { afterAll, beforeEach, describe, expect, test, onTestFinished } from 'vitest';
import { PROJECT, start } from '../support/processes.mjs';
import { aptInstall, requirement } from '../support/requirements.mjs';
import { available, freshDatabase } from '../support/servers.mjs';
import { providerServer, reply, toolUse } from './providers/server.mjs';

const executablePath = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, 'chromium'))
  .find((path) => existsSync(path));
const needChromium = requirement('Chromium', aptInstall('chromium'), () => executablePath !== undefined);

const GREETING = expect.stringMatching(/^Hello! I am a scripted model.*ask me to refund it\.$/);
const REFUNDING = ['Please refund order 12', 'I will ask a colleague to approve that.'];

const eventually = (read) => expect.poll(read, { timeout: 30_000 });

let browser;
afterAll(() => browser?.close());

/** The environment is only what is given, so no key of the developer's reaches the service. */
async function startService(kind, env = {}) {
  const { url: database } = await freshDatabase(kind);
  const service = start(process.execPath, ['examples/chat/start.mjs'], {
    env: { CHAT_DATABASE_URL: database, CHAT_PORT: '0', ...env },
  });
  const [url] = /http\S+/.exec(await service.line());
  await service.line();

  const printed = (pattern) => service.lines.flatMap((line) => pattern.exec(line)?.[1] ?? []);
  const kill = (instance) => {
    expect(printed(/^Instance (\d+) serves/)).toContain(instance);
    process.kill(Number(instance), 'SIGKILL');
  };
  return { url, kill, refunds: () => printed(/^Instance (\d+) refunds/) };
}

async function openPage(url) {
  browser ??= await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
  const page = await browser.newPage();
  onTestFinished(() => page.close());
  await page.goto(url);

  /** Gives the instance that took the request. */
  const click = async (name, path) => {
    const [response] = await Promise.all([page.waitForResponse(path), page.getByRole('button', { name }).click()]);
    return response.headers()['x-instance'];
  };
  const say = async (text) => {
    await page.getByLabel('Message').fill(text);
    return click('Send', /messages$/);
  };
  const messages = () => page.locator('#messages p:not(:empty)').allTextContents();
  return { page, click, say, messages, status: () => page.getByRole('status').textContent() };
}

describe('in a browser', () => {
  beforeEach(needChromium);

  describe.each(['sqlite', 'postgres'].filter(available))('on %s', (kind) => {
    test('an answer streams, and Stop ends it from the other instance', async () => {
      const { say, click, messages, status } = await openPage((await startService(kind)).url);
      const prompts = [];
      // The page's polling also takes connections, so Stop may reach the instance that has the turn.
      for (let isOther = false; !isOther;) {
        prompts.push('Hello');
        const answering = await say('Hello');
        await eventually(messages).toEqual([...prompts, expect.stringMatching(/^Hello! (?!.*refund it)/)]);
        isOther = (await click('Stop', /stop$/)) !== answering;
        await eventually(status).toBe('Stopped.');
        await eventually(messages).toEqual(prompts);
      }
    });

    test('another instance finishes the answer of one that is killed, and the prompt is stored once', async () => {
      const { url, kill } = await startService(kind);
      const { page, say, messages, status } = await openPage(url);
      const answering = await say('Hello');
      await eventually(messages).toEqual(['Hello', expect.stringMatching(/^Hello! (?!.*refund it)/)]);
      kill(answering);

      await eventually(status).toContain('went away');
      await eventually(status).toBe('');
      await page.reload();
      await eventually(messages).toEqual(['Hello', GREETING]);
    });

    test('a refund waits in the inbox, and runs once although its instance is killed', async () => {
      const { url, kill, refunds } = await startService(kind);
      const [customer, staff] = [await openPage(url), await openPage(`${url}?customer=8`)];
      const inbox = () => staff.page.locator('#inbox p').allTextContents();
      await customer.say(REFUNDING[0]);
      await eventually(inbox).toEqual(['Customer 7: refund {"order":12}']);
      await customer.say('Any news?');
      await eventually(customer.status).toContain('still waits');
      expect(refunds()).toEqual([]);

      await staff.click('Approve', /approvals\/.+/);
      await eventually(refunds).toHaveLength(1);
      kill(refunds()[0]);

      // The kill may come before the refund's result is stored.
      const outcome = expect.stringMatching(/^(Order 12 is refunded|The call was interrupted).*today\?$/);
      await eventually(customer.messages).toEqual([...REFUNDING, outcome]);
      await eventually(inbox).toEqual([]);
      expect([refunds().length, await staff.messages()]).toEqual([1, []]);
    });
  });

  test.for([
    ['ANTHROPIC', 'claude-sonnet-4-5'],
    ['OPENAI', 'gpt-5'],
  ])('with a key for %s it asks %s, and shows markup as text', async ([provider, model]) => {
    const markup = '<img src="x"><b>bold</b>';
    const server = await providerServer(6, [reply(toolUse('refund', { order: 3 })), reply({ text: markup })]);
    const env = { ANTHROPIC_BASE_URL: server.url, OPENAI_BASE_URL: server.url, [`${provider}_API_KEY`]: 'test' };
    const { url, refunds } = await startService('sqlite', env);
    const { page, say, click, messages } = await openPage(`${url}?customer=${encodeURIComponent(markup)}`);
    await say(markup);
    await eventually(() => page.locator('#inbox').textContent()).toContain(markup);
    await click('Deny', /approvals\/.+/);

    await eventually(messages).toEqual([markup, markup]);
    expect(await page.locator('img, b').count()).toBe(0);
    expect([server.requests.map((request) => request.model), refunds()]).toEqual([[model, model], []]);
  });
});

test('the service refuses bad requests, and those of other sites', async () => {
  const { url } = await startService('sqlite');
  const statusOf = async (path, body, type = 'application/json') => {
    const response = await fetch(`${url}chats/7/${path}`, { method: 'POST', headers: { 'content-type': type }, body });
    return response.status;
  };
  expect(await statusOf('messages', '{"text":" "}')).toBe(400);
  expect(await statusOf('messages', '{')).toBe(400);
  expect(await statusOf('approvals/none', '{"approved":"yes"}')).toBe(400);
  expect(await statusOf('approvals/none', '{"approved":true}')).toBe(409);
  expect(await statusOf('stop', '{}', 'text/plain')).toBe(415);
  const [response] = await once(get(`${url}approvals`, { headers: { host: 'example.invalid' } }), 'response');
  expect(response.resume().statusCode).toBe(403);
});

test('the server has fewer than 100 lines', () => {
  expect(readFileSync(join(PROJECT, 'examples/chat/server.mjs'), 'utf8').split('\n').length).toBeLessThan(100);
});
