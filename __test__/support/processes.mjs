import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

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
