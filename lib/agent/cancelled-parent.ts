// A running parent passes its cancel on to its subagent. One whose process has died cannot, so `recover` looks for it.
import type { Slots } from '../admin/session-reader.js';
import { summariseSessions } from '../admin/sessions.js';
import { isWithinScope, rootScope } from '../internal/keys.js';
import type { Session } from '../session/session.js';
import { isAnyCancelled } from '../thread/cancels.js';
import { askOfTail, decide } from '../thread/decisions.js';
import { readNotes } from './turn-notes.js';

/** Whether the session's unfinished turn is a subagent's, started by a run that has been cancelled. @internal */
export async function hasCancelledParent(slots: Slots, session: Session): Promise<boolean> {
  if (rootScope(session.scope) === session.scope) return false;
  const { payload: notes } = await readNotes(session);
  const { terms } = await askOfTail(session.thread(), (window) => decide({ opening: { window, notes } }));
  if (!terms?.parent_run_id) return false;

  // The parent may run as any agent, so its key cannot be worked out from the subagent's.
  const participant = { type: session.participant.type, id: String(session.participant.id) };
  for await (const batch of summariseSessions(slots, { participant })) {
    for (const { address, problem, reader } of batch) {
      if (problem !== undefined || !isWithinScope(session.scope, address!.scope)) continue;
      if (await isAnyCancelled([terms.parent_run_id, terms.root_run_id], reader.readCancels)) return true;
    }
  }
  return false;
}
