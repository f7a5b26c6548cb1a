// What a verb is, and what it is given.
import type { ParseArgsConfig } from 'node:util';
import type { ParticipantAddress } from '../internal/protocol.js';

export type Options = NonNullable<ParseArgsConfig['options']>;

/** The command was called wrongly, which exits with 2. */
export class UsageError extends Error {}

/** The options of one call, by name. */
export class Flags {
  constructor(private readonly values: Record<string, unknown>) {}

  has(name: string): boolean {
    return this.values[name] !== undefined;
  }

  text(name: string): string | undefined {
    return this.values[name] as string | undefined;
  }

  list(name: string): string[] | undefined {
    return this.values[name] as string[] | undefined;
  }

  wholeNumber(name: string): number | undefined {
    const given = this.text(name);
    if (given !== undefined && !/^\d{1,15}$/.test(given)) throw new UsageError(`--${name} takes a whole number`);
    return given === undefined ? undefined : Number(given);
  }

  oneOf<T extends string>(name: string, allowed: readonly T[]): T | undefined {
    const given = this.text(name) as T | undefined;
    if (given !== undefined && !allowed.includes(given)) throw new UsageError(`--${name} takes ${allowed.join(', ')}`);
    return given;
  }
}

export interface Verb {
  /** The operands, with the optional ones in brackets. */
  operands: string;
  summary: string;
  /** The verb's own options, explained. */
  help: string;
  options: Options;
  /**
   * Resolves to whether all was well. There are as many operands as `operands` asks for.
   * `named` is the address, if KEY was given as one.
   */
  run(operands: [string, ...string[]], flags: Flags, named?: ParticipantAddress): Promise<boolean>;
}
