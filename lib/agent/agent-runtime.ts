import type { PrismHarness } from '../harness.js';
import * as check from '../internal/arguments.js';
import * as wiring from '../internal/wiring.js';
import type { JsonObject } from '../json.js';
import type { Session } from '../session/session.js';
import { checkDecisions, storeDecisions, type ApprovalDecision } from './approvals.js';
import type { AgentMode } from './modes.js';
import type { RuntimeObserver } from './observer.js';
import { recoverTurns, RECOVERY_WAIT_SECONDS, type RecoverOptions, type RecoverReport } from './recover.js';
import type { AgentResponse, StructuredAgentResponse } from './response.js';
import { performRun } from './run.js';
import type { RunContext } from './run-context.js';
import { checkOptions, setupFor, type AgentRuntimeOptions, type AgentSetup } from './runtime-options.js';
import { holdUnlessStopped } from './stopper.js';
import { StepQueue } from './steps/stream.js';
import type { RunStep } from './steps/types.js';
import { Toolbox, type EffectiveTool } from './toolbox.js';
import { ToolPolicy } from './tools/policy.js';
import { agentOf } from './tools/registration.js';
import { firstReadsOf } from './turn-opening.js';
import { requestOf, RESUME_OPTIONS, type ResumeOptions, type TurnArguments, type TurnRequest } from './turn-request.js';
import { TurnsInFlight } from './turns-in-flight.js';

/** Runs turns: asks the model, runs its tools or waits for approval, and records all of it. */
export class AgentRuntime<Reason extends string = string> {
  readonly #options: AgentRuntimeOptions;
  readonly #turns = new TurnsInFlight();
  #toolPolicy: ToolPolicy | undefined;
  #observer: RuntimeObserver | undefined;

  constructor(options: AgentRuntimeOptions<Reason>) {
    this.#options = checkOptions(options);
    if (options.toolPolicy !== undefined) this.setToolPolicy(options.toolPolicy);
  }

  get protocol(): 'classic' | 'current' {
    return this.#options.protocol ?? 'classic';
  }

  get toolPolicy(): ToolPolicy {
    return this.#toolPolicy ?? ToolPolicy.none();
  }

  /** Holds from the next tool call. A call that already waits for a person goes on waiting. */
  setToolPolicy(policy: ToolPolicy): void {
    if (!(policy instanceof ToolPolicy)) throw new TypeError('toolPolicy must be a ToolPolicy.');
    this.#toolPolicy = ToolPolicy.fromJson(policy.toJSON(), this.#options.tools.declarations());
  }

  /**
   * Runs one turn under the session's lock. An empty prompt resumes the turn that is unfinished, and
   * returns the answer of one that has finished.
   * `toolNames` can only narrow the mode's tools, and `context` can only tighten its step limit.
   */
  async send(session: Session, prompt: string, ...options: TurnArguments): Promise<AgentResponse<Reason>> {
    return (await this.#run(requestOf(session, prompt, options)))!;
  }

  /** A turn whose answer is a document. The client is given the schema, and what it parses is checked against it. */
  async sendStructured(
    session: Session,
    prompt: string,
    schema: Readonly<JsonObject>,
    ...options: TurnArguments
  ): Promise<StructuredAgentResponse<Reason>> {
    const request = { ...requestOf(session, prompt, options), schema: check.object('schema', schema) };
    return (await this.#run(request)) as StructuredAgentResponse<Reason>;
  }

  /** The same turn as `send`, step by step. It starts at the first read, and then ends with or without a reader. */
  streamSteps(
    session: Session,
    prompt: string,
    ...options: TurnArguments
  ): AsyncGenerator<RunStep, AgentResponse<Reason>, undefined> {
    const queue = new StepQueue();
    return queue.read(async () => (await this.#run({ ...requestOf(session, prompt, options), queue }))!);
  }

  /** Stores the decisions, and streams the rest of the run that parked. Check first that the person may answer. */
  streamDecision(
    session: Session,
    decisions: readonly ApprovalDecision[],
    context?: RunContext,
  ): AsyncGenerator<RunStep, AgentResponse<Reason>, undefined> {
    const queue = new StepQueue();
    const request = {
      ...requestOf(session, '', [{ context }]),
      decisions: checkDecisions(decisions, context?.actor),
      queue,
    };
    return queue.read(async () => (await this.#run(request))!);
  }

  /** Carries on the session's unfinished turn, or gives null if nothing can go on. It never closes an unanswered call. */
  async resume(session: Session, options: ResumeOptions = {}): Promise<AgentResponse<Reason> | null> {
    check.object('options', options);
    return this.#run({ ...requestOf(session, '', [options], RESUME_OPTIONS), keepsWaiting: true, isOptional: true });
  }

  /**
   * Resumes every turn in the harness's store that is answered or abandoned. Any number of processes may call it at
   * once. A turn that fails is reported, and does not stop the rest.
   */
  recover(harness: PrismHarness, options: RecoverOptions = {}): Promise<RecoverReport> {
    return recoverTurns(harness, options, {
      resumeIf: (session, onlyIf) =>
        this.#run({ ...requestOf(session, '', []), keepsWaiting: true, isOptional: true, onlyIf }),
      isDraining: () => this.#turns.isDraining,
    });
  }

  /**
   * Refuses new turns from now on, and resolves once none is running. Those that are still running after
   * `timeoutSeconds` (default 20) are stopped where another process can resume them.
   */
  async drain(options: { timeoutSeconds?: number } = {}): Promise<void> {
    check.knownOptions('options', options, ['timeoutSeconds']);
    await this.#turns.drain(check.number('timeoutSeconds', options.timeoutSeconds ?? 20));
  }

  /** `recordApproval`, once any turn that is running has ended. */
  async decide(session: Session, approvalId: string, approved: boolean, reason: string | null = null): Promise<void> {
    wiring.part('session', session);
    const decisions = checkDecisions([{ approvalId, approved, reason }]);
    const { lockTtlSeconds, lockWaitSeconds } = setupFor(this.#options, agentOf(session));
    await session.lock(() => storeDecisions(session, decisions), lockTtlSeconds, lockWaitSeconds);
  }

  /** The mode that the session's next turn would run in. */
  async modeOf(session: Session): Promise<AgentMode> {
    wiring.part('session', session);
    return setupFor(this.#options, agentOf(session)).modes.resolve(await session.mode());
  }

  /** The tools that a turn would offer. It calls no model and no tool, and writes nothing. */
  async effectiveTools(session: Session, modeName?: string): Promise<EffectiveTool[]> {
    wiring.part('session', session);
    const setup = setupFor(this.#options, agentOf(session));
    const mode = setup.modes.resolve(modeName ?? (await session.mode()));
    return Toolbox.describe(setup, session, mode);
  }

  /** @internal */
  setupOf(agent: string | null): AgentSetup {
    return setupFor(this.#options, agent);
  }

  /** Replaces any earlier observer, and returns a function that removes this one. @internal */
  observe(observer: RuntimeObserver): () => void {
    this.#observer = observer;
    return () => {
      if (this.#observer === observer) this.#observer = undefined;
    };
  }

  #run(request: TurnRequest): Promise<AgentResponse<Reason> | null> {
    if (this.#observer === undefined) return this.#runUnderLock(request);
    const { session, prompt, schema } = request;
    const turn = { sessionKey: session.key(), agent: agentOf(session), prompt, isStructured: schema !== undefined };
    return this.#observer(turn, (observer) => this.#runUnderLock({ ...request, observer }));
  }

  #runUnderLock(request: TurnRequest): Promise<AgentResponse<Reason> | null> {
    const { session, signal, queue } = request;
    const setup = setupFor(this.#options, agentOf(session));
    const waitSeconds = request.onlyIf ? RECOVERY_WAIT_SECONDS : setup.lockWaitSeconds;
    return this.#turns.run((drain) => {
      const perform = (): Promise<AgentResponse<Reason> | null> =>
        performRun(setup, request, () => this.#toolPolicy, drain) as Promise<AgentResponse<Reason> | null>;
      const hold = (whileHeld: typeof perform): Promise<AgentResponse<Reason> | null> =>
        session.hold(
          queue ? 'stream' : 'turn',
          whileHeld,
          setup.lockTtlSeconds,
          waitSeconds,
          firstReadsOf(setup, request),
        );
      return holdUnlessStopped(hold, perform, signal ? [drain, signal] : [drain]);
    });
  }
}
