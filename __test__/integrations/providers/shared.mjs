import assert from 'node:assert/strict';

export const TOOL_NAME = /^[a-zA-Z0-9_-]{1,64}$/;

export const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

export const halves = (text) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)].filter(Boolean);

/** OpenAI's rules for a schema that is marked `strict`. */
export function checkStrict(schema) {
  if (schema.items) checkStrict(schema.items);
  if (schema.type !== 'object') return;
  assert.equal(schema.additionalProperties, false, 'additionalProperties is required to be false');
  assert.deepEqual(schema.required ?? [], Object.keys(schema.properties), 'required must include every property');
  Object.values(schema.properties).forEach(checkStrict);
}

export function checkFunction({ name, parameters, strict }) {
  assert.match(name, TOOL_NAME);
  assert.ok(parameters.type === 'object' && isObject(parameters.properties), 'object schema missing properties');
  if (strict) checkStrict(parameters);
}
