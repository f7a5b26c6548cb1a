// Tells a run's listeners and its reader what is happening.
import type { Refusal, ToolRun, WaitingCall } from '../internal/protocol.js';
import type { HarnessAgentTag, ToolDecision, ToolDecisionEvent } from './events.js';
import { spendingIn, type Spending } from './response.js';
import type { AgentSetup } from './runtime-options.js';
import type { RunStep } from './steps/types.js';
import { StepWriter, type EndedCall } from './steps/writer.js';
import { argsDigest } from './tools/args-digest.js';
import type { ToolPolicy } from './tools/policy.js';
import { agentOf } from './tools/registration.js';
import type { HarnessTool } from './tools/tool.js';
import type { TurnSettings } from './turn-notes.js';
import type { RunIdentity } from './turn-opening.js';
import type { TurnRequest } from './turn-request.js';

/** The refusals that are a decision about a gated call, and whose decision each is. */
const DECISIONS: Partial<Record<Refusal, [ToolDecision['type'], ToolDecisionEvent['decidedBy']]>> = {
  denied: ['tool_denied', 'person'],
  unanswered: ['tool_denied', 'person'],
  superseded: ['tool_denied', 'person'],
  revoked: ['tool_denied', 'policy'],
  expired: ['tool_approval_expired', 'policy'],
};

export class RunReporter {
  /** Absent if nobody wants the run's steps. */
  readonly steps: StepWriter | undefined;
  readonly #setup: AgentSetup;
  readonly #request: TurnRequest;
  readonly #run: RunIdentity;
  readonly #policy: () => ToolPolicy | undefined;

  constructor(setup: AgentSetup, request: TurnRequest, run: RunIdentity, policy: () => ToolPolicy | undefined) {
    this.#setup = setup;
    this.#request = request;
    this.#run = run;
    this.#policy = policy;

    const listener = setup.stepEvents && setup.events ? (step: RunStep) => this.#stepped(step) : undefined;
    const { parentRunId, rootRunId, turnId = null } = run.context;
    const lineage = { runId: run.runId, parentRunId, rootRunId, turnId };
    if (request.queue || listener)
      this.steps = new StepWriter(lineage, run.continuesAfterSeq ?? 0, request.queue, listener);
  }

  get wantsCalls(): boolean {
    return this.steps !== undefined || Boolean(this.#setup.events);
  }

  decisionsRecorded(): void {
    const { decisions = [], context } = this.#request;
    for (const decision of decisions) this.steps?.decisionRecorded(decision, context?.actor ?? null);
  }

  runStarted({ mode, provider, model }: TurnSettings): void {
    const { rootRunId, depth } = this.#run.context;
    const type = this.#run.continuesAfterSeq === undefined ? 'run.started' : 'run.resumed';
    this.#setup.events?.emit({ type, ...this.#facts(), mode, provider, model, rootRunId, depth });
  }

  runFinished(finishReason: string, toolCalls: readonly string[]): void {
    const ending = { finishReason, toolCalls: [...toolCalls] };
    this.#setup.events?.emit({ type: 'run.finished', ...this.#facts(), ...ending, ...this.#spending() });
  }

  runParked(approvals: readonly WaitingCall[]): void {
    const pendingApprovals = approvals.map(({ id, tool }) => ({ id, tool }));
    this.#setup.events?.emit({ type: 'run.parked', ...this.#facts(), pendingApprovals, ...this.#spending() });
  }

  runCancelled(): void {
    this.#setup.events?.emit({ type: 'run.cancelled', ...this.#facts(), ...this.#spending() });
  }

  runFailed(failure: string): void {
    this.#setup.events?.emit({ type: 'run.failed', ...this.#facts(), failure, ...this.#spending() });
  }

  callMade(call: ToolRun, tool: HarnessTool | undefined): void {
    this.steps?.callMade(call);
    if (call.isGated) this.#decided('tool_approval_asked', 'person', call, tool);
  }

  /** A gated call is about to run. */
  callAllowed(call: ToolRun, tool: HarnessTool | undefined): void {
    if (call.isGated) this.#decided('tool_approved', 'person', call, tool);
    else this.#decided('tool_auto_allowed', 'policy', call, tool);
  }

  callEnded(ended: EndedCall, tool: HarnessTool | undefined, isRefused: boolean): void {
    const decision = ended.refusal === null ? undefined : DECISIONS[ended.refusal];
    if (decision !== undefined) this.#decided(...decision, ended.call, tool);
    this.steps?.callEnded(ended, isRefused);
  }

  /** 0.11 has only the event for an expiry, so a listener hears the others only from a runtime with a tool policy. */
  #decided(
    type: ToolDecision['type'],
    decidedBy: ToolDecisionEvent['decidedBy'],
    call: ToolRun,
    tool: HarnessTool | undefined,
  ): void {
    const policy = this.#policy();
    if (policy === undefined && type !== 'tool_approval_expired') return;
    const { session } = this.#request;
    this.#setup.events?.emit({
      type,
      runId: this.#run.runId,
      sessionKey: session.key(),
      policyRevision: policy?.revision ?? '',
      server: tool?.server ?? null,
      tool: call.name,
      argsDigest: argsDigest(call.arguments),
      decidedBy,
      harnessAgent: agentOf(session),
    });
  }

  #stepped(step: RunStep): void {
    const { parentRunId, rootRunId } = step;
    this.#setup.events?.emit({ type: 'run.stepped', ...this.#source(), parentRunId, rootRunId, step });
  }

  #spending(): Spending {
    return spendingIn(this.#run.context.ledger);
  }

  #facts(): HarnessAgentTag & { runId: string; sessionKey: string; at: string } {
    return { ...this.#source(), at: new Date().toISOString() };
  }

  #source(): HarnessAgentTag & { runId: string; sessionKey: string } {
    const { session } = this.#request;
    const agent = agentOf(session);
    const tag = agent === null ? undefined : { harnessAgent: agent };
    return { runId: this.#run.runId, sessionKey: session.key(), ...tag };
  }
}
