// The renewal and the two changes of docs/tasks/servers.md. Each test goes on from the one before.
import { randomBytes, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:tls';
import { expect, test } from 'vitest';
import { rotate } from '../../../../src/cli/commands/rotate.ts';
import { certificatesIn } from '../../../../src/tls/key-pair.ts';
import { eventually } from '../../../support/eventually.ts';
import { openLaptop } from '../../diagnosis/laptop.ts';
import { CONSUL_SERVER_NAME, RELEASE_NAMESPACE, upgradeMesh } from '../../harness/installation.ts';
import { inRelease } from '../../harness/operator.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { installServers, openServers, serverPods, untilServersReady, untilVoting } from '../../harness/servers.ts';
import { startWrites } from '../../harness/steady-writes.ts';
import { createTestNamespace, PATIENCE } from '../../harness/test-namespace.ts';
import { dial } from '../../harness/tunnel.ts';

const { cluster, image } = await ownCluster({ nodeCount: 1 });
const laptop = await openLaptop(cluster);

const ON_ONE_NODE = { affinity: '' };
const [HTTPS_PORT, GRPC_PORT] = [8501, 8502];

const secret = async (name: string, key = 'tls.crt') =>
  atob((await cluster.ok('GET', `/api/v1/namespaces/${RELEASE_NAMESPACE}/secrets/consul-${name}`)).data[key]);

const serverProcesses = async () =>
  (await serverPods(cluster)).map(({ status }) => status.containerStatuses[0].containerID);

/** Passes if every server presents the Secret's certificate on both ports, and that certificate is from `ca`. */
async function expectServed(ca: string) {
  const { serialNumber } = new X509Certificate(await secret('server-cert'));
  for (const { status } of await serverPods(cluster)) {
    for (const port of [HTTPS_PORT, GRPC_PORT]) {
      const socket = await dial(cluster.folder, `${status.podIP}:${port}`);
      const secured = connect({ socket, ca, servername: CONSUL_SERVER_NAME, ALPNProtocols: ['h2'] });
      await once(secured, 'secureConnect');
      const served = secured.getPeerX509Certificate().serialNumber;
      secured.destroy();
      expect(served, `${status.podIP}:${port}`).toBe(serialNumber);
    }
  }
}

test("the servers' certificate is renewed with no restart", async () => {
  await installServers(cluster, image, { server: ON_ONE_NODE });
  const [processes, first] = [await serverProcesses(), await secret('server-cert')];
  const writes = startWrites(await openServers(cluster));

  // The year that is left is less than a third of this, so the certificate is due. Nothing hurries the kubelet.
  await upgradeMesh(cluster, { server: { ...ON_ONE_NODE, secretKeeper: { certLifetime: '30000h' } } });
  await eventually(async () => expect(await secret('server-cert')).not.toBe(first), PATIENCE);
  await eventually(async () => expectServed(await secret('ca-cert')), PATIENCE);

  expect(await writes.stop()).toMatchObject({ failures: [], fewestVoters: 3 });
  expect(await serverProcesses()).toEqual(processes);
});

test('the DNS Service answers, while the catalog stays closed to callers with no token', async () => {
  const consul = await openServers(cluster);
  const { spec } = await cluster.ok('GET', `/api/v1/namespaces/${RELEASE_NAMESPACE}/services/consul-dns`);
  const lookUp = ['nslookup', '-type=a', 'consul.service.consul.', spec.clusterIP];
  const answer = await inRelease(cluster, 'exec', 'consul-server-0', '--container=consul', '--', ...lookUp);
  for (const { status } of await serverPods(cluster)) expect(answer).toContain(status.podIP);
  const anonymous = await consul.ok('GET', '/v1/acl/token/00000000-0000-0000-0000-000000000002');
  expect(anonymous.Policies ?? []).toEqual([]);
});

test("a server hands out no service's key over HTTP", async () => {
  const { status } = await (await openServers(cluster)).request('GET', '/v1/agent/connect/ca/leaf/web');
  expect(status).toBe(403);
});

test('rotate gossip-key leaves one new key, in the Secret and with every server', async () => {
  const consul = await openServers(cluster);
  const oldKey = await secret('gossip-encryption-key', 'key');
  const writes = startWrites(consul);
  const result = await laptop(rotate, 'gossip-key');
  expect(result).toMatchObject({ status: 0, stderr: '' });

  const key = await secret('gossip-encryption-key', 'key');
  expect(key).not.toBe(oldKey);
  expect(result.stdout).not.toContain(key);
  for (const { Keys } of await consul.ok('GET', '/v1/operator/keyring')) expect(Keys).toEqual({ [key]: 3 });
  expect(await writes.stop()).toMatchObject({ failures: [], fewestVoters: 3 });
});

test('rotate gossip-key --from-secret takes the key that is there, if it is one', async () => {
  const store = (key: string) =>
    cluster.ok('PATCH', `/api/v1/namespaces/${RELEASE_NAMESPACE}/secrets/consul-gossip-encryption-key`, {
      stringData: { key },
    });
  await store('no key');
  expect(await laptop(rotate, 'gossip-key', '--from-secret')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('is not a gossip key'),
  });

  const key = randomBytes(32).toString('base64');
  await store(`${key}\n`);
  expect(await laptop(rotate, 'gossip-key', '--from-secret')).toMatchObject({ status: 0 });
  const consul = await openServers(cluster);
  for (const { Keys } of await consul.ok('GET', '/v1/operator/keyring')) expect(Keys).toEqual({ [key]: 3 });
});

test('rotate ca waits for the pods that lack the new CA, and then changes it with no restart', async () => {
  const namespace = await createTestNamespace(cluster);
  const early = await namespace.startPod('early');
  const [processes, oldCa] = [await serverProcesses(), await secret('ca-cert')];

  expect(await laptop(rotate, 'ca')).toMatchObject({ status: 0, stderr: '' });
  const [, newCa] = certificatesIn(await secret('ca-cert'));
  expect(await laptop(rotate, 'ca')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(`do not trust the new CA yet: ${namespace.name}/early.`),
  });
  await expectServed(oldCa);

  const [callee] = await Promise.all([namespace.startPod('callee'), namespace.deletePod(early)]);
  const writes = startWrites(await openServers(cluster));
  expect(await laptop(rotate, 'ca')).toMatchObject({ status: 0, stdout: expect.stringContaining('done') });
  expect(await writes.stop()).toMatchObject({ failures: [], fewestVoters: 3 });
  expect(await secret('ca-cert')).toBe(newCa);
  await expectServed(newCa);
  expect(await serverProcesses()).toEqual(processes);

  const caller = await namespace.startPod('caller', { upstream: 'callee' });
  await (await openServers(cluster)).setIntention('caller', 'callee', 'allow');
  expect(await eventually(() => namespace.call(caller), PATIENCE)).toBe(callee.metadata.name);
});

test('a server with a new volume joins with the new CA and gossip key', async () => {
  await inRelease(cluster, 'delete', 'persistentvolumeclaim/data-consul-consul-server-2', '--wait=false');
  await inRelease(cluster, 'delete', 'pod/consul-server-2');
  expect(await laptop(rotate, 'gossip-key')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('only 2 of 3 servers are Ready'),
  });
  await untilVoting(await openServers(cluster), await untilServersReady(cluster));
});
