import * as check from '../../internal/arguments.js';
import * as wiring from '../../internal/wiring.js';
import { checkAgentId } from '../../agent-id.js';
import { HarnessError } from '../../errors.js';
import type { JsonObject } from '../../json.js';
import type { Session } from '../../session/session.js';
import { agentOf, checkSameAgent } from './registration.js';
import { checkTool, copyOfTool, type HarnessTool, type ToolContext } from './tool.js';

export type OfferPolicy = (session: Session, tool: HarnessTool) => boolean | Promise<boolean>;
export type CallPolicy = (session: Session, tool: HarnessTool, args: JsonObject) => boolean | Promise<boolean>;

export interface ToolAuthorizerOptions {
  enabled?: boolean;
  /** Whether the model is shown a tool. */
  offer?: OfferPolicy;
  /** Whether one call, with its arguments, may run. */
  call?: CallPolicy;
  /** For each named agent, the options that it has in place of those above. */
  agents?: Readonly<Record<string, ToolAuthorizerOptions>>;
}

interface Policies {
  enabled: boolean;
  offer: OfferPolicy | undefined;
  call: CallPolicy | undefined;
}

export class ToolAuthorizer {
  readonly enabled: boolean;
  readonly #policies: Policies;
  readonly #agentPolicies = new Map<string | null, Policies>();
  #root: ToolAuthorizer = this;
  #agent: string | null = null;

  constructor(options: ToolAuthorizerOptions = {}) {
    wiring.settings('options', options);
    this.#policies = checkPolicies(options);
    this.enabled = this.#policies.enabled;

    wiring.settings('agents', options.agents ?? {});
    for (const [agent, own] of Object.entries(options.agents ?? {})) {
      check.knownOptions(`agents.${checkAgentId(agent)}`, own, ['enabled', 'offer', 'call']);
      const merged = { ...this.#policies, ...own };
      if ('enabled' in own) check.boolean(`agents.${agent}.enabled`, own.enabled);
      this.#agentPolicies.set(agent, checkPolicies(merged));
    }
  }

  /** An authorizer for that agent's sessions only. Null gives the root, which serves every agent's. */
  forAgent(agent: string | null): ToolAuthorizer {
    const root = this.#root;
    if (checkAgentId(agent) === null) return root;
    const authorizer = new ToolAuthorizer(root.#policiesOf(agent));
    authorizer.#root = root;
    authorizer.#agent = agent;
    return authorizer;
  }

  hasCallPolicy(): boolean {
    return Boolean(this.#policies.call);
  }

  /** The tools to offer, each guarded by the call policy. */
  async allowed(session: Session, tools: ReadonlyMap<string, HarnessTool>): Promise<HarnessTool[]> {
    checkSameAgent(this.#agent, session);
    // The root may be of a subclass, whose checks must hold for every agent.
    if (this.#root !== this) return this.#root.allowed(session, tools);

    if (typeof tools?.values !== 'function') throw wiring.miswired('tools', 'a Map of tools by name', tools);
    const { enabled, offer } = this.#policiesOf(agentOf(session));
    if (!enabled) return [...tools.values()];
    const offered: HarnessTool[] = [];
    for (const tool of tools.values()) {
      if (!offer || (await offer(session, tool))) offered.push(authorizedTool(tool, session, this));
    }
    return offered;
  }

  async allowsCall(session: Session, tool: HarnessTool, args: JsonObject): Promise<boolean> {
    checkSameAgent(this.#agent, session);
    if (this.#root !== this) return this.#root.allowsCall(session, tool, args);

    const { call } = this.#policiesOf(agentOf(session));
    return !call || Boolean(await call(session, tool, args));
  }

  #policiesOf(agent: string | null): Policies {
    return this.#agentPolicies.get(agent) ?? this.#policies;
  }
}

function checkPolicies({ enabled = false, offer, call }: ToolAuthorizerOptions): Policies {
  // An absent policy allows everything, which is the opposite of what `call: false` would be meant to say.
  if (offer !== undefined && offer !== null) wiring.callback('offer', offer);
  if (call !== undefined && call !== null) wiring.callback('call', call);
  if (!enabled && (offer || call)) throw HarnessError.policyDefinedButDisabled();
  return { enabled, offer, call };
}

/** A copy of `tool`, parameter schema and all, whose `handle` asks the call policy first. */
export function authorizedTool<Tool extends HarnessTool>(
  tool: Tool,
  session: Session,
  authorizer: ToolAuthorizer,
): Omit<Tool, 'handle'> & { name: string; handle(args: JsonObject, context?: ToolContext): Promise<unknown> } {
  checkTool(tool);
  wiring.part('authorizer', authorizer);
  const handle = async (args: JsonObject, context?: ToolContext): Promise<unknown> => {
    if (!(await authorizer.allowsCall(session, tool, args))) throw HarnessError.callNotAuthorized(tool.name);
    // The policy may have been slow, and the turn has then recorded the call and moved on.
    context?.signal.throwIfAborted();
    return tool.handle(args, context!);
  };
  return copyOfTool(tool, { handle });
}
