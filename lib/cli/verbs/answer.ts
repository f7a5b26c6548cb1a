// The verbs `approve` and `deny`.
import { recordApproval } from '../../agent/approvals.js';
import { EPHEMERAL_HELP, EPHEMERAL_OPTIONS, openSlots } from '../open.js';
import { printJson, printLines } from '../output/print.js';
import { openSession } from '../session-operand.js';
import { UsageError, type Verb } from '../verb.js';

function answer(approved: boolean): Verb {
  return {
    operands: 'STORE KEY APPROVAL',
    summary: approved ? 'let a waiting call run when its turn is resumed' : 'refuse a waiting call',
    help: `  --by NAME             who is answering, which is stored with the answer (default: your login name)
  --reason TEXT         why; the model is told the reason for a denial
${EPHEMERAL_HELP}`,
    options: { by: { type: 'string' }, reason: { type: 'string' }, ...EPHEMERAL_OPTIONS },

    async run([location, given = '', id = ''], flags, named) {
      const { SUDO_USER, USER, USERNAME } = process.env;
      const by = flags.text('by') ?? SUDO_USER ?? USER ?? USERNAME;
      if (!by) throw new UsageError('say who is answering with --by');
      const reason = flags.text('reason') ?? null;
      const slots = openSlots(location, flags);
      const session = await openSession(slots, given, named);
      await slots.durable.writing(() => recordApproval(session, id, approved, reason, { by }));

      const waiting = (await session.pendingApprovals()).length;
      const next =
        waiting > 0 ? `Calls still waiting: ${waiting}.` : 'The turn goes on when the application resumes it.';
      if (flags.has('json')) await printJson({ key: session.key(), id, approved, waiting });
      else await printLines([`${approved ? 'Approved' : 'Denied'} ${id}. ${next}`]);
      return true;
    },
  };
}

export const approve = answer(true);
export const deny = answer(false);
