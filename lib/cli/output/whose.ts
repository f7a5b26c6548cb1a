// The columns that say whose a session is.
import { scopeOf } from '../../admin/session-pages.js';
import type { Summary } from '../../admin/sessions.js';
import type { Cell } from './table.js';

export const WHOSE_HEADINGS = ['PARTICIPANT', 'SCOPE', 'AGENT'];

export function whoseCells(session: Pick<Summary, 'key' | 'address'>): Cell[] {
  const { address } = session;
  const participant = address && (address.type === null ? 'shared' : `${address.type} ${address.id}`);
  return [participant, scopeOf(session), address?.agent ?? null];
}
