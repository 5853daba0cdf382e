import { describe, expect, it } from 'vitest';
import { deployedFlags } from '../../../src/cli/flags/deployed-flags.ts';
import { INJECTION_FLAGS } from '../../../src/cli/flags/injection-flags.ts';
import { SYNC_FLAGS, syncSettings } from '../../../src/features/catalog-sync/feature.ts';
import { podOfInstance } from '../../../src/controllers/catalog/ownership.ts';
import { kubernetesName } from '../../../src/mesh/catalog-sync/external-names.ts';
import { routesOf } from '../../../src/mesh/catalog-sync/ingress-routes.ts';
import { planService } from '../../../src/mesh/catalog-sync/plan.ts';
import { nodePortAddress, sliceOf, syncedService } from '../../../src/mesh/catalog-sync/sources.ts';
import { consulAnnotations, endpoint } from '../../support/services.ts';

function settingsOf(...args: string[]) {
  const flags = deployedFlags(
    { ...SYNC_FLAGS, ...INJECTION_FLAGS },
    { name: 'injector', args: ['--sync-catalog', ...args] },
  );
  return syncSettings(flags, 'own');
}

function plan({ args = [], namespace = 'shop', annotations = {}, spec = {}, slices = [{}] as object[], ingress = {} }) {
  const settings = settingsOf(...args);
  const metadata = { namespace, name: 'web', uid: 'uid', annotations: consulAnnotations(annotations) };
  const ports = [
    { name: 'http', port: 80 },
    { name: 'grpc', port: 90 },
  ];
  const service = syncedService({ metadata, spec: { ports, ...spec } }, settings);
  const slice = { addressType: 'IPv4', ports: ports.toReversed(), endpoints: [endpoint('10.1.0.1')] };
  const sources = {
    service,
    slices: slices.map((each) => sliceOf({ ...slice, ...each })),
    routes: routesOf({ metadata: { namespace, name: 'front' }, ...ingress }, settings),
    addressOfNode: (node: string) => (node === 'node-a' ? '192.0.2.10' : undefined),
  };
  return service && planService(sources, { settings, clusterId: 'cluster', hasNamedPorts: true }, undefined);
}

describe("a Service's name in Consul", () => {
  it.for<[object, string | undefined]>([
    [{}, 'web-shop'],
    [{ args: ['--sync-consul-prefix=east-', '--sync-namespace-suffix=false'] }, 'east-web'],
    [{ args: ['--sync-consul-prefix=east-'], annotations: { 'service-name': 'front' } }, 'front'],
    [{ args: ['--sync-default=false'] }, undefined],
    [{ args: ['--sync-default=false'], annotations: { 'service-sync': 'true' } }, 'web-shop'],
    [{ args: ['--sync-default=false'], annotations: { 'service-sync': 'yes' } }, undefined],
    [{ annotations: { 'service-sync': 'no' } }, 'web-shop'],
    [{ annotations: { 'service-sync': 'true' }, namespace: 'kube-system' }, undefined],
    [{ args: ['--sync-allow-namespaces=bank'] }, undefined],
    [{ args: ['--sync-cluster-ip-services=false'], annotations: { 'service-sync': 'true' } }, undefined],
    [{ spec: { type: 'ExternalName' } }, undefined],
    [{ annotations: { 'service-name': 'Consul' } }, undefined],
    [{ annotations: { 'service-name': 'db-Sidecar-Proxy' } }, undefined],
    [{ namespace: 'sidecar-proxy' }, undefined],
    [{ args: [`--sync-consul-prefix=${'x'.repeat(153)}`] }, undefined],
  ])('for %j is %s', ([given, name]) => {
    expect(plan(given)?.name).toBe(name);
  });
});

describe('with namespaces on', () => {
  const on = '--enable-consul-namespaces';
  const front = { 'service-name': 'front' };

  it.for<[object, string | undefined]>([
    [{}, 'web-shop'],
    [{ annotations: front }, 'front-shop'],
    [{ annotations: { 'service-name': 'front-shop' } }, 'front-shop'],
    [{ annotations: front, namespace: 'own' }, 'front'],
    [{ annotations: front, args: [on, '--shared-names=always'] }, 'front'],
    [{ annotations: front, args: [on, '--sync-namespace-suffix=false'] }, 'front'],
    [{ annotations: { 'service-name': 'api--prod' }, args: [on, '--shared-names=always'] }, undefined],
    [{ annotations: { 'service-name': 'api--prod' }, namespace: 'own' }, undefined],
    [{ annotations: { 'service-name': 'api-' } }, undefined],
    [{ annotations: { 'service-name': 'db-sidecar' }, namespace: 'proxy' }, undefined],
    [{ annotations: { 'service-name': 'x'.repeat(156) } }, undefined],
    [{ namespace: 'a--prod' }, undefined],
  ])("a Service's name for %j is %s", ([given, name]) => {
    const planned = plan({ args: [on], ...given });
    expect(planned.name).toBe(name);
    expect(planned.omissions).toHaveLength(name ? 0 : 1);
  });

  it("a namespace's name gets no ExternalName Service", () => {
    expect(kubernetesName('api--prod', [], settingsOf())).toBe('api--prod');
    expect(kubernetesName('api--prod', [], settingsOf(on))).toBeUndefined();
    expect(kubernetesName('billing', [], settingsOf(on))).toBe('billing');
  });
});

describe("a Service's instances", () => {
  it.for([
    [undefined, ['http 80 true', 'grpc 90 false']],
    ['grpc', ['grpc 90 true', 'http 80 false']],
    ['7000', ['default 7000 true', 'http 80 false', 'grpc 90 false']],
  ] as const)("have the ports in the Service's order, after the default port %s", ([port, expected]) => {
    const [{ service }] = plan({ annotations: { 'service-port': port } }).instances;
    expect(service.Ports.map(({ Name, Port, Default }) => `${Name} ${Port} ${Default}`)).toEqual(expected);
  });

  it('count an endpoint in two slices once, and two pods at one address twice', () => {
    const pod = (name: string, ready: boolean) => endpoint('10.0.0.1', ready, { targetRef: { name } });
    const { instances } = plan({
      slices: [{ endpoints: [pod('a', true), pod('b', false)] }, { endpoints: [pod('a', false)] }],
    });
    expect(instances.map(({ check }) => check.Status)).toEqual(['passing', 'critical']);
    expect(instances[0].service.ID).not.toBe(instances[1].service.ID);
  });

  it('count one address twice if two slices give it different ports', () => {
    const { instances } = plan({ slices: [8080, 8081].map((port) => ({ ports: [{ name: 'http', port }] })) });
    expect(instances.map(({ service }) => service.Port)).toEqual([8080, 8081]);
    expect(instances[0].service.ID).not.toBe(instances[1].service.ID);
  });

  it("are a LoadBalancer's endpoints only on request", () => {
    const spec = { type: 'LoadBalancer' };
    expect(plan({ spec }).instances).toEqual([]);
    expect(plan({ spec, args: ['--sync-load-balancer-endpoints=true'] }).instances).toMatchObject([
      { service: { Address: '10.1.0.1' } },
    ]);
  });

  it("cannot be passed off as a pod's, which the mesh's sweep would remove", () => {
    const meta = { 'managed-by': 'consul-injector', 'k8s-namespace': 'shop', 'pod-name': 'web', 'pod-uid': 'uid' };
    const annotations = Object.fromEntries(Object.entries(meta).map(([key, value]) => [`service-meta-${key}`, value]));
    const { instances, omissions } = plan({ annotations });
    expect(omissions).toHaveLength(4);
    expect(podOfInstance({ ...instances[0].service, ModifyIndex: 1 }, 'cluster')).toBeUndefined();
  });

  it('have no more meta than Consul takes', () => {
    const annotations = Object.fromEntries(Array.from({ length: 70 }, (_, n) => [`service-meta-key${n}`, 'value']));
    const endpoints = [endpoint('10.1.0.1', true, { targetRef: { kind: 'Pod', name: 'a' }, nodeName: 'a', zone: 'a' })];
    const { instances, omissions } = plan({ annotations, slices: [{ endpoints }] });
    expect(Object.keys(instances[0].service.Meta)).toHaveLength(64);
    expect(omissions[0].message).toContain('is more meta than Consul takes');
  });
});

const backend = { service: { name: 'web' } };
const ruleOf = (host: string | undefined, ...paths: (string | undefined)[]) => ({
  host,
  http: { paths: paths.map((path) => ({ path, backend })) },
});
const ingressOf = (spec: object, ingress = [{ ip: '192.0.2.1' }]) => ({ spec, status: { loadBalancer: { ingress } } });
const onNode = (address: string, name?: string, ready = true) =>
  endpoint(address, ready, { nodeName: 'node-a', targetRef: { name } });

describe('a Service behind an Ingress', () => {
  it.for<[object, string]>([
    ...['/', '/*', '', undefined, '/(.*)'].map((path): [object, string] => [
      { rules: [ruleOf('a.example', path)] },
      'a.example',
    ]),
    [{ rules: [ruleOf('a.example', '/api', '/*', '/docs')] }, 'a.example'],
    [{ rules: [ruleOf(undefined, '/')] }, '192.0.2.1'],
    [{ defaultBackend: backend }, '192.0.2.1'],
    [{ defaultBackend: backend, rules: [{ host: 'a.example' }] }, 'a.example'],
  ])('with %j is at %s', ([spec, Address]) => {
    expect(plan({ ingress: ingressOf(spec) })).toMatchObject({
      instances: [{ service: { Address, Port: 80 } }],
      omissions: [],
    });
  });
});

describe('a dual-stack pod', () => {
  const spec = { type: 'NodePort' };
  const ipv4 = { endpoints: [onNode('10.1.0.1', 'a'), onNode('10.1.0.2', 'b', false)] };
  const ipv6 = { endpoints: [onNode('fd00::2', 'b', false), onNode('fd00::1', 'a')] };

  it('is one instance behind a NodePort, the one that its IPv4 address gives', () => {
    const { instances } = plan({ spec, slices: [ipv6, ipv4] });
    expect(instances.toReversed()).toEqual(plan({ spec, slices: [ipv4] }).instances);
    expect(plan({ spec, slices: [ipv6] }).instances).toHaveLength(2);
  });

  it('has both its addresses behind a ClusterIP', () => {
    expect(plan({ slices: [ipv6, ipv4] }).instances).toHaveLength(4);
  });
});

it.for<[object, string]>([
  [{}, 'web-shop-8501d1cf41c3'],
  [{ spec: { type: 'NodePort' }, slices: [{ endpoints: [onNode('10.1.0.1', 'a')] }] }, 'web-shop-a1611692ebb1'],
  [{ spec: { type: 'NodePort' }, slices: [{ endpoints: [onNode('fd00::1', 'a')] }] }, 'web-shop-f520cb8e1f55'],
  [{ spec: { externalIPs: ['192.0.2.30'] } }, 'web-shop-e63330fdbaa9'],
  [{ ingress: ingressOf({ rules: [ruleOf('a.example', '/')] }) }, 'web-shop-e05f55796ffb'],
])('the instance of %j keeps the id that earlier releases stored', ([given, ID]) => {
  expect(plan(given).instances.map(({ service }) => service.ID)).toEqual([ID]);
});

describe('what is left out', () => {
  const asks = { 'service-sync': 'true' };
  const manyKeys = Object.fromEntries(Array.from({ length: 54 }, (_, n) => [`service-meta-key${n}`, 'value']));

  it.for<[object, RegExp]>([
    [{ spec: { type: 'ExternalName' }, annotations: asks }, /^Warning NotSynced: an ExternalName Service is never/],
    [{ spec: { type: 'ExternalName' } }, /^Normal NotSynced: an ExternalName Service is never/],
    [{ namespace: 'kube-system', annotations: asks }, /^Warning NotSynced: .*k8sDenyNamespaces/],
    [{ args: ['--sync-allow-namespaces=bank'], annotations: asks }, /^Warning NotSynced: .*k8sAllowNamespaces/],
    [{ args: ['--sync-cluster-ip-services=false'], annotations: asks }, /^Warning NotSynced: .*syncClusterIPServices/],
    [{ spec: { type: 'LoadBalancer' } }, /^Normal NotSynced: its load balancer has no address/],
    [{ spec: { type: 'NodePort' } }, /^Warning PartlySynced: .*name no Node/],
    [
      { spec: { type: 'NodePort' }, slices: [{ endpoints: [endpoint('10.1.0.1', true, { nodeName: 'node-b' })] }] },
      /^Warning PartlySynced: .*node-b, has no address for syncCatalog.nodePortSyncType ExternalFirst/,
    ],
    [{ ingress: ingressOf({ rules: [ruleOf('a.example', '/api')] }) }, /Ingress front .*"\/api".*pods' addresses/],
    [
      { ingress: ingressOf({ rules: [ruleOf('*.example', '/'), ruleOf('a.example', '/')] }) },
      /wildcard.*rule is left out/,
    ],
    [{ ingress: ingressOf({ defaultBackend: backend }, []) }, /Ingress front has no address yet/],
    [
      { ingress: ingressOf({ defaultBackend: backend }), annotations: { 'service-port': 'grpc' } },
      /service-port has no effect/,
    ],
    [{ annotations: { 'service-weight': '7' } }, /service-weight has no effect/],
    [{ args: [`--sync-consul-prefix=${'x'.repeat(153)}`] }, /^Warning .*161 bytes.*shorten syncCatalog.consulPrefix/],
    [{ annotations: manyKeys }, /the meta port-grpc and any after it/],
    [{ annotations: { 'service-tags': 'v1,a\nb' } }, /^Warning InvalidAnnotation: .*the tag "a\\nb"/],
    [{ annotations: { 'service-name': 'a\0b' } }, /^Warning InvalidAnnotation: .*"a\\u0000b" is not a Consul name/],
  ])('is named: %#', ([given, pattern]) => {
    const lines = plan(given).omissions.map(
      ({ isWarning, reason, message }) => `${isWarning ? 'Warning' : 'Normal'} ${reason}: ${message}`,
    );
    expect(lines).toEqual([expect.stringMatching(pattern)]);
  });

  it.for([
    { namespace: 'kube-system' },
    { args: ['--sync-cluster-ip-services=false'] },
    { spec: { type: 'ExternalName' }, annotations: { 'service-sync': 'false' } },
    { spec: { type: 'ExternalName' }, args: ['--sync-default=false'] },
  ])('is not named if the user chose it: %j', (given) => {
    expect(plan(given)).toBeUndefined();
  });
});

it.for([
  ['ExternalFirst', '192.0.2.1', '10.0.0.1'],
  ['ExternalOnly', '192.0.2.1', undefined],
  ['InternalOnly', '10.0.0.1', '10.0.0.1'],
])('%s gives a Node the address %s, or %s if it has no external one', ([type, withExternal, without]) => {
  const addresses = [
    { type: 'InternalIP', address: '10.0.0.1' },
    { type: 'ExternalIP', address: '192.0.2.1' },
  ];
  const settings = settingsOf(`--sync-node-port-type=${type}`);
  expect(nodePortAddress({ status: { addresses } }, settings)).toBe(withExternal);
  expect(nodePortAddress({ status: { addresses: addresses.slice(0, 1) } }, settings)).toBe(without);
});

it('an Ingress gives a route for each rule of the path /, at its host or its address', () => {
  const rule = (host: string, path = '/') => ({
    host,
    http: { paths: [{ path, pathType: 'Prefix', backend: { service: { name: 'web' } } }] },
  });
  const rules = [rule('a.example.com'), rule('b.example.org'), rule('c.example.com', '/api'), rule('*.example.net')];
  const ingress = {
    spec: { rules, tls: [{ hosts: ['*.example.com'] }] },
    status: { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } },
  };
  const routes = (...args: string[]) =>
    routesOf(ingress, settingsOf(...args)).flatMap((route) =>
      'address' in route ? `${route.address}:${route.port}` : [],
    );
  expect(routes()).toEqual(['a.example.com:443', 'b.example.org:80']);
  expect(routes('--sync-ingress-load-balancer-ips=true')).toEqual(['192.0.2.1:443', '192.0.2.1:80', '192.0.2.1:80']);
});

it('a prefix makes room for a name that starts with a digit, but not for one that is then too long', () => {
  const settings = settingsOf('--sync-kubernetes-prefix=VM-');
  expect(['1st', 'x'.repeat(61)].map((name) => kubernetesName(name, [], settings))).toEqual(['vm-1st', undefined]);
});
