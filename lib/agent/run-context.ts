// Where a run stands in its tree, and the subagents that it may add to it.
import * as check from '../internal/arguments.js';
import * as wiring from '../internal/wiring.js';
import { checkAgentId } from '../agent-id.js';
import { RunBudget, RunLedger } from '../budget.js';
import { messageOf, shown } from '../describe.js';
import { HarnessError } from '../errors.js';
import { subagentScope } from '../internal/keys.js';

export const MAX_DEPTH = 4;

export class Subagent {
  constructor(
    readonly name: string,
    readonly description: string,
    readonly mode: string,
    readonly budget: RunBudget,
    readonly scopeSuffix: string | null = null,
    readonly provider: string | null = null,
    readonly model: string | null = null,
    /** The agent that the child runs as. Null is the parent's. */
    readonly agent: string | null = null,
    /** Whether a provider or model that was set on the parent's session comes before all others. */
    readonly inheritSessionModel: boolean = false,
  ) {
    wiring.part('budget', budget);
    checkLabel('provider', provider);
    checkLabel('model', model);
    checkAgentId(agent);
    check.boolean('inheritSessionModel', inheritSessionModel);
  }

  /** The child has a session of its own, and so a thread and a lock of its own. */
  scopeUnder(scope: string): string {
    return subagentScope(String(scope), String(this.scopeSuffix ?? this.name));
  }
}

/**
 * Reads `description`, `mode`, `scope`, `provider`, `model`, `agent`, `inherit_session_model` and the limits of
 * `RunBudget.fromConfig`. `modeName` is the declaring mode's, for a refusal.
 */
export function subagentFromConfig(
  name: string,
  config: Readonly<Record<string, unknown>>,
  modeName: string = name,
): Subagent {
  wiring.settings('config', config);
  const text = (field: string): string | null => (typeof config[field] === 'string' ? config[field] : null);
  const description = text('description') || `Hands a task to the [${name}] subagent.`;
  const budget = RunBudget.fromConfig(config);
  try {
    return new Subagent(
      name,
      description,
      text('mode') || name,
      budget,
      text('scope'),
      checkLabel('provider', config.provider),
      checkLabel('model', config.model),
      checkAgentId(config.agent ?? null),
      check.boolean('inherit_session_model', config.inherit_session_model ?? false),
    );
  } catch (error) {
    throw HarnessError.modeMalformed(modeName, `its subagent [${name}] has a bad setting (${messageOf(error)})`);
  }
}

export interface RunMetadata {
  /** The application's id for the turn, copied to each of its steps. */
  turnId?: string | null;
  /** Who acts, as the application knows them. It is copied to each `decision_recorded` step. */
  actor?: string | null;
  /** The context only labels the run, which is budgeted as if it had no context. */
  metadataOnly?: boolean;
}

export class RunContext {
  /** Ledgers that this run does not spend from, but whose cancel stops it too. @internal */
  watched: readonly RunLedger[] = [];
  readonly turnId: string | null;
  readonly actor: string | null;
  readonly metadataOnly: boolean;

  constructor(
    readonly ledger: RunLedger,
    readonly budget: RunBudget,
    readonly parentRunId: string | null = null,
    readonly depth: number = 0,
    metadata: RunMetadata = {},
  ) {
    wiring.part('ledger', ledger);
    wiring.part('budget', budget);
    wiring.settings('metadata', metadata);
    const { turnId, actor, metadataOnly = false } = metadata;
    if (typeof metadataOnly !== 'boolean') {
      throw new TypeError(`metadataOnly must be a boolean, not ${shown(metadataOnly)}.`);
    }
    this.turnId = checkLabel('turnId', turnId);
    this.actor = checkLabel('actor', actor);
    this.metadataOnly = metadataOnly;
  }

  static root(runId: string, budget: RunBudget): RunContext {
    return new RunContext(RunLedger.start(runId), budget);
  }

  /** Labels for a run, with no effect on its budget. The ledger and budget of this context are never used. */
  static metadata(turnId: string | null = null, actor: string | null = null): RunContext {
    const labels = { turnId, actor, metadataOnly: true };
    return new RunContext(RunLedger.start('metadata'), new RunBudget(0), null, 0, labels);
  }

  withTurn(turnId: string | null): RunContext {
    return this.#copy(this.budget, { turnId });
  }

  withActor(actor: string | null): RunContext {
    return this.#copy(this.budget, { actor });
  }

  withBudget(budget: RunBudget): RunContext {
    return this.#copy(budget, {});
  }

  get rootRunId(): string {
    return this.ledger.rootRunId;
  }

  /** @internal */
  get cancelReason(): string | null {
    return [this.ledger, ...this.watched].find((ledger) => ledger.cancelled)?.cancelReason ?? null;
  }

  isChild(): boolean {
    return this.parentRunId !== null;
  }

  tooDeep(): boolean {
    return !(this.depth < MAX_DEPTH);
  }

  /** The child shares this ledger and these labels, and its budget fits inside this one. */
  forChild(subagent: Subagent, parentRunId: string): RunContext {
    wiring.part('subagent', subagent);
    const budget = subagent.budget.nestedWithin(this.budget, this.ledger);
    const child = new RunContext(this.ledger, budget, parentRunId, this.depth + 1, {
      turnId: this.turnId,
      actor: this.actor,
    });
    child.watched = this.watched;
    return child;
  }

  #copy(budget: RunBudget, changes: RunMetadata): RunContext {
    const metadata = { turnId: this.turnId, actor: this.actor, metadataOnly: this.metadataOnly, ...changes };
    const copy = new RunContext(this.ledger, budget, this.parentRunId, this.depth, metadata);
    copy.watched = this.watched;
    return copy;
  }
}

/** Anything but some text or null is a `TypeError`, as it is upstream. */
function checkLabel(name: string, value: unknown): string | null {
  if (value === undefined || value === null) return null;
  if (typeof value === 'string' && value !== '') return value;
  throw new TypeError(`${name} must be a nonempty string or null, not ${shown(value)}.`);
}
