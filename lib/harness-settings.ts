// The settings of a harness that a named agent may override.
import { checkAgentId } from './agent-id.js';
import { shown } from './describe.js';
import * as check from './internal/arguments.js';
import * as wiring from './internal/wiring.js';
import { portableText } from './session/participant.js';

export interface AgentHarnessConfig {
  /** How long a session's ephemeral state outlives its last write. Null, the default, is for good. */
  ttlSeconds?: number | null;
  /** The scope of `session()`. Default `default`. */
  defaultScope?: string;
  /** The list of `tasks()`. Default `default`. */
  defaultTaskList?: string;
}

/** @internal */
export type AgentSettings = Required<AgentHarnessConfig>;

const DEFAULTS: AgentSettings = { ttlSeconds: null, defaultScope: 'default', defaultTaskList: 'default' };

/** Checks and copies them all, and gives the function that looks one agent's up. @internal */
export function agentSettings(
  root: AgentHarnessConfig,
  agents: Record<string, AgentHarnessConfig>,
): (agent: string | null) => AgentSettings {
  const inherited = overlay('', DEFAULTS, root);
  const byAgent = new Map<string | null, AgentSettings>();
  wiring.settings('agents', agents);
  for (const [agent, config] of Object.entries(agents)) {
    const name = `agents.${checkAgentId(agent)}`;
    check.knownOptions(name, config, Object.keys(DEFAULTS));
    const ttlSeconds = config.ttlSeconds ?? 0;
    if (!Number.isSafeInteger(ttlSeconds) || ttlSeconds < 0) {
      throw new TypeError(`${name}.ttlSeconds must be a whole number, 0 or more, or null, not ${shown(ttlSeconds)}.`);
    }
    byAgent.set(agent, overlay(`${name}.`, inherited, config));
  }
  return (agent) => byAgent.get(agent) ?? inherited;
}

function overlay(path: string, base: AgentSettings, config: AgentHarnessConfig): AgentSettings {
  const { ttlSeconds = base.ttlSeconds } = config;
  const defaultScope = portableText(`${path}defaultScope`, config.defaultScope ?? base.defaultScope);
  const defaultTaskList = portableText(`${path}defaultTaskList`, config.defaultTaskList ?? base.defaultTaskList);
  if (defaultTaskList === '') throw new TypeError(`${path}defaultTaskList must not be empty.`);
  return { ttlSeconds, defaultScope, defaultTaskList };
}
