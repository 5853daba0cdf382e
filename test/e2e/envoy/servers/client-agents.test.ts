// Client agents, the UI and the DNS Service, with TLS, gossip encryption and ACLs. The tests build on each other.
import { expect, test } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { bodyOf, rawRequest } from '../../../support/raw-request.ts';
import { signalContainer } from '../../harness/consul-faults.ts';
import { RELEASE_NAMESPACE } from '../../harness/installation.ts';
import { inRelease } from '../../harness/operator.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { installServers, openServers, serverPods, untilServersReady } from '../../harness/servers.ts';
import { isTrue, PATIENCE } from '../../harness/test-namespace.ts';
import { tunnelAgent } from '../../harness/tunnel.ts';

const IN_RELEASE = `/api/v1/namespaces/${RELEASE_NAMESPACE}`;
const NODES = ['node', 'node-2'];
const VALUES = {
  server: { replicas: 1 },
  client: { enabled: true },
  connectInject: { replicas: 1 },
};

const { cluster, image } = await ownCluster({ nodeCount: NODES.length });

const agentPods = async (): Promise<any[]> =>
  (await cluster.ok('GET', `${IN_RELEASE}/pods?labelSelector=component=client`)).items;
const logOf = ({ metadata }) => inRelease(cluster, 'logs', metadata.name, '--container=consul');

/** Waits until each node's pod is Ready, and is in the catalog as healthy at its present address. Gives the pods. */
async function untilAgentsJoined() {
  const consul = await openServers(cluster);
  return eventually(async () => {
    const pods = (await agentPods()).filter((pod) => isTrue(pod, 'Ready') && !pod.metadata.deletionTimestamp);
    pods.sort((a, b) => a.spec.nodeName.localeCompare(b.spec.nodeName));
    expect(pods.map(({ spec }) => spec.nodeName)).toEqual(NODES);
    for (const { metadata, spec, status } of pods) {
      expect((await consul.ok('GET', `/v1/catalog/node/${spec.nodeName}`))?.Node).toMatchObject({
        Address: status.podIP,
        Meta: { 'pod-name': metadata.name, 'host-ip': status.hostIP },
      });
      expect(await consul.ok('GET', `/v1/health/node/${spec.nodeName}`)).toMatchObject([{ Status: 'passing' }]);
    }
    return pods;
  }, PATIENCE);
}

/** Registers a service as an app does: at its node's address, with a token of its own, trusting the mesh's CA. */
async function registerThrough(pod, service: string) {
  const consul = await openServers(cluster);
  const { Roots } = await consul.ok('GET', '/v1/connect/ca/roots');
  const { SecretID } = await consul.ok('PUT', '/v1/acl/token', { ServiceIdentities: [{ ServiceName: service }] });
  const options = {
    agent: tunnelAgent(cluster.folder, { ca: Roots.map(({ RootCert }) => RootCert) }),
    headers: { 'x-consul-token': SecretID },
    body: { Name: service, Address: '192.0.2.7', Port: 80 },
  };
  const url = `https://${pod.status.hostIP}:8501/v1`;
  await bodyOf('register', rawRequest('PUT', `${url}/agent/service/register`, options));
  await eventually(async () => {
    expect(await consul.ok('GET', `/v1/catalog/service/${service}`)).toMatchObject([{ Node: pod.spec.nodeName }]);
  }, PATIENCE);
  const anonymous = await rawRequest('GET', `${url}/catalog/service/${service}`, { agent: options.agent });
  expect(anonymous).toMatchObject({ status: 200, body: [] });
}

async function agentAccessors() {
  const tokens = await (await openServers(cluster)).ok('GET', '/v1/acl/tokens');
  const ofAgents = tokens.filter(({ Description }) => Description.includes('a client agent'));
  return new Set(ofAgents.map(({ AccessorID }) => AccessorID));
}

test('one install gives each node an agent that an app can register with', async () => {
  await installServers(cluster, image, VALUES);
  const pods = await untilAgentsJoined();
  await registerThrough(pods[1], 'billing');
  expect(await agentAccessors()).toEqual(new Set(pods.map(({ metadata }) => metadata.uid)));
  for (const pod of pods) {
    expect(await logOf(pod)).toMatch(/Gossip Encryption: true[^]*Auto-Encrypt-TLS: true/);
    expect(JSON.stringify(pod.spec)).not.toMatch(/ca-key|bootstrap/);
  }
});

test('the DNS Service answers from servers and agents, and the UI has its Service', async () => {
  const clusterIp = async (name: string) => (await cluster.ok('GET', `${IN_RELEASE}/services/${name}`)).spec.clusterIP;
  const pods = [...(await agentPods()), ...(await serverPods(cluster))];
  const podIps = pods.map(({ status }) => status.podIP);
  const { subsets } = await cluster.ok('GET', `${IN_RELEASE}/endpoints/consul-dns`);
  expect(new Set(subsets[0].addresses.map(({ ip }) => ip))).toEqual(new Set(podIps));
  const lookUp = `dns.setServers([process.argv[1]]); dns.promises.resolve4('billing.service.consul').then(console.log)`;
  for (const server of [await clusterIp('consul-dns'), ...podIps.map((ip) => `${ip}:8600`)]) {
    await eventually(async () => {
      expect(await cluster.run([process.execPath, '--eval', lookUp, server])).toContain('192.0.2.7');
    }, PATIENCE);
  }
  const ca = atob((await cluster.ok('GET', `${IN_RELEASE}/secrets/consul-ca-cert`)).data['tls.crt']);
  const agent = tunnelAgent(cluster.folder, { ca, servername: 'server.dc1.consul' });
  const page = await rawRequest('GET', `https://${await clusterIp('consul-ui')}:443/ui/`, { agent });
  expect(page).toMatchObject({ status: 200, body: expect.stringContaining('<html') });
});

test('an agent that is killed gets its name back at a new address, and its token goes', async () => {
  const [, killed] = await untilAgentsJoined();
  expect(await logOf(killed)).not.toMatch(/blocked by ACLs/);
  // Frozen, it cannot tell the others that it leaves.
  await signalContainer(cluster, killed, 'consul', 'SIGSTOP');
  await cluster.ok('DELETE', `${IN_RELEASE}/pods/${killed.metadata.name}?gracePeriodSeconds=1`);
  const killedAt = Date.now();
  const pods = await untilAgentsJoined();
  console.log(`The name was back after ${Math.round((Date.now() - killedAt) / 1000)} s`);
  expect(pods[1].status.podIP).not.toBe(killed.status.podIP);
  await registerThrough(pods[1], 'shipping');
  expect(await agentAccessors()).toEqual(new Set(pods.map(({ metadata }) => metadata.uid)));
  expect(await logOf(pods[1])).not.toMatch(/is reserved by node/);
});

test('agents find a server that has left and come back at a new address, and none is blocked by ACLs', async () => {
  const [left] = await untilServersReady(cluster);
  await inRelease(cluster, 'delete', 'pod', left.metadata.name);
  await untilServersReady(cluster);
  const pods = await untilAgentsJoined();
  for (const [index, pod] of pods.entries()) {
    await registerThrough(pod, `orders-${index}`);
    expect(await logOf(pod)).not.toMatch(/blocked by ACLs/);
  }
});
