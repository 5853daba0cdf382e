import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { doctor } from '../../../../src/cli/commands/doctor.ts';
import { snapshot } from '../../../../src/cli/commands/snapshot.ts';
import { eventually } from '../../../support/eventually.ts';
import { openLaptop } from '../../diagnosis/laptop.ts';
import { RELEASE, RELEASE_NAMESPACE } from '../../harness/installation.ts';
import { inRelease } from '../../harness/operator.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { installServers, openServers } from '../../harness/servers.ts';
import { createTestNamespace, PATIENCE } from '../../harness/test-namespace.ts';

const { cluster, image } = await ownCluster({ nodeCount: 1 });

const VALUES = {
  connectInject: { replicas: 1 },
  server: { replicas: 1, snapshots: { enabled: true, interval: '5s', keep: 2 } },
};

const onVolume = (...command: string[]) => inRelease(cluster, 'exec', 'deployment/consul-snapshots', '--', ...command);
const savedFiles = async () =>
  (await onVolume('ls', '/snapshots')).split('\n').filter((name) => name.endsWith('.snap'));

test('a scheduled snapshot is restored into a new installation, and calls work again', {
  timeout: 900_000,
}, async () => {
  await installServers(cluster, image, VALUES);
  const [namespace, laptop, lost] = await Promise.all([
    createTestNamespace(cluster),
    openLaptop(cluster),
    openServers(cluster),
  ]);
  await lost.setIntention('client', 'web', 'allow');
  await lost.ok('PUT', '/v1/kv/colour', 'blue');
  const { AccessorID, SecretID } = await lost.ok('PUT', '/v1/acl/token', { Description: 'of an app' });
  const earlier = await savedFiles();
  // The first new file may have been begun before the writes.
  await eventually(async () => {
    const files = await savedFiles();
    expect([files.length, files.filter((name) => earlier.includes(name))]).toEqual([2, []]);
  }, PATIENCE);
  const checks = ['consul-pods', 'server-votes', 'server-certificates', 'snapshots'].map((id) => `--check=${id}`);
  await eventually(async () => expect((await laptop(doctor, ...checks)).stdout).toContain('4 passed'), PATIENCE);

  // Only the volume of snapshots is left: no data, CA, gossip key or token.
  await cluster.helm(['uninstall', RELEASE, `--namespace=${RELEASE_NAMESPACE}`]);
  await eventually(async () => expect(await inRelease(cluster, 'get', 'pods', '--output=name')).toBe(''), PATIENCE);
  await inRelease(cluster, 'delete', 'pvc', 'data-consul-consul-server-0');
  await inRelease(cluster, 'delete', 'secrets', '--all');
  await installServers(cluster, image, VALUES);
  const consul = await openServers(cluster);
  expect((await consul.request('GET', '/v1/kv/colour')).status).toBe(404);

  const { TrustDomain } = await consul.ok('GET', '/v1/connect/ca/roots');
  const ofTheLost = (await savedFiles()).filter((name) => !name.includes(TrustDomain.slice(0, 8)));
  expect(ofTheLost.length).toBeGreaterThanOrEqual(2);
  const file = join(cluster.folder, 'consul.snap');
  await writeFile(file, Buffer.from(await onVolume('base64', `/snapshots/${ofTheLost.at(-1)}`), 'base64'));
  const restored = await laptop(snapshot, 'restore', file, '--yes');
  expect(restored, restored.stdout + restored.stderr).toMatchObject({ status: 0, stderr: '' });

  // With the new installation's bootstrap token.
  expect(atob((await consul.ok('GET', '/v1/kv/colour'))[0].Value)).toContain('blue');
  expect((await consul.ok('GET', `/v1/acl/token/${AccessorID}`)).SecretID).toBe(SecretID);
  const [, client, stranger] = await Promise.all([
    namespace.startPod('web'),
    namespace.startPod('client', { upstream: 'web' }),
    namespace.startPod('stranger', { upstream: 'web' }),
  ]);
  await eventually(async () => expect(await namespace.call(client)).toBe('web'), PATIENCE);
  await expect(namespace.call(stranger)).rejects.toThrow();
  expect(await laptop(snapshot, 'save', file)).toMatchObject({ status: 0, stderr: '' });
});
