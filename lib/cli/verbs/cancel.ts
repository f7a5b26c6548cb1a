import type { CancelOutcome } from '../../session/cancel.js';
import { EPHEMERAL_HELP, EPHEMERAL_OPTIONS, openSlots, writingTo } from '../open.js';
import { printJson, printLines } from '../output/print.js';
import { openSession } from '../session-operand.js';
import type { Verb } from '../verb.js';

const SENTENCES: Record<CancelOutcome, string> = {
  ok: 'Cancelled the turn.',
  'not-running': 'Nothing was cancelled: no such turn is unfinished.',
  'no-turn': 'Nothing was cancelled: the session has had no turn.',
};

export const cancel: Verb = {
  operands: 'STORE KEY',
  summary: "end a session's unfinished turn, wherever it is running",
  help: `  --run ID              only if this run is part of the turn\n${EPHEMERAL_HELP}`,
  options: { run: { type: 'string' }, ...EPHEMERAL_OPTIONS },

  async run([location, given = ''], flags, named) {
    const slots = openSlots(location, flags);
    const session = await openSession(slots, given, named);
    const outcome = await writingTo(slots, () => session.cancel(flags.text('run')));
    await (flags.has('json') ? printJson({ key: session.key(), outcome }) : printLines([SENTENCES[outcome]]));
    return outcome === 'ok';
  },
};
