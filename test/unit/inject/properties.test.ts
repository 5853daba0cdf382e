import fc from 'fast-check';
import { expect, it } from 'vitest';
import { patchJson } from '../../../src/inject/patch.ts';
import { uninject } from '../../../src/inject/uninject.ts';
import { ANNOTATION_ENTRIES } from '../../../src/mesh/annotations/table.ts';
import { applied, decideOn, injectPod, podWith } from '../../support/injection.ts';

const RUNS = { seed: Number(process.env.SEED ?? 20260101), numRuns: Number(process.env.RUNS ?? 200) };

const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
/** Rendered charts are full of nulls and empty lists. */
const orBlank = (arbitrary, blank: unknown = null) =>
  fc.oneof({ arbitrary, weight: 4 }, { arbitrary: fc.constantFrom(null, blank), weight: 1 });
const subset = (items) => orBlank(fc.shuffledSubarray(items), []);
const unknown = fc.jsonValue({ maxDepth: 2 });

const probe = fc.constantFrom(
  { httpGet: { path: '/up', port: 8080 }, periodSeconds: 2 },
  { httpGet: { port: 'http', scheme: 'HTTPS', httpHeaders: [{ name: 'A', value: '$(B)' }] } },
  { tcpSocket: { port: 8081 }, httpGet: null },
  { grpc: { port: 8082 } },
  { exec: { command: ['true'] } },
  null,
);
const container = (name: string) =>
  some({
    env: subset([
      { name: 'A', value: '1' },
      { name: 'A', value: '2' },
      { name: 'DB_CONNECT_SERVICE_PORT', value: '5432' },
    ]),
    ports: subset([
      { name: 'http', containerPort: 8080 },
      { containerPort: 53, protocol: 'UDP' },
    ]),
    volumeMounts: subset([
      { name: 'own', mountPath: '/a' },
      { name: 'own', mountPath: '/consul/connect-inject' },
    ]),
    lifecycle: orBlank(
      some({ preStop: orBlank(fc.constant({ sleep: { seconds: 3 } })), postStart: fc.constant({ exec: {} }) }),
      {},
    ),
    livenessProbe: probe,
    readinessProbe: probe,
    securityContext: some({ runAsUser: fc.constantFrom(0, 5995, 5996) }),
    future: unknown,
  }).map((fields) => ({ name, ...fields }));
const containers = (names: string[], minLength = 0) =>
  fc.shuffledSubarray(names, { minLength }).chain((chosen) => fc.tuple(...chosen.map(container)));

const annotations = some({
  'consul.hashicorp.com/connect-service-upstreams': fc.constantFrom('db:5432', 'db:5432,a-b.svc:1,prepared_query:q:2'),
  'consul.hashicorp.com/transparent-proxy': fc.constantFrom('true', 'false'),
  'consul.hashicorp.com/enable-metrics': fc.constant('true'),
  'consul.hashicorp.com/connect-inject-mount-volume': fc.constantFrom('a', 'b,c'),
  'consul.hashicorp.com/consul-sidecar-user-volume': fc.constant('[{"name":"extra","emptyDir":{}}]'),
  'consul.hashicorp.com/connect-k8s-version': fc.constant('v1.0.0'),
  'consul-injector/init-before': fc.constantFrom('x', 'z,y', 'x,y,z'),
  'consul-injector/drain-delay': fc.constantFrom('0s', '10s'),
  'prometheus.io/port': fc.constant('1'),
  'a~b/c': fc.string(),
});
const pods = fc
  .tuple(
    some({
      metadata: orBlank(
        some({
          name: fc.constant('web'),
          labels: orBlank(
            some({ app: fc.string(), 'consul.hashicorp.com/connect-inject-status': fc.constant('x') }),
            {},
          ),
          annotations: orBlank(annotations, {}),
        }),
        {},
      ),
      future: unknown,
    }),
    containers(['a', 'b', 'c'], 1),
    some({
      initContainers: orBlank(containers(['x', 'y', 'z']), []),
      volumes: subset([{ name: 'own' }, { name: 'other' }]),
      readinessGates: subset([{ conditionType: 'lb' }, { conditionType: 'consul-injector/registered' }]),
      imagePullSecrets: subset([{ name: 'ours' }, { name: 'theirs' }]),
      terminationGracePeriodSeconds: fc.constantFrom(null, 0, 30, 33),
      dnsPolicy: fc.constantFrom(null, 'ClusterFirst', 'None', 'Default'),
      dnsConfig: orBlank(
        some({
          nameservers: fc.constantFrom(null, ['1.1.1.1', '8.8.8.8', '9.9.9.9']),
          searches: fc.constantFrom([], ['lan', 'cluster.local']),
          options: subset([{ name: 'ndots', value: '1' }, { name: 'edns0' }]),
        }),
        {},
      ),
      future: unknown,
    }),
  )
  .map(([top, apps, spec]) =>
    JSON.parse(JSON.stringify({ ...top, spec: { ...spec, serviceAccountName: 'web', containers: apps } })),
  );

const surroundings = fc.record({
  args: fc
    .subarray(['--acls', '--proxy=builtin', '--image-pull-secret=ours', '--dual-stack'])
    .map((args) => ['--default-inject=true', ...args]),
  namespace: fc.constantFrom({ name: 'shop' }, { name: 'bank' }),
  clusterId: fc.constantFrom('', 'one', 'two'),
});

const undone = (pod) => applied(pod, (uninject(pod) as any).patch);

it('gives a patch that applies, without touching its input', () => {
  const property = fc.property(pods, surroundings, (pod, around) => {
    const before = structuredClone(pod);
    const names = injectPod(pod, around).spec.initContainers.map(({ name }) => name);
    expect(names.join()).toMatch(/consul-lifecycle,(consul-(dataplane|proxy)[^,]*,)+consul-connect-inject-init/);
    expect(pod).toStrictEqual(before);
  });
  fc.assert(property, RUNS);
});

it('writes a patch as JSON.stringify does, in a first pass and in a second with other settings', () => {
  fc.assert(
    fc.property(pods, surroundings, surroundings, (pod, first, second) => {
      for (const { patch } of [decideOn(pod, first), decideOn(injectPod(pod, first), second)])
        expect(patchJson(patch)).toBe(JSON.stringify(patch));
    }),
    RUNS,
  );
});

it('changes nothing in a second pass', () => {
  fc.assert(
    fc.property(pods, surroundings, (pod, around) => {
      expect(decideOn(injectPod(pod, around), around).patch).toEqual([]);
    }),
    RUNS,
  );
});

it('is undone by uninject', () => {
  fc.assert(
    fc.property(pods, surroundings, (pod, around) => {
      expect(undone(injectPod(pod, around))).toStrictEqual(pod);
    }),
    RUNS,
  );
});

it('is undone by uninject after a second pass with other settings', () => {
  fc.assert(
    fc.property(pods, surroundings, surroundings, (pod, first, second) => {
      expect(undone(injectPod(injectPod(pod, first), second))).toStrictEqual(pod);
    }),
    RUNS,
  );
});

/** Puts `value` in place of the n-th value of a document. */
function damaged(document, n: number, value) {
  const places: [any, string][] = [];
  const walk = (holder) => {
    for (const key of typeof holder === 'object' && holder !== null ? Object.keys(holder) : []) {
      places.push([holder, key]);
      walk(holder[key]);
    }
  };
  const copy = structuredClone(document);
  walk(copy);
  const [holder, key] = places[n % places.length];
  holder[key] = value;
  return copy;
}

function expectAnAnswer(pod, around) {
  const decision = decideOn(pod, around);
  if (decision.kind === 'deny') expect(decision.problems).not.toEqual([]);
  else applied(pod, decision.patch);
}

const junk = fc.oneof(fc.constantFrom(null, [], {}, [null], '', -1, true, '__proto__'), unknown);

it('answers whatever is put anywhere in a pod, injected or not', () => {
  fc.assert(
    fc.property(pods, surroundings, fc.boolean(), fc.nat(), junk, (pod, around, again, n, value) => {
      expectAnAnswer(damaged(again ? injectPod(pod, around) : pod, n, value), around);
    }),
    { ...RUNS, numRuns: RUNS.numRuns * 3 },
  );
});

it('answers whatever is put anywhere in a record', () => {
  fc.assert(
    fc.property(pods, surroundings, fc.nat(), junk, (pod, around, n, value) => {
      const injected = injectPod(pod, around);
      const { annotations: marks } = injected.metadata;
      marks['consul-injector/record'] = JSON.stringify(damaged(JSON.parse(marks['consul-injector/record']), n, value));
      expectAnAnswer(injected, around);
    }),
    { ...RUNS, numRuns: RUNS.numRuns * 3 },
  );
});

it('answers any text in any annotation', () => {
  const pieces = fc.constantFrom(
    ...'0 1 8080 db . : , / ? = & ; " \' \\ $( { } [ ] svc dc s m Mi e - true'.split(' '),
    ' ',
    '\n',
  );
  const text = fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: pieces }));
  fc.assert(
    fc.property(fc.constantFrom(...ANNOTATION_ENTRIES.map(([, { key }]) => key)), text, (key, value) => {
      expectAnAnswer(podWith({ [key]: value }), {});
    }),
    { ...RUNS, numRuns: RUNS.numRuns * 5 },
  );
});
