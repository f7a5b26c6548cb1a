// What a stream of a run yields. The members and their order are a contract that all of upstream's ports share.
import type { JsonObject } from '../../json.js';

export const RUN_STEP_CONTRACT_VERSION = 'g282.1';

/** The message of every `error` step. A provider's own message can hold a URL or a key. */
export const RUN_STEP_ERROR_MESSAGE = 'The model stream reported an error.';

export interface RunStepEnvelope {
  readonly contractVersion: typeof RUN_STEP_CONTRACT_VERSION;
  readonly runId: string;
  readonly parentRunId: string | null;
  readonly rootRunId: string;
  readonly turnId: string | null;
  /** Counts a run's steps from 1. */
  readonly seq: number;
  /** An ISO time with six decimals. */
  readonly at: string;
  readonly type: RunStepType;
}

export interface StepStartStep extends RunStepEnvelope {
  readonly type: 'step_start';
}

export interface ThinkingStep extends RunStepEnvelope {
  readonly type: 'thinking';
  readonly delta: string;
}

export interface TextStep extends RunStepEnvelope {
  readonly type: 'text';
  readonly delta: string;
}

export interface ErrorStep extends RunStepEnvelope {
  readonly type: 'error';
  readonly error: { readonly code: string; readonly message: string };
}

export interface ToolCallStep extends RunStepEnvelope {
  readonly type: 'tool_call';
  readonly toolCallId: string;
  readonly name: string;
  readonly args: Readonly<JsonObject>;
  readonly startedAt: string;
}

interface ToolResultStep extends RunStepEnvelope {
  readonly type: 'tool_result';
  readonly toolCallId: string;
  /** The call was turned down, as opposed to having failed. */
  readonly refused: boolean;
  readonly durationMs: number;
  /** False if the time may include other calls of the step, or the call was made by an earlier run. */
  readonly durationExact: boolean;
}

export interface ToolResultOkStep extends ToolResultStep {
  readonly ok: true;
  readonly result: string;
}

export type ToolResultErrorCode = 'tool_failed' | 'tool_call_refused' | 'approval_denied' | 'tool_not_available';

export interface ToolResultErrorStep extends ToolResultStep {
  readonly ok: false;
  /** `message` is what the model is told. */
  readonly error: { readonly code: ToolResultErrorCode; readonly message: string };
}

export interface ApprovalRequestStep extends RunStepEnvelope {
  readonly type: 'approval_request';
  readonly approvalId: string;
  readonly toolCallId: string;
}

export interface StepFinishStep extends RunStepEnvelope {
  readonly type: 'step_finish';
  /** All of the step's text. */
  readonly text: string;
}

export interface DecisionRecordedStep extends RunStepEnvelope {
  readonly type: 'decision_recorded';
  readonly approvalId: string;
  readonly verdict: 'approved' | 'denied';
  readonly reason: string | null;
  /** The `actor` of the run's context. */
  readonly actor: string | null;
}

export type RunStep =
  | StepStartStep
  | ThinkingStep
  | TextStep
  | ErrorStep
  | ToolCallStep
  | ToolResultOkStep
  | ToolResultErrorStep
  | ApprovalRequestStep
  | StepFinishStep
  | DecisionRecordedStep;

export type RunStepType =
  | 'step_start'
  | 'thinking'
  | 'text'
  | 'error'
  | 'tool_call'
  | 'tool_result'
  | 'approval_request'
  | 'step_finish'
  | 'decision_recorded';
