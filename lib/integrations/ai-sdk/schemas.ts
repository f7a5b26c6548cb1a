// The JSON Schemas that a provider is given: each tool's, and a structured turn's.
import { isJsonSchema } from '../../agent/tools/json-schema.js';
import type { HarnessTool } from '../../agent/tools/tool.js';
import { messageOf } from '../../describe.js';
import { HarnessError } from '../../errors.js';
import { isJsonObject, type JsonObject, type JsonValue } from '../../json.js';
import { asObject } from '../transcript.js';
import { usesResponsesApi, type AiSdkModel } from './model.js';

interface StandardProperties {
  vendor?: string;
  jsonSchema?: { input(options: { target: string }): JsonObject };
}

/** A name in a variable, so that neither the compiler nor a bundler looks for the package. */
const AI_PACKAGE: string = 'ai';

/** Every request has every tool, and a Standard Schema takes about 0.1 ms to convert. */
const converted = new WeakMap<object, JsonObject>();

export async function toolDefinition(tool: HarnessTool, model: AiSdkModel): Promise<object> {
  const { name, description } = tool;
  let schema: JsonObject;
  try {
    schema = await jsonSchemaOf(tool.parameters);
  } catch (cause) {
    const problem = `the parameters of [${name}] cannot be given to a model as a JSON Schema (${messageOf(cause)})`;
    throw HarnessError.invalidArgument(problem);
  }
  // Providers need both members. PHP writes no properties as `[]`.
  const inputSchema = { type: 'object', ...schema, properties: asObject(schema.properties) };
  // Left unsaid, the Responses API makes a tool strict, and with that makes its optional parameters required.
  return { type: 'function', name, description, inputSchema, ...(usesResponsesApi(model) && { strict: false }) };
}

async function jsonSchemaOf(parameters: unknown): Promise<JsonObject> {
  const standard = (parameters as { '~standard'?: StandardProperties } | null | undefined)?.['~standard'];
  if (standard === undefined) {
    if (isJsonSchema(parameters)) return parameters;
    if (Object.keys(parameters ?? {}).length === 0) return {};
    throw new Error("they are neither a JSON Schema with type: 'object' nor a Standard Schema");
  }
  const schema = converted.get(parameters as object) ?? (await convert(parameters, standard));
  converted.set(parameters as object, schema);
  return schema;
}

async function convert(parameters: unknown, standard: StandardProperties): Promise<JsonObject> {
  if (standard.jsonSchema !== undefined) return standard.jsonSchema.input({ target: 'draft-07' });
  if (standard.vendor !== 'zod') {
    throw new Error(
      `this ${standard.vendor} schema has no Standard JSON Schema; valibot's toStandardJsonSchema adds one`,
    );
  }
  // Zod before 4.2, and Zod Mini, cannot describe themselves.
  const { asSchema } = (await import(AI_PACKAGE)) as { asSchema(schema: unknown): { jsonSchema: JsonObject } };
  return asSchema(parameters).jsonSchema;
}

/** `name` labels a schema, and is no keyword of JSON Schema. */
export function responseFormatOf({ name, ...schema }: Readonly<JsonObject>): object {
  const isUsable = typeof name === 'string' && /^[\w-]{1,64}$/.test(name);
  return { type: 'json', schema, name: isUsable ? name : undefined };
}

/** OpenAI's strict mode refuses a schema in which an object is open, or has an optional property. */
export function fitsStrictMode(schema: JsonValue | undefined): boolean {
  if (!isJsonObject(schema)) return false;
  if (['allOf', 'oneOf', 'not', 'if'].some((keyword) => keyword in schema)) return false;
  if (!['type', 'anyOf', '$ref'].some((keyword) => keyword in schema)) return false;
  const types = [schema.type].flat();
  const properties = asObject(schema.properties);
  if (types.includes('object')) {
    const required = [schema.required].flat();
    if (schema.additionalProperties !== false) return false;
    if (!Object.keys(properties).every((name) => required.includes(name))) return false;
  }
  const named = [properties, schema.$defs, schema.definitions].flatMap((map) => Object.values(asObject(map)));
  const items = types.includes('array') ? [schema.items] : [];
  return [...named, ...items, ...[schema.anyOf ?? []].flat()].every(fitsStrictMode);
}
