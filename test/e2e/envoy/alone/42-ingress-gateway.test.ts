// Each test goes on from the one before.
import { afterAll, beforeAll, expect } from 'vitest';
import { parse } from 'yaml';
import { doctor } from '../../../../src/cli/commands/doctor.ts';
import { trace } from '../../../../src/cli/commands/trace.ts';
import { resource } from '../../../support/config-entries.ts';
import { eventually } from '../../../support/eventually.ts';
import { programPath } from '../../../support/programs.ts';
import { openLaptop } from '../../diagnosis/laptop.ts';
import { traceKit } from '../../diagnosis/set-ups.ts';
import { signalContainer } from '../../harness/consul-faults.ts';
import { describeNamespace } from '../../harness/diagnostics.ts';
import { cluster, fileNamespace, test, untilDiscardedNamespacesAreGone } from '../../harness/fixtures.ts';
import {
  gatewayObjectName,
  rollGatewayUnderLoad,
  SMALL_GATEWAY,
  untilGatewayRolledOut,
} from '../../harness/gateways.ts';
import { yamlBlocksOf } from '../../harness/guides.ts';
import { RELEASE, RELEASE_NAMESPACE, upgradeMesh } from '../../harness/installation.ts';
import { NO_ENTRIES, openConsul } from '../../harness/mesh-consul.ts';
import { PATIENCE } from '../../harness/test-namespace.ts';

const GATEWAYS = ['edge', 'mesh-gateway', 'terminating-gateway'];
const HOST = `${gatewayObjectName('edge')}.${RELEASE_NAMESPACE}`;
const SOON = { timeout: 60_000, interval: 1000 };
/** Longer than the drain delay. */
const SLOW_SECONDS = 8;
const SERVER = `http.createServer(({ url }, response) => {
  if (url === '/slow') console.log('slow call');
  setTimeout(() => response.end(os.hostname()), url === '/slow' ? ${SLOW_SECONDS * 1000} : 0);
}).listen(8080); process.on('SIGTERM', () => process.exit(0))`;

const namespace = await fileNamespace();
const consul = await openConsul(cluster);
const laptop = await openLaptop(cluster);
const { inOrder, inPod, untilArrives } = traceKit(namespace, laptop);
const [values, intentions, guidesListener] = yamlBlocksOf('tasks/ingress-gateways.md');
const gatewayValues = {
  global: { metrics: { enabled: true } },
  ingressGateways: { ...parse(values).ingressGateways, defaults: SMALL_GATEWAY },
  meshGateway: { enabled: true, ...SMALL_GATEWAY },
  terminatingGateways: { enabled: true, defaults: SMALL_GATEWAY },
};
const client = { metadata: { name: 'client', uid: '' } };
const podPath = ({ metadata }) => `/api/v1/namespaces/${RELEASE_NAMESPACE}/pods/${metadata.name}`;

/** Gives kubectl's warnings too. */
const applyText = (text: string) =>
  cluster.run(
    ['sh', '-c', '"$0" apply --filename=- 2>&1', programPath('kubectl')],
    text.replaceAll('namespace: shop', `namespace: ${namespace.name}`),
  );
const applyIn = (where: string, object: any) =>
  applyText(JSON.stringify({ ...object, metadata: { ...object.metadata, namespace: where } }));
const listen = (name: string, ...listeners: object[]) =>
  applyIn(RELEASE_NAMESPACE, resource('IngressGateway', name, { listeners }));
const http = (...hosts: string[]) => ({ port: 80, protocol: 'http', services: [{ name: 'web', hosts }] });
const toDb = (protocol: string) => ({ port: 9000, protocol, services: [{ name: 'db' }] });
const removeListeners = () => cluster.kubectl(['delete', 'ingressgateways', '--all', '-n', RELEASE_NAMESPACE]);
const doctorSays = async () => (await laptop(doctor, '--check=gateways', '--check=ingress-gateways')).stdout;

beforeAll(async () => {
  await untilDiscardedNamespacesAreGone();
  const container = { command: ['node', '-e', SERVER] };
  const starting = Promise.all([
    namespace.startPod('web', { container }),
    namespace.startPod('db', { container }),
    namespace.startPod('client', { annotations: { 'consul.hashicorp.com/connect-inject': 'false' } }),
  ]);
  try {
    await Promise.all([starting, upgradeMesh(cluster, gatewayValues)]);
  } catch (error) {
    console.error(await describeNamespace(cluster, RELEASE_NAMESPACE));
    throw error;
  }
}, 400_000);

afterAll(async () => {
  await removeListeners();
  await upgradeMesh(cluster);
}, 300_000);

test('every kind is one healthy instance, also while its load balancer is pending', async () => {
  for (const name of GATEWAYS) {
    const [pod] = await untilGatewayRolledOut(cluster, name);
    await consul.untilEntries(pod, { instances: [name], checks: ['passing'], tokens: 1 });
    const scrape = await cluster.get(
      `http://${pod.status.podIP}:${pod.metadata.annotations['prometheus.io/port']}/metrics`,
    );
    expect.soft(scrape.body).toContain('envoy_server_live');
  }
  const report = await doctorSays();
  expect(report).toMatch(/gateway mesh-gateway has no address .* load balancer .* is pending/);
  expect(report).toContain('ingress gateway edge has no listener');
  const others = await laptop(doctor, '--skip=gateways', '--skip=ingress-gateways', '--skip=agent-tokens', '-ojson');
  const findings = JSON.parse(others.stdout).checks.flatMap((check) => check.findings.map(({ message }) => message));
  expect
    .soft(findings.filter((message) => message.includes(gatewayObjectName('')) && /edge|gateway/.test(message)))
    .toEqual([]);
  const published = await cluster.ok('GET', `/api/v1/namespaces/${RELEASE_NAMESPACE}/configmaps/${RELEASE}-settings`);
  expect(JSON.parse(published.data['flags.json'])).toMatchObject({
    acls: ['true'],
    gateways: [expect.stringContaining('edge')],
  });
});

test('apply and doctor name what would fail, and after the guide a call comes in', async () => {
  expect(await listen('ingress', http())).toContain('no ingress gateway named "ingress"');
  await removeListeners();
  const warnings = await listen('edge', { ...http(), port: 81 });
  for (const text of ['sends nothing to port 81', '"web" speaks tcp', 'get 403', 'answers 404'])
    expect.soft(warnings).toContain(text);

  await applyText(intentions.split('---')[0]);
  await applyText(guidesListener);
  const call = () =>
    inPod('client', 'sh', '-c', `wget -qO- --header 'Host: shop.example.com' http://${HOST}/ 2>&1 || true`);
  await eventually(async () => expect(await call()).toContain('403'), SOON);
  expect(await doctorSays()).toContain('no intention allows the gateway to call "web"');

  await applyText(intentions);
  await eventually(async () => expect(await call()).toBe('web'), SOON);
  expect(await doctorSays()).toMatch(/^ok +ingress-gateways/m);
  const from = ['-n', RELEASE_NAMESPACE, `deployment/${gatewayObjectName('edge')}`];
  expect(await laptop(trace, ...from, 'http://shop.example.com/')).toMatchObject({ status: 0, stderr: '' });
});

const toWeb = { from: 'client', url: `http://${HOST}/`, to: 'web' };
const overTcp = { from: 'client', url: `http://${HOST}:9000/`, to: 'db' };

inOrder('trace through an ingress gateway', [
  {
    name: 'a Host that is not listed',
    ...toWeb,
    stopsAt: 'destination',
    says: /answers 404 to the Host .*; it serves shop\.example\.com/,
    remedy: /^Add (\S+) to "hosts"/,
    follow: ([, host]) => listen('edge', http(host)),
  },
  { name: 'an HTTP listener', ...toWeb, says: /port 80 of ingress gateway edge leads to web/ },
  {
    name: 'a resource that is named unlike the gateway',
    ...toWeb,
    arrange: () => removeListeners().then(() => listen('ingress', http(HOST))),
    stopsAt: 'destination',
    says: /no listener on port 80.*there is consul\/ingress/,
    remedy: /^Apply an IngressGateway named (\S+)/,
    follow: ([, name]) => removeListeners().then(() => listen(name, http(HOST))),
  },
  {
    name: 'no intention',
    ...overTcp,
    arrange: () => listen('edge', http(HOST), toDb('tcp')),
    stopsAt: 'intention',
    says: /no intention allows edge to call db/,
    remedy: /^# .*kubectl apply[^]*/,
    follow: ([manifest]) => applyText(manifest),
  },
  { name: 'a TCP listener', ...overTcp, says: /port 9000 of ingress gateway edge leads to db/ },
  {
    name: 'an HTTP listener for a TCP service',
    ...overTcp,
    arrange: () => removeListeners().then(() => listen('edge', http(HOST), toDb('http'))),
    stopsAt: 'destination',
    says: /no listener on port 9000.*protocol/,
    remedy: /./,
    follow: () => listen('edge', http(HOST), toDb('tcp')),
  },
]);

test('rolling it under steady calls fails none, and its old pod leaves Consul by itself', async () => {
  const load = await namespace.startLoad(client, toWeb.url);
  const { oldPods, failures, answeredBy } = await rollGatewayUnderLoad(cluster, 'edge', load);
  console.log(`calls answered while the ingress gateway rolled: ${answeredBy.length}`);
  expect(failures).toEqual([]);
  expect(await consul.entriesOf(oldPods[0])).toEqual(NO_ENTRIES);
});

test('a deleted pod ends the slow calls that it has, and then stops', async () => {
  const [pod] = await untilGatewayRolledOut(cluster, 'edge');
  const log = await cluster.stream(`${podPath(pod)}/log?container=ingress-gateway&follow=true`);
  const calls = Promise.all([toWeb, overTcp].map(({ url }) => namespace.call(client, `${url}slow`)));
  for (const name of ['web', 'db'])
    await eventually(async () => expect(await namespace.kubectl('logs', name, '-c', 'app')).toContain('slow call'));
  await cluster.ok('DELETE', podPath(pod));
  expect(await calls).toEqual(['web', 'db']);
  const lines: string[] = [];
  for await (const line of log) lines.push(line);
  expect(lines.at(-1), lines.join('\n')).toContain('drained');
});

test('a pod of each kind that is killed with no hook leaves nothing in Consul', async () => {
  const pods = (await Promise.all(GATEWAYS.map((name) => untilGatewayRolledOut(cluster, name)))).flat();
  for (const pod of pods) {
    // A frozen container runs no hook.
    await signalContainer(cluster, pod, 'consul-lifecycle', 'SIGSTOP');
    await signalContainer(cluster, pod, 'consul-dataplane', 'SIGKILL');
    await cluster.ok('DELETE', podPath(pod), { gracePeriodSeconds: 0 });
  }
  for (const pod of pods) await consul.untilEntries(pod, NO_ENTRIES);
  await eventually(async () => expect(await namespace.call(client, toWeb.url)).toBe('web'), PATIENCE);
});

test('with namespaces on, the gateway keeps its name, and the guide lets a call in', async () => {
  await upgradeMesh(cluster, { ...gatewayValues, global: { ...gatewayValues.global, enableConsulNamespaces: true } });
  await namespace.startPod('cart');
  const inNamespaces = (block: string) =>
    block
      .replaceAll('web', 'cart')
      .replace('name: edge, action', 'name: edge, namespace: consul, action')
      .replace('name: cart, hosts: [shop.example.com]', `name: cart, namespace: shop, hosts: [${HOST}]`);
  await applyText(inNamespaces(intentions));
  expect(await applyText(inNamespaces(guidesListener))).not.toContain('Warning');
  // Its new pod logs in by the rules for namespaces.
  const [old] = await untilGatewayRolledOut(cluster, 'edge');
  await cluster.ok('DELETE', podPath(old));
  await consul.untilEntries(old, NO_ENTRIES);
  const steps = await untilArrives({ ...toWeb, to: 'cart' });
  expect(steps[1].message).toContain(`leads to cart.${namespace.name}`);
});
