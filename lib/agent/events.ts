import * as wiring from '../internal/wiring.js';
import { messageOf, printable } from '../describe.js';
import type { JsonObject } from '../json.js';
import type { Spending } from './response.js';
import type { RunStep } from './steps/types.js';

export interface HarnessAgentTag {
  /** Present if the session is a named agent's. */
  harnessAgent?: string;
}

interface RunEvent extends HarnessAgentTag {
  runId: string;
  sessionKey: string;
  /** An ISO time. */
  at: string;
}

export interface RunStarted extends RunEvent {
  type: 'run.started';
  mode: string;
  provider: string;
  model: string;
  rootRunId: string;
  depth: number;
}

/** `streamDecision` is continuing a parked run, under that run's id. */
export interface RunResumed extends Omit<RunStarted, 'type'> {
  type: 'run.resumed';
}

/** Emitted only with `stepEvents`. */
export interface RunStepped extends Omit<RunEvent, 'at'> {
  type: 'run.stepped';
  parentRunId: string | null;
  rootRunId: string;
  step: RunStep;
}

export interface RunFinished extends RunEvent, Spending {
  type: 'run.finished';
  finishReason: string;
  /** Names only: arguments never appear in an event. */
  toolCalls: readonly string[];
}

/** The turn waits for a person. */
export interface RunParked extends RunEvent, Spending {
  type: 'run.parked';
  pendingApprovals: readonly { id: string; tool: string }[];
}

/** `session.cancel()`, or the caller's signal, has ended the turn. */
export interface RunCancelled extends RunEvent, Spending {
  type: 'run.cancelled';
}

export interface RunFailed extends RunEvent, Spending {
  type: 'run.failed';
  failure: string;
}

/** What was decided about a call to a gated tool. */
export interface ToolDecisionEvent {
  runId: string;
  sessionKey: string;
  policyRevision: string;
  server: string | null;
  tool: string;
  /** See `argsDigest()`. */
  argsDigest: string;
  decidedBy: 'policy' | 'person';
  harnessAgent: string | null;
}

export interface ToolAutoAllowed extends ToolDecisionEvent {
  type: 'tool_auto_allowed';
}

export interface ToolApprovalAsked extends ToolDecisionEvent {
  type: 'tool_approval_asked';
}

export interface ToolApproved extends ToolDecisionEvent {
  type: 'tool_approved';
}

export interface ToolDenied extends ToolDecisionEvent {
  type: 'tool_denied';
}

export interface ToolApprovalExpired extends ToolDecisionEvent {
  type: 'tool_approval_expired';
}

export type ToolDecision = ToolAutoAllowed | ToolApprovalAsked | ToolApproved | ToolDenied | ToolApprovalExpired;
export type HarnessEvent =
  RunStarted | RunResumed | RunStepped | RunFinished | RunParked | RunCancelled | RunFailed | ToolDecision;
export type HarnessListener = (event: HarnessEvent) => void;

/** Synchronous delivery, in order. A listener that fails gives a process warning and cannot break a run. */
export class HarnessEvents {
  #listeners: readonly HarnessListener[] = [];

  /** Returns the function that removes the listener. */
  listen(listener: HarnessListener): () => void {
    wiring.callback('listener', listener);
    this.#listeners = [...this.#listeners, listener];
    return () => {
      const index = this.#listeners.indexOf(listener);
      if (index >= 0) this.#listeners = this.#listeners.toSpliced(index, 1);
    };
  }

  emit(event: HarnessEvent): void {
    const warn = (error: unknown): void =>
      process.emitWarning(`A listener for ${event.type} failed: ${printable(messageOf(error))}`);
    for (const listener of this.#listeners) {
      try {
        Promise.resolve(listener(event)).catch(warn);
      } catch (error) {
        warn(error);
      }
    }
  }

  static toObject(event: HarnessEvent): JsonObject {
    return { ...event } as JsonObject;
  }
}
