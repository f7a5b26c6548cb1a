import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';

export const PROJECT = fileURLToPath(new URL('../..', import.meta.url));

/**
 * Starts a program that is killed when the test ends. `line()` gives its next line of output, and
 * `exited` its `{ code, signal, lines, stderr }`.
 */
export function start(command, args, options = {}) {
  const child = spawn(command, args, { cwd: PROJECT, ...options });
  onTestFinished(() => void child.kill('SIGKILL'));

  const lines = [];
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (text) => (stderr += text));
  const output = createInterface({ input: child.stdout }).on('line', (line) => lines.push(line));
  const unread = output[Symbol.asyncIterator]();
  const exited = new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => resolve({ code, signal, lines, stderr }));
  });
  const line = async () => {
    const { value, done } = await unread.next();
    if (done) throw new Error(`${command} ended without another line: ${(await exited).stderr}`);
    return value;
  };
  return { child, lines, line, exited };
}

/** Runs `source` as an ES module in a new Node process, with the package as `harness` and `input` as given. */
export function startNode(source, input = null, options = {}) {
  const prelude = `import * as harness from 'prism-harness-native'; const input = JSON.parse(process.argv[1]);`;
  return start(
    process.execPath,
    ['--input-type=module', '-e', `${prelude}\n${source}`, JSON.stringify(input)],
    options,
  );
}

/** Gives the program's `exited`. */
export function kill({ child, exited }) {
  child.kill('SIGKILL');
  return exited;
}

/**
 * For programs that print a line and then wait for their input to end: lets them all go at one moment, and
 * expects each to succeed. Gives what they print after that.
 */
export async function runTogether(programs) {
  await Promise.all(programs.map(({ line }) => line()));
  for (const { child } of programs) child.stdin.end();
  for (const { exited } of programs) expect(await exited).toMatchObject({ code: 0, stderr: '' });
  return programs.flatMap(({ lines }) => lines.slice(1));
}

/**
 * For a program that answers each line of JSON with another. `ask` gives a command's result, or rejects with its
 * `code` and `message`.
 */
export function commanded(program) {
  const ask = async (command, ...values) => {
    program.child.stdin.write(`${JSON.stringify([command, values])}\n`);
    const reply = JSON.parse(await program.line());
    if ('value' in reply) return reply.value;
    throw Object.assign(new Error(reply.message), reply);
  };
  return { child: program.child, ask, kill: () => kill(program) };
}
