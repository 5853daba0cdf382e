import { describe, expect, it } from 'vitest';
import { resource } from '../../support/config-entries.ts';
import { podWith, serviceNamed } from '../../support/injection.ts';
import { outputOf, runOn } from '../../support/manifests.ts';

const EXCLUDE = 'transparent-proxy-exclude-inbound-ports';
const NOT_TRANSPARENT = { 'transparent-proxy': 'false' };
const MERGED = { 'enable-metrics': 'true', 'enable-metrics-merging': 'true' };
const SCRAPED = { 'prometheus.io/scrape': 'true', 'prometheus.io/port': '9102' };
const HTTP = { name: 'http', containerPort: 8080 };

const withPorts = (ports: object[], annotations = {}) =>
  podWith(annotations, { containers: [{ name: 'app', image: 'web:1', ports }] });
const web = serviceNamed('web');
const nodePort = (spec = {}, labels?: object) => serviceNamed('web', { type: 'NodePort', ...spec }, labels);
const scrapedService = { ...web, metadata: { name: 'web', annotations: SCRAPED } };
const permissive = resource('ServiceDefaults', 'web', { mutualTLSMode: 'permissive' });
const allPermissive = resource('ProxyDefaults', 'global', { mutualTLSMode: 'permissive' });

const apps = (app: string) => ({ podSelector: { matchLabels: { app } } });
const ports = (...numbers: (number | string)[]) => numbers.map((port) => ({ port }));
const policy = (spec: object, metadata = {}) => ({
  apiVersion: 'networking.k8s.io/v1',
  kind: 'NetworkPolicy',
  metadata: { name: 'guard', ...metadata },
  spec: { ...apps('web'), ...spec },
});
const ingress = (...rules: object[]) => [podWith(), web, policy({ ingress: rules })];
const egress = (...rules: object[]) => [podWith(), web, policy({ ...apps('shop'), egress: rules })];
const shopToApp = { from: [apps('shop')], ports: ports('http') };

const direct = serviceNamed('web', { internalTrafficPolicy: 'Local' });
const balanced = resource('ServiceResolver', 'web', { loadBalancer: { policy: 'least_request' } });
const shopToProxy = { ...shopToApp, ports: ports(20000) };
const twoPorts = [
  withPorts([HTTP, { containerPort: 9090 }]),
  serviceNamed('web', { ports: [{ port: 80, targetPort: 8080 }, { port: 9090 }] }),
];

const asInput = (objects: object[]) => objects.map((object) => JSON.stringify(object)).join('\n---\n');

async function warningsOn(objects: object[]): Promise<string[]> {
  const explained = JSON.parse(await outputOf(asInput(objects), 'explain', '--output=json', '-'));
  expect(explained).toMatchObject([{ injected: true }]);
  return explained[0].warnings.map(({ message }) => message);
}

const CLOSED: Record<string, [given: object[], warning: RegExp]> = {
  'a NodePort': [
    [podWith(), nodePort()],
    /^NodePort Service web leads to port 8080, .* ingress controller .* list 8080 in \S+-inbound-ports, which lets anyone/,
  ],
  'a LoadBalancer': [[podWith(), nodePort({ type: 'LoadBalancer' })], /^LoadBalancer Service web leads to port 8080/],
  externalIPs: [[podWith(), serviceNamed('web', { externalIPs: ['192.0.2.1'] })], /^Service web, at its externalIPs/],
  'a NodePort that the mesh ignores': [
    [podWith(), nodePort({}, { 'consul.hashicorp.com/service-ignore': 'true' })],
    /^NodePort Service web/,
  ],
  "a NodePort of a name that is strict in a mesh that isn't": [
    [podWith(), nodePort(), allPermissive, resource('ServiceDefaults', 'web', { mutualTLSMode: 'strict' })],
    /^NodePort Service web/,
  ],
  'a hostPort': [[withPorts([{ ...HTTP, hostPort: 80 }])], /^hostPort 80 leads to port 8080/],
  "a pod's scrape port": [
    [podWith(SCRAPED)],
    /of the pod send scrapes to port 9102, .*merging to "true", which lets anyone read the metrics and nothing else/,
  ],
  'a scrape that names no port': [[podWith({ 'prometheus.io/scrape': 'true' })], /send scrapes to port 8080/],
  "a Service's scrape port": [[podWith(), scrapedService], /of Service web send .*service-metrics-port to 9102/],
  'a scrape port of a permissive name': [[podWith(SCRAPED), web, permissive], /send scrapes to port 9102/],
  "ingress to the app's port": [
    ingress(shopToApp),
    /^NetworkPolicy guard admits ingress to port 8080 but not to 20000, so calls to web as a listed upstream .* its Services are dialled directly and arrive; add TCP port 20000/,
  ],
  "ingress to the app's port of a name that Consul must route": [
    [...ingress(shopToApp), balanced],
    /^calls through the mesh arrive at port 20000, and NetworkPolicy guard admits ingress to port 8080 but .* add TCP port 20000 to that rule, which opens only the proxy/,
  ],
  'ingress whose other callers may reach every port': [ingress(shopToApp, { from: [apps('audit')] }), /admits ingress/],
  'ingress to the proxy over UDP': [ingress({ ports: [{ port: 8080 }, { port: 20000, protocol: 'UDP' }] }), /admits/],
  'ingress to a pod that its callers list as an upstream': [
    [podWith(NOT_TRANSPARENT), web, policy({ ingress: [shopToApp] })],
    /admits ingress/,
  ],
  'ingress to the proxy, behind a Service that is dialled directly': [
    [podWith(), direct, policy({ ingress: [shopToProxy] })],
    /^Service web is dialled directly, so its calls arrive at port 8080, .* add TCP port 8080 to that rule/,
  ],
  'egress to the proxy, behind a Service that is dialled directly': [
    [podWith(), direct, policy({ ...apps('shop'), egress: [{ to: [apps('web')], ports: ports(20000) }] })],
    /arrive at port 8080, and NetworkPolicy guard admits egress to port 20000/,
  ],
  'ingress to the proxy of a pod that has only a headless Service': [
    [podWith(), serviceNamed('web', { clusterIP: 'None' }), policy({ ingress: [shopToProxy] })],
    /^Service web is dialled directly/,
  ],
  "ingress to an HTTP name's second port": [
    [
      ...twoPorts,
      resource('ServiceDefaults', 'web', { protocol: 'http' }),
      balanced,
      policy({ ingress: [{ ports: ports(9090) }] }),
    ],
    /arrive at port 20000, and NetworkPolicy guard admits ingress to port 9090/,
  ],
  "egress to the app's port": [egress({ to: [apps('web')], ports: ports(8080) }), /guard admits egress to port 8080/],
};

const OPEN: Record<string, object[]> = {
  'a ClusterIP': [podWith(), web],
  'a NodePort to an excluded port': [podWith({ [EXCLUDE]: '8000-8100' }), nodePort()],
  'a NodePort with transparent proxy off': [podWith(NOT_TRANSPARENT), nodePort()],
  'a NodePort for UDP': [podWith(), nodePort({ ports: [{ port: 53, protocol: 'UDP' }] })],
  'a NodePort of other pods': [podWith(), nodePort({ selector: { app: 'shop' } })],
  'a NodePort of a permissive name': [podWith(), nodePort(), permissive],
  'a NodePort in a permissive mesh': [podWith(), nodePort(), allPermissive],
  'a hostPort to an excluded port': [withPorts([{ ...HTTP, hostPort: 80 }], { [EXCLUDE]: '8080' })],
  'a hostPort for UDP': [withPorts([HTTP, { containerPort: 53, hostPort: 53, protocol: 'UDP' }])],
  'merged metrics': [podWith({ ...SCRAPED, ...MERGED }), scrapedService],
  'an excluded scrape port': [podWith({ ...SCRAPED, [EXCLUDE]: '9102' })],
  'a scrape with transparent proxy off': [podWith({ ...SCRAPED, ...NOT_TRANSPARENT })],
  'a scrape that is turned off': [podWith({ ...SCRAPED, 'prometheus.io/scrape': 'false' })],
  'a scrape of an exposed path': [
    podWith(SCRAPED),
    web,
    resource('ServiceDefaults', 'web', { expose: { paths: [{ path: '/metrics', listenerPort: 9102 }] } }),
  ],
  'ingress to both ports': ingress({ ...shopToApp, ports: ports(8080, 20000) }),
  'ingress to a range': ingress({ ports: [{ port: 8000, endPort: 20000 }] }),
  'ingress to every port': ingress({ from: [apps('shop')], ports: null }),
  'ingress to the proxy from the whole namespace': ingress(shopToApp, {
    from: [{ podSelector: {} }],
    ports: ports(20000),
  }),
  'ingress to the proxy from all namespaces': ingress(shopToApp, {
    from: [{ namespaceSelector: {} }],
    ports: ports(20000),
  }),
  'ingress to the proxy in another policy': [
    ...ingress(shopToApp),
    policy({ ingress: [{ ports: ports(20000) }] }, { name: 'mesh' }),
  ],
  'ingress from outside the cluster': ingress({ from: [{ ipBlock: { cidr: '192.0.2.0/24' } }], ports: ports(8080) }),
  'a policy that admits nothing': ingress(),
  'a policy for other pods': [podWith(), web, policy({ ...apps('shop'), ingress: [{ ports: ports(8080) }] })],
  'a policy of another namespace': [podWith(), web, policy({ ingress: [shopToApp] }, { namespace: 'other' })],
  'ingress to an excluded port': [podWith({ [EXCLUDE]: '8080' }), web, policy({ ingress: [shopToApp] })],
  'ingress to a pod that is only dialled directly': [
    podWith(),
    serviceNamed('web', { clusterIP: 'None' }),
    policy({ ingress: [shopToApp] }),
  ],
  "ingress to one of a tcp name's ports": [...twoPorts, policy({ ingress: [{ ports: ports(8080, 20000) }] })],
  'ingress for plain callers, beside that for the mesh': [
    podWith(NOT_TRANSPARENT),
    web,
    policy({ ingress: [shopToApp, { from: [apps('cart')], ports: ports(20000) }] }),
  ],
  'egress to both ports': egress({ to: [apps('web')], ports: ports(8080, 20000) }),
  'egress to a port of any address': egress({ ports: ports(8080) }),
};

describe('explain', () => {
  it.for(Object.entries(CLOSED))('names %s as closed', async ([, [given, warning]]) => {
    expect(await warningsOn(given)).toEqual([expect.stringMatching(warning)]);
  });

  it.for(Object.entries(OPEN))('has no warning for %s', async ([, given]) => {
    expect(await warningsOn(given)).toEqual([]);
  });

  it.for([
    ["admits only the app's port", ingress(shopToApp), 'kubernetes'],
    ["admits only the app's port, to anyone", ingress({ ports: ports(8080) }), 'kubernetes'],
    ["admits the proxy's port too", ingress(shopToApp, { ports: ports(20000) }), 'consul'],
    ['admits another port', ingress({ ports: ports(9090) }), 'consul'],
    ['admits only outsiders', ingress({ from: [{ ipBlock: { cidr: '192.0.2.0/24' } }], ports: ports(8080) }), 'consul'],
    ['is for other pods', [podWith(), web, policy({ ...apps('shop'), ingress: [shopToApp] })], 'consul'],
    ["would cost the name's load balancer", [...ingress(shopToApp), balanced], 'consul'],
  ] as const)('says who routes a Service whose NetworkPolicy %s', async ([, given, routedBy]) => {
    const [{ routes }] = JSON.parse(await outputOf(asInput([...given]), 'explain', '--output=json', '-'));
    expect(routes).toEqual([{ service: 'web', routedBy }]);
  });

  it('says that a malformed NetworkPolicy does not count', async () => {
    const { status, stderr } = await runOn(asInput(ingress({ ports: 8080 })), 'explain', '-');
    expect(stderr).toContain('spec.ingress[0].ports is malformed, so it does not count');
    expect(status).toBe(0);
  });
});
