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
const RELEASED_ALERTS = [
  'NoLeader',
  'SweepFailing',
  'AdmissionErrors',
  'CertificateExpiring',
  'PodsNotRegistered',
  'RoutingConflicts',
  'ConfigEntriesNotSynced',
  'ServicesNotSynced',
];
/** What the alerts and messages of the release at commit e71a0f3 print. */
const RELEASED_LINKS = [
  ...RELEASED_ALERTS.map((name) => `docs/alerts.md#consulinjector${name.toLowerCase()}`),
  'docs/catalog-sync.md',
  'docs/diagnosis.md',
  'docs/migrating.md',
  'docs/platforms.md',
  'docs/platforms.md#openshift',
];
/** Each is a page that only points on. */
const MOVED = [...new Set(RELEASED_LINKS.map((link) => link.split('#')[0]))];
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

it.for(RELEASED_LINKS)('%s, which an earlier release prints, leads to what took its place', (link) => {
  expect(isBroken(link)).toBe(false);
  const [, name, anchor = ''] = /^docs\/([\w-]+)\.md(#.*)?$/.exec(link);
  const successor = { alerts: 'reference/monitoring', diagnosis: 'tasks/troubleshooting' }[name] ?? `tasks/${name}`;
  expect(linksOf(`docs/${name}.md`)).toContain(`docs/${successor}.md${anchor}`);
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
