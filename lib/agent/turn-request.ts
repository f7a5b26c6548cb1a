// What a caller asks of a turn, checked before anything is locked or written.
import * as check from '../internal/arguments.js';
import type { Decision } from '../internal/protocol.js';
import * as wiring from '../internal/wiring.js';
import type { JsonObject } from '../json.js';
import type { Session } from '../session/session.js';
import { admitAttachments } from './attachments.js';
import type { RunContext } from './run-context.js';
import type { StepSink } from './steps/stream.js';

export interface TurnOptions {
  toolNames?: readonly string[];
  context?: RunContext;
  attachments?: readonly unknown[];
}

/** @internal */
export interface TurnRequest {
  session: Session;
  /** Empty for a resume. */
  prompt: string;
  toolNames: readonly string[] | undefined;
  context: RunContext | undefined;
  attachments: JsonObject[];
  /** What the answer must fit. */
  schema?: Readonly<JsonObject>;
  /** To be stored before the turn is resumed. */
  decisions?: Decision[];
  /** Present if the turn is streamed. */
  sink?: StepSink;
}

/** @internal */
export function requestOf(session: Session, prompt: string, options: TurnOptions): TurnRequest {
  const { toolNames, context, attachments } = options;
  wiring.part('session', session);
  wiring.optionalPart('context', context);
  return {
    session,
    prompt: check.text('prompt', prompt),
    toolNames: (toolNames ?? null) === null ? undefined : check.list('toolNames', toolNames, check.text),
    context: context ?? undefined,
    attachments: admitAttachments(prompt, attachments ?? []),
  };
}

/** @internal */
export function checkSchema(schema: unknown): JsonObject {
  return check.object('schema', schema);
}
