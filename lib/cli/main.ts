#!/usr/bin/env node
// The `prism-harness` command. It exits with 0 if all is well, 1 for problems or refusals, and 2 for wrong usage.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { codeOf, messageOf } from '../describe.js';
import { FileSessionStore } from '../stores/file-session-store.js';
import { approve, deny } from './verbs/answer.js';
import { approvals } from './verbs/approvals.js';
import { cancel } from './verbs/cancel.js';
import { check } from './verbs/check.js';
import { copy } from './verbs/copy.js';
import { erase } from './verbs/erase.js';
import { DEFAULT_LOCKS } from './default-locks.js';
import { locationsInEnvironment, STORE_VARIABLE } from './location.js';
import { closeStores, settingOptions } from './open.js';
import { KEY_HELP, operandsOf, takesKey } from './operands.js';
import { printLines, tolerateClosedPipes, warn } from './output/print.js';
import { cancelJob, jobs, retryJob } from './verbs/jobs.js';
import { prune } from './verbs/prune.js';
import { requeue } from './verbs/requeue.js';
import { sessions } from './verbs/sessions.js';
import { tasks } from './verbs/tasks.js';
import { thread } from './verbs/thread.js';
import { Flags, UsageError, type Options, type Verb } from './verb.js';

const VERBS = new Map(
  Object.entries({
    sessions,
    thread,
    tasks,
    approvals,
    approve,
    deny,
    cancel,
    requeue,
    jobs,
    'retry-job': retryJob,
    'cancel-job': cancelJob,
    prune,
    erase,
    check,
    copy,
  }),
);

const COMMON_OPTIONS: Options = {
  json: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
  ...settingOptions(),
};

const COMMON_HELP = `  --json                print JSON, for scripts
  --table NAME          a database's state table
  --prefix PREFIX       a database's table prefix, or the whole key prefix on Redis
  --timezone ZONE       the zone of a database's stored times
  --schema NAME         the schema of the tables on PostgreSQL
  --locks FORM          a directory's locks, as its workers have them: file or directory (default: ${DEFAULT_LOCKS})

A store is a directory, sqlite:PATH, postgres://…, mysql://… or redis://…, or env:NAME for the one in that variable.
If the first store is left out, it is the one in ${STORE_VARIABLE}.
Exit codes: 0 all is well, 1 problems found or work refused, 2 wrong usage.`;

/** Each document is wanted for a moment only. */
const CACHE_BYTES = 4 << 20;

function version(): string {
  return (JSON.parse(readFileSync(join(__dirname, '../package.json'), 'utf8')) as { version: string }).version;
}

function overview(): string {
  const lines = [...VERBS].map(([name, { operands, summary }]) => `  ${`${name} ${operands}`.padEnd(28)}${summary}`);
  return `Usage: prism-harness VERB STORE …\n       prism-harness --version\n\n${lines.join('\n')}\n\nA KEY can also be given as TYPE ID SCOPE. Each verb has its own --help. All take:\n${COMMON_HELP}`;
}

function helpFor(name: string, verb: Verb): string {
  const { operands, summary } = verb;
  const help = takesKey(verb) ? `${KEY_HELP}\n${verb.help}` : verb.help;
  return `Usage: prism-harness ${name} ${operands}\n  ${summary}\n\n${help && `${help}\n`}${COMMON_HELP}`;
}

async function dispatch([name, ...args]: string[]): Promise<boolean> {
  const print = (text: string): Promise<boolean> => printLines(text.split('\n')).then(() => true);
  if (name === '--help' || name === '-h' || name === 'help') return print(overview());
  if (name === '--version') return print(version());
  const verb = VERBS.get(name ?? '');
  if (name === undefined || verb === undefined)
    throw new UsageError(`the verb is one of ${[...VERBS.keys()].join(', ')}`);

  const { values, positionals } = parseArgs({
    args,
    options: { ...COMMON_OPTIONS, ...verb.options, ...(takesKey(verb) && { agent: { type: 'string' } }) },
    allowPositionals: true,
  });
  if ('help' in values) return print(helpFor(name, verb));
  const flags = new Flags(values);
  const { operands, named } = operandsOf(name, verb, positionals, flags);
  return verb.run(operands, flags, named);
}

/** A URL given in the wrong place would come back in the complaint about it. */
function withoutPasswords(message: string, args: string[]): string {
  const secrets = [...args, ...locationsInEnvironment(args)].flatMap((text) => [
    /\/[^/:]*:(.+)@/s.exec(text)?.[1],
    /\bpass(?:word)?=([^&]+)/i.exec(text)?.[1],
  ]);
  const hide = (text: string, secret: string | undefined): string =>
    secret ? text.replaceAll(`:${secret}@`, ':***@').replaceAll(`=${secret}`, '=***') : text;
  return secrets.reduce(hide, message);
}

async function main(args: string[]): Promise<number> {
  tolerateClosedPipes();
  FileSessionStore.setCacheLimit(CACHE_BYTES);
  try {
    return (await dispatch(args)) ? 0 : 1;
  } catch (error) {
    warn(`prism-harness: ${withoutPasswords(messageOf(error), args)}`);
    const isMisuse = error instanceof UsageError || /^(ERR_PARSE_ARGS|invalid_argument)/.test(codeOf(error) ?? '');
    if (isMisuse) warn('See prism-harness --help.');
    return isMisuse ? 2 : 1;
  } finally {
    await closeStores();
  }
}

void main(process.argv.slice(2)).then((code) => (process.exitCode = code));
