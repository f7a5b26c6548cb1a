import * as check from './internal/arguments.js';
import * as wiring from './internal/wiring.js';
import { shown } from './describe.js';
import { addon, type Limits, type Spent } from './internal/addon.js';

/** Ceilings on what a whole tree of runs may spend. Null is no limit. */
export class RunBudget {
  readonly maxSteps: number;
  readonly maxCostUsd: number | null;
  readonly maxSeconds: number | null;
  /** Given to the client with each request, and not counted by the ledger. */
  readonly maxOutputTokensPerCall: number | null;

  constructor(
    maxSteps: number,
    maxCostUsd: number | null = null,
    maxSeconds: number | null = null,
    maxOutputTokensPerCall: number | null = null,
  ) {
    this.maxSteps = check.number('maxSteps', maxSteps);
    this.maxCostUsd = check.numberOrNull('maxCostUsd', maxCostUsd);
    this.maxSeconds = check.numberOrNull('maxSeconds', maxSeconds);
    this.maxOutputTokensPerCall = checkCeiling('maxOutputTokensPerCall', maxOutputTokensPerCall);
  }

  /**
   * Reads `max_steps`, `max_cost_usd`, `max_seconds` and `max_output_tokens_per_call`. One that is there and not
   * a number is refused.
   */
  static fromConfig(config: Readonly<Record<string, unknown>>, defaultSteps: number = 8): RunBudget {
    wiring.settings('config', config);
    const limit = (name: string): number | null => {
      const value = check.numberOrNull(name, config[name] ?? null);
      return value === Infinity ? null : value;
    };
    return new RunBudget(
      Math.trunc(limit('max_steps') ?? defaultSteps),
      limit('max_cost_usd'),
      limit('max_seconds'),
      checkCeiling('max_output_tokens_per_call', config.max_output_tokens_per_call),
    );
  }

  /** This allowance counted from what `ledger` has spent, and never past `parent`. */
  nestedWithin(parent: RunBudget, ledger: RunLedger): RunBudget {
    const nested = addon.nestBudget(limitsOf(this), limitsOf(parent), spentBy(ledger));
    const tokens = Math.min(this.maxOutputTokensPerCall ?? Infinity, parent.maxOutputTokensPerCall ?? Infinity);
    return new RunBudget(nested.maxSteps, nested.maxCostUsd, nested.maxSeconds, tokens === Infinity ? null : tokens);
  }
}

export interface Usage {
  inputTokens: number;
  outputTokens: number;
}

/** What a tree of runs has spent. A parent and its subagents share one. */
export class RunLedger {
  readonly rootRunId: string;
  readonly #startedAt: number;
  #spent: Spent = { steps: 0, costUsd: 0, unmeteredRuns: 0, seconds: 0 };
  #usage: Usage = { inputTokens: 0, outputTokens: 0 };
  #cancelReason: string | null = null;

  constructor(rootRunId: string, startedAt: number = Date.now()) {
    this.rootRunId = rootRunId;
    this.#startedAt = check.number('startedAt', startedAt);
  }

  static start(rootRunId: string): RunLedger {
    return new RunLedger(rootRunId);
  }

  get steps(): number {
    return this.#spent.steps;
  }

  get costUsd(): number {
    return this.#spent.costUsd;
  }

  get usage(): Usage {
    return { ...this.#usage };
  }

  /** How many steps reported no usable cost. */
  get unmeteredRuns(): number {
    return this.#spent.unmeteredRuns;
  }

  get cancelled(): boolean {
    return this.#cancelReason !== null;
  }

  get cancelReason(): string | null {
    return this.#cancelReason;
  }

  elapsedSeconds(): number {
    return (Date.now() - this.#startedAt) / 1000;
  }

  recordSteps(steps: number): void {
    this.#spent = addon.spendSteps(this.#spent, Number(steps));
  }

  /** Anything but a number is an unknown cost, which a cost limit treats as exhausted. */
  recordCost(usd: number | null): void {
    this.#spent = addon.spendCost(this.#spent, typeof usd === 'number' ? usd : null);
  }

  /** A count that is not a positive number adds nothing. */
  recordUsage(usage: Partial<Usage> | null | undefined): void {
    for (const name of ['inputTokens', 'outputTokens'] as const) {
      const count = usage?.[name];
      if (Number.isFinite(count) && count! > 0)
        this.#usage[name] = Math.min(this.#usage[name] + count!, Number.MAX_VALUE);
    }
  }

  /** Ends the tree as a spent budget does. A model call or a tool that goes on for over 100 ms is interrupted. */
  cancel(reason: string = 'cancelled'): void {
    this.#cancelReason = reason ?? 'cancelled';
  }

  remainingCost(budget: RunBudget): number | null {
    return addon.remainingCost(limitsOf(budget), spentBy(this));
  }

  remainingSeconds(budget: RunBudget): number | null {
    return addon.remainingSeconds(limitsOf(budget), spentBy(this));
  }

  /** Why no further step may be taken, or null. */
  exhaustion(budget: RunBudget): string | null {
    return this.#cancelReason ?? addon.exhaustion(limitsOf(budget), spentBy(this));
  }
}

/** A count of steps or tokens, or null for no limit. Anything else is a `TypeError`, as it is upstream. @internal */
export function checkCeiling(name: string, value: unknown): number | null {
  if (value === undefined || value === null) return null;
  if (Number.isSafeInteger(value) && (value as number) > 0) return value as number;
  throw new TypeError(`${name} takes positive integers and null, not ${shown(value)}.`);
}

/** A budget may be any object, and in Rust a limit that is not a number allows nothing. */
function limitsOf(budget: RunBudget): Limits {
  wiring.part('budget', budget);
  const { maxSteps, maxCostUsd, maxSeconds } = budget;
  const optional = (limit: unknown): number | null => (limit === null || limit === undefined ? null : Number(limit));
  return { maxSteps: Number(maxSteps), maxCostUsd: optional(maxCostUsd), maxSeconds: optional(maxSeconds) };
}

function spentBy(ledger: RunLedger): Spent {
  wiring.part('ledger', ledger);
  return {
    steps: ledger.steps,
    costUsd: ledger.costUsd,
    unmeteredRuns: ledger.unmeteredRuns,
    seconds: ledger.elapsedSeconds(),
  };
}
