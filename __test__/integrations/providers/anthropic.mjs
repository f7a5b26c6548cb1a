// Anthropic's Messages API: the rules that it holds a request to, and its stream of events.
import assert from 'node:assert/strict';
import { halves, isObject, TOOL_NAME } from './shared.mjs';

export const signatureOf = (thinking) => `sig:${Buffer.from(thinking).toString('base64')}`;

const blocksOf = ({ content }) => (typeof content === 'string' ? [{ type: 'text', text: content }] : content);
const ofType = (blocks, type) => blocks.filter((block) => block.type === type);

function checkBlock(block) {
  if (block.type === 'text') assert.match(block.text, /\S/, 'text content blocks must contain non-whitespace text');
  if (block.type === 'thinking') assert.equal(block.signature, signatureOf(block.thinking), 'invalid signature');
  if (block.type === 'tool_result' && block.is_error) assert.ok(block.content, 'an error cannot be empty');
  if (block.type === 'tool_use') {
    assert.match(block.id, /^[a-zA-Z0-9_-]+$/);
    assert.ok(isObject(block.input), 'input should be a valid dictionary');
  }
  if (block.source) assert.notEqual(block.source.type, 'url', 'this server fetches nothing');
  if (block.type === 'image' && block.source.type === 'base64') {
    const isPng = block.source.data.startsWith('iVBOR');
    assert.equal(block.source.media_type === 'image/png', isPng, 'the image does not match its media type');
  }
}

export function check({ system = [], messages, tools = [], thinking, max_tokens: maxTokens }) {
  assert.ok(maxTokens > 0);
  system.forEach(checkBlock);
  for (const { name, input_schema: schema } of tools) {
    assert.match(name, TOOL_NAME);
    assert.equal(schema.type, 'object');
  }
  assert.equal(messages[0]?.role, 'user', 'the first message must use the user role');
  assert.equal(messages.at(-1).role, 'user', 'this model does not support prefill');

  let open = [];
  for (const message of messages) {
    const blocks = blocksOf(message);
    assert.ok(blocks.length > 0, 'all messages must have non-empty content');
    blocks.forEach(checkBlock);
    const answered = ofType(blocks.slice(0, open.length), 'tool_result').map((block) => block.tool_use_id);
    assert.deepEqual(answered.toSorted(), open.toSorted(), 'tool_result blocks must come right after their tool_use');
    assert.equal(ofType(blocks, 'tool_result').length, open.length, 'unexpected tool_use_id');
    open = ofType(blocks, 'tool_use').map(({ id }) => id);
  }
  const ids = ofType(messages.flatMap(blocksOf), 'tool_use').map(({ id }) => id);
  assert.equal(new Set(ids).size, ids.length, 'tool_use ids must be unique');

  if (thinking?.type === 'enabled' && blocksOf(messages.at(-1))[0].type === 'tool_result') {
    assert.match(blocksOf(messages.at(-2))[0].type, /thinking$/, 'a final assistant message must start with thinking');
  }
}

function blockEvents({ text, thinking, redacted, tool, input }, id) {
  if (redacted !== undefined) return [{ type: 'redacted_thinking', data: redacted }, []];
  if (tool !== undefined) {
    const deltas = halves(input).map((json) => ({ type: 'input_json_delta', partial_json: json }));
    return [{ type: 'tool_use', id: `toolu_${id}`, name: tool, input: {} }, deltas];
  }
  if (text !== undefined) {
    return [{ type: 'text', text: '' }, halves(text).map((half) => ({ type: 'text_delta', text: half }))];
  }
  const deltas = halves(thinking).map((half) => ({ type: 'thinking_delta', thinking: half }));
  return [
    { type: 'thinking', thinking: '' },
    [...deltas, { type: 'signature_delta', signature: signatureOf(thinking) }],
  ];
}

export function events({ blocks, finish }, { model }, serial) {
  const usage = { input_tokens: 60, cache_read_input_tokens: 40, output_tokens: 1 };
  const body = blocks.flatMap((block, index) => {
    const [start, deltas] = blockEvents(block, `${serial}_${index}`);
    return [
      { type: 'content_block_start', index, content_block: start },
      ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
      { type: 'content_block_stop', index },
    ];
  });
  const natural = blocks.some(({ tool }) => tool) ? 'tool_use' : 'end_turn';
  const reason = { length: 'max_tokens', content_filter: 'refusal', other: 'novel' }[finish] ?? natural;
  return {
    body: [{ type: 'message_start', message: { id: `msg_${serial}`, model, role: 'assistant', usage } }, ...body],
    end: [
      { type: 'message_delta', delta: { stop_reason: reason }, usage: { output_tokens: 20 } },
      { type: 'message_stop' },
    ],
    error: { type: 'error', error: { type: 'api_error', message: 'It broke' } },
  };
}
