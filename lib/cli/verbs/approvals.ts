import { isWithin, waitingSessions } from '../../admin/session-pages.js';
import type { Summary } from '../../admin/sessions.js';
import type { Participant } from '../../internal/protocol.js';
import type { PendingApproval } from '../../thread/approvals.js';
import { PARTICIPANT_HELP, PARTICIPANT_OPTIONS, participantFilter } from '../filters.js';
import { openSlots } from '../open.js';
import { counted, printJson, warn } from '../output/print.js';
import { withProgress } from '../output/progress.js';
import { printTable, timeCell } from '../output/table.js';
import { WHOSE_HEADINGS, whoseCells } from '../output/whose.js';
import { openSession } from '../session-operand.js';
import { UsageError, type Verb } from '../verb.js';

type Line = PendingApproval & Pick<Summary, 'key' | 'address'> & { lastActivity: string | null };

export const approvals: Verb = {
  operands: 'STORE [KEY]',
  summary: "list the calls that wait for a person: all, or a session's and its subagents'",
  help: PARTICIPANT_HELP,
  options: PARTICIPANT_OPTIONS,

  async run([location, given], flags, named) {
    const query = participantFilter(flags);
    if (given !== undefined && query.participant) throw new UsageError('give a session or --id, not both');
    const slots = openSlots(location, flags);
    const session = given === undefined ? undefined : await openSession(slots, given, named);
    const parent = session && { key: session.key(), address: session.owner };
    if (parent?.address) query.participant = { type: parent.address.type, id: parent.address.id } as Participant;

    const [lines, problems]: [Line[], string[]] = [[], []];
    const readAll = async (): Promise<void> => {
      for await (const { summary, waiting } of waitingSessions(slots, query)) {
        if (parent && !isWithin(parent, summary)) continue;
        const { key, address, problem } = summary;
        if (problem !== undefined) problems.push(problem);
        const lastActivity = timeCell(summary.lastActivity);
        lines.push(...waiting.map((one) => ({ ...one, toolCallId: one.toolCallId, key, address, lastActivity })));
      }
    };
    await withProgress(() => `Found ${counted(lines.length, 'call')}`, readAll);

    if (flags.has('json')) await printJson(lines);
    else if (lines.length === 0) warn('No call waits for approval.');
    else
      await printTable(
        [...WHOSE_HEADINGS, 'LAST ACTIVITY', 'KEY', 'APPROVAL', 'TOOL', 'ARGUMENTS'],
        // Whoever approves a call must see all that it would do, so its arguments are never shortened.
        lines.map((line) => [
          ...whoseCells(line),
          line.lastActivity,
          line.key,
          line.id,
          line.tool,
          JSON.stringify(line.arguments),
        ]),
      );
    problems.forEach(warn);
    return problems.length === 0;
  },
};
