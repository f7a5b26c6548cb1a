import type { RunLedger, Usage } from '../budget.js';
import type { JsonValue } from '../json.js';
import type { PendingApproval } from '../thread/approvals.js';

/** What a turn has spent so far, with its subagents and its earlier runs. */
export interface Spending {
  /** Model calls. */
  steps: number;
  /** The sum of what the client has reported. */
  usage: Usage;
  /** Null if any step reported no cost. */
  costUsd: number | null;
}

export interface AgentResponse extends Spending {
  runId: string;
  text: string;
  /** The names of the tools that ran, in order. */
  toolCalls: readonly string[];
  /** The model's, or `awaiting_approval`, or `budget_exhausted`. */
  finishReason: string;
  pendingApprovals: readonly PendingApproval[];
  /** Why the budget or a cancel stopped the run. */
  stoppedBecause: string | null;
}

export interface StructuredAgentResponse extends AgentResponse {
  /** The document, which fits the schema. It is absent if the turn parked or was stopped before it had an answer. */
  structured: JsonValue;
}

/** @internal */
export function spendingIn({ steps, usage, costUsd, unmeteredRuns }: RunLedger): Spending {
  return { steps, usage, costUsd: unmeteredRuns > 0 ? null : costUsd };
}
