// Everything that the command prints goes through here, so that stored text never controls the terminal.
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** The escapes are JSON's, so this is also safe on JSON text that has no line breaks or tabs. */
export function harmless(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Waits for the reader, so a slow one does not fill our memory. */
export function printLines(lines: readonly string[]): Promise<void> {
  const text = lines.map((line) => `${harmless(line)}\n`).join('');
  return new Promise((resolve) => process.stdout.write(text, () => resolve()));
}

export function printJson(value: unknown): Promise<void> {
  return printLines([JSON.stringify(value)]);
}

export function warn(line: string): void {
  process.stderr.write(`${harmless(line)}\n`);
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** A reader that leaves early, as `head` does, neither stops the work nor changes its exit code. */
export function tolerateClosedPipes(): void {
  process.stderr.on('error', () => {});
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'EPIPE') return;
    warn(`prism-harness: ${error.message}`);
    process.exit(1);
  });
}
