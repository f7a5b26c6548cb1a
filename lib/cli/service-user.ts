// Run as root, the command writes as the store's own user, so that no file is ever out of that user's reach.
import { chmodSync, chownSync, existsSync, mkdirSync, opendirSync, statSync, writeFileSync, type Stats } from 'node:fs';
import { dirname, join, resolve } from 'node:path';

/** If this many files are root's, so is the store. */
const SAMPLES = 32;

const isRoot = (): boolean => process.geteuid?.() === 0;

/** A stored file shows who the service is and whom it lets in, even in a directory that root owns. */
function sampleFile(directory: string): Stats | undefined {
  const listing = opendirSync(directory);
  try {
    for (let entry = listing.readSync(), seen = 0; entry && seen < SAMPLES; entry = listing.readSync()) {
      if (!/^[0-9a-f]{32}\.json$/.test(entry.name) || !entry.isFile()) continue;
      seen += 1;
      const file = statSync(join(directory, entry.name), { throwIfNoEntry: false });
      if (file && file.uid !== 0) return file;
    }
    return undefined;
  } finally {
    listing.closeSync();
  }
}

/** The identity is the whole process's, so nothing else may be in flight meanwhile. */
export async function asUserOf<T>(directory: string, work: () => Promise<T>): Promise<T> {
  if (!isRoot()) return work();
  const folder = statSync(directory);
  const { uid, gid, mode } = sampleFile(directory) ?? folder;
  const [ownGroup, ownGroups] = [process.getegid!(), process.getgroups!()];
  const ownMask = process.umask(~mode & 0o066);
  try {
    if (uid !== 0) process.setgroups!([folder.gid]);
    process.setegid!(gid);
    process.seteuid!(uid);
    try {
      statSync(directory);
    } catch (cause) {
      throw new Error(`the store's user (uid ${uid}) cannot reach ${directory}; use the path that the service uses`, {
        cause,
      });
    }
    return await work();
  } finally {
    process.seteuid!(0);
    process.setegid!(ownGroup);
    if (uid !== 0) process.setgroups!(ownGroups);
    process.umask(ownMask);
  }
}

/**
 * Makes root's new store the property of whoever owns its surroundings, or else of whoever owns `model`.
 * SQLite gives its side files the owner and mode of the database.
 */
export function createForService(path: string, kind: 'directory' | 'file', model: string | undefined): void {
  if (!isRoot() || existsSync(path)) return;
  const missing = [resolve(path)];
  while (!existsSync(dirname(missing[0]!))) missing.unshift(dirname(missing[0]!));
  const surroundings = statSync(dirname(missing[0]!));
  const modelled = model === undefined ? undefined : statSync(model);
  const candidates = [surroundings, modelled?.isDirectory() ? sampleFile(model!) : undefined, modelled];
  const { uid, gid } = candidates.find((owner) => owner?.uid) ?? candidates.find((owner) => owner?.gid) ?? surroundings;
  for (const created of missing) {
    const isFile = kind === 'file' && created === missing.at(-1);
    if (isFile) writeFileSync(created, '', { flag: 'wx' });
    else mkdirSync(created);
    chownSync(created, uid, gid);
    chmodSync(created, isFile ? 0o660 : 0o770);
  }
}
