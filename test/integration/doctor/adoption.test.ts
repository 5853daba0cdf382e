import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { collectionOf, renderChart } from '../../support/chart.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { blocksOf } from '../../support/guide-blocks.ts';
import { examine, findingsOf } from './fixture.ts';

const IMAGE = 'hashicorp/consul:1.22.0';
const LABELS = { app: 'consul', chart: 'consul-helm', release: 'consul', component: 'server', hasDNS: 'true' };
const STATEFUL_SET = '/apis/apps/v1/namespaces/consul/statefulsets/consul-server';

/** What doctor reads of the servers that consul-k8s installs with TLS, gossip encryption and ACLs. */
const THEIR_POD = {
  subdomain: 'consul-server',
  securityContext: { runAsUser: 100 },
  containers: [
    {
      name: 'consul',
      image: IMAGE,
      env: [{ name: 'GOSSIP_KEY', valueFrom: { secretKeyRef: { name: 'consul-gossip-encryption-key', key: 'key' } } }],
      volumeMounts: [{ name: 'data-consul', mountPath: '/consul/data' }],
    },
  ],
  volumes: [
    { name: 'data-consul', emptyDir: {} },
    { name: 'config', configMap: { name: 'consul-server-config' } },
    { name: 'ca', secret: { secretName: 'consul-ca-cert' } },
    { name: 'certificate', secret: { secretName: 'consul-server-cert' } },
  ],
};
const THEIR_CONFIG = {
  'server.json': JSON.stringify({
    datacenter: 'dc1',
    domain: 'consul',
    connect: { enabled: true },
    ports: { grpc_tls: 8502, serf_lan: 8301 },
  }),
  'acl.json': JSON.stringify({ acl: { enabled: true, default_policy: 'deny' } }),
  'tls.json': JSON.stringify({ tls: { internal_rpc: { verify_incoming: true } }, ports: { http: -1, https: 8501 } }),
};
const ADOPTING = {
  global: {
    name: 'consul',
    releaseLabel: 'consul',
    image: IMAGE,
    tls: { enabled: true },
    gossipEncryption: { autoGenerate: true },
    acls: { manageSystemACLs: true },
  },
  server: { enabled: true, replicas: 3, updatePartition: 3 },
};

let cp: ControlPlane;

const create = (apiVersion: string, kind: string, name: string, labels: object, rest: object) => {
  const object = { apiVersion, kind, metadata: { name, namespace: 'consul', labels }, ...rest };
  return cp.ok('POST', collectionOf(object), object);
};
const workload = (labels: object, replicas: number) => ({
  spec: { replicas, selector: { matchLabels: labels }, template: { metadata: { labels }, spec: THEIR_POD } },
});
const setReady = (name: string, status: string) =>
  cp.ok('PATCH', `/api/v1/namespaces/consul/pods/${name}/status`, {
    status: { conditions: [{ type: 'Ready', status }] },
  });
const check = async (...args: string[]) =>
  (await examine([`--kubeconfig=${cp.kubeconfig}`, '--namespace=consul', '--check=adoption', ...args])).adoption;

/** Puts our chart's StatefulSet, ConfigMaps and Services in the place of the present ones. */
async function adoptWith(values: object) {
  await cp.request('DELETE', STATEFUL_SET);
  const { objects } = await renderChart(values, { namespace: 'consul' });
  for (const object of objects.filter(({ kind }) => ['StatefulSet', 'ConfigMap', 'Service'].includes(kind))) {
    const path = `${collectionOf(object)}/${object.metadata.name}?fieldManager=chart&force=true`;
    await cp.ok('PATCH', path, object, { contentType: 'application/apply-patch+yaml' });
  }
}

beforeAll(async () => {
  cp = await startControlPlane();
  await cp.createNamespace('consul');
  const injector = (await renderChart({}, { namespace: 'consul' })).find('Deployment');
  await cp.ok('POST', collectionOf(injector), injector);
  await create('v1', 'ConfigMap', 'consul-server-config', LABELS, { data: THEIR_CONFIG });
  await create('apps/v1', 'StatefulSet', 'consul-server', LABELS, workload(LABELS, 3));
  for (const name of ['consul-server-0', 'consul-server-1', 'consul-server-2']) {
    await create('v1', 'Pod', name, LABELS, { spec: THEIR_POD });
    await setReady(name, 'True');
  }
});
afterAll(() => cp?.stop());

test("doctor prints the guide's steps, and only for the servers that the injector uses", async () => {
  const oneLine = (block: string) => block.replaceAll('\\\n', ' ').replaceAll(/\s+/g, ' ').trim();
  const [, ...steps] = await blocksOf('sh', 'tasks/migrating.md', 'Adopt the servers');
  const { status, findings } = await check();
  expect([status, findings.map(({ remedy }) => remedy)]).toEqual(['passed', steps.map(oneLine)]);
  expect(await check('--consul-address=https://consul-server.other.svc:8501')).toMatchObject({
    status: 'not-applicable',
  });
});

test('once step 2 has begun, it does not have the values saved again', async () => {
  const setPolicy = (policy: string | null) =>
    cp.ok('PATCH', STATEFUL_SET, { metadata: { annotations: { 'helm.sh/resource-policy': policy } } });
  await setPolicy('keep');
  onTestFinished(() => setPolicy(null));
  const result = await check();
  expect(findingsOf(result).map((finding) => /step (\d)/.exec(finding)[1])).toEqual(['2', '2', '3', '4', '5', '6']);
  expect(JSON.stringify(result)).not.toContain('> servers.yaml');
});

test('client agents with TLS stand in the way until the servers sign their certificates', async () => {
  const pod = await create('v1', 'Pod', 'consul-client-a', { ...LABELS, component: 'client' }, { spec: THEIR_POD });
  onTestFinished(() => cp.ok('DELETE', `${collectionOf(pod)}/consul-client-a`));
  expect(findingsOf(await check())).toEqual([expect.stringContaining('TLS without auto-encrypt')]);
  await cp.ok('PATCH', '/api/v1/namespaces/consul/configmaps/consul-server-config', {
    data: { 'auto-encrypt.json': JSON.stringify({ auto_encrypt: { allow_tls: true } }) },
  });
  expect(findingsOf(await check())[0]).toMatch(/^info: step 1 /);
});

test('it prints no step while something stands in the way, and does not fail for that', async () => {
  const labels = { ...LABELS, component: 'connect-injector' };
  const injector = await create('apps/v1', 'Deployment', 'consul-connect-injector', labels, workload(labels, 1));
  const theirs = { 'consul.hashicorp.com/connect-inject-managed-by': 'consul-k8s-endpoints-controller' };
  const pod = await create('v1', 'Pod', 'web', theirs, { spec: THEIR_POD });
  onTestFinished(async () => {
    for (const object of [injector, pod]) await cp.ok('DELETE', `${collectionOf(object)}/${object.metadata.name}`);
  });
  await setReady('consul-server-1', 'False');
  await cp.ok('PATCH', STATEFUL_SET, { spec: { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } } });
  const result = await check();
  expect(result.status).toBe('passed');
  expect(findingsOf(result).map((finding) => finding.split('yet: ')[1])).toEqual([
    '2 of 3 are ready',
    'their volumes are deleted with their StatefulSet',
    'consul-k8s still has pods in the mesh, such as pod consul/web',
    'their release still runs consul-connect-injector',
  ]);
});

test('pods that were left with no StatefulSet are a fault, and the remaining steps follow', async () => {
  await cp.ok('DELETE', STATEFUL_SET);
  const [warning, next] = findingsOf(await check());
  expect(warning).toMatch(/^warning: the pods of consul\/consul-server have no StatefulSet/);
  expect(next).toMatch(/^info: step 3 /);
});

test('before the roll it names each thing that would change, and with the right values none', async () => {
  const global = { name: 'consul', image: 'hashicorp/consul:2.0.3', datacenter: 'dc2', tls: { enabled: true } };
  await create('v1', 'Service', 'consul-dns', { ...LABELS, component: 'dns' }, { spec: { ports: [{ port: 53 }] } });
  await adoptWith({ ...ADOPTING, global, dns: { enabled: false } });
  expect(findingsOf(await check()).map((finding) => /^error: .*change: (.*?) is /.exec(finding)?.[1])).toEqual([
    'the label release',
    'the image',
    ...['datacenter', 'primary_datacenter', 'acl.enabled', 'acl.default_policy'].map((path) => `the setting ${path}`),
    'the list of Secrets',
    'the Service consul-dns',
  ]);

  await adoptWith(ADOPTING);
  expect(findingsOf(await check())).toEqual([
    expect.stringMatching(/^info: step 5 /),
    expect.stringMatching(/^info: step 6 /),
  ]);
});
