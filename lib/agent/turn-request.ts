// What a caller asks of a turn, checked before anything is locked or written.
import { HarnessError } from '../errors.js';
import * as check from '../internal/arguments.js';
import type { Decision } from '../internal/protocol.js';
import * as wiring from '../internal/wiring.js';
import type { JsonObject } from '../json.js';
import type { Session } from '../session/session.js';
import { admitAttachments } from './attachments.js';
import type { TurnObserver } from './observer.js';
import type { RunContext } from './run-context.js';
import type { StepQueue } from './steps/stream.js';

export interface ResumeOptions {
  /** Narrows the mode's tools. */
  toolNames?: readonly string[];
  /** The turn's budget and labels. */
  context?: RunContext;
  /** Cancels the turn, as `session.cancel()` does. */
  signal?: AbortSignal;
}

export interface TurnOptions extends ResumeOptions {
  attachments?: readonly unknown[];
  /** A repeat of the prompt under this key stores nothing new. It resumes the same turn, or returns its answer. */
  idempotencyKey?: string;
  /** What a prompt does to calls that wait for a person: closes them, the default, or fails with `approval_pending`. */
  ifParked?: 'close' | 'reject';
}

/** The arguments that follow a prompt: an object of options, or three of those options in upstream's order. */
export type TurnArguments = [
  options?: TurnOptions | readonly string[],
  context?: RunContext,
  attachments?: readonly unknown[],
];

/** @internal */
export interface TurnRequest extends Omit<TurnOptions, 'attachments'> {
  session: Session;
  /** Empty for a resume. */
  prompt: string;
  attachments: JsonObject[];
  /** What the answer must fit. */
  schema?: Readonly<JsonObject>;
  /** To be stored before the turn is resumed. */
  decisions?: Decision[];
  /** Present if the turn is streamed. */
  queue?: StepQueue;
  /** Present if the turn is traced. */
  observer?: TurnObserver;
  /** The resume leaves unanswered calls waiting, whatever the protocol. */
  keepsWaiting?: boolean;
  /** The resume does nothing if the turn cannot go on. */
  isOptional?: boolean;
  /** The resume does not queue for the session's lock, and does nothing unless this then says yes. */
  onlyIf?: () => Promise<boolean>;
}

/** @internal */
export const RESUME_OPTIONS = ['toolNames', 'context', 'signal'];
const TURN_OPTIONS = [...RESUME_OPTIONS, 'attachments', 'idempotencyKey', 'ifParked'];

/** @internal */
export function requestOf(session: Session, prompt: string, rest: TurnArguments, known = TURN_OPTIONS): TurnRequest {
  wiring.part('session', session);
  check.text('prompt', prompt);
  const { toolNames, context, attachments, signal, idempotencyKey, ifParked } = optionsIn(rest, known);
  wiring.optionalPart('context', context);
  wiring.optionalPart('signal', signal);
  if (!['close', 'reject'].includes(ifParked ?? 'close'))
    throw check.mustBe('ifParked', "'close' or 'reject'", ifParked);
  if (idempotencyKey !== undefined && (typeof idempotencyKey !== 'string' || idempotencyKey === '')) {
    throw check.mustBe('idempotencyKey', 'some text', idempotencyKey);
  }
  return {
    session,
    prompt,
    toolNames: (toolNames ?? null) === null ? undefined : check.list('toolNames', toolNames, check.text),
    context: context ?? undefined,
    attachments: admitAttachments(prompt, attachments ?? []),
    signal: signal ?? undefined,
    idempotencyKey,
    ifParked,
  };
}

function optionsIn([first, context, attachments]: TurnArguments, known: readonly string[]): TurnOptions {
  if (typeof first !== 'object' || first === null || Symbol.iterator in first) {
    return { toolNames: first as readonly string[] | undefined, context, attachments };
  }
  if (context !== undefined || attachments !== undefined) {
    throw HarnessError.invalidArgument('nothing can follow an object of options; put context and attachments in it');
  }
  check.knownOptions('options', first, known);
  return first;
}
