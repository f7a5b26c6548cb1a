import * as check from '../../internal/arguments.js';
import * as wiring from '../../internal/wiring.js';
import { checkAgentId } from '../../agent-id.js';
import { shown } from '../../describe.js';
import { HarnessError } from '../../errors.js';
import type { Session } from '../../session/session.js';
import {
  agentOf,
  checkOwner,
  checkPredecessor,
  checkRefuseDuplicates,
  checkSameAgent,
  RegistrationCollision,
  type RegistryOptions,
} from './registration.js';
import { checkTool, copyOfTool, ofUnknownOrigin, type HarnessTool, type ToolDeclaration } from './tool.js';

export type { HarnessTool };

export type ToolFactory = (session: Session) => HarnessTool;
export type ToolProvider = (session: Session) => Iterable<HarnessTool> | Promise<Iterable<HarnessTool>>;

export interface ResolvedTool {
  tool: HarnessTool;
  owner: string;
  source: 'static' | 'factory' | 'provider';
}

interface OwnedFactory {
  factory: ToolFactory;
  owner: string;
}

interface OwnedProvider {
  provider: ToolProvider;
  owner: string;
  /** Null if the application gave the provider no name. */
  server: string | null;
}

/** The tools that modes can name. Unless duplicates are refused, a repeated name replaces the earlier one of its kind. */
export class ToolRegistry {
  readonly #tools = new Map<string, ResolvedTool>();
  readonly #factories = new Map<string, OwnedFactory>();
  readonly #providers = new Map<string, OwnedProvider>();
  readonly #agents = new Map<string, ToolRegistry>();
  readonly #refusesDuplicates: boolean;
  #root: ToolRegistry = this;
  #agent: string | null = null;

  constructor(options: RegistryOptions = {}) {
    if (!wiring.isObject(options) || Object.keys(options).some((key) => key !== 'refuseDuplicates')) {
      throw new TypeError(`A ToolRegistry takes { refuseDuplicates }, not ${shown(options)}.`);
    }
    this.#refusesDuplicates = checkRefuseDuplicates(options.refuseDuplicates);
  }

  /** The tools of one agent, which has none of any other's. Null gives the unnamed agent's. */
  forAgent(agent: string | null): ToolRegistry {
    const root = this.#root;
    const id = checkAgentId(agent);
    if (id === null) return root;

    let tools = root.#agents.get(id);
    if (tools === undefined) {
      tools = new ToolRegistry({ refuseDuplicates: true });
      tools.#root = root;
      tools.#agent = id;
      root.#agents.set(id, tools);
    }
    return tools;
  }

  register(tool: HarnessTool, owner?: string): this {
    checkTool(tool);
    const label = checkOwner(owner, this.#agent);
    this.#refuseTaken(tool.name, this.#ownerOf(tool.name), label);
    this.#tools.set(tool.name, { tool, owner: label, source: 'static' });
    return this;
  }

  /** Registers all of them or none. */
  registerMany(tools: Iterable<HarnessTool>, owner?: string): this {
    const checked = checkTools('tools', tools);
    const label = checkOwner(owner, this.#agent);
    const earlier = new Set<string>();
    for (const { name } of checked) {
      this.#refuseTaken(name, earlier.has(name) ? label : this.#ownerOf(name), label);
      earlier.add(name);
    }
    for (const tool of checked) this.register(tool, owner);
    return this;
  }

  registerFactory(name: string, factory: ToolFactory, owner?: string): this {
    const entry = this.#factoryEntry(name, factory, owner);
    this.#refuseTaken(name, this.#ownerOf(name), entry.owner);
    this.#factories.set(name, entry);
    return this;
  }

  /** `name` becomes the `server` of the provider's tools. A named agent's provider needs one. */
  registerProvider(provider: ToolProvider, owner?: string, name?: string): this {
    wiring.callback('provider', provider);
    const label = checkOwner(owner, this.#agent);
    const isNamed = this.#agent !== null || (name !== undefined && name !== null);
    if (isNamed && (typeof name !== 'string' || name === '')) {
      throw new TypeError(`This provider needs some text as its registration name, not ${shown(name)}.`);
    }
    const id = name ?? `provider:${this.#providers.size}`;
    const holder = this.#providers.get(id)?.owner;
    if (holder !== undefined) throw new RegistrationCollision(this.#agent, id, holder, label);
    this.#providers.set(id, { provider, owner: label, server: name ?? null });
    return this;
  }

  /** Takes the place of the tool or factory with this name, which must be `predecessorOwner`'s. */
  replace(tool: HarnessTool, predecessorOwner: string, owner?: string): this {
    checkTool(tool);
    const label = checkOwner(owner, this.#agent);
    checkPredecessor(tool.name, this.#ownerOf(tool.name), predecessorOwner);
    this.#factories.delete(tool.name);
    this.#tools.set(tool.name, { tool, owner: label, source: 'static' });
    return this;
  }

  replaceFactory(name: string, factory: ToolFactory, predecessorOwner: string, owner?: string): this {
    const entry = this.#factoryEntry(name, factory, owner);
    checkPredecessor(name, this.#ownerOf(name), predecessorOwner);
    this.#tools.delete(name);
    this.#factories.set(name, entry);
    return this;
  }

  replaceProvider(name: string, provider: ToolProvider, predecessorOwner: string, owner?: string): this {
    check.text('name', name);
    wiring.callback('provider', provider);
    const label = checkOwner(owner, this.#agent);
    checkPredecessor(name, this.#providers.get(name)?.owner, predecessorOwner);
    this.#providers.set(name, { provider, owner: label, server: name });
    return this;
  }

  /** Tools and factories, sorted. What providers supply is only known with a session. */
  names(): string[] {
    return [...new Set([...this.#tools.keys(), ...this.#factories.keys()])].toSorted();
  }

  /** What the tools given to `register` declare, for `ToolPolicy.fromJson`. The root includes every agent's. */
  declarations(): ToolDeclaration[] {
    const own = [...this.#tools.values()].map(({ tool: { name, server, tier } }) => ({ name, server, tier }));
    return [...own, ...[...this.#agents.values()].flatMap((tools) => tools.declarations())];
  }

  /** The other agents that have anything registered. A named agent's registry lists none. @internal */
  agentIds(): string[] {
    return [...this.#agents].filter(([, tools]) => tools.names().length > 0 || tools.hasProviders).map(([id]) => id);
  }

  /** @internal */
  get hasProviders(): boolean {
    return this.#providers.size > 0;
  }

  /** @internal */
  get hasFactories(): boolean {
    return this.#factories.size > 0;
  }

  /** The names that providers and factories give their tools in this session. @internal */
  async namesBuiltFor(session: Session): Promise<string[]> {
    const names = [...(await this.#provided(session)).keys()];
    for (const name of this.#factories.keys()) {
      try {
        names.push(this.#built(name, session)?.tool.name ?? name);
      } catch {
        // A factory may refuse a session that is not meant to have its tool. That fails only a turn that asks for it.
      }
    }
    return names;
  }

  /** The tools by registered name. `'*'` selects all of them. A named agent's session gets that agent's. */
  async resolve(names: readonly string[], session?: Session): Promise<Map<string, HarnessTool>> {
    const resolved = await this.resolveDetailed(names, session);
    return new Map([...resolved].map(([name, { tool }]) => [name, tool]));
  }

  /** As `resolve`, with who registered each tool and how. */
  async resolveDetailed(names: readonly string[], session?: Session): Promise<Map<string, ResolvedTool>> {
    const wanted = check.list('names', names, check.text);
    if (session) {
      checkSameAgent(this.#agent, session);
      if (agentOf(session) !== this.#agent) return this.forAgent(agentOf(session)).resolveDetailed(wanted, session);
    }

    const provided = session ? await this.#provided(session) : new Map<string, ResolvedTool>();
    const all = [...new Set([...this.#tools.keys(), ...this.#factories.keys(), ...provided.keys()])];
    const resolved = new Map<string, ResolvedTool>();
    const renamed = new Map<string, string>();
    for (const name of new Set(wanted.includes('*') ? all : wanted)) {
      const entry = this.#tools.get(name) ?? provided.get(name) ?? (session && this.#built(name, session));
      if (!entry) throw HarnessError.toolNotAvailable(name, all.toSorted());
      // The model calls a tool by the name that its factory gave it, so that name must be free as well.
      const given = entry.tool.name;
      if (given !== name) {
        this.#refuseTaken(given, this.#ownerOf(given) ?? provided.get(given)?.owner ?? renamed.get(given), entry.owner);
        renamed.set(given, entry.owner);
      }
      resolved.set(name, { ...entry });
    }
    return resolved;
  }

  #ownerOf(name: string): string | undefined {
    return (this.#tools.get(name) ?? this.#factories.get(name))?.owner;
  }

  #refuseTaken(name: string, holder: string | undefined, incoming: string): void {
    if (this.#refusesDuplicates && holder !== undefined) {
      throw new RegistrationCollision(this.#agent, name, holder, incoming);
    }
  }

  #factoryEntry(name: string, factory: ToolFactory, owner: string | undefined): OwnedFactory {
    check.text('name', name);
    wiring.callback(`the factory [${name}]`, factory);
    return { factory, owner: checkOwner(owner, this.#agent) };
  }

  async #provided(session: Session): Promise<Map<string, ResolvedTool>> {
    const provided = new Map<string, ResolvedTool>();
    for (const { provider, owner, server } of this.#providers.values()) {
      for (const tool of checkTools('what a provider returns', await provider(session), ' from a provider')) {
        this.#refuseTaken(tool.name, this.#ownerOf(tool.name) ?? provided.get(tool.name)?.owner, owner);
        provided.set(tool.name, { tool: servedBy(server, tool), owner, source: 'provider' });
      }
    }
    return provided;
  }

  #built(name: string, session: Session): ResolvedTool | undefined {
    const entry = this.#factories.get(name);
    if (entry === undefined) return undefined;
    const { factory, owner } = entry;
    const tool = checkTool(factory(session), ` from the factory [${name}]`);
    if (this.#agent !== null && tool.name !== name) {
      throw HarnessError.invalidArgument(
        `the factory [${name}] returned [${tool.name}], and a named agent's factory must keep its name`,
      );
    }
    return { tool, owner, source: 'factory' };
  }
}

/** A policy lists tools by server, so the registry says which server a tool has, whatever the tool claims. */
function servedBy(server: string | null, tool: HarnessTool): HarnessTool {
  if (server === null) {
    ofUnknownOrigin.add(tool);
    return tool;
  }
  const copy = copyOfTool(tool, { server, handle: tool.handle.bind(tool) });
  // A client may tell its own tools by their class.
  return Object.setPrototypeOf(copy, Object.getPrototypeOf(tool));
}

function checkTools(name: string, tools: Iterable<HarnessTool>, origin?: string): HarnessTool[] {
  const isIterable = typeof tools === 'object' && tools !== null && Symbol.iterator in tools;
  if (!isIterable) throw wiring.miswired(name, 'a list of tools', tools);
  return Array.from(tools, (tool) => checkTool(tool, origin));
}
