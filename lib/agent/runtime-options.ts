// What an `AgentRuntime` is built from, and what of it applies to one session.
import { checkAgentId } from '../agent-id.js';
import { shown } from '../describe.js';
import * as check from '../internal/arguments.js';
import type { Protocol } from '../internal/protocol.js';
import * as wiring from '../internal/wiring.js';
import type { HarnessEvents } from './events.js';
import type { LlmClient } from './llm.js';
import type { ModeRegistry } from './modes.js';
import type { ToolAuthorizer } from './tools/authorizer.js';
import type { ToolPolicy } from './tools/policy.js';
import type { ToolRegistry } from './tools/registry.js';

/** In an agent's own settings, null sets aside the runtime's. */
export interface RuntimeConfig {
  /** For a session and a mode that name none. */
  provider?: string | null;
  model?: string | null;
  /** Model calls in one turn, whatever its mode and its budget allow. */
  max_steps_ceiling?: number | null;
  max_output_tokens_per_call?: number | null;
  /** In place of `lockTtlSeconds`. */
  lock_ttl?: number;
  /** In place of `lockWaitSeconds`. */
  lock_wait?: number;
}

export interface AgentRuntimeOptions<Reason extends string = string> {
  client: LlmClient<Reason>;
  modes: ModeRegistry;
  tools: ToolRegistry;
  authorizer?: ToolAuthorizer;
  events?: HarnessEvents;
  /** Whose rows and approval ids to write: 0.0.0's, or 0.11's and PHP's. The default is that of the entry point. */
  protocol?: 'classic' | 'current';
  /** How long `send` waits for the session's current turn before `session_locked`. Default 30. */
  lockWaitSeconds?: number;
  /** The ttl of the turn's lock. On a store that does not renew its locks, it must outlast the turn. Default 300. */
  lockTtlSeconds?: number;
  config?: RuntimeConfig;
  /** Each named agent's own settings, over `config`. */
  agents?: Record<string, RuntimeConfig>;
  /** Emits each step as a `run.stepped` event. Steps hold the model's text and the tools' arguments. Default false. */
  stepEvents?: boolean;
  /** Which gated tools run without asking a person. */
  toolPolicy?: ToolPolicy;
  /** Lets `toolNames` replace the mode's list, in sessions that have no named agent. Default false. */
  allowLegacyToolListWidening?: boolean;
  /** Has no effect, since `toolNames` only narrows by default. False is refused. */
  narrowRequestedTools?: boolean;
}

/** The options as they apply to the sessions of one agent. @internal */
export interface AgentSetup {
  client: LlmClient;
  modes: ModeRegistry;
  tools: ToolRegistry;
  authorizer: ToolAuthorizer | undefined;
  events: HarnessEvents | undefined;
  protocol: Protocol;
  config: RuntimeConfig;
  stepEvents: boolean;
  /** What becomes of a name in `toolNames` that the mode does not have. */
  outsideTools: 'drop' | 'refuse' | 'offer';
  lockTtlSeconds: number;
  lockWaitSeconds: number;
}

/** A copy of the options, so that a later change to them has no effect. @internal */
export function checkOptions(options: AgentRuntimeOptions): AgentRuntimeOptions {
  wiring.settings('options', options);
  wiring.callback('client', options.client);
  wiring.part('modes', options.modes);
  wiring.part('tools', options.tools);
  wiring.optionalPart('authorizer', options.authorizer);
  wiring.optionalPart('events', options.events);
  check.number('lockWaitSeconds', options.lockWaitSeconds ?? 0);
  check.number('lockTtlSeconds', options.lockTtlSeconds ?? 0);
  if (!['classic', 'current'].includes(options.protocol ?? 'classic')) {
    throw check.mustBe('protocol', "'classic' or 'current'", options.protocol);
  }

  for (const name of ['stepEvents', 'allowLegacyToolListWidening', 'narrowRequestedTools'] as const) {
    const value = options[name];
    if (value !== undefined && typeof value !== 'boolean') throw wrongType(name, 'a boolean', value);
  }
  if (options.narrowRequestedTools === false) {
    throw new TypeError('narrowRequestedTools cannot be false; to widen, set allowLegacyToolListWidening.');
  }
  if (options.narrowRequestedTools && options.allowLegacyToolListWidening) {
    throw new TypeError('narrowRequestedTools and allowLegacyToolListWidening cannot both be true.');
  }

  wiring.settings('agents', options.agents ?? {});
  const agents = Object.entries(options.agents ?? {}).map(([agent, config]) => {
    checkAgentId(agent);
    return [agent, checkConfig(`agents.${agent}`, config)];
  });
  return { ...options, config: checkConfig('config', options.config ?? {}), agents: Object.fromEntries(agents) };
}

/** @internal */
export function setupFor(options: AgentRuntimeOptions, agent: string | null): AgentSetup {
  const { client, modes, tools, authorizer, events, agents = {} } = options;
  const protocol = options.protocol ?? 'classic';
  const config = { ...options.config, ...(agent !== null && Object.hasOwn(agents, agent) ? agents[agent] : undefined) };

  let outsideTools: AgentSetup['outsideTools'] = 'refuse';
  if (agent === null && options.allowLegacyToolListWidening) outsideTools = 'offer';
  else if (agent === null && protocol === 'classic') outsideTools = 'drop';

  return {
    client,
    modes: agent === null ? modes : modes.forAgent(agent),
    tools: agent === null ? tools : tools.forAgent(agent),
    authorizer: agent === null ? authorizer : authorizer?.forAgent(agent),
    events,
    protocol,
    config,
    stepEvents: options.stepEvents === true,
    outsideTools,
    lockTtlSeconds: config.lock_ttl ?? options.lockTtlSeconds ?? 300,
    lockWaitSeconds: config.lock_wait ?? options.lockWaitSeconds ?? 30,
  };
}

/** A bad setting is a `TypeError`, since programs written for upstream 0.11 catch that. */
function checkConfig(name: string, config: RuntimeConfig): RuntimeConfig {
  wiring.settings(name, config);
  const demand = (key: keyof RuntimeConfig, expected: string, isValid: (value: unknown) => boolean): void => {
    const value = config[key];
    if (value !== undefined && !isValid(value)) throw wrongType(`${name}.${key}`, expected, value);
  };
  for (const key of ['provider', 'model'] as const) {
    demand(key, 'some text or null', (value) => value === null || (typeof value === 'string' && value !== ''));
  }
  for (const key of ['max_steps_ceiling', 'max_output_tokens_per_call'] as const) {
    demand(key, 'null or one of the positive integers', (value) => value === null || isIntegerFrom(1, value));
  }
  demand('lock_ttl', 'a whole number of seconds above 0', (value) => isIntegerFrom(1, value));
  demand('lock_wait', 'a whole number of seconds', (value) => isIntegerFrom(0, value));
  // An ignored limit on spending would be taken for one that holds.
  if (((config as Record<string, unknown>).spend_ceiling ?? null) !== null) {
    throw new TypeError(`${name}.spend_ceiling is not supported; give the turn a RunBudget with a maxCostUsd.`);
  }
  return Object.fromEntries(Object.entries(config).filter(([, value]) => value !== undefined));
}

function isIntegerFrom(least: number, value: unknown): boolean {
  return Number.isSafeInteger(value) && (value as number) >= least;
}

function wrongType(name: string, expected: string, given: unknown): TypeError {
  return new TypeError(`${name} must be ${expected}, not ${shown(given)}.`);
}
