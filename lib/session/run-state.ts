// The record of a session's last run, which is part of its ephemeral state.
import type { JsonObject } from '../json.js';
import type { ThreadMessage } from '../thread/thread.js';

export interface RunState extends JsonObject {
  id: string;
  status: 'running' | 'completed' | 'failed' | 'cancelled';
  mode?: string;
  provider?: string;
  model?: string;
  started_at?: string;
  /** The `seq` of its last step, if its steps were streamed or emitted. */
  last_seq?: number;
}

/** Whether a JavaScript runtime began the run. PHP's ids have the same prefix, but it ends a time with an offset. @internal */
export function isJavaScriptRun(run: JsonObject | undefined): boolean {
  return String(run?.id).startsWith('run_') && String(run?.started_at).endsWith('Z');
}

/**
 * Where each host has its own ephemeral store, a host's last run may belong to a turn that is long over. That is so
 * if another run has stored a prompt or an answer since this one began. `boundary` is the newest such entry.
 * PHP's rows may be dated in a zone that we do not know, so the times are never held against one of its runs.
 * @internal
 */
export function isOfEarlierTurn(run: RunState, boundary: ThreadMessage | undefined): boolean {
  const otherRunId = boundary?.runId ?? run.id;
  if (otherRunId === run.id || !isJavaScriptRun(run)) return false;
  return Date.parse(boundary!.recordedAt) > Date.parse(String(run.started_at));
}
