// Servers with no TLS and no ACLs, changed as docs/tasks/servers.md shows. Each test goes on from the one before.
import { expect, test } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { RELEASE_NAMESPACE, upgradeMesh } from '../../harness/installation.ts';
import { inRelease } from '../../harness/operator.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { installServers, SERVER_SET, untilServersReady } from '../../harness/servers.ts';
import { PATIENCE } from '../../harness/test-namespace.ts';

const { cluster, image } = await ownCluster({ nodeCount: 1 });

const values = (server: object) => ({
  global: { tls: { enabled: false }, acls: { manageSystemACLs: false } },
  server: { affinity: '', ...server },
});
const consul = (...args: string[]) =>
  inRelease(cluster, 'exec', `${SERVER_SET}-0`, '--container=consul', '--', 'consul', ...args);
const countVoters = async () => (await consul('operator', 'raft', 'list-peers')).match(/\btrue\b/g).length;
const uidsOf = (pods: any[]): string[] => pods.map(({ metadata }) => metadata.uid);

test('one server becomes three, which all vote once they are Ready, with its data', async () => {
  const [first] = await installServers(cluster, image, values({ replicas: 1 }));
  await consul('kv', 'put', 'kept', 'from the first server');

  await upgradeMesh(cluster, values({ replicas: 3 }));

  expect(uidsOf(await untilServersReady(cluster))).toContain(first.metadata.uid);
  expect(await countVoters()).toBe(3);
  expect(await consul('kv', 'get', 'kept')).toContain('from the first server');
});

test('the StatefulSet takes a larger claim while its pods run', async () => {
  const before = await untilServersReady(cluster);
  await inRelease(cluster, 'delete', `statefulset/${SERVER_SET}`, '--cascade=orphan');
  await upgradeMesh(cluster, values({ replicas: 3, storage: '20Gi' }));

  expect(uidsOf(await untilServersReady(cluster))).toEqual(uidsOf(before));
  const { spec } = await cluster.ok('GET', `/apis/apps/v1/namespaces/${RELEASE_NAMESPACE}/statefulsets/${SERVER_SET}`);
  expect(spec.volumeClaimTemplates[0].spec.resources.requests.storage).toBe('20Gi');
});

test('three servers become two, with the data', async () => {
  await upgradeMesh(cluster, values({ replicas: 2, storage: '20Gi' }));
  await untilServersReady(cluster);

  await eventually(async () => expect(await countVoters()).toBe(2), PATIENCE);
  expect(await consul('kv', 'get', 'kept')).toContain('from the first server');
});
