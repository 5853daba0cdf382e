import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';

const ROOT = fileURLToPath(new URL('../../../', import.meta.url));
const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');

function filesIn(folder: string, ending: RegExp) {
  const names = readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' });
  return names.filter((name) => ending.test(name)).map((name) => join(folder, name));
}

const DOCS = filesIn('docs', /\.md$/);
/** The addresses that the alerts and messages of an earlier release print. Each is a page that only points on. */
const MOVED = ['alerts', 'catalog-sync', 'diagnosis', 'migrating', 'platforms'].map((name) => `docs/${name}.md`);
const PAGES = ['README.md', 'CHANGELOG.md', 'test/e2e/README.md', ...DOCS];

const withoutCodeBlocks = (page: string) => read(page).replace(/^ *```[^]*?^ *```/gm, '');

/** GitHub's anchor for a heading: lower case, with no punctuation, and a hyphen for each space. */
const anchorOf = (heading: string) =>
  heading
    .toLowerCase()
    .replace(/[^\w -]/g, '')
    .replaceAll(' ', '-');

const anchorsOf = (page: string) =>
  [...withoutCodeBlocks(page).matchAll(/^#+ (.+)$/gm)].map(([, text]) => anchorOf(text));

/** A page's relative links, as paths from the root of the repository with their anchors. */
function linksOf(page: string) {
  const targets = [...withoutCodeBlocks(page).matchAll(/\]\(([^)\s]+)\)/g)].map(([, target]) => target);
  return targets
    .filter((target) => !/^https?:/.test(target))
    .map((target) => (target.startsWith('#') ? page + target : join(dirname(page), target)));
}

function isBroken(link: string) {
  const [path, anchor] = link.split('#');
  return !existsSync(join(ROOT, path)) || (anchor !== undefined && !anchorsOf(path).includes(anchor));
}

it.for(PAGES)('every link in %s leads somewhere', (page) => {
  expect(linksOf(page).filter(isBroken)).toEqual([]);
});

it('the README links to every page', () => {
  const linked = linksOf('README.md');
  expect(DOCS.filter((page) => !linked.includes(page) && !MOVED.includes(page))).toEqual([]);
});

it.for(MOVED)('%s, which an earlier release prints, leads to the page that took its place', (page) => {
  expect(linksOf(page)[0]).toMatch(/^docs\/\w+\/[\w-]+\.md$/);
});

it('every page that the chart, the examples or the source name exists', () => {
  const files = [...filesIn('manifests', /\.(yaml|tpl|txt|json)$/), ...filesIn('src', /\.(ts|sh)$/)];
  const links = files.flatMap((file) => read(file).match(/(?<![\w/])docs\/[\w/-]+\.md(#[\w-]+)?/g) ?? []);
  expect(links).toContain('docs/reference/monitoring.md');
  expect(links.filter((link) => isBroken(link) || MOVED.includes(link.split('#')[0]))).toEqual([]);
});

it("every alert's runbook link leads to its entry", () => {
  const template = read('manifests/chart/templates/monitoring.yaml');
  expect(template).toContain('$anchor := lower .alert');
  const [, page] = /runbook: (\S+)#{{ \$anchor }}/.exec(template);
  const links = [...template.matchAll(/"alert" "(\w+)"/g)].map(([, alert]) => `${page}#${alert.toLowerCase()}`);
  expect(links).not.toEqual([]);
  expect(links.filter(isBroken)).toEqual([]);
});
