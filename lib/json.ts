import { HarnessError } from './errors.js';

export type JsonValue = string | number | boolean | null | JsonValue[] | JsonObject;

export interface JsonObject {
  [key: string]: JsonValue | undefined;
}

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** `JSON.stringify`, with the engine's own limits reported as ours. @internal */
export function stringify(value: unknown): string {
  try {
    return JSON.stringify(value) ?? 'null';
  } catch (error) {
    if (!(error instanceof RangeError) || !/call stack|string length/.test(error.message)) throw error;
    throw HarnessError.limitExceeded('the value is too large or nests too deep to be stored', { cause: error });
  }
}
