// The record of a session's last run, which is part of its ephemeral state.
import * as check from '../internal/arguments.js';
import type { SessionOperation } from '../internal/protocol.js';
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

/** The edits that answer with the whole merged state. @internal */
export type StateEdit = Extract<
  SessionOperation,
  { set: unknown } | { beginRun: unknown } | { finishRun: unknown } | { amendRun: unknown }
>;

/** @internal */
export function beginning(id: string, mode: string, provider: string, model: string): StateEdit {
  const run = { id, status: 'running', mode, provider, model };
  for (const [name, value] of Object.entries(run)) check.text(name, value);
  return { beginRun: { run } };
}

/** @internal */
export function completion(id: string, finishReason: string, toolCalls: readonly string[]): StateEdit {
  const details = {
    finish_reason: check.text('finishReason', finishReason),
    tool_calls: check.list('toolCalls', toolCalls, check.text),
  };
  return { finishRun: { id: check.text('id', id), status: 'completed', details } };
}

/** @internal */
export function lastSeqEdit(id: string, seq: number): StateEdit {
  const details = { last_seq: check.wholeNumber('seq', seq) };
  return { amendRun: { id: check.text('id', id), details } };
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
