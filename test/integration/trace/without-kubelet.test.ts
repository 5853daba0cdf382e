// What the commands learn from the API server and Consul alone. No pod runs here, so the tests write their status.
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { status } from '../../../src/cli/commands/status.ts';
import { trace } from '../../../src/cli/commands/trace.ts';
import { type Consul, startConsul } from '../../support/consul.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { runInProcess } from '../../support/in-process.ts';
import { podWith, serviceNamed } from '../../support/injection.ts';
import { type Installation, installChart } from '../../support/installation.ts';
import { examine, findingsOf } from '../doctor/fixture.ts';

const VALUES = { proxy: { kind: 'builtin' }, controller: { paused: true } };
const NOT_INJECTED = { 'connect-inject': 'false' };

let cluster: ControlPlane;
let consul: Consul;
let installation: Installation;
let podCount = 0;

const addService = (namespace: string, name: string, spec: object = {}) =>
  cluster.ok(
    'POST',
    `/api/v1/namespaces/${namespace}/services`,
    serviceNamed(name, { selector: { app: name }, ...spec }),
  );

async function addPod(namespace: string, name: string, annotations: Record<string, string>, spec: object = {}) {
  const pods = `/api/v1/namespaces/${namespace}/pods`;
  const pod = await cluster.ok('POST', pods, podWith(annotations, spec, { name, labels: { app: name } }));
  const ready = ({ name: container, image }) => ({ name: container, image, imageID: '', restartCount: 0, ready: true });
  await cluster.ok('PATCH', `${pods}/${name}/status`, {
    status: {
      phase: 'Running',
      podIP: `10.244.0.${++podCount}`,
      conditions: [{ type: 'Ready', status: 'True' }],
      initContainerStatuses: pod.spec.initContainers?.map(ready),
    },
  });
}

async function traced(from: string, to: string) {
  const args = [from, to, '-n', 'shop', '-o', 'json', `--kubeconfig=${cluster.kubeconfig}`];
  const { stdout, stderr } = await runInProcess(trace, args);
  expect(stderr).toBe('');
  return Object.fromEntries<any>(JSON.parse(stdout).steps.map((step) => [step.id, step]));
}

beforeAll(async () => {
  [cluster, consul] = await Promise.all([startControlPlane(), startConsul()]);
  installation = await installChart(cluster, { values: VALUES, consul });
  for (const namespace of ['shop', 'app']) {
    await cluster.createNamespace(namespace);
    await cluster.createAccount(namespace, 'web');
  }
  const alias = (externalName: string) => ({ type: 'ExternalName', selector: undefined, externalName });
  await Promise.all([
    addPod('shop', 'plain', NOT_INJECTED),
    addPod('shop', 'on-host', NOT_INJECTED, { hostNetwork: true }),
    addPod('shop', 'web', { 'connect-service': 'web', 'connect-service-upstreams': 'billing:1234,legacy:1235' }),
    addPod('app', 'orders', NOT_INJECTED),
    addService('app', 'orders'),
    addService('app', 'billing'),
    addService('shop', 'alias', alias('orders.app.svc.cluster.local.')),
    addService('shop', 'dangling', alias('gone.app.svc.cluster.local')),
  ]);
});

afterAll(async () => {
  await Promise.all([installation?.stop(), consul?.stop()]);
  await cluster?.stop();
});

describe('the destination', () => {
  it.for([
    ['plain', 'orders.app.svc.cluster.local', 'warn', 'Service app/orders is reached outside the mesh'],
    ['plain', 'orders.app.svc.cluster.locl', 'unknown', "only if the cluster's domain is cluster.locl"],
    ['on-host', 'orders.app', 'unknown', "asks its node's DNS"],
    ['plain', 'alias', 'warn', 'Service app/orders is reached outside the mesh'],
    ['plain', 'dangling', 'fail', 'an alias for gone.app.svc.cluster.local, which is no Service'],
    ['plain', 'hello.run.app', 'unknown', 'is no Service or pod of this cluster'],
    ['plain', 'plain:8080', 'unknown', "leads to the caller's own address"],
    ['plain', 'ordres.app', 'fail', 'no Service or pod has the name'],
    ['plain', 'orders-0.ordres.app', 'fail', 'no Service or pod has the name'],
  ])('from %s to %s is %s', async ([from, to, expected, message]) => {
    expect((await traced(from, to)).destination).toMatchObject({
      status: expected,
      message: expect.stringContaining(message),
    });
  });
});

describe('the remedy for a denial', () => {
  beforeAll(async () => {
    const intention = { SourceName: 'web', DestinationName: 'billing', SourceType: 'consul', Action: 'deny' };
    await consul.ok('POST', '/v1/connect/intentions', intention);
  });

  it('is no resource if nothing would sync it', async () => {
    const path = '/apis/apps/v1/namespaces/consul-injector/deployments/consul-injector';
    const { spec } = await cluster.ok('GET', path);
    const changed = structuredClone(spec);
    changed.template.spec.containers[0].args.push('--config-entries=false');
    await cluster.ok('PATCH', path, { spec: changed });
    onTestFinished(() => cluster.ok('PATCH', path, { spec }));
    expect((await traced('web', 'localhost:1234')).intention).toMatchObject({
      status: 'fail',
      remedy: expect.stringMatching(/^Allow the source web in the intentions of billing, in Consul itself/),
    });
  });

  it("is a resource in the namespace of the callee's Service, also while that has no instance", async () => {
    const { intention } = await traced('web', 'localhost:1234');
    expect(intention.remedy).toMatch(/metadata:\n {2}name: billing\n {2}namespace: app\n/);
  });
});

it('doctor finds an upstream that is in the catalog with no proxy', async () => {
  const register = (Service: object) =>
    consul.ok('PUT', '/v1/catalog/register', { Node: 'vm', Address: '127.0.0.1', Service });
  await register({ Service: 'legacy' });
  await register({ Service: 'billing' });
  const Proxy = { DestinationServiceName: 'billing' };
  await register({ Service: 'billing-envoy', Kind: 'connect-proxy', Port: 20000, Proxy });
  const { upstreams } = await examine([`--kubeconfig=${cluster.kubeconfig}`, '--check=upstreams']);
  expect(findingsOf(upstreams)).toEqual([
    'warning: pod/web in namespace shop lists the upstream legacy, which is in Consul but not in the mesh',
  ]);
});

it('status names the flag that chooses between two injectors', async () => {
  const { metadata, spec } = installation.chart().find('Deployment');
  const path = '/apis/apps/v1/namespaces/app/deployments';
  await cluster.ok('POST', path, { metadata: { name: 'second', labels: metadata.labels }, spec });
  onTestFinished(() => cluster.ok('DELETE', `${path}/second`));
  const run = (...args: string[]) => runInProcess(status, ['-n=shop', `--kubeconfig=${cluster.kubeconfig}`, ...args]);
  expect(await run()).toMatchObject({ status: 2, stderr: expect.stringContaining('with --injector-namespace and') });
  expect((await run('--injector-namespace=consul-injector')).stdout).toMatch(/^pod\/web /m);
});
