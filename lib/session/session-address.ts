import { checkAgentId } from '../agent-id.js';
import { HarnessError } from '../errors.js';
import * as check from '../internal/arguments.js';
import { indexHash, sessionKey, threadHash } from '../internal/keys.js';
import type { Address } from '../internal/protocol.js';
import { checkParticipant, ParticipantRef, portableId, portableText, type Participant } from './participant.js';

/** Whose session or thread it is, with which agent and in which scope. With no participant, it is shared. */
export class SessionAddress {
  readonly scope: string;
  /** Null for the unnamed agent. */
  readonly agent: string | null;
  readonly participantType: string | null;
  readonly participantId: string | null;
  readonly #fields: Address;

  constructor(participant: Participant | null, scope: string, agent: string | null = null) {
    const fields = addressOf(participant, scope, agent);
    this.scope = fields.scope;
    this.agent = agent;
    this.participantType = fields.type;
    this.participantId = fields.id;
    this.#fields = fields;
    Object.freeze(this);
  }

  /** What the keys of the session start with. */
  sessionKey(): string {
    const { type, id } = this.#fields;
    if (type === null || id === null) throw HarnessError.invalidArgument('a session needs a participant');
    return sessionKey({ ...this.#fields, type, id });
  }

  /** The hash that names the live thread in a database, and a shared thread anywhere. */
  threadKey(): string {
    return threadHash(this.#fields);
  }

  /** The hash that names the address in the address index. */
  indexKey(): string {
    return indexHash(this.#fields);
  }
}

/** Checks an address, and gives it as it crosses to Rust. @internal */
export function addressOf(participant: Participant | null, scope: string, agent: string | null): Address {
  const isReference = participant instanceof ParticipantRef;
  if (checkAgentId(agent) === null && !isReference) {
    if (participant !== null) checkParticipant(participant);
    check.text('scope', scope);
    return { type: participant && participant.type, id: participant && String(participant.id), scope };
  }
  return {
    type: participant === null ? null : portableText('participant.type', participant?.type),
    id: participant === null ? null : portableId('participant.id', participant.id),
    scope: portableText('scope', scope),
    ...(agent !== null && { agent }),
    ...(isReference && { reference: true }),
  };
}

/** The public form of an address that has been checked. @internal */
export function publicAddress({ type, id, scope, agent }: Address): SessionAddress {
  return new SessionAddress(type === null || id === null ? null : { type, id }, scope, agent ?? null);
}
