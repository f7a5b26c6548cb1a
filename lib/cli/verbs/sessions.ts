import { summariseSessions } from '../../admin/sessions.js';
import type { Address } from '../../internal/protocol.js';
import { STATUSES as READABLE_STATUSES } from '../../session/status.js';
import { TASK_STATES } from '../../tasks/record.js';
import { EPHEMERAL_HELP, EPHEMERAL_OPTIONS, openEphemeral, openStore } from '../open.js';
import { printJson, warn } from '../output/print.js';
import { showingProgress } from '../output/progress.js';
import { printTable, timeCell } from '../output/table.js';
import type { Verb } from '../verb.js';

const STATUSES = [...READABLE_STATUSES, 'damaged'];

function whose({ type, id, scope, agent }: Address): string {
  return `${agent ?? '-'} / ${type === null ? 'shared' : `${type} ${id}`} / ${scope}`;
}

export const sessions: Verb = {
  operands: 'STORE',
  summary: 'list the sessions, with the state of their runs and tasks',
  help: `  --status STATUS       only these: ${STATUSES.join(', ')}\n${EPHEMERAL_HELP}`,
  options: { status: { type: 'string' }, ...EPHEMERAL_OPTIONS },

  async run([location], flags) {
    const wanted = flags.oneOf('status', STATUSES);
    const durable = openStore(location, flags);
    const ephemeral = openEphemeral(durable, flags);
    const { sessions: all, problems } = await showingProgress((onProgress) =>
      summariseSessions(durable, ephemeral, onProgress),
    );
    const shown = all
      .filter(({ status }) => wanted === undefined || status === wanted)
      .map((summary) => ({ ...summary, lastActivity: timeCell(summary.lastActivity) }));

    // A named agent's keys are hashes, which tell a person nothing.
    const showsAddresses = shown.some(({ address }) => address?.agent !== undefined || address?.type === null);

    if (flags.has('json')) await printJson(shown);
    else if (shown.length === 0) warn(wanted ? `No session is ${wanted}.` : 'There are no sessions.');
    else
      await printTable(
        [
          'KEY',
          'STATUS',
          'MESSAGES',
          'TODO',
          'CLAIMED',
          'DONE',
          'FAILED',
          'LAST ACTIVITY',
          ...(showsAddresses ? ['AGENT / PARTICIPANT / SCOPE'] : []),
        ],
        shown.map(({ key, address, status, messages, tasks, lastActivity }) => [
          key,
          status,
          messages,
          ...TASK_STATES.map((state) => tasks?.[state] ?? null),
          lastActivity,
          ...(showsAddresses ? [address && whose(address)] : []),
        ]),
      );

    problems.forEach(warn);
    return problems.length === 0;
  },
};
