// The chart's own servers, in a cluster of own-cluster.ts.
import { deepStrictEqual } from 'node:assert';
import { writeFile } from 'node:fs/promises';
import { eventually } from '../../support/eventually.ts';
import type { Cluster } from './cluster.ts';
import { injectorValues, RELEASE_NAMESPACE, upgradeMesh, valuesFile } from './installation.ts';
import { consulAt, type MeshConsul } from './mesh-consul.ts';
import { isTrue, PATIENCE } from './test-namespace.ts';
import { CONSUL_IMAGE, nameOf } from './test-images.ts';

/** `global.name`, with which the names of the servers' objects begin. */
const PREFIX = 'consul';
export const SERVER_SET = `${PREFIX}-server`;
const HTTPS_PORT = 8501;
const IN_RELEASE = `/api/v1/namespaces/${RELEASE_NAMESPACE}`;

/** Three servers with TLS, gossip encryption and ACLs. */
export const serverValues = (image: object) => ({
  ...injectorValues(image),
  global: {
    name: PREFIX,
    image: nameOf(CONSUL_IMAGE),
    tls: { enabled: true },
    gossipEncryption: { autoGenerate: true },
    acls: { manageSystemACLs: true },
  },
  server: { enabled: true, replicas: 3 },
});

/** One `helm install`, with `values` over `serverValues`. Waits until the mesh works. `upgradeMesh` changes it later. */
export async function installServers(cluster: Cluster, image: object, values: object = {}) {
  await cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: RELEASE_NAMESPACE } });
  await writeFile(valuesFile(cluster), JSON.stringify(serverValues(image)));
  await upgradeMesh(cluster, values);
  return untilServersReady(cluster);
}

export const serverPods = async (cluster: Cluster): Promise<any[]> =>
  (await cluster.ok('GET', `${IN_RELEASE}/pods?labelSelector=app=consul,component=server`)).items;

/** Waits until every server is of the current revision and Ready, and gives their pods. */
export function untilServersReady(cluster: Cluster, set = SERVER_SET) {
  return eventually(async () => {
    const path = `/apis/apps/v1/namespaces/${RELEASE_NAMESPACE}/statefulsets/${set}`;
    const { metadata, spec, status } = await cluster.ok('GET', path);
    const ready = (await serverPods(cluster)).filter(
      (pod) =>
        isTrue(pod, 'Ready') &&
        !pod.metadata.deletionTimestamp &&
        pod.metadata.labels['controller-revision-hash'] === status.updateRevision,
    );
    if (status.observedGeneration === metadata.generation && ready.length === spec.replicas) return ready;
    throw new Error(`${ready.length} of ${spec.replicas} servers are current and Ready`);
  }, PATIENCE);
}

/**
 * The servers, called with the bootstrap token. Each call is a new connection to one that is Ready, through a Service
 * of the tests' own, so this stays good while servers come and go. Open it again after a change of the CA or the token.
 */
export async function openServers(
  cluster: Cluster,
  prefix = PREFIX,
  bootstrap = { secretName: `${prefix}-bootstrap-acl-token`, secretKey: 'token' },
) {
  const secret = async (name: string, key: string) =>
    atob((await cluster.ok('GET', `${IN_RELEASE}/secrets/${name}`)).data[key]);
  const { spec } = await cluster.apply({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'ready-servers', namespace: RELEASE_NAMESPACE },
    spec: { selector: { app: 'consul', component: 'server' }, ports: [{ port: HTTPS_PORT }] },
  });
  // The ACL Job may not have stored the token yet.
  return eventually(async () => {
    const ca = await secret(`${prefix}-ca-cert`, 'tls.crt');
    const token = await secret(bootstrap.secretName, bootstrap.secretKey);
    const consul = consulAt(cluster, { ip: spec.clusterIP, port: HTTPS_PORT, ca, token, keepAlive: false });
    await consul.ok('GET', '/v1/acl/token/self');
    return consul;
  }, PATIENCE);
}

/** The names of the servers that vote, by Raft's own configuration. */
export async function voters(consul: MeshConsul): Promise<string[]> {
  const { Servers } = await consul.ok('GET', '/v1/operator/raft/configuration');
  return Servers.filter(({ Voter }) => Voter)
    .map(({ Node }) => Node)
    .sort();
}

/** Waits until the voters are exactly these pods. */
export const untilVoting = (consul: MeshConsul, pods: any[]) =>
  eventually(
    async () => deepStrictEqual(await voters(consul), pods.map(({ metadata }): string => metadata.name).sort()),
    PATIENCE,
  );
