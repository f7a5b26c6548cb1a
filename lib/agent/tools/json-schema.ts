// Tells whether a tool's `parameters` are a JSON Schema.
import { isJsonObject, type JsonObject } from '../../json.js';

/** Tools have long passed other things to their clients under this name, and only these mark a schema for an object. */
const SCHEMA_KEYWORDS = ['$schema', '$ref', 'anyOf', 'oneOf', 'allOf', 'properties'];

export function isJsonSchema(value: unknown): value is JsonObject {
  if (!isJsonObject(value)) return false;
  return value.type === undefined ? SCHEMA_KEYWORDS.some((keyword) => keyword in value) : value.type === 'object';
}
