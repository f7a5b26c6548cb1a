import { printable, shown } from './describe.js';

export type HarnessErrorCode =
  | 'session_locked'
  | 'unsafe_state_configuration'
  | 'unknown_store_driver'
  | 'tool_not_available'
  | 'run_not_permitted'
  | 'unmappable_content'
  | 'no_agent_runtime'
  | 'mode_not_configured'
  | 'mode_malformed'
  | 'unsafe_authorization_configuration'
  | 'call_not_authorized'
  | 'skill_path_refused'
  | 'duplicate_task_id'
  | 'task_identifier_blank'
  | 'task_lease_invalid'
  | 'task_not_found'
  | 'task_already_terminal'
  | 'task_lease_not_held'
  | 'task_outcome_invalid'
  | 'session_lock_lost'
  | 'invalid_argument'
  | 'limit_exceeded'
  | 'approval_not_pending'
  | 'approval_pending'
  | 'run_cancelled'
  | 'runtime_draining'
  | 'parked_elsewhere'
  | 'model_step_failed'
  | 'attachment_by_reference'
  | 'attachment_not_media'
  | 'attachment_empty'
  | 'attachment_without_prompt'
  | 'structured_unreadable'
  | 'structured_schema_violation'
  | 'tool_policy_refused'
  | 'turn_conflict'
  | 'store_unavailable'
  | 'store_refused'
  | 'key_collision'
  | 'address_limit_exceeded'
  | 'index_lock_scope_unsupported'
  | 'index_recovery_required'
  | 'job_lease_lost'
  | 'job_cancelled'
  | 'store_cannot_queue'
  | 'store_cannot_list';

export interface HarnessErrorOptions {
  cause?: unknown;
  key?: string;
  mayHaveApplied?: boolean;
  finishReason?: string;
  document?: string;
  problems?: readonly string[];
}

/** A document can have hundreds of problems, and a message is read by a person. */
const PROBLEMS_IN_MESSAGE = 10;

function refusal(code: HarnessErrorCode, message: string, options?: HarnessErrorOptions): HarnessError {
  return new HarnessError(code, printable(message), options);
}

/** The value may be a provider's own text, so the refusal does not show it. */
function checkFailedFinish(finishReason: unknown): 'error' | 'unknown' {
  if (finishReason === 'error' || finishReason === 'unknown') return finishReason;
  throw new TypeError('Model step finish reason must be error or unknown');
}

/** Branch on `code`, which is stable. Messages may change in any release. */
export class HarnessError extends Error {
  readonly code: HarnessErrorCode;
  /** The store's key, on an error that is about one. */
  declare readonly key?: string;
  /** On every `store_unavailable`: false if nothing was written, and true if the write may have been. */
  declare readonly mayHaveApplied?: boolean;
  /** On `model_step_failed`: how the model's response ended. */
  declare readonly finishReason?: 'error' | 'unknown';
  /** On the `structured_` codes: the model's text, which may hold whatever the conversation did. */
  declare readonly document?: string;
  /** On `structured_schema_violation`: each way in which the document misses its schema. Otherwise empty. */
  readonly problems: readonly string[];

  constructor(code: HarnessErrorCode, message: string, options: HarnessErrorOptions = {}) {
    super(message, options);
    this.name = 'HarnessError';
    this.code = code;
    if (options.key !== undefined) this.key = options.key;
    if (options.finishReason !== undefined) this.finishReason = checkFailedFinish(options.finishReason);
    if (options.document !== undefined) this.document = options.document;
    this.problems = options.problems ?? [];
    // A store that does not say must not be taken to promise that nothing was written.
    if (code === 'store_unavailable') this.mayHaveApplied = options.mayHaveApplied ?? true;
  }

  static sessionLocked(key: string, waitSeconds: number): HarnessError {
    return refusal('session_locked', `[${key}] was still locked after a wait of ${waitSeconds}s.`, { key });
  }

  static sessionLockLost(key: string): HarnessError {
    return refusal(
      'session_lock_lost',
      `The lock on [${key}] was removed while held, so another worker may have entered.`,
      { key },
    );
  }

  static volatileDurableStore(slot: string, driver: string): HarnessError {
    return refusal(
      'unsafe_state_configuration',
      `The [${slot}] slot uses the driver [${driver}], which is VOLATILE. Give it a durable driver, such as a FileSessionStore.`,
    );
  }

  static volatileTaskSource(): HarnessError {
    return refusal('unsafe_state_configuration', 'A task list needs a durable driver, and this store is VOLATILE.');
  }

  static unknownStoreDriver(slot: string, driver: string): HarnessError {
    return refusal(
      'unknown_store_driver',
      `The [${slot}] slot names the driver [${driver}], which is not in "drivers".`,
    );
  }

  static toolNotAvailable(name: string, available: readonly string[]): HarnessError {
    return refusal(
      'tool_not_available',
      `The tool [${name}] is not available here. Available: ${available.join(', ') || 'none'}.`,
    );
  }

  static runNotPermitted(reason: string): HarnessError {
    return new HarnessError('run_not_permitted', reason);
  }

  static leaseNotExtendable(id: string, reason: string): HarnessError {
    return refusal('run_not_permitted', `The run cannot afford a longer lease on the task [${id}]: ${reason}.`);
  }

  static unmappableContent(description: string, options: HarnessErrorOptions = {}): HarnessError {
    return refusal('unmappable_content', `Stored content cannot be read: ${description}.`, options);
  }

  static noAgentRuntime(action: string): HarnessError {
    return refusal('no_agent_runtime', `[${action}] needs an agent runtime, and there is none.`);
  }

  static modeNotConfigured(name: string): HarnessError {
    return refusal('mode_not_configured', `The mode [${name}] is not configured.`);
  }

  static modeMalformed(name: string, detail: string): HarnessError {
    return refusal('mode_malformed', `The mode [${name}] is malformed: ${detail}.`);
  }

  static policyDefinedButDisabled(): HarnessError {
    return refusal(
      'unsafe_authorization_configuration',
      'A policy given to a disabled authorizer is never consulted. Set "enabled: true" or remove the policy.',
    );
  }

  static completionToolWithoutAuthorizer(name: string): HarnessError {
    return refusal('unsafe_authorization_configuration', `The completion tool [${name}] needs an enabled authorizer.`);
  }

  static callNotAuthorized(tool: string): HarnessError {
    return refusal('call_not_authorized', `The call policy refused this call to [${tool}].`);
  }

  static skillPathRefused(detail: string): HarnessError {
    return refusal('skill_path_refused', `The skill file was refused: ${detail}.`);
  }

  static duplicateTaskId(id: string): HarnessError {
    return refusal('duplicate_task_id', `The list already has a task [${id}].`);
  }

  static taskIdentifierBlank(what: string): HarnessError {
    return refusal('task_identifier_blank', `The ${what} is an empty string.`);
  }

  static taskLeaseInvalid(seconds: unknown): HarnessError {
    return refusal('task_lease_invalid', `A lease is a whole number of seconds above 0, not [${shown(seconds)}].`);
  }

  static taskNotFound(id: string): HarnessError {
    return refusal('task_not_found', `The list has no task [${id}].`);
  }

  static taskAlreadyTerminal(id: string, state: string): HarnessError {
    return refusal('task_already_terminal', `The task [${id}] is already [${state}], which is final.`);
  }

  /** Names the caller and never the holder, because a model may read it. */
  static taskLeaseNotHeld(id: string, worker: string, detail: string): HarnessError {
    return refusal('task_lease_not_held', `The worker [${worker}] does not hold the task [${id}]: ${detail}.`);
  }

  static taskOutcomeInvalid(where: string, given: unknown): HarnessError {
    return refusal('task_outcome_invalid', `[${where}] takes the outcome "done" or "failed", not [${shown(given)}].`);
  }

  static approvalNotPending(id: string, detail: string): HarnessError {
    return refusal('approval_not_pending', `The approval [${id}] cannot be answered: ${detail}.`);
  }

  static approvalPending(tools: readonly string[]): HarnessError {
    const detail = tools.length > 0 ? `waits for approval to use ${tools.join(', ')}` : 'has an approved call to run';
    return refusal('approval_pending', `The session's last turn ${detail}, so the prompt was not stored.`);
  }

  static runCancelled(runId?: string, options: HarnessErrorOptions = {}): HarnessError {
    return refusal('run_cancelled', `The ${runId === undefined ? 'turn' : `run [${runId}]`} was cancelled.`, options);
  }

  static runtimeDraining(): HarnessError {
    return refusal('runtime_draining', 'This runtime is shutting down. Another can take the turn, or resume it.');
  }

  static parkedElsewhere(id: string): HarnessError {
    return refusal(
      'parked_elsewhere',
      `The call [${id}] was left open by another runtime, in rows that do not show whether it may run. Finish it there, or record a tool_result for it.`,
    );
  }

  /** The text is stored as the run's failure, and is the same in every port. */
  static modelStepFailed(finishReason: string): HarnessError {
    return refusal('model_step_failed', `Model step failed: ${checkFailedFinish(finishReason)}.`, { finishReason });
  }

  static attachmentByReference(index: number, what: string): HarnessError {
    return refusal(
      'attachment_by_reference',
      `The attachment [${index}] refers to ${what}, which a turn never follows. Attach its bytes, or a provider's file id.`,
    );
  }

  static attachmentNotMedia(index: number, type: string): HarnessError {
    return refusal(
      'attachment_not_media',
      `The attachment [${index}] must have the kind image, audio, video or document, and it is ${type}.`,
    );
  }

  static attachmentEmpty(index: number): HarnessError {
    return refusal('attachment_empty', `The attachment [${index}] has no base64 bytes, file_id or document chunks.`);
  }

  static attachmentWithoutPrompt(): HarnessError {
    return refusal(
      'attachment_without_prompt',
      'An empty prompt resumes a turn and stores no message, so it cannot have attachments.',
    );
  }

  static structuredUnreadable(document: string): HarnessError {
    return refusal(
      'structured_unreadable',
      'The client found no document in the answer to a structured turn. This error\'s "document" has the text.',
      { document },
    );
  }

  static structuredSchemaViolation(document: string, problems: readonly string[]): HarnessError {
    const listed = problems.slice(0, PROBLEMS_IN_MESSAGE);
    if (problems.length > listed.length) listed.push(`There are ${problems.length - listed.length} more.`);
    return refusal('structured_schema_violation', `The answer does not fit its schema: ${listed.join(' ')}`, {
      document,
      problems,
    });
  }

  static toolPolicyRefused(detail: string): HarnessError {
    return refusal('tool_policy_refused', `The tool policy was refused: ${detail}.`);
  }

  static turnConflict(key: string, detail: string): HarnessError {
    return refusal('turn_conflict', `This run of the turn on [${key}] has stopped, because ${detail}.`, { key });
  }

  static storeUnavailable(detail: string, mayHaveApplied: boolean, options: HarnessErrorOptions = {}): HarnessError {
    const outcome = mayHaveApplied ? 'The write may or may not have been applied' : 'Nothing was written';
    return refusal('store_unavailable', `The store is unavailable: ${detail}. ${outcome}.`, {
      ...options,
      mayHaveApplied,
    });
  }

  static storeRefused(detail: string, options: HarnessErrorOptions = {}): HarnessError {
    return refusal('store_refused', `The store refused the operation: ${detail}.`, options);
  }

  static keyCollision(key: string, other: string): HarnessError {
    return refusal(
      'key_collision',
      `The table's collation ignores case, accents or trailing spaces, so it takes [${key}] for the stored [${other}].`,
      { key },
    );
  }

  /** Does not say whose the session is, because the caller is somebody else. */
  static sessionOfAnother(key: string): HarnessError {
    return refusal(
      'key_collision',
      `The session [${key}] belongs to another participant, whose id and scope join into the same key. Use an id with no colon, or another scope.`,
      { key },
    );
  }

  static storeCannotList(): HarnessError {
    return refusal(
      'store_cannot_list',
      "This needs a list of the store's keys, which a user-written store cannot give. Use a built-in store.",
    );
  }

  static storeCannotQueue(): HarnessError {
    return refusal(
      'store_cannot_queue',
      'A queue needs a file, database or Redis store, or a subclass of one, in the durable slot. A memory store, a store of your own and a wrapper cannot hold one.',
    );
  }

  static jobLeaseLost(id: string): HarnessError {
    return refusal('job_lease_lost', `The lease on the job [${id}] was lost, so another worker may be running it.`);
  }

  static jobCancelled(id: string): HarnessError {
    return refusal('job_cancelled', `The job [${id}] was cancelled.`);
  }

  static evictingServer(policy: string): HarnessError {
    return refusal(
      'unsafe_state_configuration',
      `This Redis is declared durable, but its maxmemory-policy [${policy}] can drop any key. Use noeviction.`,
    );
  }

  static invalidArgument(detail: string): HarnessError {
    return refusal('invalid_argument', `Invalid argument: ${detail}.`);
  }

  static limitExceeded(detail: string, options: HarnessErrorOptions = {}): HarnessError {
    return refusal('limit_exceeded', `Over a limit: ${detail}.`, options);
  }
}
