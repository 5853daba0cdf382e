import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Document, isCollection, isScalar, visit } from 'yaml';
import { Allowance, BadInput } from '../../../src/manifest/limits.ts';
import { parseYaml, readYaml } from '../../../src/manifest/read-yaml.ts';
import { measureYaml } from '../../../src/manifest/yaml-extent.ts';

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
const documents = fc
  .tuple(
    fc.array(data, { minLength: 4, maxLength: 6 }),
    fc.infiniteStream(fc.nat(9)),
    fc.array(fc.tuple(fc.nat(), fc.constantFrom(...SLIPS), fc.nat(1)), { maxLength: 2 }),
    fc.constantFrom('', '%TAG !e! tag:e,\n---\n'),
  )
  .map(([items, dice, slips, opening]) => {
    const document = new Document(items);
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

/** All that reading and editing go by. */
function readIn(partLength: number, text: string) {
  try {
    const parsed = parseYaml(text, 1, { forEditing: true, partLength });
    const nodes = new Map();
    const root = readYaml(parsed, new Allowance(), nodes);
    const layout = [...nodes.keys()].map(({ range, marks, anchor, tag, flow }) => {
      return [range[0], flow === undefined && marks ? 'block' : range[1], marks, anchor, tag];
    });
    return { root, layout };
  } catch (error) {
    if (error instanceof BadInput) return 'refused';
    throw error;
  }
}

test('a document that is composed in parts is the one that is composed whole', () => {
  fc.assert(
    fc.property(documents, fc.integer({ min: 1, max: 40 }), (text, partLength) => {
      expect(readIn(partLength, text)).toEqual(readIn(Infinity, text));
    }),
    RUNS,
  );
});

test('a fault far into a long document is reported on its line', () => {
  const before = 'key: value\n'.repeat(20);
  for (const partLength of [1, 7, 50, Infinity]) {
    expect(() => parseYaml(`${before}a: "\\q"\n${before}`, 1, { partLength })).toThrow(
      expect.objectContaining({ line: 21 }),
    );
  }
});

test.each([
  ['a brace', '{app: web}', '{app: web'],
  ['a bracket', '["a", "b"]', '["a", "b"'],
  ['a quote', '"b"]', '"b]'],
])('%s dropped early in a long document is reported as in a short one', (_, right, wrong) => {
  const variables = '    - name: E\n      value: "v 1"\n'.repeat(40);
  const pod = `kind: Pod\nmetadata:\n  name: web\n  labels: {app: web}\nspec:\n  containers:\n  - name: a\n    args: ["a", "b"]\n    env:\n${variables}`;
  const faultIn = (partLength: number) => {
    try {
      return parseYaml(pod.replace(right, wrong), 1, { partLength });
    } catch ({ line, message }: any) {
      return { line, message };
    }
  };
  expect(faultIn(Infinity)).toHaveProperty('message', expect.stringContaining('not valid YAML'));
  expect(faultIn(400)).toEqual(faultIn(Infinity));
});

test('a first key that is indented too far is reported at the second, however many follow', () => {
  const text = `kind: ConfigMap\ndata:\n   first: value\n${'  key: value\n'.repeat(60)}`;
  for (const partLength of [400, Infinity]) {
    expect(() => parseYaml(text, 1, { partLength })).toThrow(expect.objectContaining({ line: 4 }));
  }
});

function valuesSpentBy(spender: (allowance: Allowance) => unknown) {
  let spent = 0;
  spender({ spend: (what, amount) => void (spent += what === 'values' ? amount : 0) } as Allowance);
  return spent;
}

test('measuring never refuses a document that reading would take', () => {
  fc.assert(
    fc.property(documents, (text) => {
      fc.pre(readIn(Infinity, text) !== 'refused');
      const read = valuesSpentBy((allowance) => readYaml(parseYaml(text, 1), allowance));
      expect(valuesSpentBy((allowance) => measureYaml(text, 1, allowance))).toBeLessThanOrEqual(read);
    }),
    RUNS,
  );
});
