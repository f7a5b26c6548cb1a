// A stored attachment as a part of a prompt. No part has a URL, so nobody is made to fetch one.
import { HarnessError } from '../../errors.js';
import type { JsonObject } from '../../json.js';
import { asText, isBlank } from '../transcript.js';
import { openAiName, providerName, type AiSdkModel, type PromptPart } from './model.js';

/** The formats that providers have in common. Anthropic refuses one that is labelled as another. */
const SIGNATURES: [RegExp, string][] = [
  [/^\x89PNG/, 'image/png'],
  [/^\xff\xd8\xff/, 'image/jpeg'],
  [/^GIF8[79]a/, 'image/gif'],
  [/^RIFF.{4}WEBP/s, 'image/webp'],
  [/^%PDF-/, 'application/pdf'],
];

const TEXT_TYPES = /^text\/|^application\/(.+\+)?(json|xml|yaml)$/;

/** With `commonOnly`, whatever a provider might not take becomes a note. */
export function attachmentPart(stored: JsonObject, model: AiSdkModel, commonOnly: boolean): PromptPart {
  if (typeof stored.text === 'string') return { type: 'text', text: asText(stored.text) };
  const kind = asText(stored.kind) || 'file';
  const filename = asText(stored.filename ?? stored.document_title) || undefined;
  const declared = asText(stored.mime_type).split(';')[0]!.trim().toLowerCase();
  const label = filename === undefined ? kind : `${kind} ${JSON.stringify(filename)}`;
  const asDocument = (text: string): PromptPart => ({ type: 'text', text: `[Attached ${label}]\n${text}` });

  const bytes = Buffer.from(asText(stored.base64).replace(/^data:[^,]*,/, ''), 'base64');
  const fileId = asText(stored.file_id);
  if (bytes.length > 0) {
    const start = bytes.toString('latin1', 0, 12);
    const recognized = SIGNATURES.find(([signature]) => signature.test(start))?.[1];
    if (recognized === undefined && TEXT_TYPES.test(declared)) return asDocument(bytes.toString());
    if (recognized !== undefined || !commonOnly) {
      const base64 = bytes.toString('base64');
      const data = model.specificationVersion === 'v4' ? { type: 'data', data: base64 } : base64;
      return { type: 'file', data, mediaType: recognized ?? (declared || 'application/octet-stream'), filename };
    }
  } else if (Array.isArray(stored.chunks) && stored.chunks.length > 0) {
    return asDocument(stored.chunks.map(asText).join('\n\n'));
  } else if (!isBlank(fileId) && !commonOnly) {
    const mediaType = declared || (kind === 'document' ? 'application/pdf' : `${kind}/*`);
    return { type: 'file', data: fileReference(fileId, model), mediaType, filename };
  }
  return { type: 'text', text: `[An attached ${label} cannot be shown.]` };
}

function fileReference(fileId: string, model: AiSdkModel): unknown {
  const openAi = openAiName(model);
  if (model.specificationVersion === 'v4') {
    return { type: 'reference', reference: { [openAi ?? providerName(model)]: fileId } };
  }
  // AI SDK 6 has no references. Its OpenAI package knows an id by its prefix, and the others would take it for base64.
  if (openAi !== undefined && /^(file|assistant)-/.test(fileId)) return fileId;
  throw new UnsupportedAttachment('invalid_argument', `Sending a file_id to [${model.provider}] needs AI SDK 7.`);
}

class UnsupportedAttachment extends HarnessError {}

/** Whether a prompt was refused, before any request, for something in it that the provider cannot take. */
export function isUnsupported(error: unknown): boolean {
  return error instanceof UnsupportedAttachment || (error as Error | null)?.name === 'AI_UnsupportedFunctionalityError';
}
