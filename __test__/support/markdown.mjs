// Reads the code blocks and the links of the manual.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const BLOCK = /^ *(?<fence>`{3,}|~{3,})(?<language>.*)\n(?<source>[^]*?)^ *\k<fence>$/gm;

export const pagesIn = (root) => ['README.md', ...readdirSync(join(root, 'docs')).map((name) => `docs/${name}`)];

/** Each is `{ page, line, language, source }`. */
export function blocksOf(root, page) {
  const text = readFileSync(join(root, page), 'utf8');
  return [...text.matchAll(BLOCK)].map(({ groups: { language, source }, index }) => {
    return { page, line: text.slice(0, index).split('\n').length, language, source };
  });
}

const proseOf = (path) => readFileSync(path, 'utf8').replace(BLOCK, '');

/** As GitHub makes them. */
function anchorsOf(path) {
  const headings = [...proseOf(path).matchAll(/^#+ (.*)$/gm)].map(([, heading]) => heading.toLowerCase());
  return headings.map((heading) => heading.replace(/[^\p{L}\p{N} _-]/gu, '').replaceAll(' ', '-'));
}

/** The links of the package in `root` whose file or heading is not there. */
export function brokenLinks(root) {
  const broken = [];
  for (const page of [...pagesIn(root), 'CHANGELOG.md']) {
    for (const [, link] of proseOf(join(root, page)).matchAll(/\]\((?!https?:)([^)]+)\)/g)) {
      const [file, anchor] = link.split('#');
      const target = file === '' ? join(root, page) : join(root, dirname(page), file);
      const isThere = existsSync(target) && (anchor === undefined || anchorsOf(target).includes(anchor));
      if (!isThere) broken.push(`${page}: ${link}`);
    }
  }
  return broken;
}
