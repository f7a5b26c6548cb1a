// A named agent may share its task list with others, so a call policy must say which tasks it may complete.
import { printable } from '../../describe.js';
import { HarnessError } from '../../errors.js';
import type { ToolAuthorizer } from './authorizer.js';

export const COMPLETION_TOOL = 'complete_task';

/** `authorizer` is the named agent's own. */
export function checkMayComplete(tool: string, authorizer: ToolAuthorizer | undefined): void {
  if (authorizer?.enabled && authorizer.hasCallPolicy()) return;
  const message = `A named agent's [${tool}] needs an enabled authorizer with a call policy.`;
  throw new HarnessError('unsafe_authorization_configuration', printable(message));
}
