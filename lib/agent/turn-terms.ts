// A turn's terms: the tools that it may offer, the budget that it has, and how much of those a resume must be told.
import { RunBudget } from '../budget.js';
import { HarnessError } from '../errors.js';
import type { Keep, TurnTerms } from '../internal/protocol.js';
import { askRules } from '../thread/questions.js';
import type { AgentMode } from './modes.js';
import type { RunContext } from './run-context.js';
import type { AgentSetup } from './runtime-options.js';
import { restoreContext } from './turn-notes.js';
import type { TurnRequest } from './turn-request.js';

/** The names that the mode, the turn's earlier runs and the caller all allow. */
export function toolsFor(
  { outsideTools }: AgentSetup,
  mode: AgentMode,
  asked: readonly string[] | undefined,
  resumed: TurnTerms | null,
): string[] {
  const allowed = asked !== undefined && outsideTools === 'offer' ? asked : mode.tools;
  if (outsideTools === 'refuse' && !allowed.includes('*') && !asked?.includes('*')) {
    const outside = asked?.find((name) => !allowed.includes(name));
    if (outside !== undefined) throw HarnessError.toolNotAvailable(outside, allowed);
  }
  const lists = [allowed, resumed?.tools, asked].filter((list) => list !== undefined);
  return askRules({ narrow: { lists: lists as string[][] } });
}

/** The caller's context if it sets a budget, and not if it only labels the run. */
export function budgetContextOf({ context }: TurnRequest): RunContext | undefined {
  return context?.metadataOnly ? undefined : context;
}

export function withLabels(context: RunContext, given: RunContext | undefined): RunContext {
  return given?.metadataOnly ? context.withTurn(given.turnId).withActor(given.actor) : context;
}

/** The caller's context, or else the one that the turn last had, or else `fresh()`, within the runtime's ceilings. */
export function contextFor(
  { config }: AgentSetup,
  request: TurnRequest,
  resumed: TurnTerms | null,
  fresh: () => RunContext,
): RunContext {
  const given = budgetContextOf(request);
  // Stored terms already have the ceilings in them.
  if (given === undefined && resumed !== null) return withLabels(restoreContext(resumed), request.context);

  const context = given ?? withLabels(fresh(), request.context);
  const { max_steps_ceiling: maxSteps = null, max_output_tokens_per_call: maxTokens = null } = config;
  if (maxSteps === null && maxTokens === null) return context;
  const ceilings = new RunBudget(maxSteps ?? Infinity, null, null, maxTokens);
  return context.withBudget(ceilings.nestedWithin(context.budget, context.ledger));
}

/**
 * How much of the turn's terms must be stored for a resume.
 *
 * A resume finds the default mode by itself, and any other in the ephemeral slot. That is enough if the slot is
 * the durable store. Any other store may be gone by then, or belong to another host, and with it the mode's gates.
 */
export function whatToKeep(request: TurnRequest, hasOwnMode: boolean): Keep {
  if (budgetContextOf(request) || request.toolNames) return 'termsAndSpending';
  return request.schema || (hasOwnMode && !request.session.isStateDurable) ? 'terms' : 'nothing';
}
