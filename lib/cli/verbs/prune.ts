import { pruneSessions, type PruneReport } from '../../admin/prune.js';
import { isConfirmed } from '../confirm.js';
import { idleSecondsIn } from '../filters.js';
import { EPHEMERAL_HELP, EPHEMERAL_OPTIONS, openSlots, writingTo } from '../open.js';
import { counted, printJson, printLines, warn } from '../output/print.js';
import { withProgress } from '../output/progress.js';
import { UsageError, type Verb } from '../verb.js';

function total({ sessions, expired }: PruneReport): string {
  return `${counted(sessions.length, 'session')} and ${counted(expired, 'expired value')}`;
}

export const prune: Verb = {
  operands: 'STORE',
  summary: 'remove old sessions that have no unfinished work, and expired values, after asking',
  help: `  --idle AGE            required: only sessions unused for this long, such as 12h or 30d
  --dry-run             show what would go, and remove nothing
  --yes                 do not ask
${EPHEMERAL_HELP}`,
  options: {
    idle: { type: 'string' },
    'dry-run': { type: 'boolean' },
    yes: { type: 'boolean', short: 'y' },
    ...EPHEMERAL_OPTIONS,
  },

  async run([location], flags) {
    const idleSeconds = idleSecondsIn(flags);
    if (idleSeconds === undefined) throw new UsageError('prune needs --idle, such as --idle 30d');
    const slots = openSlots(location, flags);
    const dryRun = flags.has('dry-run');
    const preview = (): Promise<PruneReport> =>
      withProgress(
        () => 'Reading',
        () => pruneSessions(slots, { idleSeconds, dryRun: true }),
      );
    const remove = (): Promise<PruneReport> =>
      withProgress(
        () => 'Pruning',
        () => writingTo(slots, () => pruneSessions(slots, { idleSeconds })),
      );
    const askThenRemove = async (): Promise<PruneReport> => {
      const found = await preview();
      if (found.sessions.length + found.expired === 0) return found;
      if (!(await isConfirmed(`Remove ${total(found)} for good?`))) throw new Error('nothing was pruned');
      return remove();
    };

    const report = await (dryRun ? preview() : flags.has('yes') ? remove() : askThenRemove());
    if (flags.has('json')) await printJson(report);
    else await printLines([...report.sessions, `${dryRun ? 'Would remove' : 'Removed'} ${total(report)}.`]);
    report.problems.forEach(warn);
    return report.problems.length === 0;
  },
};
