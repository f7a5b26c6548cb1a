// What tracing needs of a runtime. A listener could not make its span the active one, so these wrap the work.
import type { ToolRun } from '../internal/protocol.js';
import type { LlmRequest, LlmResponse } from './llm.js';
import type { AgentResponse } from './response.js';
import type { CallOutcome } from './toolbox.js';
import type { HarnessTool } from './tools/tool.js';

/** @internal */
export interface ObservedTurn {
  sessionKey: string;
  agent: string | null;
  prompt: string;
  isStructured: boolean;
}

/** Wraps a turn, from before it waits for its lock. @internal */
export type RuntimeObserver = <Response extends AgentResponse | null>(
  turn: ObservedTurn,
  work: (observer: TurnObserver) => Promise<Response>,
) => Promise<Response>;

/** Each `work` settles once the turn stops waiting for it, whether or not the client or the tool has. @internal */
export interface TurnObserver {
  runStarted(runId: string, settings: { mode: string; provider: string; model: string }): void;
  model<Stopped extends symbol>(
    request: LlmRequest,
    work: () => Promise<LlmResponse | Stopped>,
  ): Promise<LlmResponse | Stopped>;
  tool(call: ToolRun, tool: HarnessTool | undefined, work: () => Promise<CallOutcome>): Promise<CallOutcome>;
}
