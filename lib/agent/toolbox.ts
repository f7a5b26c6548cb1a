import { HarnessError } from '../errors.js';
import type { ToolEnd, ToolRun } from '../internal/protocol.js';
import type { JsonObject } from '../json.js';
import type { AgentMode } from './modes.js';
import type { Session } from '../session/session.js';
import type { AgentSetup } from './runtime-options.js';
import { checkMayComplete, COMPLETION_TOOL } from './tools/completion-gate.js';
import { STOPPED, unlessStopped } from './stopper.js';
import { timeoutSignal } from './timeout.js';
import { checkGates } from './tools/gates.js';
import { whileReadOnly } from './tools/read-only-session.js';
import { inCallScope } from './tools/call-scope.js';
import { agentOf } from './tools/registration.js';
import type { HarnessTool } from './tools/registry.js';
import { returnedText, thrownText } from './tools/result-text.js';
import type { ToolContext } from './tools/tool.js';

export interface EffectiveTool {
  name: string;
  owner: string;
  /** `static`, `factory` or `provider`. */
  source: string;
}

export interface CallOutcome {
  end: ToolEnd;
  /** What the turn rejects with, if this end fails it. */
  failure?: HarnessError;
  /** The tool ran, and marked its call as refused. */
  isRefused?: boolean;
}

/** The tools of one turn. @internal */
export class Toolbox {
  static readonly EMPTY = new Toolbox([], () => false);

  private constructor(
    readonly offered: readonly HarnessTool[],
    /** Takes the name that the model sees. */
    readonly isGated: (name: string) => boolean,
  ) {}

  static open(setup: AgentSetup, session: Session, mode: AgentMode, names: readonly string[]): Promise<Toolbox> {
    const choose = async (view: Session): Promise<Toolbox> => {
      const resolved = await setup.tools.resolve(names, view);
      await checkGates(mode, resolved, setup.tools, view);
      // A factory names its tool as it likes, so a gate on either name holds.
      const gatedEntries = [...resolved].filter(([registered]) => mode.needsApproval(registered));
      const isGated = (name: string): boolean =>
        mode.needsApproval(name) || gatedEntries.some(([, tool]) => tool.name === name);
      return new Toolbox(await authorize(setup, view, resolved), isGated);
    };
    // 0.0.0 lets a factory write to its session.
    const mayWrite = setup.protocol === 'classic' && agentOf(session) === null;
    return mayWrite ? choose(session) : whileReadOnly(session, mode.name, choose);
  }

  static describe(setup: AgentSetup, session: Session, mode: AgentMode): Promise<EffectiveTool[]> {
    return whileReadOnly(session, mode.name, async (view) => {
      const resolved = await setup.tools.resolveDetailed(mode.tools, view);
      const tools = new Map([...resolved].map(([name, { tool }]) => [name, tool]));
      const offered = new Set((await authorize(setup, view, tools)).map(({ name }) => name));
      const described = [...resolved.values()].map(({ tool, owner, source }) => ({ name: tool.name, owner, source }));
      return described.filter(({ name }) => offered.has(name));
    });
  }

  get names(): string[] {
    return this.offered.map((tool) => tool.name);
  }

  find(name: string): HarnessTool | undefined {
    return this.offered.find((tool) => tool.name === name);
  }

  only(names: readonly string[]): Toolbox {
    return new Toolbox(
      this.offered.filter(({ name }) => names.includes(name)),
      this.isGated,
    );
  }

  notAvailable(call: { name: string }): HarnessError {
    return HarnessError.toolNotAvailable(call.name, this.names);
  }

  /** `args` are the call's, as the tool's parameters have converted them. Never rejects: every call must get a result. */
  async run(call: ToolRun, args: JsonObject, turn: Omit<ToolContext, 'callId'>): Promise<CallOutcome> {
    const tool = this.find(call.name);
    if (tool === undefined) return { end: 'notOffered', failure: this.notAvailable(call) };
    const timeout = tool.timeoutSeconds === undefined ? undefined : timeoutSignal(tool.timeoutSeconds, turn.signal);
    const signal = timeout?.signal ?? turn.signal;
    const scope = { isRefused: false, signal };
    const handle = (): unknown => tool.handle(args, { ...turn, signal, callId: call.id });
    try {
      // A handler may go on after it was stopped. It stays in its scope, so a subagent that it then starts is stopped too.
      const returned = await unlessStopped(signal, () => inCallScope(scope, handle));
      if (returned === STOPPED) return { end: 'interrupted' };
      return { end: { returned: returnedText(returned) }, isRefused: scope.isRefused };
    } catch (error) {
      if (error instanceof HarnessError && error.code === 'call_not_authorized') {
        return { end: 'unauthorized', failure: error };
      }
      return { end: { threw: thrownText(error) }, isRefused: scope.isRefused };
    } finally {
      timeout?.clear();
    }
  }
}

async function authorize(
  { authorizer }: AgentSetup,
  session: Session,
  tools: ReadonlyMap<string, HarnessTool>,
): Promise<HarnessTool[]> {
  if (agentOf(session) !== null && tools.has(COMPLETION_TOOL)) checkMayComplete(COMPLETION_TOOL, authorizer);
  return authorizer ? authorizer.allowed(session, tools) : [...tools.values()];
}
