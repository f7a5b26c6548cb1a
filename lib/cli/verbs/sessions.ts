import { LISTED_STATUSES } from '../../admin/session-pages.js';
import { asDamaged, selectionFor, summariseSessions, type Summary } from '../../admin/sessions.js';
import { TASK_STATES, type TaskState } from '../../tasks/record.js';
import { idleSecondsIn, PARTICIPANT_HELP, PARTICIPANT_OPTIONS, participantFilter } from '../filters.js';
import { EPHEMERAL_HELP, EPHEMERAL_OPTIONS, openSlots } from '../open.js';
import { counted, printJson, warn } from '../output/print.js';
import { withProgress } from '../output/progress.js';
import { printTable, timeCell } from '../output/table.js';
import { WHOSE_HEADINGS, whoseCells } from '../output/whose.js';
import type { Verb } from '../verb.js';

interface Line extends Pick<Summary, 'key' | 'address' | 'status' | 'failure' | 'problem'> {
  messages: number | null;
  tasks: Record<TaskState, number> | null;
  lastActivity: string | null;
}

/** A failure may quote a whole HTTP response. `--json` has all of it. */
const LONGEST_FAILURE = 200;

async function lineFor(summary: Summary): Promise<Line> {
  const { key, address, status, failure, problem, reader } = summary;
  const lastActivity = timeCell(summary.lastActivity);
  if (status === 'damaged') return { key, address, status, messages: null, tasks: null, lastActivity, problem };
  try {
    const [messages, tasks] = await Promise.all([reader.messageCount(), reader.taskCounts()]);
    return { key, address, status, messages, tasks, lastActivity, failure };
  } catch (error) {
    return lineFor(asDamaged(summary, error));
  }
}

function print(lines: Line[]): Promise<void> {
  const showsFailures = lines.some(({ failure }) => failure !== undefined);
  const figures = ['MESSAGES', ...TASK_STATES.map((state) => state.toUpperCase()), 'LAST ACTIVITY'];
  return printTable(
    [...WHOSE_HEADINGS, 'STATUS', ...figures, 'KEY', ...(showsFailures ? ['FAILURE'] : [])],
    lines.map((line) => [
      ...whoseCells(line),
      line.status,
      line.messages,
      ...TASK_STATES.map((state) => line.tasks?.[state] ?? null),
      line.lastActivity,
      line.key,
      ...(showsFailures ? [line.failure?.slice(0, LONGEST_FAILURE) ?? null] : []),
    ]),
  );
}

export const sessions: Verb = {
  operands: 'STORE',
  summary: 'list the sessions, with the state of their runs and tasks',
  help: `  --status STATUS       only these: ${LISTED_STATUSES.join(', ')}
  --idle AGE            only those unused for this long, such as 15m, 12h or 30d
  --limit N             only the first N
${PARTICIPANT_HELP}
${EPHEMERAL_HELP}`,
  options: {
    status: { type: 'string' },
    idle: { type: 'string' },
    limit: { type: 'string' },
    ...PARTICIPANT_OPTIONS,
    ...EPHEMERAL_OPTIONS,
  },

  async run([location], flags) {
    const wanted = flags.oneOf('status', LISTED_STATUSES);
    const limit = flags.wholeNumber('limit') ?? Infinity;
    const [lines, problems]: [Line[], string[]] = [[], []];
    const filters = { ...participantFilter(flags), idleSeconds: idleSecondsIn(flags) };
    const batches = summariseSessions(openSlots(location, flags), {
      ...filters,
      // A damaged task list shows only once the session's tasks are counted.
      statuses: wanted === undefined || wanted === 'damaged' ? undefined : [wanted, 'damaged'],
      selection: selectionFor(wanted && [wanted]),
      withShared: true,
      parts: ['tasks'],
      onProblem: (problem) => problems.push(problem),
    });
    const readAll = async (): Promise<void> => {
      for await (const batch of batches) {
        for (const line of await Promise.all(batch.map(lineFor))) {
          if (line.problem !== undefined) problems.push(line.problem);
          if (lines.length < limit && (wanted === undefined || line.status === wanted)) lines.push(line);
        }
        if (lines.length >= limit) return;
      }
    };
    await withProgress(() => `Found ${counted(lines.length, 'session')}`, readAll);
    lines.sort((a, b) => (a.key < b.key ? -1 : 1));

    const isFiltered = filters.participant !== undefined || filters.idleSeconds !== undefined;
    if (flags.has('json')) await printJson(lines);
    else if (lines.length > 0) await print(lines);
    else if (isFiltered) warn('No session matches.');
    else warn(wanted ? `No session is ${wanted}.` : 'There are no sessions.');

    problems.forEach(warn);
    return problems.length === 0;
  },
};
