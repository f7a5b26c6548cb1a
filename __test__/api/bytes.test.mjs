import { runInNewContext } from 'node:vm';
import { Thread } from 'prism-harness-native';
import { describe, expect, test } from 'vitest';
import { agent, call, calling, saying } from '../support/agent.mjs';
import { DurableMemoryStore, STORES } from '../support/stores.mjs';

const PNG = [137, 80, 78, 71];
const BASE64 = 'iVBORw==';

const bytesOfEveryKind = () => [
  Buffer.from(PNG),
  new Uint8Array([0, ...PNG, 0]).subarray(1, 5),
  new Uint16Array(new Uint8Array(PNG).buffer),
  new DataView(new Uint8Array(PNG).buffer),
  new Uint8Array(PNG).buffer,
  runInNewContext(`new Uint8Array([${PNG}]).buffer`),
  { toJSON: () => Buffer.from(PNG) },
];

test.each(STORES)('$name stores bytes at any depth as base64, and leaves the message as it was', async ({ open }) => {
  const thread = new Thread(await open(), 'voyage');
  const message = { type: 'note', at: new Date(0), parts: [{ deep: bytesOfEveryKind() }] };
  const [recorded] = await thread.record([message]);

  const parts = [{ deep: bytesOfEveryKind().map(() => BASE64) }];
  expect((await thread.messages())[0].message).toEqual({ type: 'note', at: '1970-01-01T00:00:00.000Z', parts });
  expect(recorded.message.parts).toEqual(parts);
  expect(Buffer.isBuffer(message.parts[0].deep[0])).toBe(true);
});

test('a Blob, bytes in place of a message, and a cycle are refused', async () => {
  const thread = new Thread(new DurableMemoryStore(), 'voyage');
  await expect(thread.record([{ file: new Blob(['x']) }])).rejects.toThrow(/\[file\] is a Blob/);
  await expect(thread.record([Buffer.from(PNG)])).rejects.toMatchObject({ code: 'invalid_argument' });
  const cycle = {};
  Object.assign(cycle, { left: cycle, right: cycle });
  await expect(thread.record([cycle])).rejects.toThrow(/circular/);
  expect(await thread.count()).toBe(0);
});

describe.each(['classic', 'current'])('%s protocol', (protocol) => {
  test('an attachment’s bytes are encoded', async () => {
    const { send, requests } = await agent({ protocol });
    const attachments = bytesOfEveryKind().map((base64) => ({ kind: 'image', base64 }));
    await send('Look.', undefined, undefined, attachments);
    const parts = requests[0].messages[0].additional_content.slice(0, -1);
    expect(parts).toEqual(attachments.map(() => ({ kind: 'image', base64: BASE64 })));
  });

  test('so are those in a response’s additional content and provider state', async () => {
    const withState = { ...call('a', 'lookup'), reasoningSummary: [new Uint8Array(PNG)] };
    const script = [calling(withState), { ...saying('done'), additionalContent: { signature: Buffer.from(PNG) } }];
    const { send, messages } = await agent({ protocol, script });
    await send('Look.');
    const [, step, , answer] = await messages();
    expect(Object.values(step.tool_calls[0])).toContainEqual([BASE64]);
    expect(answer.additional_content).toEqual({ signature: BASE64 });
  });
});
