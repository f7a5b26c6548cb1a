// The grammar of keys, which src/key.rs defines. No other TypeScript builds a key or takes one apart.
import { addon, type IndexKeys, type KeyHolder, type ParsedKey } from './addon.js';
import type { Address, Part, Participant, ParticipantAddress } from './protocol.js';

/** A lone surrogate would not survive the crossing as it is; see napi/src/keys.rs. */
function escaped(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

function unescaped(text: string): string {
  return text.includes('\\') ? (JSON.parse(`"${text}"`) as string) : text;
}

/** What stands for a participant's type in a key. */
export function typeDigest(type: string): string {
  return addon.typeDigest(type);
}

/** What every key of one participant starts with. */
export function participantPrefix({ type, id }: Participant): string {
  return unescaped(addon.participantPrefix(type, escaped(id)));
}

export function sessionKey(address: ParticipantAddress): string {
  const { type, id, scope, agent } = address;
  if (agent !== undefined) return addon.hashedSessionKey(JSON.stringify(address));
  return unescaped(addon.sessionKey(type, escaped(id), escaped(scope)));
}

export function threadHash(address: Address): string {
  return addon.threadHash(JSON.stringify(address));
}

/** The key of a session's thread, or of a shared one. */
export function threadKey(address: Address): string {
  const { type, id } = address;
  if (type === null || id === null) return addon.threadKey(JSON.stringify(address));
  return partKey(sessionKey({ ...address, type, id }), 'thread');
}

/** The scope in the address of a task list that is no session's. */
export function taskListScope(name: string): string {
  return unescaped(addon.taskListScope(escaped(name)));
}

/** `address` has the scope that `taskListScope` gives for `name`. */
export function taskListKey(name: string, address: Address): string {
  return address.agent === undefined ? partKey(name, 'tasks') : addon.agentListKey(JSON.stringify(address));
}

/** Names an address in an index. */
export function indexHash(address: Address): string {
  return addon.indexHash(JSON.stringify(address));
}

/** The keys of a participant's address index, or of the index of what is shared. */
export function indexKeys(participant: Pick<Address, 'type' | 'id'> | null): IndexKeys {
  return addon.indexKeys(participant?.type, participant?.id);
}

/** Which of an address index's values a key holds, or null if it is no index's. */
export function indexRole(key: string): 'head' | 'page' | 'entry' | null {
  return addon.indexRole(key);
}

/** Where other ports note which sessions have a live plan. */
export function livePlansKey(): string {
  return addon.livePlansKey();
}

export function partKey(session: string, part: Part): string {
  return unescaped(addon.partKey(escaped(session), part));
}

/** The keys of every part that a session can have, here and in PHP. */
export function allPartKeys(session: string): string[] {
  return addon.allPartKeys(escaped(session)).map(unescaped);
}

/** The session that a key belongs to, if any. A shared thread, or a named agent's list, counts as a session. */
export function holderOf(key: string): KeyHolder | null {
  const holder = addon.holderOf(escaped(key));
  return holder && { ...holder, session: unescaped(holder.session) };
}

/** Null for a key that belongs to no session of the unnamed agent. */
export function parseKey(key: string): ParsedKey | null {
  const parsed = addon.parseKey(escaped(key));
  if (parsed === null) return null;
  return { ...parsed, session: unescaped(parsed.session), id: unescaped(parsed.id), scope: unescaped(parsed.scope) };
}

/** The scope in one of the keys of the participant with this id, or null if the key has none. */
export function scopeFor(key: string, id: string): string | null {
  const scope = addon.scopeFor(escaped(key), escaped(id));
  return scope === null ? null : unescaped(scope);
}

/** Whether some other id and scope have the same keys: id `7` with scope `eu:a` has those of `7:eu` with `a`. */
export function isAmbiguous(id: string, scope: string): boolean {
  return addon.isAmbiguous(escaped(id), escaped(scope));
}

/** Every other address that has the same keys, shortest id first. */
export function otherReadings({ type, id, scope }: ParticipantAddress): ParticipantAddress[] {
  const readings = addon.otherReadings(escaped(id), escaped(scope));
  return readings.map((reading) => ({ type, id: unescaped(reading.id), scope: unescaped(reading.scope) }));
}

/** The key whose lock is held while a session's address is first stored. */
export function claimKey(session: string): string {
  return unescaped(addon.claimKey(escaped(session)));
}

export function subagentScope(scope: string, name: string): string {
  return unescaped(addon.subagentScope(escaped(scope), escaped(name)));
}

/** Whether `scope` is `outer`, or the scope of a subagent at any depth under it. */
export function isWithinScope(scope: string, outer: string): boolean {
  return addon.isWithinScope(escaped(scope), escaped(outer));
}

/** The outermost scope that `scope` is within. Given an unnamed agent's session key, it gives that scope's key. */
export function rootScope(scope: string): string {
  return unescaped(addon.rootScope(escaped(scope)));
}

/** Whether a holder's key is a participant's session, and not a shared thread or a named agent's task list. */
export function isParticipantsSession(holder: string): boolean {
  return addon.isParticipantsSession(escaped(holder));
}
