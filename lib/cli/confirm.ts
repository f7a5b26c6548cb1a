import { createInterface } from 'node:readline';
import { printable } from '../describe.js';

/** The end of the input is a no, so a script that forgets `--yes` removes nothing. */
export async function isConfirmed(question: string): Promise<boolean> {
  process.stderr.write(`${printable(question)} [y/N] `);
  const answers = createInterface({ input: process.stdin });
  const { value: answer = '' } = await answers[Symbol.asyncIterator]().next();
  answers.close();
  if (!process.stdin.isTTY) process.stderr.write('\n');
  return /^y(es)?$/i.test(answer.trim());
}
