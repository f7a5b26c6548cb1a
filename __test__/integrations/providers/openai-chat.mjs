// OpenAI's Chat Completions API: the rules that it holds a request to, and its stream of chunks.
import assert from 'node:assert/strict';
import { checkFunction, checkStrict, halves, isObject, TOOL_NAME } from './shared.mjs';

export function check({ messages, tools, response_format: format }) {
  assert.ok(messages.length > 0 && tools?.length !== 0, 'an array is empty');
  for (const tool of tools ?? []) checkFunction(tool.function);
  if (format?.json_schema?.strict) checkStrict(format.json_schema.schema);

  const open = new Set();
  for (const { role, content, tool_calls: calls = [], tool_call_id: answered } of messages) {
    if (role === 'tool') assert.ok(open.delete(answered), 'a tool message must answer a call');
    else assert.equal(open.size, 0, 'tool_calls must be followed by tool messages');
    assert.ok(content?.length > 0 || calls.length > 0, 'a message needs content or tool_calls');
    for (const { id, function: called } of calls) {
      assert.ok(id.length > 0 && id.length <= 40 && !open.has(id), 'invalid tool call id');
      assert.match(called.name, TOOL_NAME);
      assert.ok(isObject(JSON.parse(called.arguments)));
      open.add(id);
    }
  }
  assert.equal(open.size, 0, 'tool_calls must be followed by tool messages');
}

export function events({ blocks, finish }, { model }, serial) {
  const head = { id: `chatcmpl_${serial}`, created: 1, model };
  const chunk = (delta, reason = null) => ({ ...head, choices: [{ index: 0, delta, finish_reason: reason }] });
  const calls = blocks.filter(({ tool }) => tool);
  const callDeltas = calls.flatMap(({ tool, input }, index) => [
    { index, id: `call_${serial}_${index}`, type: 'function', function: { name: tool, arguments: '' } },
    ...halves(input).map((half) => ({ index, function: { arguments: half } })),
  ]);
  const usage = { prompt_tokens: 100, completion_tokens: 20, prompt_tokens_details: { cached_tokens: 40 } };
  return {
    body: [
      chunk({ role: 'assistant' }),
      ...blocks.flatMap(({ text = '' }) => halves(text)).map((content) => chunk({ content })),
      ...callDeltas.map((delta) => chunk({ tool_calls: [delta] })),
    ],
    end: [chunk({}, finish ?? (calls.length > 0 ? 'tool_calls' : 'stop')), { ...head, choices: [], usage }],
    error: { error: { message: 'It broke', type: 'server_error' } },
  };
}
