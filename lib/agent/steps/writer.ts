// Turns what happens in a run into numbered steps.
import type { Decision, Refusal, ToolRun, TurnNotice, WaitingCall } from '../../internal/protocol.js';
import { Deltas, type DeltaKind } from './deltas.js';
import type { StepQueue } from './stream.js';
import {
  RUN_STEP_CONTRACT_VERSION,
  RUN_STEP_ERROR_MESSAGE,
  type RunStep,
  type RunStepEnvelope,
  type ToolResultErrorCode,
} from './types.js';

type Lineage = Pick<RunStepEnvelope, 'runId' | 'parentRunId' | 'rootRunId' | 'turnId'>;
type BodyOf<Step> = Step extends RunStep ? Omit<Step, Exclude<keyof RunStepEnvelope, 'type'>> : never;

export type EndedCall = Extract<TurnNotice, { is: 'ended' }>;

const CODES: Record<Refusal, ToolResultErrorCode> = {
  denied: 'approval_denied',
  unanswered: 'approval_denied',
  expired: 'approval_denied',
  superseded: 'approval_denied',
  unknownTool: 'tool_not_available',
  revoked: 'tool_call_refused',
  unauthorized: 'tool_call_refused',
  sharedId: 'tool_call_refused',
  abandoned: 'tool_call_refused',
  cancelled: 'tool_call_refused',
  interrupted: 'tool_failed',
  badArguments: 'tool_failed',
  invalidArguments: 'tool_failed',
  modelFailed: 'tool_failed',
  cutShort: 'tool_failed',
};

export class StepWriter {
  readonly #lineage: Lineage;
  readonly #queue: StepQueue | undefined;
  readonly #listener: ((step: RunStep) => void) | undefined;
  #seq: number;
  #lastStepAt = performance.now();
  /** The model's step that has not finished, with its text once it is answered, and when each call was made. */
  #open: { text?: string; callTimes: number[] } | undefined;
  /** Present while the model is being asked. */
  #deltas: Deltas | undefined;

  /** `lastSeq` is that of the run's last step so far, if the run is being continued. */
  constructor(lineage: Lineage, lastSeq: number, queue?: StepQueue, listener?: (step: RunStep) => void) {
    this.#lineage = lineage;
    this.#seq = lastSeq;
    this.#queue = queue;
    this.#listener = listener;
    if (queue !== undefined) queue.onCaughtUp = () => this.#deltas?.flush();
  }

  get lastSeq(): number {
    return this.#seq;
  }

  /** What `lastSeq` will be after `finishStep`. */
  get lastSeqOnceFinished(): number {
    return this.#seq + (this.#open === undefined ? 0 : 1);
  }

  decisionRecorded({ approvalId, approved, reason }: Decision, actor: string | null): void {
    this.#write({ type: 'decision_recorded', approvalId, verdict: approved ? 'approved' : 'denied', reason, actor });
  }

  /** A request that follows one that was given up continues that one's step. */
  modelAsked(): void {
    if (this.#open?.text !== undefined) this.finishStep();
    if (this.#open === undefined) {
      this.#open = { callTimes: [] };
      this.#write({ type: 'step_start' });
    }
    this.#deltas = new Deltas((type, delta) => this.#write({ type, delta }));
  }

  /** If the call ends without an answer before they are resumed, the deltas are never written. */
  pauseDeltas(): void {
    this.#deltas!.isPaused = true;
  }

  resumeDeltas(): void {
    this.#deltas!.isPaused = false;
    this.#deltas!.flush();
  }

  delta(kind: DeltaKind, text: string): void {
    this.#deltas?.add(kind, text, this.#queue?.isBehind ?? false);
  }

  modelAnswered(text: string, thinking: unknown): void {
    this.#deltas!.finish({ text, thinking: typeof thinking === 'string' ? thinking : '' });
    this.#open!.text = text;
  }

  /** The model call is over, with or without an answer. */
  endDeltas(): void {
    this.#deltas?.flush();
    this.#deltas = undefined;
  }

  modelFailed(): void {
    this.#write({ type: 'error', error: { code: 'model_step_failed', message: RUN_STEP_ERROR_MESSAGE } });
  }

  callMade({ index, id, name, arguments: args }: ToolRun): void {
    this.#open!.callTimes[index] = performance.now();
    this.#write({ type: 'tool_call', toolCallId: id, name, args, startedAt: timestamp() });
  }

  /** `isRefused` if the tool ran and said so itself. */
  callEnded({ call, text, failed, refusal }: EndedCall, isRefused: boolean): void {
    const callTimes = this.#open?.callTimes ?? [];
    const timing = {
      durationMs: Math.floor(performance.now() - (callTimes[call.index] ?? this.#lastStepAt)),
      durationExact: callTimes.length === 1,
    };
    const head = { type: 'tool_result', toolCallId: call.id } as const;
    if (!failed && !isRefused) return this.#write({ ...head, ok: true, result: text, refused: false, ...timing });

    const ownCode = isRefused ? 'tool_call_refused' : 'tool_failed';
    const code = refusal === null ? ownCode : CODES[refusal];
    this.#write({ ...head, ok: false, error: { code, message: text }, refused: code !== 'tool_failed', ...timing });
  }

  parked(approvals: readonly WaitingCall[]): void {
    for (const { id, toolCallId } of approvals) this.#write({ type: 'approval_request', approvalId: id, toolCallId });
  }

  finishStep(): void {
    if (this.#open !== undefined) this.#write({ type: 'step_finish', text: this.#open.text ?? '' });
    this.#open = undefined;
  }

  #write(body: BodyOf<RunStep>): void {
    this.#seq += 1;
    this.#lastStepAt = performance.now();
    const envelope = { contractVersion: RUN_STEP_CONTRACT_VERSION, ...this.#lineage, seq: this.#seq, at: timestamp() };
    // The reader and every listener get this one object.
    const step = deepFreeze({ ...envelope, ...body } as RunStep);
    this.#queue?.push(step);
    this.#listener?.(step);
  }
}

/** The contract has microseconds, and JavaScript's clock has only milliseconds. */
function timestamp(): string {
  return new Date().toISOString().replace('Z', '000Z');
}

function deepFreeze<T>(value: T): T {
  if (typeof value === 'object' && value !== null) Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}
