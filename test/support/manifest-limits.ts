import { POD } from './manifests.ts';

/** The heap, in MiB, that docs/reference/cli.md gives for a refusal. */
export const REFUSAL_HEAP = 192;
/** And for the costliest input that is taken. */
export const WORKING_HEAP = 512;

const lines = (count: number, line: (n: number) => string) => Array.from({ length: count }, (_, n) => line(n)).join('');
const laughs = (seed: string) =>
  `kind: A\nl0: &l0 ${seed}\n${lines(30, (n) => `l${n + 1}: &l${n + 1} [*l${n}, *l${n}, *l${n}]\n`)}`;
const settings = (count: number, end = '\n') => `setting: ${'x'.repeat(40)}${end}`.repeat(count);

/** For each limit in docs/reference/cli.md, input past it in the shapes that cost most, and the error that it gets. */
export const PAST_MANIFEST_LIMITS: [what: string, input: () => string, error: string][] = [
  ['65 MiB', () => '#'.repeat(65 << 20), 'larger than 64 MiB'],
  ['a YAML document of 60 MB', () => settings(1_200_000), 'more than 2,000,000 tokens'],
  ['the same with CRLF, beyond Latin-1', () => `# 🚀\r\n${settings(1_200_000, '\r\n')}`, 'more than 2,000,000 tokens'],
  ['a long value', () => `a: "${'x'.repeat(60e6)}"`, 'a value longer than 4 MiB'],
  ['a value of many lines', () => `a: |\n  x${'\n'.repeat(3e6)}  x\n`, 'more than 2,000,000 tokens'],
  ['many values in JSON', () => `{"a":[${'{},'.repeat(2e6)}0]}`, 'more than 2,000,000 values'],
  ['many values in YAML', () => `---\n${'-\n'.repeat(700_000)}`.repeat(3), 'more than 2,000,000 values'],
  ['many JSON documents', () => '{}'.repeat(100_001), 'more than 100,000 documents'],
  ['many YAML documents', () => '---\nkind: A\n'.repeat(100_001), 'more than 100,000 documents'],
  ['many workloads', () => '{"kind":"Pod"}'.repeat(10_001), 'more than 10,000 workloads'],
  ['aliases of aliases', () => laughs('[]'), 'aliases stand for more than 500,000 values'],
  ['aliases of a long string', () => laughs('x'.repeat(100_000)), 'aliases stand for more than 32 MiB'],
  [
    'nesting through aliases',
    () => `l0: &l0 x\n${lines(200, (n) => `l${n + 1}: &l${n + 1} [*l${n}]\n`)}`,
    'nested deeper than 100',
  ],
  ['nesting in flow style', () => `a: ${'['.repeat(1e5)}`, 'nested deeper than 100'],
  ['nesting in block style', () => `a:\n${'- '.repeat(1e5)}x`, 'nested deeper than 100'],
  ['nesting in JSON', () => '{"a":'.repeat(1e6), 'nested deeper than 100'],
];

export const denseList = (items: number) => `kind: A\nitems: [${'a,'.repeat(items)}]\n`;
export const densePod = (variables: number) =>
  `${POD}    env:\n${lines(variables, (n) => `    - name: V${n}\n      value: a\n`)}`;
export const quotedConfigMaps = (count: number) =>
  `kind: List\nitems:\n${`- kind: ConfigMap\n  data:\n    dashboard: "${'x'.repeat(100_000)}"\n`.repeat(count)}`;
export const escapedConfigMaps = (count: number) =>
  JSON.stringify({
    kind: 'List',
    items: Array.from({ length: count }, () => ({ kind: 'ConfigMap', data: { a: '"a": 1,\n'.repeat(12_000) } })),
  });

/** The costliest input that is still taken. */
export const WITHIN_MANIFEST_LIMITS: [what: string, input: () => string][] = [
  ['a YAML list just under the tokens', () => denseList(660_000)],
  ['a YAML Pod just under the tokens', () => densePod(110_000)],
  ['JSON just under the values', () => `{"kind":"A","a":[${'{},'.repeat(1_999_000)}0]}`],
  ['30 MB of ConfigMaps with quoted text', () => quotedConfigMaps(300)],
  ['10,000 Pods', () => `---\n${POD}`.repeat(10_000)],
];
