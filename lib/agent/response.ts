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

/** The runtime's own two words, and those that the AI SDK and Prism give a model's response. */
export type FinishReason =
  | 'awaiting_approval'
  | 'budget_exhausted'
  | 'stop'
  | 'length'
  | 'tool_calls'
  | 'content_filter'
  | 'error'
  | 'other'
  | 'unknown';

/** `Reason` is what the client's type says that it returns as `finishReason`. */
export interface AgentResponse<Reason extends string = string> extends Spending {
  runId: string;
  text: string;
  /** The names of the tools that ran, in order. */
  toolCalls: readonly string[];
  /** The model's, or `awaiting_approval`, or `budget_exhausted`. */
  finishReason: FinishReason | Reason;
  pendingApprovals: readonly PendingApproval[];
  /** Why the budget or a cancel stopped the run. */
  stoppedBecause: string | null;
}

export interface StructuredAgentResponse<Reason extends string = string> extends AgentResponse<Reason> {
  /** The document, which fits the schema. It is absent if the turn parked or was stopped before it had an answer. */
  structured: JsonValue;
}

/** @internal */
export function spendingIn({ steps, usage, costUsd, unmeteredRuns }: RunLedger): Spending {
  return { steps, usage, costUsd: unmeteredRuns > 0 ? null : costUsd };
}
