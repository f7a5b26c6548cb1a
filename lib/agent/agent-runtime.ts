import * as check from '../internal/arguments.js';
import * as wiring from '../internal/wiring.js';
import { messageOf } from '../describe.js';
import type { HarnessEvents } from './events.js';
import type { ModeRegistry } from './modes.js';
import type { Session } from '../session/session.js';
import type { ToolAuthorizer } from './tools/authorizer.js';
import type { ToolRegistry } from './tools/registry.js';
import type { PendingApproval } from '../thread/approvals.js';
import type { LlmClient } from './llm.js';
import type { RunContext } from './run-context.js';
import { setTurnContext } from './turn-context.js';
import { openTurn, type FinishedTurn, type TurnRequest } from './turn-opening.js';
import { Turn } from './turn.js';

export interface AgentRuntimeOptions {
  client: LlmClient;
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
}

export interface AgentResponse {
  runId: string;
  text: string;
  /** Of the whole tree of runs, resumes included. */
  steps: number;
  /** The names of the tools that ran, in order. */
  toolCalls: readonly string[];
  /** The model's, or `awaiting_approval`, or `budget_exhausted`. */
  finishReason: string;
  pendingApprovals: readonly PendingApproval[];
  /** Why the budget or a cancel stopped the run. */
  stoppedBecause: string | null;
}

/** Runs turns: asks the model, runs its tools or waits for approval, and records all of it. */
export class AgentRuntime {
  readonly #options: AgentRuntimeOptions;
  readonly #lockWaitSeconds: number;
  /** @internal */
  readonly lockTtlSeconds: number;

  constructor(options: AgentRuntimeOptions) {
    wiring.settings('options', options);
    wiring.callback('client', options.client);
    wiring.part('modes', options.modes);
    wiring.part('tools', options.tools);
    wiring.optionalPart('authorizer', options.authorizer);
    wiring.optionalPart('events', options.events);
    this.#options = { ...options };
    this.#lockWaitSeconds = check.number('lockWaitSeconds', options.lockWaitSeconds ?? 30);
    this.lockTtlSeconds = check.number('lockTtlSeconds', options.lockTtlSeconds ?? 300);
  }

  /**
   * Runs one turn under the session's lock. An empty prompt resumes the turn that is unfinished, and
   * returns the answer of one that has finished.
   * `toolNames` can only narrow the mode's tools, and `context` can only tighten its step limit.
   */
  async send(
    session: Session,
    prompt: string,
    toolNames?: readonly string[],
    context?: RunContext,
  ): Promise<AgentResponse> {
    wiring.part('session', session);
    wiring.optionalPart('context', context);
    const request = {
      session,
      runId: crypto.randomUUID(),
      prompt: check.text('prompt', prompt),
      toolNames:
        toolNames === undefined || toolNames === null ? undefined : check.list('toolNames', toolNames, check.text),
      context,
    };
    return session.hold('turn', () => this.#run(request), this.lockTtlSeconds, this.#lockWaitSeconds);
  }

  async #run(request: TurnRequest): Promise<AgentResponse> {
    const { session, runId } = request;
    const { events } = this.#options;
    const opened = await openTurn(this.#options.modes, request);
    if ('answer' in opened) return repeatOf(opened);

    const turn = new Turn(this.#options, request, opened);
    const { toolCalls } = turn;
    const { context } = opened;
    const { ledger, rootRunId, depth } = context;
    const { mode, provider, model } = opened.settings;
    const facts = (): { runId: string; sessionKey: string; at: string } => ({
      runId,
      sessionKey: session.key(),
      at: new Date().toISOString(),
    });
    setTurnContext(context);

    await session.beginRun(runId, mode, provider, model);
    events?.emit({ type: 'run.started', ...facts(), mode, provider, model, rootRunId, depth });
    try {
      const ending = await turn.run();
      const { finishReason } = ending;
      if (ending.pendingApprovals.length === 0) {
        await session.completeRun(runId, finishReason, toolCalls);
        const costUsd = ledger.unmeteredRuns > 0 ? null : ledger.costUsd;
        events?.emit({
          type: 'run.finished',
          ...facts(),
          finishReason,
          toolCalls: [...toolCalls],
          steps: ledger.steps,
          costUsd,
        });
      }
      return { runId, steps: ledger.steps, toolCalls, ...ending };
    } catch (error) {
      const failure = messageOf(error);
      // The store may be what failed, and its second error must not hide the first.
      await session.failRun(runId, failure).catch(() => {});
      events?.emit({ type: 'run.failed', ...facts(), failure, steps: ledger.steps });
      throw error;
    }
  }
}

/** A resume may be retried, or race another. It then finds the turn over, and takes no step of its own. */
function repeatOf({ answer, runId }: FinishedTurn): AgentResponse {
  return {
    runId,
    text: answer,
    steps: 0,
    toolCalls: [],
    finishReason: 'stop',
    pendingApprovals: [],
    stoppedBecause: null,
  };
}
