// A running parent passes its cancel on to its subagent. One whose process has died cannot, so `recover` looks for it.
import type { SessionReader, Slots } from '../admin/session-reader.js';
import { summariseSessions } from '../admin/sessions.js';
import { isWithinScope, rootScope } from '../internal/keys.js';
import type { TurnTerms } from '../internal/protocol.js';
import type { Session } from '../session/session.js';
import { isAnyCancelled } from '../thread/cancels.js';
import { askOfTail, askRules } from '../thread/questions.js';
import { readNotes } from './turn-notes.js';

/** Whether the session's unfinished turn is a subagent's, started by a run that has been cancelled. @internal */
export async function hasCancelledParent(slots: Slots, session: Session): Promise<boolean> {
  if (rootScope(session.scope) === session.scope) return false;
  const { payload: notes } = await readNotes(session);
  const { terms } = await askOfTail(session.thread(), (window) => askRules({ opening: { window, notes } }));
  if (!terms?.parent_run_id) return false;

  // The parent may run as any agent, so its key cannot be worked out from the subagent's.
  const participant = { type: session.participant.type, id: String(session.participant.id) };
  for await (const batch of summariseSessions(slots, { participant })) {
    for (const { address, problem, reader } of batch) {
      if (problem !== undefined || !isWithinScope(session.scope, address!.scope)) continue;
      if (await hasCancelledRunOf(terms, reader)) return true;
    }
  }
  return false;
}

/**
 * `child` names its parent and its root by ids that the application gave, which may be those of no run. So an
 * ancestor's unfinished turn also counts if its notes name the same root.
 */
async function hasCancelledRunOf(child: TurnTerms, ancestor: SessionReader): Promise<boolean> {
  const runIds = [child.parent_run_id!, child.root_run_id];
  if ((await ancestor.payload('turn'))?.root_run_id === child.root_run_id) {
    runIds.push(...(await ancestor.readStanding()).runIds);
  }
  return isAnyCancelled(runIds, ancestor.readCancels);
}
