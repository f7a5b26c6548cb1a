import * as check from '../internal/arguments.js';
import * as wiring from '../internal/wiring.js';
import { RunBudget, type RunLedger } from '../budget.js';
import { messageOf, shown } from '../describe.js';
import { HarnessError } from '../errors.js';
import type { PrismHarness } from '../harness.js';
import type { JsonObject } from '../json.js';
import type { Session } from '../session/session.js';
import type { HarnessTool } from './tools/registry.js';
import type { AgentRuntime } from './agent-runtime.js';
import type { AgentResponse } from './response.js';
import { hasCallsThatMayRun, turnStatus, type PendingApproval } from '../thread/approvals.js';
import { MAX_DEPTH, RunContext, type Subagent } from './run-context.js';
import { modelForChild } from './subagent-model.js';
import { enclosingCallSignal, markRefused } from './tools/call-scope.js';
import { checkedByHandler } from './tools/parameters.js';
import { agentOf } from './tools/registration.js';
import { turnContext } from './turn-context.js';

export type SubagentOutcome = 'completed' | 'exhausted' | 'cancelled' | 'denied' | 'failed' | 'awaiting_approval';

export interface SubagentResult {
  subagent: string;
  runId: string;
  parentRunId: string;
  outcome: SubagentOutcome;
  text: string;
  /** Set with `awaiting_approval`. Answer and resume these on the child's own session. */
  pendingApprovals?: readonly PendingApproval[];
  /** What the parent's model should be told. */
  toToolResult(): string;
}

/** A call with no task is refused like any other that the child may not run. */
const PARAMETERS = checkedByHandler({
  type: 'object',
  properties: { task: { type: 'string', description: 'What to do, with everything that is needed to do it.' } },
  required: ['task'],
});

/** `told` is the text for the parent's model. */
type Verdict = Pick<SubagentResult, 'runId' | 'outcome' | 'text' | 'pendingApprovals'> & { told: string };

/** The outcomes in which a limit or a rule stopped the child, and no fault of its own. */
const REFUSALS: readonly SubagentOutcome[] = ['exhausted', 'cancelled', 'denied'];

/** Runs a subagent in a session of its own. However the child ends, the parent gets a result. */
export class SubagentRunner {
  readonly #harness: PrismHarness;
  readonly #runtime: AgentRuntime;

  constructor(harness: PrismHarness, runtime: AgentRuntime) {
    wiring.part('harness', harness);
    wiring.part('runtime', runtime);
    this.#harness = harness;
    this.#runtime = runtime;
  }

  /** A tool that takes `{ task }`. The application registers it. */
  tool(subagent: Subagent, parent: Session, context: RunContext, parentRunId: string): HarnessTool {
    checkDelegation(subagent, parent, context, parentRunId);
    return {
      name: subagent.name,
      description: subagent.description,
      parameters: PARAMETERS,
      handle: async (args) => {
        if (agentOf(parent) !== null) checkOnlyTask(args);
        const result = await this.run(subagent, parent, context, parentRunId, args.task as string);
        if (REFUSALS.includes(result.outcome)) markRefused();
        return result.toToolResult();
      },
    };
  }

  /** Called from a tool, the child spends from the calling turn, and `context` only narrows that. */
  async run(
    subagent: Subagent,
    parent: Session,
    context: RunContext,
    parentRunId: string,
    task: string,
  ): Promise<SubagentResult> {
    checkDelegation(subagent, parent, context, parentRunId);
    if (context.metadataOnly) return this.run(subagent, parent, unlimited(context, parentRunId), parentRunId, task);

    const effective = withinTurn(context, turnContext());
    const before = totalsOf(effective.ledger);
    const { told, ...verdict } =
      refuseUpFront(subagent, [context, effective], task) ??
      (await this.#delegate(subagent, parent, effective.forChild(subagent, parentRunId), task));
    // The child has spent from the turn's ledger. The given context has limits too, so its ledger is charged as well.
    if (effective.ledger !== context.ledger) chargeIncrease(context.ledger, before, totalsOf(effective.ledger));
    return { subagent: subagent.name, parentRunId, ...verdict, toToolResult: () => told };
  }

  async #delegate(subagent: Subagent, parent: Session, context: RunContext, task: string): Promise<Verdict> {
    if (context.tooDeep()) return notRun(subagent, 'denied', `nesting reached the maximum depth of ${MAX_DEPTH}`);
    const agent = subagent.agent ?? agentOf(parent);
    const child = this.#harness
      .pending(parent.participant, agent, parent.actor)
      .session(subagent.scopeUnder(parent.scope));
    const setup = this.#runtime.setupOf(agent);
    const { lockTtlSeconds } = setup;
    let entered = false;

    const runChild = async (): Promise<Verdict> => {
      // A delegation from inside the child's own turn is let into that turn's lock. A second turn is not, so asking
      // for one, with no wait, shows whether the child is busy.
      await child.hold('turn', () => {}, lockTtlSeconds, 0);
      entered = true;
      // A new task would close the waiting calls, and discard what a person has said of them.
      const status = await turnStatus(child.thread(), null, child.readCancels);
      if (status.state === 'parkedElsewhere') throw HarnessError.parkedElsewhere(status.id);
      if (hasCallsThatMayRun(status)) {
        return notRun(subagent, 'denied', 'its last task is waiting for approval');
      }
      // These are stored, because a parked child is resumed on its own session, with no parent at hand.
      const { provider, model } = await modelForChild(subagent, parent, setup);
      await Promise.all([child.usingMode(subagent.mode), child.usingProvider(provider), child.usingModel(model)]);
      return this.#runtime.send(child, task, { context, signal: enclosingCallSignal() }).then(
        (response) => ran(subagent, response),
        (error: unknown) => failed(subagent, error),
      );
    };
    return child.hold('delegation', runChild, lockTtlSeconds, 0).catch((error: unknown) => {
      if (entered || !(error instanceof HarnessError) || error.code !== 'session_locked') throw error;
      return notRun(subagent, 'denied', 'it is still running its last task');
    });
  }
}

function checkDelegation(subagent: Subagent, parent: Session, context: RunContext, parentRunId: string): void {
  wiring.part('subagent', subagent);
  wiring.part('session', parent, 'parent');
  wiring.part('context', context);
  check.text('parentRunId', parentRunId);
}

/** Another argument would be ignored, and the model would believe that it had chosen the child's agent or mode. */
function checkOnlyTask(args: JsonObject): void {
  const other = Object.keys(args).find((key) => key !== 'task');
  if (other === undefined) return;
  throw HarnessError.runNotPermitted(`A named agent's subagent takes only "task", and not ${shown(other)}.`);
}

/** A context that only labels sets no limit, so the child has just its own and those of the calling turn. */
function unlimited({ turnId, actor }: RunContext, rootRunId: string): RunContext {
  return RunContext.root(rootRunId, new RunBudget(Infinity)).withTurn(turnId).withActor(actor);
}

/** The turn's context, with no more left in it than `given` has. */
function withinTurn(given: RunContext, turn: RunContext | undefined): RunContext {
  if (turn === undefined || turn === given) return given;
  const { ledger, budget } = given;
  const left = new RunBudget(
    budget.maxSteps - ledger.steps,
    ledger.remainingCost(budget),
    ledger.remainingSeconds(budget),
    budget.maxOutputTokensPerCall,
  );
  const narrowed = new RunContext(
    turn.ledger,
    left.nestedWithin(turn.budget, turn.ledger),
    turn.parentRunId,
    Math.max(turn.depth, given.depth),
    { turnId: turn.turnId ?? given.turnId, actor: turn.actor ?? given.actor },
  );
  narrowed.watched = [...turn.watched, ledger];
  return narrowed;
}

type Totals = Pick<RunLedger, 'steps' | 'costUsd' | 'unmeteredRuns' | 'usage'>;

function totalsOf({ steps, costUsd, unmeteredRuns, usage }: RunLedger): Totals {
  return { steps, costUsd, unmeteredRuns, usage };
}

function chargeIncrease(ledger: RunLedger, before: Totals, after: Totals): void {
  ledger.recordSteps(after.steps - before.steps);
  ledger.recordCost(after.costUsd - before.costUsd);
  if (after.unmeteredRuns > before.unmeteredRuns) ledger.recordCost(null);
  ledger.recordUsage({
    inputTokens: after.usage.inputTokens - before.usage.inputTokens,
    outputTokens: after.usage.outputTokens - before.usage.outputTokens,
  });
}

function refuseUpFront(subagent: Subagent, contexts: RunContext[], task: unknown): Verdict | undefined {
  for (const { ledger, budget } of contexts) {
    const reason = ledger.exhaustion(budget);
    if (reason !== null) return notRun(subagent, ledger.cancelled ? 'cancelled' : 'exhausted', reason);
  }
  // An empty prompt would resume the child, which is for whoever answered its approval to do.
  return typeof task === 'string' && task.trim() !== ''
    ? undefined
    : notRun(subagent, 'denied', '"task" must be text that says what to do');
}

function notRun({ name }: Subagent, outcome: SubagentOutcome, reason: string): Verdict {
  const text = `The [${name}] subagent did not run: ${reason}.`;
  return { runId: standInRunId(), outcome, text, told: text };
}

/** A model that is told that nothing ran hands the task over again, and the child's tools would run twice. */
function failed({ name }: Subagent, error: unknown): Verdict {
  const text = `The [${name}] subagent failed: ${messageOf(error)}. Any tools that it called first may have taken effect.`;
  return { runId: standInRunId(), outcome: 'failed', text, told: text };
}

/** For a result that comes from no response, and so has no run's id. */
function standInRunId(): string {
  return `run_${crypto.randomUUID().slice(-12)}`;
}

function ran({ name }: Subagent, { runId, text, pendingApprovals, stoppedBecause }: AgentResponse): Verdict {
  if (pendingApprovals.length > 0) {
    const told = `The [${name}] subagent has not finished: it is waiting for approval to use ${pendingApprovals.map(({ tool }) => tool).join(', ')}.`;
    return { runId, text, outcome: 'awaiting_approval', pendingApprovals, told };
  }
  if (stoppedBecause === null) return { runId, text, outcome: 'completed', told: text };
  return {
    runId,
    text,
    outcome: 'exhausted',
    told: `The [${name}] subagent stopped early: ${stoppedBecause}. Partial answer: ${text}`,
  };
}
