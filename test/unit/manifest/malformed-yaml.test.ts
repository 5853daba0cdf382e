import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Document, isCollection, isScalar, parseDocument, visit } from 'yaml';
import type { Quota } from '../../../src/manifest/limits.ts';
import { parseYaml } from '../../../src/manifest/parse-yaml.ts';
import { readYaml } from '../../../src/manifest/read-yaml.ts';
import { countYamlValues } from '../../../src/manifest/yaml-tokens.ts';
import { dataOf, runOn } from '../../support/manifests.ts';

const { data } = fc.letrec((tie) => ({
  data: fc.oneof({ maxDepth: 3 }, fc.constantFrom('a', 'two\nlines\n', '', ' b', 1, null), tie('list'), tie('map')),
  list: fc.array(tie('data'), { maxLength: 8, size: 'max' }),
  map: fc.dictionary(fc.constantFrom(...'abcdefghij'), tie('data'), { maxKeys: 8, size: 'max', noNullPrototype: true }),
}));
const RUNS = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 60) };
const SLIPS = [
  '',
  ' ',
  '\n',
  ',',
  ':',
  ': ',
  '- ',
  '? ',
  ' # c\n',
  '\n  # c\n',
  '&x ',
  '*x',
  '!e!t ',
  ']',
  '{',
  '"',
  '\t',
];

/** Documents in mixed styles, of which some have slips of the hand. */
const documentsWith = (maxSlips: number) =>
  fc
    .tuple(
      fc.array(data, { minLength: 4, maxLength: 6 }),
      fc.infiniteStream(fc.nat(9)),
      fc.array(fc.tuple(fc.nat(), fc.constantFrom(...SLIPS), fc.nat(1)), { maxLength: maxSlips }),
      fc.constantFrom('', '%TAG !e! tag:e,\n---\n'),
    )
    .map(([items, dice, slips, opening]) => {
      const document = new Document({ items });
      visit(document, (_, node) => {
        const roll = dice.next().value;
        if (isCollection(node) && roll < 3) node.flow = true;
        if (isScalar(node) && roll === 0) node.commentBefore = ' note';
        if (isCollection(node) && roll % 4 === 0) node.anchor = 'x';
      });
      // The opening stays whole, or there would be two documents.
      const body = slips.reduce((text, [at, slip, cut]) => {
        const offset = at % text.length;
        return text.slice(0, offset) + slip + text.slice(offset + cut);
      }, document.toString());
      return opening + body;
    });

const asJson = (text: string) => runOn(text, 'uninject', '--output=json');

test('a document is read as the `yaml` package reads it, or refused with a line', async () => {
  const agrees = fc.asyncProperty(documentsWith(2), async (text) => {
    const { status, stdout, stderr } = await asJson(text);
    if (status !== 0) expect(stderr).toMatch(/^<stdin>:\d+: error: /);
    else if (parseDocument(text).errors.length === 0) expect(JSON.parse(stdout)).toEqual(dataOf(text)[0]);
  });
  await fc.assert(agrees, RUNS);
});

test('a document with no slip is never refused', async () => {
  const whole = fc.asyncProperty(documentsWith(0), async (text) => {
    expect(await asJson(text)).toMatchObject({ status: 0 });
  });
  await fc.assert(whole, RUNS);
});

test('a fault far into a long document is reported on its line', async () => {
  const before = 'key: value\n'.repeat(2000);
  expect((await asJson(`${before}a: "\\q"\n${before}`)).stderr).toMatch(/^<stdin>:2001: error: /);
});

test.each([
  ['a brace', '{app: web}', '{app: web', 5],
  ['a bracket', '["a", "b"]', '["a", "b"', 9],
  ['a quote', '"b"]', '"b]', 11],
])('%s dropped early in a long document is reported as in a short one', async (_, right, wrong, line) => {
  const errorWith = async (count: number) => {
    const variables = '    - name: E\n      value: "v 1"\n'.repeat(count);
    const pod = `kind: Pod\nmetadata:\n  name: web\n  labels: {app: web}\nspec:\n  containers:\n  - name: a\n    args: ["a", "b"]\n    env:\n${variables}`;
    return (await asJson(pod.replace(right, wrong))).stderr;
  };
  expect(await errorWith(2)).toContain(`<stdin>:${line}: error: Pod/web: this is not valid YAML`);
  expect(await errorWith(400)).toEqual(await errorWith(2));
});

test('a first key that is indented too far is reported at the second, however many follow', async () => {
  const text = `kind: ConfigMap\ndata:\n   first: value\n${'  key: value\n'.repeat(2000)}`;
  expect((await asJson(text)).stderr).toMatch(/^<stdin>:4: error: /);
});

function valuesChargedBy(action: (quota: Quota) => unknown) {
  let charged = 0;
  action({ charge: (what, amount) => void (charged += what === 'values' ? amount : 0) } as Quota);
  return charged;
}

test('counting before parsing never refuses a document that reading would take', async () => {
  const countsNoMore = fc.asyncProperty(documentsWith(2), async (text) => {
    fc.pre((await asJson(text)).status === 0);
    const read = valuesChargedBy((quota) => readYaml(parseYaml(text, 1), quota));
    expect(valuesChargedBy((quota) => countYamlValues(text, 1, quota))).toBeLessThanOrEqual(read);
  });
  await fc.assert(countsNoMore, RUNS);
});
