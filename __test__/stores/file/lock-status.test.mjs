import { chownSync } from 'node:fs';
import { basename } from 'node:path';
import { expect, test } from 'vitest';
import { startNode } from '../../support/processes.mjs';
import { isRoot } from '../../support/requirements.mjs';
import { fileOf, scratchDirectory } from '../../support/scratch.mjs';

const NOBODY = 65_534;

async function printedBy(source, input) {
  const { code, lines, stderr } = await startNode(source, input).exited;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return lines.map((line) => JSON.parse(line));
}

test.runIf(process.platform === 'linux').for(['harness.warmLockIdentity()', `store.withLock('key', () => {})`])(
  'the identity is unread until %s',
  async (action) => {
    const [before, after] = await printedBy(
      `const store = new harness.FileSessionStore(input, { locks: 'directory' });
       console.log(JSON.stringify(harness.fileLockIdentityStatus()));
       await ${action};
       console.log(JSON.stringify(store.identityStatus()));`,
      scratchDirectory(),
    );
    const either = { retry_after_ms: null, code: null };
    expect(before).toEqual({
      ...either,
      sampled: false,
      recovery_available: false,
      definitive: false,
      sample_duration_ms: 0,
    });
    expect(after).toMatchObject({ ...either, sampled: true, recovery_available: true, definitive: true });
  },
);

test.skipIf(process.platform === 'win32').for([
  ['its record', 'lock'],
  ['the emptied directory', 'input.directory'],
])('a release that cannot remove %s is pending until a later lock does', async ([, readOnly]) => {
  const [directory, other] = [scratchDirectory(), scratchDirectory()];
  // Root may remove anything, so the child gives that up.
  if (isRoot) for (const path of [directory, other]) chownSync(path, NOBODY, NOBODY);
  const [name, pending, elsewhere, stillPending, settled, left] = await printedBy(
    `import { chmodSync, readdirSync } from 'node:fs';
     if (process.getuid() === 0) process.setuid(${NOBODY});
     const print = (value) => console.log(JSON.stringify(value));
     const [store, other] = [input.directory, input.other].map((path) => new harness.FileSessionStore(path, { locks: 'directory' }));
     const { lock } = input;
     await store.withLock('key', () => {
       print(readdirSync(lock)[0]);
       chmodSync(${readOnly}, 0o555);
     });
     print(store.pendingReleases());
     print(other.pendingReleases());
     await other.withLock('unrelated', () => {});
     print(store.pendingReleases());
     chmodSync(${readOnly}, 0o755);
     await other.withLock('unrelated', () => {});
     print(store.pendingReleases());
     print(readdirSync(input.directory));`,
    { directory, other, lock: `${fileOf(directory, 'key')}.lock` },
  );

  const release = { key_digest: basename(fileOf(directory, 'key'), '.json'), nonce: name.match(/[\da-f]{32}/)[0] };
  expect([pending, stillPending]).toEqual([[release], [release]]);
  expect([elsewhere, settled, left]).toEqual([[], [], []]);
});
