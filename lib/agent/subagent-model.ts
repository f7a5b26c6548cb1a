// Which provider and model a subagent runs on.
import { codeOf } from '../describe.js';
import type { Session } from '../session/session.js';
import type { ModeRegistry } from './modes.js';
import type { Subagent } from './run-context.js';
import type { AgentSetup } from './runtime-options.js';
import { agentOf } from './tools/registration.js';

interface Choice {
  provider?: string | null;
  model?: string | null;
}

/** `setup` is that of the agent that the child runs as. The provider and the model are chosen separately. */
export async function modelForChild(
  subagent: Subagent,
  parent: Session,
  { modes, config, protocol }: AgentSetup,
): Promise<{ provider: string; model: string }> {
  const parentSession = { provider: await parent.provider(), model: await parent.model() };
  const isSameAgent = (subagent.agent ?? agentOf(parent)) === agentOf(parent);

  const choices: Choice[] = subagent.inheritSessionModel ? [parentSession] : [];
  choices.push(subagent, modeIfUsable(modes, subagent.mode));
  if (isSameAgent) {
    const parentMode = modeIfUsable(modes, await parent.mode());
    // Up to 0.11 a child always took its parent session's model, and a program written then may name no other.
    if (protocol === 'classic') choices.push(parentSession, parentMode, config);
    else choices.push(parentMode, config, parentSession);
  } else {
    // Another agent's conversation goes to no provider that only the parent has chosen.
    choices.push(config);
  }

  const first = (field: keyof Choice): string => choices.find((choice) => choice[field])?.[field] ?? 'unknown';
  return { provider: first('provider'), model: first('model') };
}

/** The parent need not be in any mode of this registry, and the child's own turn reports what is wrong with its mode. */
function modeIfUsable(modes: ModeRegistry, name: string | null): Choice {
  try {
    return modes.resolve(name);
  } catch (error) {
    if (codeOf(error) === 'mode_not_configured' || codeOf(error) === 'mode_malformed') return {};
    throw error;
  }
}
