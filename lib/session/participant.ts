// Whose session it is, and who acts for them.
import { printable, shown } from '../describe.js';
import * as check from '../internal/arguments.js';
import * as wiring from '../internal/wiring.js';

export interface Participant {
  type: string;
  id: string | number;
}

/** The width of the columns in which PHP keeps a reference. */
const LONGEST_REFERENCE_BYTES = 255;

/** A participant that is no model of the application's, such as a bot. An adapter says who acts for it. */
export class ParticipantRef implements Participant {
  readonly type: string;
  readonly id: string;

  constructor(type: string, id: string | number) {
    this.type = referenceText("A ParticipantRef's type", type);
    this.id = referenceText("A ParticipantRef's id", portableId("A ParticipantRef's id", id));
    Object.freeze(this);
  }
}

/** For each type of `ParticipantRef`, the function that gives its actor. */
export class ParticipantAdapters {
  readonly #byType = new Map<string, (participant: ParticipantRef) => object>();

  register(type: string, actor: (participant: ParticipantRef) => object): void {
    referenceText("An adapter's type", type);
    wiring.callback('actor', actor);
    if (this.#byType.has(type)) throw new Error(printable(`An adapter for the type [${type}] is already registered.`));
    this.#byType.set(type, actor);
  }

  /** A subagent inherits its parent's actor, and the adapter is then not called. It must still exist. */
  actor(participant: ParticipantRef, inheritedActor?: object): object {
    const { type } = check.object('participant', participant);
    const adapter = this.#byType.get(type as string);
    if (adapter === undefined) {
      throw new Error(printable(`There is no actor adapter for the type [${String(type)}] in participantAdapters.`));
    }
    const actor = inheritedActor ?? adapter(participant);
    wiring.notPromised("an adapter's result", 'an actor', actor);
    return checkActor(actor);
  }
}

/** @internal */
export function checkActor(actor: unknown): object {
  if (typeof actor === 'object' && actor !== null) return actor;
  throw new TypeError(`An actor must be an object, not ${shown(actor)}.`);
}

/** An id with no text of its own would put every such participant in one shared session. @internal */
export function checkParticipant(participant: Participant): Participant {
  const { type, id } = check.object('participant', participant);
  check.text('participant.type', type);
  if (
    id === undefined ||
    id === null ||
    Number.isNaN(id) ||
    (typeof id === 'object' && String(id).startsWith('[object '))
  ) {
    throw check.mustBe('participant.id', 'a string or a number', id);
  }
  // A number this large has been rounded, and so may be another participant's id.
  if (typeof id === 'number' && Math.abs(id) > Number.MAX_SAFE_INTEGER) {
    throw check.mustBe('participant.id', 'a string, if it is beyond Number.MAX_SAFE_INTEGER', id);
  }
  return participant;
}

/** A text that every port hashes alike. PHP cannot hold half of a surrogate pair. @internal */
export function portableText(name: string, value: unknown): string {
  if (typeof value === 'string' && value.isWellFormed()) return value;
  throw new TypeError(`${name} must be a string that is valid UTF-8, not ${shown(value)}.`);
}

/** The ports spell fractions and large numbers differently, so an id is a string or a safe integer. @internal */
export function portableId(name: string, id: unknown): string {
  if (typeof id === 'string') return portableText(name, id);
  if (Number.isSafeInteger(id)) return String(id);
  throw new TypeError(`${name} must be a string or a safe integer, not ${shown(id)}.`);
}

function referenceText(name: string, value: unknown): string {
  const text = portableText(name, value);
  const bytes = Buffer.byteLength(text);
  if (bytes > 0 && bytes <= LONGEST_REFERENCE_BYTES) return text;
  throw new TypeError(`${name} must be 1 to ${LONGEST_REFERENCE_BYTES} bytes of UTF-8, not ${bytes}.`);
}
