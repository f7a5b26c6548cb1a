// Which provider and model a subagent runs on.
import { codeOf } from '../describe.js';
import type { Session } from '../session/session.js';
import type { ModeRegistry } from './modes.js';
import type { Subagent } from './run-context.js';
import type { AgentSetup } from './runtime-options.js';
import { agentOf } from './tools/registration.js';

/** A provider and a model. Null leaves that one to the next source. */
export interface ModelChoice {
  provider: string | null;
  model: string | null;
}

/** The choices that a subagent's parent brings. The child's own mode and the runtime's `config` are the others. */
export interface ModelBinding {
  /** The parent session's. */
  session: ModelChoice;
  /** The subagent's declaration's. */
  declared: ModelChoice;
  parentMode: ModelChoice;
}

const NO_CHOICE: ModelChoice = { provider: null, model: null };

/** `setup` is that of the agent that the child runs as. The provider and the model are chosen separately. @internal */
export async function modelForChild(
  subagent: Subagent,
  parent: Session,
  { modes, config, protocol }: AgentSetup,
): Promise<{ provider: string; model: string }> {
  const isSameAgent = (subagent.agent ?? agentOf(parent)) === agentOf(parent);
  const { session, declared, parentMode }: ModelBinding = {
    session: { provider: await parent.provider(), model: await parent.model() },
    declared: subagent,
    parentMode: isSameAgent ? modeIfUsable(modes, await parent.mode()) : NO_CHOICE,
  };

  const choices: Partial<ModelChoice>[] = subagent.inheritSessionModel ? [session] : [];
  choices.push(declared, modeIfUsable(modes, subagent.mode));
  if (isSameAgent) {
    // Up to 0.11 a child always took its parent session's model, and a program written then may name no other.
    if (protocol === 'classic') choices.push(session, parentMode, config);
    else choices.push(parentMode, config, session);
  } else {
    // Another agent's conversation goes to no provider that only the parent has chosen.
    choices.push(config);
  }

  const first = (field: keyof ModelChoice): string => choices.find((choice) => choice[field])?.[field] ?? 'unknown';
  return { provider: first('provider'), model: first('model') };
}

/** The parent need not be in any mode of this registry, and the child's own turn reports what is wrong with its mode. */
function modeIfUsable(modes: ModeRegistry, name: string | null): ModelChoice {
  try {
    return modes.resolve(name);
  } catch (error) {
    if (codeOf(error) === 'mode_not_configured' || codeOf(error) === 'mode_malformed') return NO_CHOICE;
    throw error;
  }
}
