import { inspect } from 'node:util';

const CONTROLS = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Text that is safe in a log or a terminal. The escapes are JSON's, so JSON with no line breaks or tabs stays valid. */
export function printable(text: string): string {
  return text.replace(CONTROLS, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** A short rendering of any value, for an error about it. */
export function shown(value: unknown): string {
  return printable(inspect(value, { depth: 0, maxArrayLength: 3, maxStringLength: 60, breakLength: Infinity }));
}

/** The message of whatever was thrown, even a value that cannot be turned into text. */
export function messageOf(thrown: unknown): string {
  try {
    return String((thrown as { message?: unknown } | null)?.message ?? thrown);
  } catch {
    return 'a value that cannot be shown was thrown';
  }
}
