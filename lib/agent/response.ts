import type { JsonValue } from '../json.js';
import type { PendingApproval } from '../thread/approvals.js';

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

export interface StructuredAgentResponse extends AgentResponse {
  /** The document, which fits the schema. It is absent if the turn parked or was stopped before it had an answer. */
  structured: JsonValue;
}
