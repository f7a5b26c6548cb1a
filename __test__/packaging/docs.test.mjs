// Every `js` block in the README and the manual is a whole program.
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { PROJECT, start } from '../support/processes.mjs';
import { scratchDirectory } from '../support/scratch.mjs';

const pages = ['README.md', ...readdirSync(join(PROJECT, 'docs')).map((name) => `docs/${name}`)];
const read = (page) => readFileSync(join(PROJECT, page), 'utf8');

const samples = pages.flatMap((page) =>
  [...read(page).matchAll(/^```js\n(.*?)^```/gms)].map(([, source], index) => ({ page, number: index + 1, source })),
);

test.each(samples)('$page, sample $number, runs', async ({ source }) => {
  const cwd = scratchDirectory();
  for (const name of ['prism-harness-native', '@particle-academy/prism-harness']) {
    const link = join(cwd, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(PROJECT, link, 'junction');
  }
  for (const scope of ['@ai-sdk', '@opentelemetry']) {
    symlinkSync(join(PROJECT, 'node_modules', scope), join(cwd, 'node_modules', scope), 'junction');
  }
  writeFileSync(join(cwd, 'sample.mjs'), source);
  expect(await start(process.execPath, ['sample.mjs'], { cwd }).exited).toMatchObject({ code: 0, stderr: '' });
});

test.each(pages)('%s links only to pages that exist', (page) => {
  const targets = [...read(page).matchAll(/\]\((?!https?:)([^)#]+\.md)/g)].map(([, link]) => join(dirname(page), link));
  expect([...pages, 'CHANGELOG.md']).toEqual(expect.arrayContaining(targets));
});
