// What the registries and the authorizer share: owners, collisions, and whose session it is.
import { printable, shown } from '../../describe.js';
import { HarnessError } from '../../errors.js';
import type { Session } from '../../session/session.js';

/** Upstream's word for the unnamed agent, and for the owner of what is registered there without one. */
const LEGACY = 'legacy';
const LONGEST_OWNER_BYTES = 128;

export interface RegistryOptions {
  /** Whether a name that is taken is refused. A named agent's registry always refuses one. */
  refuseDuplicates?: boolean;
}

/** Two registrations have one name, in a registry that refuses duplicates. */
export class RegistrationCollision extends Error {
  readonly code = 'registration_collision';

  constructor(agent: string | null, name: string, previous: string, incoming: string) {
    super(
      printable(
        `[${name}] is registered twice for the agent [${agent ?? LEGACY}], by the owners [${previous}] and [${incoming}]. To replace it, give [${previous}] as the predecessor owner.`,
      ),
    );
    this.name = 'RegistrationCollision';
  }
}

export function checkRefuseDuplicates(value: unknown): boolean {
  if (value === undefined || typeof value === 'boolean') return value === true;
  throw new TypeError(`refuseDuplicates must be a boolean, not ${shown(value)}.`);
}

/** An owner only says who made a registration. It grants nothing. */
export function checkOwner(owner: unknown, agent: string | null): string {
  const label = owner ?? (agent === null ? LEGACY : undefined);
  const isLabel =
    typeof label === 'string' &&
    label !== '' &&
    Buffer.byteLength(label) <= LONGEST_OWNER_BYTES &&
    label.isWellFormed() &&
    !/\p{Cc}/u.test(label);
  if (isLabel) return label;
  throw new TypeError(
    `A registration for the agent [${agent ?? LEGACY}] needs an owner label of 1 to ${LONGEST_OWNER_BYTES} bytes with no control character, not ${shown(owner)}.`,
  );
}

/** `holder` is the owner that `name` has now, if it is registered. */
export function checkPredecessor(name: string, holder: string | undefined, claimed: unknown): void {
  if (holder !== undefined && holder === claimed) return;
  const actual = holder === undefined ? 'it is not registered' : `its owner is [${holder}]`;
  throw HarnessError.invalidArgument(`${shown(claimed)} is not the predecessor owner of [${name}]: ${actual}`);
}

/** A stand-in for a session need not have an `agent`, and is then the unnamed agent's. */
export function agentOf(session: Session | undefined): string | null {
  return session?.agent ?? null;
}

/** What belongs to a named agent serves that agent's sessions only. */
export function checkSameAgent(agent: string | null, session: Session): void {
  if (agent === null || agent === agentOf(session)) return;
  throw HarnessError.invalidArgument(
    `agent mismatch, since this is for the agent [${agent}] and the session is for [${agentOf(session) ?? LEGACY}]`,
  );
}
