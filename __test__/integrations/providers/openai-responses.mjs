// OpenAI's Responses API: the rules that it holds a request to, and its stream of events.
import assert from 'node:assert/strict';
import { checkFunction, checkStrict, halves, isObject, TOOL_NAME } from './shared.mjs';

/** `stored` has the ids of the items that the provider still keeps. */
export function check({ input, tools = [], text }, stored) {
  // A function is strict unless it says otherwise.
  for (const tool of tools) checkFunction({ strict: true, ...tool });
  if (text?.format?.strict) checkStrict(text.format.schema);

  const open = new Set();
  for (const [index, item] of input.entries()) {
    if (item.type === 'item_reference') assert.ok(stored.has(item.id), `Item with id ${item.id} not found`);
    if (item.type === 'reasoning') {
      assert.ok(stored.has(item.id) || item.encrypted_content === `sealed:${item.id}`, `${item.id} not found`);
      assert.ok(input[index + 1] && input[index + 1].role !== 'user', 'reasoning lacks its required following item');
    }
    if (item.type === 'function_call') {
      assert.ok(item.call_id.length > 0 && item.call_id.length <= 64 && !open.has(item.call_id), 'invalid call_id');
      assert.match(item.id ?? 'fc', /^fc/);
      assert.match(item.name, TOOL_NAME);
      assert.ok(isObject(JSON.parse(item.arguments)));
      open.add(item.call_id);
    }
    if (item.type === 'function_call_output') assert.ok(open.delete(item.call_id), 'No tool call found for output');
    if (item.role) assert.ok(item.content.length > 0, 'a message is empty');
  }
  assert.equal(open.size, 0, 'No tool output found for function call');
}

function itemEvents({ text, thinking, redacted, tool, input }, key, include) {
  if (tool !== undefined) {
    const item = { type: 'function_call', id: `fc_${key}`, call_id: `call_${key}`, name: tool, arguments: '' };
    const deltas = halves(input).map((delta) => ({ type: 'response.function_call_arguments.delta', delta }));
    return [item, deltas, { arguments: input, status: 'completed' }];
  }
  if (text !== undefined) {
    const deltas = halves(text).map((delta) => ({ type: 'response.output_text.delta', delta }));
    return [{ type: 'message', id: `msg_${key}` }, deltas, {}];
  }
  const summary = [
    { type: 'response.reasoning_summary_part.added' },
    ...halves(thinking ?? '').map((delta) => ({ type: 'response.reasoning_summary_text.delta', delta })),
    { type: 'response.reasoning_summary_part.done' },
  ].map((event) => ({ ...event, summary_index: 0 }));
  const sealed = include.includes('reasoning.encrypted_content') ? `sealed:rs_${key}` : null;
  return [{ type: 'reasoning', id: `rs_${key}` }, redacted ? [] : summary, { encrypted_content: sealed }];
}

export function events({ blocks, finish }, { model, store = true, include = [] }, serial, stored) {
  const body = blocks.flatMap((block, index) => {
    const [item, deltas, done] = itemEvents(block, `${serial}_${index}`, include);
    if (store) stored.add(item.id);
    return [
      { type: 'response.output_item.added', output_index: index, item },
      ...deltas.map((delta) => ({ ...delta, item_id: item.id, output_index: index })),
      { type: 'response.output_item.done', output_index: index, item: { ...item, ...done } },
    ];
  });
  const usage = { input_tokens: 100, output_tokens: 20, input_tokens_details: { cached_tokens: 40 } };
  const details = finish && { reason: finish === 'length' ? 'max_output_tokens' : finish };
  return {
    body: [{ type: 'response.created', response: { id: `resp_${serial}`, created_at: 1, model } }, ...body],
    end: [
      { type: finish ? 'response.incomplete' : 'response.completed', response: { usage, incomplete_details: details } },
    ],
    error: {
      type: 'error',
      sequence_number: 9,
      error: { type: 'server_error', code: 'server_error', message: 'It broke' },
    },
  };
}
