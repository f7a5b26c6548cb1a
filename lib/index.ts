export { RunBudget, RunLedger, type Usage } from './budget.js';
export { isAgentId } from './agent-id.js';
export { isHarnessError, type AnyHarnessError } from './error-types.js';
export { HarnessError, type HarnessErrorCode, type HarnessErrorOptions } from './errors.js';
export { AgentHarness, PendingSession, PrismHarness, type HarnessOptions } from './harness.js';
export type { AgentHarnessConfig } from './harness-settings.js';
export * from './address-index/errors.js';
export { StoreAddressIndex, type AddressIndexPage } from './address-index/store-address-index.js';
export { ParticipantAdapters, ParticipantRef, type Participant } from './session/participant.js';
export { SessionAddress } from './session/session-address.js';
export { isJsonObject, type JsonObject, type JsonValue } from './json.js';
export type { RunState } from './session/run-state.js';
export { Session, type SessionOptions } from './session/session.js';
export { FileSessionStore, type FileSessionStoreOptions } from './stores/file-session-store.js';
export {
  fileLockIdentityStatus,
  warmLockIdentity,
  type FileLockIdentityStatus,
  type PendingFileLockRelease,
} from './stores/file-lock-status.js';
export { MemorySessionStore } from './stores/memory-session-store.js';
export * from './stores/server-stores.js';
export * from './session-store.js';
export * from './stores/store-manager.js';
export * from './tasks/agent-task.js';
export * from './tasks/record.js';
export * from './tasks/store-task-source.js';
export type * from './queue/job.js';
export type { Queue } from './queue/queue.js';
export type { QueueWorker } from './queue/worker.js';
export { Thread, type ThreadMessage, type ThreadPage, type ThreadSummary } from './thread/thread.js';
export * from './agent/tools/completion-tool.js';
export * from './agent/tools/authorizer.js';
export * from './agent/tools/registry.js';
export * from './agent/tools/policy.js';
export * from './agent/tools/tool-names.js';
export * from './agent/tools/args-digest.js';
export type { ToolDeclaration, ToolTier } from './agent/tools/tool.js';
export { RegistrationCollision, type RegistryOptions } from './agent/tools/registration.js';
export * from './agent/attachments.js';
export * from './agent/structured.js';
export * from './agent/doctor.js';
export * from './agent/events.js';
export * from './agent/modes.js';
export * from './agent/agent-runtime.js';
export type { AgentRuntimeOptions, RuntimeConfig } from './agent/runtime-options.js';
export type { AgentResponse, FinishReason, Spending, StructuredAgentResponse } from './agent/response.js';
export type { ResumeOptions, TurnOptions } from './agent/turn-request.js';
export { defineTool, type ArgumentsOf, type StandardSchema, type ToolDefinition } from './agent/tools/parameters.js';
export type { ToolContext } from './agent/tools/tool.js';
export type { CancelOutcome } from './session/cancel.js';
export * from './agent/steps/types.js';
export type { EffectiveTool } from './agent/toolbox.js';
export { recordApproval, recordDecisions, type ApprovalDecision } from './agent/approvals.js';
export { assistantRow, threadView, toolResultEntry, toolResultRow } from './thread/rows.js';
export type * from './thread/rows.js';
export * from './thread/message-types.js';
export type { PendingApproval } from './thread/approvals.js';
export type { LlmClient, LlmContext, LlmRequest, LlmResponse, LlmToolCall } from './agent/llm.js';
export * from './agent/run-context.js';
export type { ModelBinding, ModelChoice } from './agent/subagent-model.js';
export * from './agent/subagent-runner.js';
export * from './agent/skills.js';
export type { EraseOptions, EraseReport } from './admin/erase.js';
export { checkStore, type CheckFinding, type CheckOptions, type CheckReport } from './admin/check.js';
export { copyStore, type CopyOptions, type CopyReport } from './admin/copy.js';
export type {
  ApprovalsOptions,
  ApprovalsPage,
  ListedApproval,
  ListedSession,
  PageOptions,
  SessionsOptions,
  SessionsPage,
} from './admin/session-pages.js';
export type { PruneOptions, PruneReport } from './admin/prune.js';
export type { RecoverOptions, RecoverReport } from './agent/recover.js';
export type { Progress } from './admin/progress.js';
export type { SessionStatus } from './session/status.js';
