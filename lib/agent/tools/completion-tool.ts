import * as check from '../../internal/arguments.js';
import * as wiring from '../../internal/wiring.js';
import { codeOf } from '../../describe.js';
import { HarnessError } from '../../errors.js';
import type { JsonObject } from '../../json.js';
import { authorizedTool, type ToolAuthorizer } from './authorizer.js';
import { checkMayComplete, COMPLETION_TOOL } from './completion-gate.js';
import { markRefused } from './call-scope.js';
import { agentOf } from './registration.js';
import type { ToolFactory } from './registry.js';
import type { AgentTask, AgentTaskSource, LeasedAgentTask } from '../../tasks/agent-task.js';
import { isTerminalState, type TaskOutcome } from '../../tasks/record.js';

export interface CompletionToolOptions {
  source: AgentTaskSource;
  task: AgentTask;
  worker: string;
  /** Must be enabled. */
  authorizer: ToolAuthorizer;
  /** Default `complete_task`. */
  name?: string;
}

/** A tool with which the model can finish the one task that `worker` holds. Nothing registers it for you. */
export function agentCompletionTool(options: CompletionToolOptions): ToolFactory {
  wiring.settings('options', options);
  const { source, task, worker, authorizer, name = COMPLETION_TOOL } = options;
  wiring.part('taskSource', source, 'source');
  wiring.part('task', task);
  check.text('worker', worker);
  wiring.part('authorizer', authorizer);
  if (!authorizer.enabled) throw HarnessError.completionToolWithoutAuthorizer(name);

  const handle = async (args: JsonObject): Promise<JsonObject> => {
    const outcome = args.outcome as TaskOutcome;
    try {
      if (!isTerminalState(outcome)) throw HarnessError.taskOutcomeInvalid(name, outcome);
      assertHeld(await source.find(task.id()), task.id(), worker);
      await source.release(task, worker, outcome);
    } catch (error) {
      // A rule about tasks has refused the call. Any other error, such as a store's, is the tool's failure.
      if (codeOf(error)?.startsWith('task_')) markRefused();
      throw error;
    }
    return { id: task.id(), state: outcome };
  };
  const description = `Finishes the task [${task.id()}] for good. Pass outcome "done" if the work is complete, or "failed" if it cannot be.`;
  return (session) => {
    const agent = agentOf(session);
    if (agent !== null) checkMayComplete(name, authorizer.forAgent(agent));
    return authorizedTool({ name, description, handle }, session, authorizer);
  };
}

/** An application's own source may check nothing, and a holder that cannot be read is not this worker. */
function assertHeld(current: (AgentTask & Partial<LeasedAgentTask>) | null, id: string, worker: string): void {
  if (current === null) throw HarnessError.taskNotFound(id);
  if (isTerminalState(current.state())) throw HarnessError.taskAlreadyTerminal(id, current.state());
  if (current.state() !== 'claimed' || typeof current.claimedBy !== 'function' || current.claimedBy() !== worker) {
    throw HarnessError.taskLeaseNotHeld(id, worker, 'this worker has no running lease on it');
  }
}
