import { schemaName, schemaProblems } from 'prism-harness-native';
import { expect, it } from 'vitest';
import { throwsWith } from '../support/refusals.mjs';

const LINE = { type: 'object', properties: { count: { type: 'integer' } }, required: ['count'] };
const ORDER = {
  type: 'object',
  properties: { state: { enum: ['open', 7, null] }, lines: { type: 'array', items: LINE } },
  required: ['id'],
  additionalProperties: false,
};

it('lists every problem with its path', () => {
  const order = { state: 'lost', lines: [{ count: 1, note: 'open' }, { count: 1.5 }, {}], tip: 2 };
  expect(schemaProblems(ORDER, order, 'order')).toEqual([
    'order.id is required and missing.',
    `order.state is the string "lost", which is not one of 'open', 7, null.`,
    "order.lines[1].count is the number 1.5, and the schema asks for 'integer'.",
    'order.lines[2].count is required and missing.',
    'order.tip was returned, and the schema declares no such property.',
  ]);
});

it.each([
  [{ type: 'number' }, 2, '2'],
  [{ type: 'number' }, 2.5, NaN],
  [{ type: 'boolean' }, false, 0],
  [{ type: ['string', 'null'] }, null, false],
  [{ type: 'object' }, {}, []],
  [{ type: 'array' }, [], {}],
  [{ enum: [{ at: [1] }] }, { at: [1] }, { at: [2] }],
  [{ anyOf: [LINE, { type: 'string' }], type: 'null' }, { count: 1 }, null],
])('%j takes %j and not %j', (schema, good, bad) => {
  expect([schemaProblems(schema, good).length, schemaProblems(schema, bad).length]).toEqual([0, 1]);
});

it('passes what it does not read', () => {
  for (const schema of [{}, { $ref: '#' }, { type: 'date' }, { type: 'integer', minimum: 5 }, { required: ['id'] }]) {
    expect(schemaProblems(schema, 1)).toEqual([]);
  }
});

it('takes no inherited member for a property', () => {
  expect(schemaProblems({ type: 'object', required: ['constructor'] }, {})).toHaveLength(1);
  const closed = { type: 'object', additionalProperties: false };
  expect(schemaProblems(closed, JSON.parse('{"toString":1,"__proto__":2}'))).toHaveLength(2);
});

it('keeps its report short, whatever the document', () => {
  const lines = Array.from({ length: 50_000 }, () => ({}));
  expect(schemaProblems({ type: 'array', items: LINE }, lines)).toHaveLength(1000);
  const long = 'x'.repeat(100_000);
  expect(schemaProblems(ORDER, { state: long, [long]: 1 }).join('').length).toBeLessThan(600);
});

it('ends on a schema that contains itself', () => {
  const nest = (levels) => JSON.parse('['.repeat(levels) + ']'.repeat(levels));
  const tree = { type: 'array' };
  tree.items = tree;
  const endless = { anyOf: [] };
  endless.anyOf.push(endless, endless);

  expect(schemaProblems(tree, nest(500))).toEqual([]);
  expect(schemaProblems(tree, nest(100_000))).toEqual([expect.stringContaining('600 levels')]);
  expect(schemaProblems(endless, 1)).toEqual([expect.stringContaining('600 levels')]);
});

it('does not retry a schema that alternatives share', () => {
  let schema = { type: 'string' };
  for (let level = 0; level < 100; level += 1) schema = { anyOf: [schema, schema] };
  expect([schemaProblems(schema, 1).length, schemaProblems(schema, {}).length]).toEqual([1, 1]);
});

it('names a document after its schema, and refuses a schema that is no object', () => {
  expect([{ name: 'order' }, { name: '' }, { name: 3 }].map(schemaName)).toEqual(['order', 'document', 'document']);
  throwsWith('invalid_argument', () => schemaName(null));
  throwsWith('invalid_argument', () => schemaProblems('{}', {}));
});
