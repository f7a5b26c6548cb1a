// Which media a prompt may carry.
//
// A URL or a path may have come from a request, and a client that followed it would send a provider whatever it
// leads to. So only content that the application has already read, or uploaded, is admitted.
import * as check from '../internal/arguments.js';
import * as wiring from '../internal/wiring.js';
import { HarnessError } from '../errors.js';
import { isJsonObject, stringify, type JsonObject } from '../json.js';
import { withBytesAsBase64 } from '../thread/bytes.js';

/** A media object of a client library's. */
export interface MediaLike {
  toObject(): JsonObject;
  isUrl?(): boolean;
  isFile?(): boolean;
}

/** An attachment whose content is bytes, which are stored as base64. */
export interface BytesAttachment {
  base64: ArrayBufferView | ArrayBufferLike;
  [member: string]: unknown;
}

export type Attachment = JsonObject | BytesAttachment | MediaLike;

const KINDS: readonly unknown[] = ['image', 'audio', 'video', 'document'];

/** Copies of `attachments` as they will be stored. One that is refused refuses them all. */
export function admitAttachments(prompt: string, attachments: readonly unknown[]): JsonObject[] {
  check.text('prompt', prompt);
  if (!Array.isArray(attachments)) throw wiring.miswired('attachments', 'a list', attachments);
  if (attachments.length > 0 && prompt === '') throw HarnessError.attachmentWithoutPrompt();
  return Array.from(attachments, admit);
}

function admit(attachment: unknown, index: number): JsonObject {
  const fields = isMediaLike(attachment) ? fieldsOf(attachment, index) : attachment;
  // A URL object or a getter becomes something else in JSON, so the checks are made on what will be stored.
  const media = checkKind(storedForm(checkKind(fields, index), index), index);

  if (typeof media.url === 'string') throw HarnessError.attachmentByReference(index, 'a URL');
  if (typeof media.local_path === 'string' || typeof media.storage_path === 'string') {
    throw HarnessError.attachmentByReference(index, 'a file path');
  }
  if (!hasContent(media)) throw HarnessError.attachmentEmpty(index);
  return media;
}

function isMediaLike(value: unknown): value is MediaLike {
  return wiring.isObject(value) && typeof value.toObject === 'function';
}

/** `toObject` may read the file and give only its bytes, so the object is first asked where it came from. */
function fieldsOf(media: MediaLike, index: number): unknown {
  if (typeof media.isUrl === 'function' && media.isUrl()) throw HarnessError.attachmentByReference(index, 'a URL');
  if (typeof media.isFile === 'function' && media.isFile()) {
    throw HarnessError.attachmentByReference(index, 'a file path');
  }
  const fields = media.toObject();
  wiring.notPromised(`what toObject() of the attachment [${index}] returns`, 'an object', fields);
  return fields;
}

function checkKind(value: unknown, index: number): JsonObject {
  if (isJsonObject(value) && KINDS.includes(value.kind)) return value;
  throw HarnessError.attachmentNotMedia(index, described(value));
}

function described(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  if (Array.isArray(value)) return 'a list';
  return typeof value === 'object' ? 'an object of another kind, or of none' : `a ${typeof value}`;
}

function storedForm(media: JsonObject, index: number): unknown {
  try {
    return JSON.parse(stringify(withBytesAsBase64(media)));
  } catch (error) {
    if (error instanceof HarnessError) throw error;
    throw new HarnessError('invalid_argument', `The attachment [${index}] cannot be written as JSON.`, {
      cause: error,
    });
  }
}

function hasContent({ kind, base64, file_id: fileId, chunks }: JsonObject): boolean {
  if (typeof fileId === 'string' && fileId !== '') return true;
  if (kind === 'document' && Array.isArray(chunks) && chunks.length > 0) return true;
  return typeof base64 === 'string' && Buffer.from(base64, 'base64').length > 0;
}
