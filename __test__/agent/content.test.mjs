// What a turn carries besides text: attachments, a provider's state and documents.
import { assistantRow, threadView, toolResultEntry, toolResultRow } from 'prism-harness-native';
import { describe, expect, it } from 'vitest';
import { agent, call, calling, saying, withCode } from '../support/agent.mjs';

const IMAGE = { kind: 'image', base64: 'aGk=', mime_type: 'image/png' };
const SCHEMA = { type: 'object', properties: { total: { type: 'number' } }, required: ['total'] };
const answering = (structured) => ({ ...saying(JSON.stringify(structured)), structured });

describe.each(['classic', 'current'])('in the %s protocol', (protocol) => {
  it("stores attachments and the provider's state, and sends them back", async () => {
    const script = [{ ...calling(call('a', 'lookup')), additionalContent: { thinking_signature: 's' } }];
    const { send, requests } = await agent({ protocol, script });
    await send('Look', undefined, undefined, [IMAGE]);
    expect(requests[1].messages.slice(0, 2)).toMatchObject([
      { content: 'Look', additional_content: [IMAGE, { text: 'Look' }] },
      { additional_content: { thinking_signature: 's' } },
    ]);
  });

  it('returns the document of a structured turn, and again on a repeated resume', async () => {
    const script = [calling(call('a', 'lookup')), answering({ total: 3 })];
    const { runtime, session, requests } = await agent({ protocol, script });
    expect((await runtime.sendStructured(session, 'Sum', SCHEMA)).structured).toEqual({ total: 3 });
    expect((await runtime.sendStructured(session, '', SCHEMA)).structured).toEqual({ total: 3 });
    expect(requests.map(({ schema }) => schema)).toEqual([SCHEMA, SCHEMA]);
  });

  it.each([
    [{ total: 'secret' }, 'structured_schema_violation'],
    [null, 'structured_unreadable'],
  ])('stores the answer %j, and fails the run with only the code', async (structured, code) => {
    const { runtime, session, messages, emitted } = await agent({ protocol, script: [answering(structured)] });
    await expect(runtime.sendStructured(session, 'Sum', SCHEMA)).rejects.toEqual(withCode(code));
    expect((await messages())[1].additional_content).toEqual({ structured });
    expect([(await session.run()).failure, emitted.at(-1).failure]).toEqual([code, code]);
  });
});

it('writes nothing for a bad attachment or schema', async () => {
  const { runtime, session, send, messages } = await agent();
  await expect(send('Look', undefined, undefined, [{ kind: 'image' }])).rejects.toEqual(withCode('attachment_empty'));
  await expect(runtime.sendStructured(session, 'Sum', 'object')).rejects.toEqual(withCode('invalid_argument'));
  expect([await messages(), await session.run()]).toEqual([[], null]);
});

describe('the row builders', () => {
  it('give the rows that a turn writes', async () => {
    const lookup = { ...call('a', 'lookup'), resultId: 'r', reasoningSummary: ['why'] };
    const { send, messages } = await agent({ protocol: 'current', script: [calling(lookup)] });
    await send('go');
    expect(threadView(await messages()).slice(1)).toEqual([
      assistantRow('', [lookup]),
      toolResultRow([toolResultEntry(lookup, 'lookup ok')]),
      assistantRow('done', []),
    ]);
  });

  it('read classic rows, and arguments that PHP kept as text', () => {
    const rows = [
      { type: 'assistant', content: '', tool_calls: [call('a', 'refund', '{"order":1}')] },
      { type: 'tool_approval_request', approvals: [{ id: 'a', tool: 'refund', arguments: { order: 1 } }] },
      { type: 'tool_approval_response', approval_id: 'a', approved: true },
      { type: 'tool_result', tool_call_id: 'a', name: 'refund', result: 'ok' },
    ];
    const decision = { approval_id: 'a', approved: true, reason: null };
    expect(threadView(rows)).toEqual([
      assistantRow('', [call('a', 'refund')], {}, [{ approval_id: 'a', tool_call_id: 'a' }]),
      toolResultRow([toolResultEntry(call('a', 'refund', {}), 'ok')], [decision]),
    ]);
  });

  it.each([
    () => assistantRow(null, []),
    () => assistantRow('', [{}]),
    () => toolResultRow('a'),
    () => threadView([1]),
  ])('refuse what is not a part of a row', (build) => expect(build).toThrow(withCode('invalid_argument')));
});
