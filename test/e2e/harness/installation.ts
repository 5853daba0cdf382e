import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createAuthority } from '../../support/authority.ts';
import { eventually } from '../../support/eventually.ts';
import { APP_IMAGE } from './addresses.ts';
import type { Cluster } from './cluster.ts';
import { CONSUL_IMAGE, DATAPLANE_IMAGE, proxyKind } from './test-images.ts';

export const CHART = fileURLToPath(new URL('../../../manifests/chart', import.meta.url));
export const RELEASE = 'consul-injector';
export const RELEASE_NAMESPACE = 'consul';
export const CONSUL_SERVICE = `${RELEASE}-consul`;
export const CONSUL_TLS_SECRET = 'consul-tls';
export const CONSUL_SERVER_NAME = 'server.dc1.consul';
/** The shared release leaves namespaces with this label to a test's own release. */
export const OTHER_RELEASE_LABEL = 'e2e.test/other-release';

const REPLICAS = 2;
const PATIENCE = { timeout: 240_000, interval: 500 };

export const valuesFile = (cluster: Cluster) => join(cluster.folder, 'values.json');

/** Gives the cluster its mesh: the chart with its development Consul, TLS and ACLs. */
export async function installMesh(cluster: Cluster, image: object) {
  if (!existsSync(valuesFile(cluster))) await createConsulCertificate(cluster);
  const values = {
    ...injectorValues(image),
    acls: { enabled: true },
    devConsul: { enabled: true, image: CONSUL_IMAGE, tls: { secretName: CONSUL_TLS_SECRET } },
  };
  await writeFile(valuesFile(cluster), JSON.stringify(values));
  await upgradeMesh(cluster);
}

/** What any release needs in order to run in the tests' clusters, whichever Consul it has. */
export function injectorValues(image: object) {
  const kind = proxyKind();
  return {
    image,
    proxy: { kind, image: kind === 'dataplane' ? DATAPLANE_IMAGE : CONSUL_IMAGE },
    connectInject: {
      replicas: REPLICAS,
      // Small requests, so that one small node has room for every test's pods. The limits are those we ship.
      sidecarProxy: { resources: { requests: { cpu: '10m' } } },
      initContainer: { resources: { requests: { cpu: '10m' } } },
      namespaceSelector: { matchExpressions: [{ key: OTHER_RELEASE_LABEL, operator: 'DoesNotExist' }] },
    },
  };
}

/** Lays `values` over the harness's own, and waits until the mesh works. With none, it undoes earlier calls. */
export async function upgradeMesh(cluster: Cluster, values: object = {}) {
  await installRelease(cluster, RELEASE, values);
  await eventually(async () => {
    const { items } = await cluster.ok('GET', `/apis/batch/v1/namespaces/${RELEASE_NAMESPACE}/jobs`);
    const unfinished = items.filter((job) => !job.status.succeeded).map((job) => job.metadata.name);
    if (unfinished.length > 0) throw new Error(`${unfinished.join(', ')} has not succeeded`);
  }, PATIENCE);
  await untilInjecting(cluster, 'default');
}

/** The values for a second release, which admits pods and leaves their registration to the shared one's controller. */
export async function admissionOnlyValues(cluster: Cluster, namespaceLabels: Record<string, string>) {
  const { metadata } = await cluster.ok('GET', '/api/v1/namespaces/kube-system');
  return {
    handover: { namespaceSelector: { matchLabels: namespaceLabels } },
    connectInject: {
      replicas: 1,
      namespaceSelector: { matchExpressions: [] },
      transparentProxy: { defaultEnabled: true },
      overrideAuthMethodName: `consul-injector-${metadata.uid.slice(0, 8)}`,
      aclInjectToken: { secretName: `${RELEASE}-acl-token` },
    },
    controller: { paused: true },
    acls: { init: { enabled: false } },
    devConsul: { enabled: false },
    consul: {
      addresses: [`https://${CONSUL_SERVICE}.${RELEASE_NAMESPACE}.svc:8501`],
      grpcPort: 8503,
      caCert: { secretName: CONSUL_TLS_SECRET, secretKey: 'ca.crt' },
    },
  };
}

/** Installs or upgrades a release of the chart, with `values` over the harness's own, and waits for its pods. */
export async function installRelease(cluster: Cluster, release: string, values: object, chart = CHART) {
  const place = [release, chart, `--namespace=${RELEASE_NAMESPACE}`];
  const layers = [`--values=${valuesFile(cluster)}`, '--values=-'];
  await cluster.helm(['upgrade', '--install', ...place, ...layers], JSON.stringify(values));
  await eventually(async () => {
    const selector = `labelSelector=app.kubernetes.io/instance=${release}`;
    const { items } = await cluster.ok('GET', `/apis/apps/v1/namespaces/${RELEASE_NAMESPACE}/deployments?${selector}`);
    for (const deployment of items) requireRolledOut(deployment);
    // A replica that is shutting down still admits pods, with the old values.
    const pods = await cluster.ok('GET', `/api/v1/namespaces/${RELEASE_NAMESPACE}/pods?${selector}`);
    if (pods.items.some(({ metadata }) => metadata.deletionTimestamp)) throw new Error('an old pod is still there');
  }, PATIENCE);
}

export function requireRolledOut({ metadata, spec, status }) {
  const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
  if (status.observedGeneration === metadata.generation && counts.every((count = 0) => count === spec.replicas)) return;
  throw new Error(`deployment ${metadata.name} has not rolled out: ${JSON.stringify(status)}`);
}

/** Waits until a pod that opts in would be injected in that namespace. */
export function untilInjecting(cluster: Cluster, namespace: string) {
  return eventually(async () => {
    await cluster.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'trial', namespace } });
    const { spec } = await cluster.ok('POST', `/api/v1/namespaces/${namespace}/pods?dryRun=All`, {
      metadata: { name: 'trial', annotations: { 'consul.hashicorp.com/connect-inject': 'true' } },
      spec: { serviceAccountName: 'trial', containers: [{ name: 'app', image: APP_IMAGE }] },
    });
    if (!spec.initContainers) throw new Error(`a pod in ${namespace} was not injected`);
  }, PATIENCE);
}

/** The injector pod that holds the Lease. */
export async function leaderPod(cluster: Cluster) {
  const lease = await cluster.ok(
    'GET',
    `/apis/coordination.k8s.io/v1/namespaces/${RELEASE_NAMESPACE}/leases/${RELEASE}`,
  );
  const { items } = await cluster.ok('GET', `/api/v1/namespaces/${RELEASE_NAMESPACE}/pods`);
  const leader = items.find(({ metadata }) => lease.spec?.holderIdentity?.startsWith(metadata.name));
  if (!leader) throw new Error(`no pod holds the Lease: ${JSON.stringify(lease.spec)}`);
  return leader;
}

/** With 0, neither the webhook nor the controller runs. Scale back before an upgrade, or Helm finds a conflict. */
export async function scaleInjector(cluster: Cluster, replicas = REPLICAS) {
  const path = `/apis/apps/v1/namespaces/${RELEASE_NAMESPACE}/deployments/${RELEASE}`;
  const { spec } = await cluster.ok('PATCH', path, { spec: { replicas } });
  const selector = Object.entries(spec.selector.matchLabels).map((pair) => pair.join('='));
  await eventually(async () => {
    requireRolledOut(await cluster.ok('GET', path));
    const { items } = await cluster.ok(
      'GET',
      `/api/v1/namespaces/${RELEASE_NAMESPACE}/pods?labelSelector=${selector.join(',')}`,
    );
    if (items.length !== replicas) throw new Error(`the injector has ${items.length} pods`);
  }, PATIENCE);
}

async function createConsulCertificate(cluster: Cluster) {
  const { caPem, issue } = await createAuthority();
  const { cert, key } = await issue([`${CONSUL_SERVICE}.${RELEASE_NAMESPACE}.svc`, CONSUL_SERVER_NAME]);
  await cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: RELEASE_NAMESPACE } });
  await cluster.apply({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: CONSUL_TLS_SECRET, namespace: RELEASE_NAMESPACE },
    data: { 'ca.crt': btoa(caPem), 'tls.crt': btoa(cert), 'tls.key': btoa(key) },
  });
}
