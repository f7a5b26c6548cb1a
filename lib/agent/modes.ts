import * as check from '../internal/arguments.js';
import * as wiring from '../internal/wiring.js';
import { checkAgentId, isAgentId } from '../agent-id.js';
import { codeOf, messageOf, printable, shown } from '../describe.js';
import { HarnessError } from '../errors.js';
import { isJsonObject, type JsonObject } from '../json.js';
import { keyMistake } from './mode-keys.js';
import { subagentFromConfig, type Subagent } from './run-context.js';
import { checkOwner, checkPredecessor, checkRefuseDuplicates, RegistrationCollision } from './tools/registration.js';

export interface ModeConfig {
  system_prompt?: string;
  /** Tool names, or `'*'` for all. No turn can be given more. */
  tools?: readonly string[];
  skills?: readonly string[];
  /** Whether the calls of one step run at the same time. Default false. */
  parallel_tools?: boolean;
  /** Whether a call to a tool that is not offered fails the turn, the default, or is reported to the model. */
  unknown_tools?: 'fail' | 'report';
  /** Model calls in one turn, resumes included. Default 8. */
  max_steps?: number;
  /** How many of the thread's newest messages the model is shown, from a user message on. Default all. */
  keep_recent?: number | null;
  subagents?: Readonly<Record<string, Readonly<Record<string, unknown>>>>;
  /** Tool names, or `'*'` for all. A name that is no tool's is refused when a turn starts. */
  requires_approval?: readonly string[];
  /** Given to the client with each request, as it is. */
  provider_options?: Readonly<Record<string, unknown>>;
  /** Used unless the session has its own. */
  provider?: string | null;
  /** Used unless the session has its own. */
  model?: string | null;
  /** The other agents that this mode's subagents may run as. */
  agents?: readonly string[];
}

export interface ModeRegistryConfig {
  /** Default `'chat'`. */
  default?: string;
  modes?: Readonly<Record<string, ModeConfig>>;
  /** Whether `register` refuses a name that is taken. A named agent's registry always does. */
  refuseDuplicates?: boolean;
  /** Who registered `modes`. A named agent's configuration needs one. */
  owner?: string;
  /** The configuration of each named agent. */
  agents?: Readonly<Record<string, ModeRegistryConfig>>;
}

export class AgentMode {
  constructor(
    readonly name: string,
    readonly systemPrompt: string,
    readonly tools: readonly string[],
    readonly skills: readonly string[],
    readonly maxSteps: number,
    readonly subagents: Readonly<Record<string, Subagent>> = {},
    readonly requiresApproval: readonly string[] = [],
    readonly providerOptions: Readonly<JsonObject> = {},
    readonly provider: string | null = null,
    readonly model: string | null = null,
    readonly agents: readonly string[] = [],
    readonly parallelTools: boolean = false,
    readonly unknownTools: 'fail' | 'report' = 'fail',
    readonly keepRecent: number | null = null,
  ) {
    check.list('requiresApproval', requiresApproval, check.text);
  }

  needsApproval(tool: string): boolean {
    return this.requiresApproval.some((gated) => gated === '*' || gated === tool);
  }
}

/** Modes by name. Each is checked when it is resolved; `diagnose` resolves them all. */
export class ModeRegistry {
  readonly #config: ModeRegistryConfig;
  /** These come before the modes of `#config`, which is the caller's and is never changed. */
  readonly #registered = new Map<string, { mode: ModeConfig; owner: string }>();
  readonly #agents = new Map<string, ModeRegistry>();
  #default: string | undefined;
  #root: ModeRegistry = this;
  #agent: string | null = null;

  constructor(config: ModeRegistryConfig = {}) {
    wiring.settings('config', config);
    // PHP writes an empty map as `[]`, so a configuration shared with it may hold one.
    if (!isEmptyList(config.modes)) wiring.settings('modes', config.modes ?? {});
    checkRefuseDuplicates(config.refuseDuplicates);
    this.#config = config;
  }

  /** The modes of one agent, which has none of any other's. Null gives the unnamed agent's. */
  forAgent(agent: string | null): ModeRegistry {
    const root = this.#root;
    const id = checkAgentId(agent);
    if (id === null) return root;

    let modes = root.#agents.get(id);
    if (modes === undefined) {
      const configs = root.#agentConfigs();
      const config = (Object.hasOwn(configs, id) ? configs[id] : undefined) ?? {};
      modes = new ModeRegistry(config);
      if (modes.names().length > 0) checkOwner(config.owner, id);
      modes.#root = root;
      modes.#agent = id;
      root.#agents.set(id, modes);
    }
    return modes;
  }

  /** The other agents that have modes or a configuration. A named agent's registry lists none. @internal */
  agentIds(): string[] {
    if (this.#agent !== null) return [];
    const withModes = [...this.#agents].filter(([, modes]) => modes.names().length > 0).map(([id]) => id);
    return [...new Set([...Object.keys(this.#agentConfigs()), ...withModes])];
  }

  /** Keeps a copy of `mode`. A named agent's registry needs an `owner`, and refuses a name that is taken. */
  register(name: string, mode: ModeConfig, owner?: string): this {
    const entry = this.#entry(name, mode, owner);
    const refusesDuplicates = this.#agent !== null || this.#config.refuseDuplicates === true;
    const holder = refusesDuplicates ? this.#ownerOf(name) : undefined;
    if (holder !== undefined) throw new RegistrationCollision(this.#agent, name, holder, entry.owner);
    this.#registered.set(name, entry);
    return this;
  }

  replace(name: string, mode: ModeConfig, predecessorOwner: string, owner?: string): this {
    const entry = this.#entry(name, mode, owner);
    checkPredecessor(name, this.#ownerOf(name), predecessorOwner);
    this.#registered.set(name, entry);
    return this;
  }

  setDefault(name: string): this {
    this.#default = this.resolve(check.text('name', name)).name;
    return this;
  }

  /** Refuses a mistaken key in the registry's own configuration. @internal */
  checkOwnKeys(): void {
    const mistake = keyMistake(this.#config, 'registry');
    if (mistake !== undefined)
      throw new HarnessError('mode_malformed', printable(`The configuration of modes is malformed: it ${mistake}.`));
  }

  /** A named agent with no default of its own uses the name of the unnamed agent's. */
  default(): string {
    const name = this.#default ?? this.#config.default;
    if (typeof name === 'string' && name !== '') return name;
    return this.#agent === null ? 'chat' : this.#root.default();
  }

  names(): string[] {
    return [...new Set([...Object.keys(this.#config.modes ?? {}), ...this.#registered.keys()])];
  }

  /** The default mode's `keep_recent`, unless some other mode would have a turn read less. @internal */
  likelyKeepRecent(): number | null | undefined {
    const windowOf = (name: string): number => this.#configOf(name)?.keep_recent ?? Infinity;
    const likely = windowOf(this.default());
    if (!this.names().every((name) => windowOf(name) >= likely)) return undefined;
    return likely === Infinity ? null : likely;
  }

  all(): Record<string, AgentMode> {
    return Object.fromEntries(this.names().map((name) => [name, this.resolve(name)]));
  }

  resolve(requested?: string | null): AgentMode {
    this.checkOwnKeys();
    const name = requested ?? this.default();
    const config = this.#configOf(name);
    if (config === undefined) throw HarnessError.modeNotConfigured(name);
    const malformed = (field: string, expected: string, given: unknown): HarnessError =>
      HarnessError.modeMalformed(name, `${field} must be ${expected}, not ${shown(given)}`);

    if (typeof config !== 'object' || Array.isArray(config)) throw malformed('it', 'an object', config);
    const mistake = keyMistake(config, 'mode');
    if (mistake !== undefined) throw HarnessError.modeMalformed(name, `it ${mistake}`);

    const prompt = config.system_prompt ?? '';
    const maxSteps = config.max_steps ?? 8;
    if (typeof prompt !== 'string') throw malformed('system_prompt', 'a string', prompt);
    if (!Number.isInteger(maxSteps) || maxSteps < 1) throw malformed('max_steps', 'a whole number above 0', maxSteps);
    const keepRecent = config.keep_recent ?? null;
    if (keepRecent !== null && (!Number.isSafeInteger(keepRecent) || keepRecent < 1))
      throw malformed('keep_recent', 'a whole number above 0', keepRecent);

    const names = (field: 'tools' | 'skills' | 'requires_approval'): string[] => {
      const listed: unknown = config[field] ?? [];
      if (!Array.isArray(listed)) throw malformed(field, 'a list', listed);
      // Dropping a tool or a skill leaves the mode with less. Dropping a gate would let a tool run unapproved.
      const stray = listed.findIndex((item) => typeof item !== 'string');
      if (field === 'requires_approval' && stray >= 0) throw malformed(`each of ${field}`, 'a name', listed[stray]);
      return listed.filter((item) => typeof item === 'string');
    };
    const label = (field: 'provider' | 'model'): string | null => {
      const value: unknown = config[field] ?? null;
      if (value === null || (typeof value === 'string' && value !== '')) return value;
      throw malformed(field, 'some text or null', value);
    };
    const providerOptions = isEmptyList(config.provider_options) ? {} : (config.provider_options ?? {});
    // The options may hold a credential, so the refusal does not show them.
    if (!isJsonObject(providerOptions)) throw HarnessError.modeMalformed(name, 'provider_options must be an object');
    const parallelTools = config.parallel_tools ?? false;
    if (typeof parallelTools !== 'boolean') throw malformed('parallel_tools', 'true or false', parallelTools);
    const unknownTools = config.unknown_tools ?? 'fail';
    if (!['fail', 'report'].includes(unknownTools))
      throw malformed('unknown_tools', "'fail' or 'report'", unknownTools);
    const agents: unknown = config.agents ?? [];
    if (!Array.isArray(agents) || !agents.every(isAgentId)) throw malformed('agents', 'a list of agent ids', agents);

    const declarations = config.subagents ?? {};
    if (typeof declarations !== 'object') throw malformed('subagents', 'an object', declarations);
    const subagents = Object.entries(declarations).map(([child, declared]) => [
      child,
      this.#subagent(name, child, declared, agents),
    ]);
    return new AgentMode(
      name,
      prompt,
      names('tools'),
      names('skills'),
      maxSteps,
      Object.fromEntries(subagents),
      names('requires_approval'),
      providerOptions,
      label('provider'),
      label('model'),
      [...agents],
      parallelTools,
      unknownTools,
      keepRecent,
    );
  }

  #agentConfigs(): Readonly<Record<string, ModeRegistryConfig>> {
    const configs = this.#config.agents ?? {};
    if (!isEmptyList(configs)) wiring.settings('agents', configs);
    return configs;
  }

  #entry(name: string, mode: ModeConfig, owner: string | undefined): { mode: ModeConfig; owner: string } {
    check.text('name', name);
    wiring.settings(`the mode [${name}]`, mode);
    return { mode: copyOfMode(mode), owner: checkOwner(owner, this.#agent) };
  }

  #ownerOf(name: string): string | undefined {
    if (this.#configOf(name) === undefined) return undefined;
    return this.#registered.get(name)?.owner ?? checkOwner(this.#config.owner, this.#agent);
  }

  #configOf(name: string): ModeConfig | undefined {
    const modes = this.#config.modes ?? {};
    return this.#registered.get(name)?.mode ?? (Object.hasOwn(modes, name) ? (modes[name] ?? undefined) : undefined);
  }

  #subagent(mode: string, name: string, declared: unknown, agents: readonly string[]): Subagent {
    const malformed = (detail: string): HarnessError =>
      HarnessError.modeMalformed(mode, `its subagent [${name}] ${detail}`);
    if (!isJsonObject(declared)) throw malformed('is not an object');
    const mistake = keyMistake(declared, 'subagent');
    if (mistake !== undefined) throw malformed(mistake);
    let subagent: Subagent;
    try {
      subagent = subagentFromConfig(name, declared, mode);
    } catch (error) {
      throw codeOf(error) === 'mode_malformed' ? error : malformed(`has a bad limit (${messageOf(error)})`);
    }

    // Another agent has other tools, so running as one is an authority that the mode must grant.
    const agent = subagent.agent ?? this.#agent;
    if (agent !== null && agent !== this.#agent && !agents.includes(agent))
      throw malformed(`runs as the agent [${agent}], which is not in the mode's "agents"`);
    if (this.forAgent(agent).#configOf(subagent.mode) === undefined) {
      const where = agent === null ? '' : ` for the agent [${agent}]`;
      throw malformed(`uses the mode [${subagent.mode}], which is not configured${where}`);
    }
    return subagent;
  }
}

/** Deep enough that no later change to the caller's object alters what the mode may do. */
function copyOfMode(mode: ModeConfig): ModeConfig {
  const copy: Record<string, unknown> = Object.fromEntries(
    Object.entries(mode).map(([key, value]) => [key, shallowCopy(value)]),
  );
  if (isJsonObject(mode.subagents)) {
    const declarations = Object.entries(mode.subagents).map(([name, declared]) => [name, shallowCopy(declared)]);
    copy.subagents = Object.fromEntries(declarations);
  }
  return copy;
}

function shallowCopy(value: unknown): unknown {
  if (Array.isArray(value)) return [...value];
  return isJsonObject(value) ? { ...value } : value;
}

function isEmptyList(value: unknown): boolean {
  return Array.isArray(value) && value.length === 0;
}
