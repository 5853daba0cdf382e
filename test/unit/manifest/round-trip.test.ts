import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Document, isCollection, isScalar, visit } from 'yaml';
import { injectPod } from '../../support/injection.ts';
import { dataOf, OPT_IN, outputOf, TRICKY_STRINGS } from '../../support/manifests.ts';

const text = fc.constantFrom(
  'a',
  'two\nlines\n',
  'ends\n\n',
  '# no comment',
  ...TRICKY_STRINGS.filter((s) => /^[ -~]*$/.test(s) && s !== '<<'),
);
const orBlank = (filled, empty) =>
  fc.oneof(
    { weight: 3, arbitrary: filled },
    fc.constant(null),
    fc.constant(empty).map((blank) => structuredClone(blank)),
  );
const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const probe = fc.oneof(
  fc.record({ tcpSocket: fc.record({ port: fc.constant(80) }) }),
  fc.record({ httpGet: fc.record({ port: fc.constant(81) }) }),
);
const variable = fc.record({ name: fc.constantFrom('A', 'B'), value: text });
const sidelines = some({
  args: fc.array(text, { maxLength: 2 }),
  env: orBlank(fc.array(variable, { maxLength: 2 }), []),
});

/** One object used in two places is written as an anchor and an alias. */
const pods = fc
  .record({
    labels: orBlank(fc.record({ app: fc.constant('web') }), {}),
    annotations: some({
      'consul.hashicorp.com/connect-service-upstreams': fc.constant('db:5432'),
      'consul-injector/init-before': fc.constant('i1'),
      note: text,
    }),
    apps: fc.array(fc.tuple(sidelines, some({ readinessProbe: probe, lifecycle: orBlank(fc.constant(null), {}) })), {
      minLength: 1,
      maxLength: 2,
    }),
    inits: fc.tuple(sidelines, sidelines),
    spec: some({
      volumes: orBlank(fc.tuple(fc.record({ name: fc.constant('v') })), []),
      terminationGracePeriodSeconds: fc.constant(45),
    }),
    shares: fc.boolean(),
  })
  .map((drawn) => {
    const { labels, annotations, apps, inits, spec, shares } = JSON.parse(JSON.stringify(drawn));
    const containers = apps.map(([own, more], index) => ({ name: `c${index}`, ...(shares ? inits[0] : own), ...more }));
    const initContainers = inits.map((own, index) => ({ name: `i${index}`, ...own }));
    const metadata = { name: 'web', labels, annotations: { ...annotations, [OPT_IN]: 'true' } };
    return {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata,
      spec: { initContainers, ...spec, containers },
      ...(shares && { copy: { labels, containers } }),
    };
  });

const styles = fc.record({
  indent: fc.constantFrom(2, 3, 4),
  indentSeq: fc.boolean(),
  lineWidth: fc.constantFrom(0, 40, 80),
  nullStr: fc.constantFrom('null', '~'),
  dice: fc.infiniteStream(fc.noBias(fc.nat(11))),
  crlf: fc.boolean(),
});

function write(pod, { dice, crlf, ...options }) {
  const document = new Document(pod, { version: '1.1' });
  let comments = 0;
  visit(document, {
    Node(key, node) {
      const roll = dice.next().value;
      if (roll === 0 && isCollection(node)) node.flow = true;
      if (roll === 1 && key !== 'value') node.commentBefore = ` remark${comments++}`;
      if (roll === 2 && key !== 'key' && isScalar(node)) node.comment = ` remark${comments++}`;
      if (roll === 3 && key !== 'value') node.spaceBefore = true;
      if (isScalar(node) && typeof node.value === 'string' && (roll === 4 || /^[-+.\d]/.test(node.value)))
        node.type = 'QUOTE_DOUBLE';
    },
  });
  return document.toString(options).replaceAll('\n', crlf ? '\r\n' : '\n');
}

const remarksOf = (yaml) => (yaml.match(/# remark\d+/g) ?? []).toSorted();

test('in any layout, inject applies the decision, is idempotent, and is undone with no comment lost', async () => {
  const roundTrip = fc.asyncProperty(pods, styles, async (pod, style) => {
    const input = write(pod, style);
    const plain = JSON.parse(JSON.stringify(pod));
    const injected = await outputOf(input, 'inject');
    expect(dataOf(injected)).toEqual([injectPod(plain, { clusterId: '', namespace: { name: 'default' } })]);
    expect(await outputOf(injected, 'inject')).toBe(injected);
    const restored = await outputOf(injected, 'uninject');
    expect(dataOf(restored)).toEqual([plain]);
    expect(remarksOf(restored)).toEqual(remarksOf(input));
  });
  await fc.assert(roundTrip, { seed: 20, numRuns: 50, endOnFailure: true });
}, 180_000);
