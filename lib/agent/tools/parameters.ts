// A tool's `parameters`: a JSON Schema, or a Standard Schema such as zod's or valibot's.
import { codeOf, messageOf } from '../../describe.js';
import { HarnessError } from '../../errors.js';
import { addon, type ParameterChecker } from '../../internal/addon.js';
import { unwrap } from '../../internal/outcome.js';
import { stringify, type JsonObject } from '../../json.js';
import { isJsonSchema } from './json-schema.js';
import type { HarnessTool, ToolContext, ToolDeclaration } from './tool.js';

/** The part of https://standardschema.dev that is used here. */
export interface StandardSchema<Output = unknown> {
  readonly '~standard': {
    readonly validate: (value: unknown) => StandardResult<Output> | Promise<StandardResult<Output>>;
    readonly types?: { readonly output: Output } | undefined;
  };
}

type StandardResult<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly StandardIssue[] };

interface StandardIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

/** What `handle` is given. A JSON Schema has no type to read. */
export type ArgumentsOf<Schema> = Schema extends StandardSchema
  ? NonNullable<Schema['~standard']['types']>['output']
  : JsonObject;

export interface ToolDefinition<Schema> extends ToolDeclaration {
  readonly description?: string;
  readonly parameters?: Schema;
  readonly timeoutSeconds?: number;
  handle(args: ArgumentsOf<Schema>, context: ToolContext): unknown;
}

/** Returns the tool as it is. It exists so that TypeScript can take the arguments' type from `parameters`. */
export function defineTool<Schema = undefined>(tool: ToolDefinition<Schema>): HarnessTool {
  return tool as HarnessTool;
}

/** @internal */
export type CheckedArguments = { value: JsonObject; problem?: undefined } | { problem: string };

const MAX_PROBLEM_LENGTH = 2000;

const checkers = new WeakMap<object, ParameterChecker>();

const checkedByHandlers = new WeakSet<object>();

/** Marks a JSON Schema that only informs the model, since its tool answers bad arguments in its own way. @internal */
export function checkedByHandler(schema: JsonObject): Readonly<JsonObject> {
  checkedByHandlers.add(schema);
  return Object.freeze(schema);
}

/** A Standard Schema may convert the arguments, and `value` is its output. @internal */
export async function checkArguments(tool: HarnessTool, args: JsonObject): Promise<CheckedArguments> {
  const { parameters } = tool;
  let problems: string[] = [];
  if (isStandardSchema(parameters)) {
    try {
      const result = await parameters['~standard'].validate(args);
      if (!result.issues) return { value: result.value as JsonObject };
      problems = [...result.issues.map(describeIssue), ...(result.issues.length === 0 ? ['They are invalid'] : [])];
    } catch (error) {
      // A schema's own conversions, such as `JSON.parse`, throw on what they cannot read.
      problems = [messageOf(error)];
    }
  } else if (isJsonSchema(parameters) && !checkedByHandlers.has(parameters)) {
    problems = jsonSchemaProblems(tool.name, parameters, args);
  }
  return problems.length === 0
    ? { value: args }
    : { problem: problems.join('; ').slice(0, MAX_PROBLEM_LENGTH).toWellFormed() };
}

function isStandardSchema(value: unknown): value is StandardSchema {
  return typeof (value as Partial<StandardSchema> | null | undefined)?.['~standard']?.validate === 'function';
}

function describeIssue({ message, path = [] }: StandardIssue): string {
  const keys = Array.from(path, (step) => String(typeof step === 'object' ? step.key : step));
  return keys.length === 0 ? message : `/${keys.join('/')}: ${message}`;
}

function jsonSchemaProblems(tool: string, schema: JsonObject, args: JsonObject): string[] {
  const checker = checkers.get(schema) ?? new addon.ParameterChecker(stringify(schema));
  checkers.set(schema, checker);
  try {
    return unwrap(checker.problems(stringify(args)));
  } catch (error) {
    if (codeOf(error) !== 'invalid_argument') throw error;
    throw HarnessError.invalidArgument(
      `the parameters of [${tool}] are not a usable JSON Schema (${messageOf(error)})`,
    );
  }
}
