import { admitAttachments } from 'prism-harness-native';
import { expect, it, vi } from 'vitest';
import { throwsWith } from '../support/refusals.mjs';

const PHOTO = { kind: 'image', base64: 'cGhvdG8=', mime_type: 'image/png', url: null };
const admit = (...attachments) => admitAttachments('Look.', attachments);

it.each([
  PHOTO,
  { kind: 'audio', file_id: 'file_1' },
  { kind: 'video', base64: 'AA' },
  { kind: 'document', chunks: ['One.'] },
])('admits a copy of %j, plain or from toObject()', (media) => {
  const admitted = admit(media, { toObject: () => media, isUrl: () => false });
  expect(admitted).toEqual([media, media]);
  expect(admitted).not.toContain(media);
});

it.each([
  ['attachment_not_media', null],
  ['attachment_not_media', 'cGhvdG8='],
  ['attachment_not_media', [PHOTO]],
  ['attachment_not_media', Buffer.from('photo')],
  ['attachment_not_media', { ...PHOTO, kind: 'Image' }],
  ['attachment_not_media', { toObject: () => null }],
  ['attachment_not_media', { ...PHOTO, toJSON: () => 'text' }],
  ['attachment_by_reference', { ...PHOTO, url: '' }],
  ['attachment_by_reference', { ...PHOTO, url: new URL('https://shop.invalid/photo.png') }],
  ['attachment_by_reference', { ...PHOTO, local_path: 'photo.png' }],
  ['attachment_by_reference', { ...PHOTO, storage_path: 'photo.png' }],
  ['attachment_by_reference', { ...PHOTO, toJSON: () => ({ ...PHOTO, local_path: 'photo.png' }) }],
  ['attachment_empty', { kind: 'image' }],
  ['attachment_empty', { kind: 'image', base64: ' \n', file_id: '' }],
  ['attachment_empty', { kind: 'image', chunks: ['One.'] }],
  ['attachment_empty', { kind: 'document', chunks: [] }],
])('gives %s for %j, and says which it is', (code, attachment) => {
  expect(throwsWith(code, () => admit(PHOTO, attachment)).message).toContain('[1]');
});

it.each(['isUrl', 'isFile'])('does not read a media object whose %s() is true', (question) => {
  const toObject = vi.fn(() => PHOTO);
  throwsWith('attachment_by_reference', () => admit({ toObject, [question]: () => true }));
  expect(toObject).not.toHaveBeenCalled();
});

it('needs a prompt only if there are attachments', () => {
  expect(admitAttachments('', [])).toEqual([]);
  throwsWith('attachment_without_prompt', () => admitAttachments('', [null]));
});

it('refuses what is no list, and what cannot be stored', () => {
  const loop = { ...PHOTO };
  loop.self = loop;
  throwsWith('invalid_argument', () => admit(loop));
  throwsWith('invalid_argument', () => admit({ toObject: async () => PHOTO }));
  throwsWith('invalid_argument', () => admitAttachments('Look.', PHOTO));
  throwsWith('invalid_argument', () => admitAttachments(null, [PHOTO]));
});
