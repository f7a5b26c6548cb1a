// Carries a turn's notes between the store, the rules in src/rules/turn/notes.rs, and a `RunContext`.
import { RunBudget, RunLedger } from '../budget.js';
import { engineOf } from '../internal/engine-of.js';
import type { StoredNotes, TurnSpending, TurnTerms } from '../internal/protocol.js';
import { stringify, type JsonObject } from '../json.js';
import type { Session } from '../session/session.js';
import { RunContext } from './run-context.js';

export type TurnSettings = Pick<TurnTerms, 'mode' | 'provider' | 'model' | 'tools'>;

export async function readNotes(session: Session): Promise<StoredNotes> {
  return { payload: await engineOf(session.durableStore).getChecked(session.keyOfPart('turn')) };
}

/** False if someone else has written the notes since that revision. */
export function swapNotes(session: Session, ifRevision: number, notes: JsonObject): Promise<boolean> {
  const operation = { session: { swapNotes: { ifRevision, notes } } };
  return engineOf(session.durableStore).edit(session.keyOfPart('turn'), operation);
}

export function termsOf(
  settings: TurnSettings,
  context: RunContext,
  schema: Readonly<JsonObject> | undefined,
): TurnTerms {
  const { budget, parentRunId } = context;
  return {
    step: '',
    ...settings,
    root_run_id: String(context.rootRunId),
    parent_run_id: parentRunId === null ? null : String(parentRunId),
    depth: Math.max(0, context.depth),
    budget: {
      max_steps: storable(budget.maxSteps),
      max_cost_usd: storable(budget.maxCostUsd),
      max_seconds: storable(budget.maxSeconds),
      max_output_tokens_per_call: budget.maxOutputTokensPerCall ?? null,
    },
    spent: spendingOf(context.ledger),
    schema: schema === undefined ? null : stringify(schema),
  };
}

/** JSON has no infinity, so the largest number stands for it. */
export function spendingOf(ledger: RunLedger): TurnSpending {
  return {
    steps: Math.min(ledger.steps, Number.MAX_VALUE),
    cost_usd: Math.min(ledger.costUsd, Number.MAX_VALUE),
    unmetered: ledger.unmeteredRuns,
    seconds: Math.max(0, Math.min(ledger.elapsedSeconds(), Number.MAX_VALUE)),
    input_tokens: ledger.usage.inputTokens,
    output_tokens: ledger.usage.outputTokens,
  };
}

/** JSON would turn `NaN` and `-Infinity`, which allow nothing, into null, which allows everything. */
function storable(limit: number | null): number | null {
  if (limit === null || limit === undefined) return null;
  return limit > 0 ? Number(limit) : 0;
}

/** The context that the turn last had. Time spent waiting for a person is not counted. */
export function restoreContext(terms: TurnTerms): RunContext {
  const ledger = new RunLedger(terms.root_run_id, Date.now() - terms.spent.seconds * 1000);
  return new RunContext(ledger, RunBudget.fromConfig(terms.budget, Infinity), terms.parent_run_id, terms.depth);
}

/**
 * A resumed turn may be given a new ledger, which knows nothing of what the turn spent before it parked, or the
 * ledger that it had then, which has counted all of it. So only the shortfall is added; a ledger ignores a negative.
 */
export function carryOver(ledger: RunLedger, steps: number, spent: TurnSpending | undefined): void {
  ledger.recordSteps(Math.max(steps, spent?.steps ?? 0) - ledger.steps);
  ledger.recordCost((spent?.cost_usd ?? 0) - ledger.costUsd);
  if (spent?.unmetered && ledger.unmeteredRuns === 0) ledger.recordCost(null);
  ledger.recordUsage({
    inputTokens: (spent?.input_tokens ?? 0) - ledger.usage.inputTokens,
    outputTokens: (spent?.output_tokens ?? 0) - ledger.usage.outputTokens,
  });
}
