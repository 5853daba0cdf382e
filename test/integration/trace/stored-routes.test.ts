// The controller is paused, so that the tests can hold a route in states that it passes through in a moment.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { explain } from '../../../src/cli/commands/explain.ts';
import { status } from '../../../src/cli/commands/status.ts';
import { trace } from '../../../src/cli/commands/trace.ts';
import { addressEntries } from '../../../src/mesh/catalog/address-entries.ts';
import { ROUTING_CONDITION } from '../../../src/mesh/keys.ts';
import { DEFAULT_SETTINGS } from '../../../src/mesh/routing/name-settings.ts';
import { configMapOf, type StoredRoute } from '../../../src/mesh/routing/stored-route.ts';
import { type Consul, startConsul } from '../../support/consul.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { runInProcess } from '../../support/in-process.ts';
import { podWith, serviceNamed } from '../../support/injection.ts';
import { type Installation, installChart } from '../../support/installation.ts';
import { examine, findingsOf } from '../doctor/fixture.ts';

let cluster: ControlPlane;
let consul: Consul;
let installation: Installation;
let podCount = 0;
const clusterIps: Record<string, string[]> = {};

async function addService(name: string, spec: object = {}) {
  const service = serviceNamed(name, { selector: { app: name }, ...spec });
  clusterIps[name] = (await cluster.ok('POST', '/api/v1/namespaces/shop/services', service)).spec.clusterIPs;
}

async function addPod(name: string, annotations: Record<string, string> = {}, conditions: object[] = []) {
  const pods = '/api/v1/namespaces/shop/pods';
  const pod = await cluster.ok('POST', pods, podWith(annotations, {}, { name, labels: { app: name } }));
  const ready = ({ name: container, image }) => ({ name: container, image, imageID: '', restartCount: 0, ready: true });
  const podIP = `10.244.0.${++podCount}`;
  await cluster.ok('PATCH', `${pods}/${name}/status`, {
    status: {
      phase: 'Running',
      podIP,
      conditions: [{ type: 'Ready', status: 'True' }, ...conditions],
      initContainerStatuses: pod.spec.initContainers?.map(ready),
    },
  });
  return podIP;
}

const register = (Service: object, Check?: object) =>
  consul.ok('PUT', '/v1/catalog/register', { Node: 'node', Address: '127.0.0.1', Service, Check });

const registerProxy = (name: string, Address: string) =>
  register({
    Service: `${name}-sidecar-proxy`,
    Kind: 'connect-proxy',
    Address,
    Port: 20000,
    Proxy: { DestinationServiceName: name, LocalServicePort: 8080 },
  });

async function store(name: string, addresses: object[], fields: Partial<StoredRoute> = {}) {
  const route = {
    v: 1,
    name,
    home: { namespace: 'shop', name, isEstablished: true },
    ports: [8080],
    settings: DEFAULT_SETTINGS,
    addresses: addresses.map((each, at) => ({
      ip: clusterIps[name][at],
      namespace: 'shop',
      service: name,
      port: 80,
      ...each,
    })),
    phase: 'Settled',
    ...fields,
  } as StoredRoute;
  await cluster.ok('POST', '/api/v1/namespaces/consul-injector/configmaps', configMapOf(route));
  return route;
}

/** An old Consul refuses the field that has an entry dialled directly, which no command reads. */
async function render(route: StoredRoute) {
  for (const { service, check } of addressEntries(route, 'cluster')) {
    await register({ ...service, Proxy: { DestinationServiceName: route.name } }, check);
  }
}

async function json(command, args: string[], kubeconfig = cluster.kubeconfig) {
  const { stdout, stderr } = await runInProcess(command, [...args, '-n=shop', '-o=json', `--kubeconfig=${kubeconfig}`]);
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}

const traced = async (to: string, kubeconfig?: string) =>
  Object.fromEntries<any>((await json(trace, ['client', to], kubeconfig)).steps.map((step) => [step.id, step]));

async function userWith(name: string, ...kinds: string[]) {
  await cluster.createAccount('shop', name);
  for (const kind of kinds) {
    const place = kind === 'Role' ? 'namespaces/consul-injector/rolebindings' : 'clusterrolebindings';
    await cluster.ok('POST', `/apis/rbac.authorization.k8s.io/v1/${place}`, {
      metadata: { name },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind, name: 'consul-injector-diagnosis' },
      subjects: [{ kind: 'ServiceAccount', name, namespace: 'shop' }],
    });
  }
  return cluster.kubeconfigFor('shop', name);
}

const HELD_ELSEWHERE = { type: ROUTING_CONDITION, status: 'False', reason: 'OtherNamespace', message: 'any words' };
let users: Record<'withBothRoles' | 'withClusterRole', string>;

beforeAll(async () => {
  const apiServerArgs = ['--service-cluster-ip-range=10.96.0.0/16,2001:db8:1::/112'];
  [cluster, consul] = await Promise.all([startControlPlane({ apiServerArgs }), startConsul()]);
  installation = await installChart(cluster, { values: { controller: { paused: true } }, consul });
  await cluster.createNamespace('shop');
  await cluster.createAccount('shop', 'web');
  users = {
    withBothRoles: await userWith('both', 'ClusterRole', 'Role'),
    withClusterRole: await userWith('one', 'ClusterRole'),
  };
  await addService('orders', { ipFamilyPolicy: 'RequireDualStack' });
  await addService('mixed', { internalTrafficPolicy: 'Local' });
  for (const name of ['moving', 'late', 'taken', 'empty']) await addService(name);
  await addPod('client', { 'connect-service-upstreams': 'empty:1234' });
  for (const name of ['orders', 'moving', 'late', 'mixed']) await registerProxy(name, await addPod(name));
  await addPod('taken', {}, [HELD_ELSEWHERE]);

  await render(await store('orders', [{ form: 'entry' }, { form: 'entry' }]));
  await render(await store('empty', [{ form: 'entry' }]));
  const moving = await store('moving', [{ form: 'direct', from: 'entry' }], { phase: 'Changing' });
  await render({ ...moving, addresses: [{ ...moving.addresses[0], form: 'entry' }] });
  await store('late', [{ form: 'entry', from: 'pods-and-entry' }], { phase: 'Changing' });
  await store('taken', [], {
    home: { namespace: 'live', name: 'taken', isEstablished: false },
    owner: { namespace: 'live', service: 'taken' },
  });
  await store('mixed', []);
  await cluster.ok('POST', '/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices', {
    metadata: { name: 'mixed', labels: { 'kubernetes.io/service-name': 'mixed' } },
    addressType: 'IPv4',
    ports: [{ port: 8080 }],
    endpoints: [{ addresses: ['10.244.9.9'] }],
  });
});

afterAll(async () => {
  await Promise.all([installation?.stop(), consul?.stop()]);
  await cluster?.stop();
});

describe('trace', () => {
  it('finds an address on an address entry, and neither counts nor blames the entries', async () => {
    const { destination } = await traced('orders', users.withBothRoles);
    expect(destination).toMatchObject({ status: 'pass', message: 'port 80 of Service shop/orders stands for orders' });
    expect(await consul.ok('GET', '/v1/health/connect/empty')).toHaveLength(1);
    expect((await traced('localhost:1234')).instances).toMatchObject({ message: 'Consul has no instance of empty' });
  });

  it("says that a redirected caller cannot dial a Service's address in the other family", async () => {
    expect((await traced(`[${clusterIps.orders[1]}]:80`)).destination).toMatchObject({
      status: 'fail',
      message: expect.stringContaining('takes only IPv4 connections'),
      remedy: `Dial ${clusterIps.orders[0]}.`,
    });
  });

  it('follows the catalog while a route changes, and says so', async () => {
    expect((await traced('moving')).destination).toMatchObject({
      status: 'warn',
      message: expect.stringMatching(/stands for moving; the route of moving is changing/),
    });
    expect((await traced('late')).destination).toMatchObject({
      status: 'unknown',
      message: expect.stringContaining('as the route is changing'),
    });
  });

  it.for([
    ['taken', 'belongs to namespace live', /^Give it another name/],
    ['mixed', 'it also sends to pods of another name', /^Keep it to the pods of one name, or list 8080/],
  ] as const)('says why Service %s has no address', async ([to, cause, remedy]) => {
    expect((await traced(to)).destination).toMatchObject({
      status: 'fail',
      message: expect.stringContaining(cause),
      remedy: expect.stringMatching(remedy),
    });
  });

  it('names the right to the stored routes if that is missing', async () => {
    expect((await traced('orders', users.withClusterRole)).destination).toMatchObject({
      status: 'unknown',
      message: expect.stringContaining('you lack the right to list resource "configmaps"'),
    });
  });
});

describe('status', () => {
  it('says who routes each Service as it is stored, and not as it would be decided', async () => {
    const rows = await json(status, [], users.withBothRoles);
    expect(Object.fromEntries(rows.map(({ name, routes }) => [name, routes?.[0].routedBy]))).toEqual({
      client: undefined,
      late: 'consul',
      mixed: 'nobody',
      moving: 'kubernetes',
      orders: 'consul',
      taken: 'nobody',
    });
  });

  it('lists every stored address with --routes', async () => {
    const args = ['--routes', '-n=shop', `--kubeconfig=${users.withBothRoles}`];
    const lines = (await runInProcess(status, args)).stdout.trimEnd().split('\n');
    expect(lines.map((line) => line.split(/ {3,}/))).toEqual([
      ['SERVICE', 'CLUSTER IP', 'NAME IN CONSUL', 'ROUTED BY', 'PHASE'],
      ['empty', clusterIps.empty[0], 'empty', 'consul', 'Settled'],
      ['late', clusterIps.late[0], 'late', 'consul', 'Changing'],
      ['moving', clusterIps.moving[0], 'moving', 'kubernetes', 'Changing'],
      ...clusterIps.orders.map((ip) => ['orders', ip, 'orders', 'consul', 'Settled']),
    ]);
  });

  it('does not guess routes that it may not read', async () => {
    expect(await json(status, ['pod/taken'], users.withClusterRole)).toMatchObject([{ held: 1, routes: null }]);
  });
});

it.for([
  ['withBothRoles', 'belongs to namespace live'],
  ['withClusterRole', 'its condition says: any words'],
])("explain %s finds the hold of a name that is another namespace's", async ([user, message]) => {
  expect(await json(explain, ['pod/taken'], users[user])).toMatchObject([
    { held: { code: 'other-namespace', message: expect.stringContaining(message) }, addresses: [] },
  ]);
});

it('doctor finds the held pod, the unserved Service, and the upstream that has only an address entry', async () => {
  const checks = ['held-pods', 'unserved-calls', 'upstreams'];
  const report = await examine([`--kubeconfig=${users.withBothRoles}`, ...checks.map((id) => `--check=${id}`)]);
  expect(checks.map((id) => findingsOf(report[id]))).toEqual([
    [expect.stringMatching(/^warning: pod\/taken in namespace shop has pods that are refused: .* namespace live/)],
    [expect.stringMatching(/^warning: pod\/mixed in namespace shop: calls from the mesh to Service mixed fail/)],
    [expect.stringContaining('lists the upstream empty, which is no service in Consul')],
  ]);
});
