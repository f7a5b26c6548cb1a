// Whether a document fits a JSON Schema, as far as the keywords that every port reads can tell.
//
// The ports word each problem alike. The document is a model's, so neither its depth nor its size is trusted.
import { isDeepStrictEqual } from 'node:util';
import * as check from '../internal/arguments.js';
import { isJsonObject, stringify, type JsonObject, type JsonValue } from '../json.js';

const MOST_PROBLEMS = 1000;
/** A schema that contains itself has no depth of its own to end the walk. */
const DEEPEST = 600;
const LONGEST_STRING_SHOWN = 40;
const LONGEST_KEY_SHOWN = 200;

const TYPE_TESTS = new Map<string, (value: unknown) => boolean>([
  ['array', Array.isArray],
  ['boolean', (value) => typeof value === 'boolean'],
  ['integer', Number.isInteger],
  ['null', (value) => value === null],
  ['number', Number.isFinite],
  ['object', isJsonObject],
  ['string', (value) => typeof value === 'string'],
]);

/** What to call a document in its problems: the schema's `name`, or `document`. */
export function schemaName(schema: Readonly<JsonObject>): string {
  const { name } = check.object('schema', schema);
  return typeof name === 'string' && name !== '' ? name : 'document';
}

/**
 * Each way in which `document` misses `schema`, up to 1,000. It reads `anyOf`, or else `enum`, or else `type`
 * with `required`, `properties`, `additionalProperties: false` and `items`. Other keywords pass everything.
 */
export function schemaProblems(schema: Readonly<JsonObject>, document: JsonValue, name: string = 'document'): string[] {
  check.object('schema', schema);
  check.text('name', name);
  const walk = new Walk();
  const problems: string[] = [];
  for (const problem of walk.problems(schema, document, name, 0)) {
    problems.push(problem);
    if (problems.length === MOST_PROBLEMS) break;
  }
  return walk.wentTooDeep ? [`${name} nests more than ${DEEPEST} levels deep, so it cannot be checked.`] : problems;
}

class Walk {
  wentTooDeep = false;
  /** Alternatives may share a schema, and trying it again for each would take exponential time. */
  readonly #verdicts = new Map<JsonObject, Map<unknown, boolean>>();

  *problems(schema: unknown, value: unknown, path: string, depth: number): Generator<string> {
    if (depth > DEEPEST) this.wentTooDeep = true;
    if (this.wentTooDeep || !isJsonObject(schema)) return;

    if (Array.isArray(schema.anyOf)) {
      if (!schema.anyOf.some((alternative) => this.#fits(alternative, value, depth + 1))) {
        yield `${path} is ${described(value)}, which satisfies none of the alternatives the schema allows.`;
      }
      return;
    }
    if (Array.isArray(schema.enum)) {
      if (!schema.enum.some((member) => isSame(member, value))) {
        yield `${path} is ${described(value)}, which is not one of ${listed(schema.enum)}.`;
      }
      return;
    }

    const types = [schema.type].flat().filter((type) => typeof type === 'string');
    if (types.length > 0 && !types.some((type) => TYPE_TESTS.get(type)?.(value) ?? true)) {
      yield `${path} is ${described(value)}, and the schema asks for ${listed(types)}.`;
    } else if (types.includes('object') && isJsonObject(value)) {
      yield* this.#memberProblems(schema, value, path, depth + 1);
    } else if (types.includes('array') && Array.isArray(value)) {
      for (const [index, item] of value.entries())
        yield* this.problems(schema.items, item, `${path}[${index}]`, depth + 1);
    }
  }

  *#memberProblems(schema: JsonObject, value: JsonObject, path: string, depth: number): Generator<string> {
    const properties = isJsonObject(schema.properties) ? schema.properties : {};
    for (const key of Array.isArray(schema.required) ? schema.required : []) {
      if (typeof key === 'string' && !has(value, key)) yield `${path}.${key} is required and missing.`;
    }
    for (const [key, property] of Object.entries(properties)) {
      if (has(value, key)) yield* this.problems(property, value[key], `${path}.${key}`, depth);
    }
    if (schema.additionalProperties !== false) return;
    for (const key of Object.keys(value)) {
      if (has(value, key) && !has(properties, key)) {
        yield `${path}.${clipped(key, LONGEST_KEY_SHOWN)} was returned, and the schema declares no such property.`;
      }
    }
  }

  #fits(schema: unknown, value: unknown, depth: number): boolean {
    if (!isJsonObject(schema)) return false;
    const verdicts = this.#verdicts.get(schema) ?? new Map<unknown, boolean>();
    this.#verdicts.set(schema, verdicts);
    const fits = verdicts.get(value) ?? this.problems(schema, value, '', depth).next().done === true;
    if (typeof value === 'object' || Array.isArray(schema.anyOf)) verdicts.set(value, fits);
    return fits;
  }
}

/** As JSON would have it: an inherited member such as `constructor` is absent, and so is an undefined one. */
function has(object: JsonObject, key: string): boolean {
  return Object.hasOwn(object, key) && object[key] !== undefined;
}

function isSame(member: unknown, value: unknown): boolean {
  return member === value || (typeof member === 'object' && isDeepStrictEqual(member, value));
}

function described(value: unknown): string {
  if (typeof value === 'string') return `the string "${clipped(value, LONGEST_STRING_SHOWN)}"`;
  if (typeof value === 'number') return `the number ${value}`;
  if (Array.isArray(value)) return 'an array';
  if (isJsonObject(value)) return 'an object';
  return value === null || typeof value === 'boolean' ? String(value) : 'no JSON value';
}

function listed(values: readonly unknown[]): string {
  return values.map((value) => (typeof value === 'string' ? `'${value}'` : stringify(value))).join(', ');
}

function clipped(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text;
}
