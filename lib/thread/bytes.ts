// JSON has no bytes. Left to `JSON.stringify`, a typed array becomes `{"0":137,…}` and an `ArrayBuffer` becomes `{}`.
import { types } from 'node:util';
import { HarnessError } from '../errors.js';

/** Deeper than a message may nest, so a cycle ends here too. */
const MAX_DEPTH = 700;

const TOO_DEEP = Symbol('tooDeep');

/** `value` with a base64 string in place of any bytes in it. Only the objects that lead to bytes are copied. */
export function withBytesAsBase64<T>(value: T): T {
  const result = encoded(value, '', 0);
  // Whoever stores the value refuses it, and can say whether it is deep or circular.
  return (result === TOO_DEEP ? value : result) as T;
}

function encoded(value: unknown, name: string | number, depth: number): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (depth > MAX_DEPTH) return TOO_DEEP;

  if (!Array.isArray(value) && Object.getPrototypeOf(value) !== Object.prototype) {
    if (ArrayBuffer.isView(value)) return base64(value.buffer, value.byteOffset, value.byteLength);
    if (types.isAnyArrayBuffer(value)) return base64(value, 0, value.byteLength);
    if (value instanceof Blob) {
      throw HarnessError.invalidArgument(`[${name}] is a Blob, which cannot be stored; give its arrayBuffer() instead`);
    }
  }

  const { toJSON } = value as { toJSON?: unknown };
  const stored: unknown = typeof toJSON === 'function' ? toJSON.call(value, String(name)) : value;
  if (stored === value) return withEncodedMembers(value, depth);
  const result = encoded(stored, name, depth + 1);
  return Object.is(result, stored) ? value : result;
}

function withEncodedMembers(holder: object, depth: number): unknown {
  let copy: object | undefined;
  for (const name of Array.isArray(holder) ? holder.keys() : Object.keys(holder)) {
    const member: unknown = (holder as Record<string, unknown>)[name];
    if (typeof member !== 'object') continue;
    const result = encoded(member, name, depth + 1);
    if (result === TOO_DEEP) return TOO_DEEP;
    if (result === member) continue;
    copy ??= Array.isArray(holder) ? [...holder] : { ...holder };
    Reflect.set(copy, name, result);
  }
  return copy ?? holder;
}

function base64(buffer: ArrayBufferLike, offset: number, length: number): string {
  return Buffer.from(buffer, offset, length).toString('base64');
}
