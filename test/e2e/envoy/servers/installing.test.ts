// Each test goes on from the one before.
import { once } from 'node:events';
import { connect } from 'node:tls';
import { expect, test } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { CONSUL_SERVER_NAME, RELEASE, RELEASE_NAMESPACE, upgradeMesh } from '../../harness/installation.ts';
import { consulAt, entriesAs, type MeshConsul } from '../../harness/mesh-consul.ts';
import { inRelease } from '../../harness/operator.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { installServers, openServers, voters } from '../../harness/servers.ts';
import { PATIENCE } from '../../harness/test-namespace.ts';
import { dial } from '../../harness/tunnel.ts';
import { authoriseCallBetweenNodes, placedOn } from '../../servers/call-between-nodes.ts';
import { storeData } from '../../servers/stored-data.ts';

const { cluster, image } = await ownCluster();

const BOOTSTRAP = { secretName: 'my-bootstrap-token', secretKey: 'management' };
const VALUES = { global: { acls: { bootstrapToken: BOOTSTRAP } } };
/** The first byte of a connection to Consul's RPC port says what follows. */
const RPC_TLS = Buffer.of(3);

let consul: MeshConsul;
let call: Awaited<ReturnType<typeof authoriseCallBetweenNodes>>;

async function installThreeVoters() {
  const servers = await installServers(cluster, image, VALUES);
  consul = await openServers(cluster, 'consul', BOOTSTRAP);
  expect(await voters(consul)).toEqual(['consul-server-0', 'consul-server-1', 'consul-server-2']);
  return servers;
}

async function uninstall() {
  await cluster.helm(['uninstall', RELEASE, `--namespace=${RELEASE_NAMESPACE}`]);
  await eventually(async () => expect(await inRelease(cluster, 'get', 'pods', '--output=name')).toBe(''), PATIENCE);
}

/** Gives the error that a server's RPC port has for a caller with no certificate. */
async function callRpcAsStranger(ip: string) {
  const socket = await dial(cluster.folder, `${ip}:8300`);
  await new Promise((resolve) => socket.write(RPC_TLS, resolve));
  const secured = connect({ socket, ca: consul.ca, servername: CONSUL_SERVER_NAME }).resume();
  const [error] = await once(secured, 'error', { signal: AbortSignal.timeout(PATIENCE.timeout) });
  return error.code;
}

test('one install, with a bootstrap Secret that is missing, gives three secured servers', async () => {
  const servers = await installThreeVoters();
  expect(new Set(servers.map(({ spec }) => spec.nodeName)).size).toBe(3);

  for (const { podIP: ip } of servers.map(({ status }) => status)) {
    const { Stats } = await consulAt(cluster, { ...consul, ip }).ok('GET', '/v1/agent/self');
    expect(Stats.serf_lan).toMatchObject({ encrypted: 'true', members: '3' });
    await expect(cluster.get(`http://${ip}:8500/v1/status/leader`)).rejects.toThrow(/ECONNREFUSED/);
    expect(await callRpcAsStranger(ip)).toMatch(/CERTIFICATE/);
    const anonymous = consulAt(cluster, { ...consul, ip, token: '' });
    expect((await anonymous.request('PUT', '/v1/kv/by-anybody', 'a value')).status).toBe(403);
  }

  call = await authoriseCallBetweenNodes(cluster, consul);
});

test('an uninstall and a reinstall keep the data, and the pods that ran meanwhile', async () => {
  const expectDataKept = await storeData(cluster, consul);
  await uninstall();
  await upgradeMesh(cluster, VALUES);

  // `consul` still has the CA and the token of the first installation.
  await expectDataKept();
  const { namespace, caller, callee, url } = call;
  expect(await consul.entriesOf(callee)).toEqual(entriesAs(callee.metadata.name));
  const newcomer = await namespace.startPod(namespace.unique('newcomer'), placedOn('node'));
  await consul.setIntention(newcomer.metadata.name, callee.metadata.name, 'allow');
  for (const pod of [caller, newcomer]) {
    expect(await eventually(() => namespace.call(pod, url), PATIENCE)).toBe(callee.metadata.name);
  }
});

test('an install with a bootstrap Secret that is empty stores the token there', async () => {
  const earlierToken = consul.token;
  await cluster.kubectl(['delete', 'pods', '--all', `--namespace=${call.namespace.name}`, '--now']);
  await uninstall();
  await inRelease(cluster, 'delete', 'persistentvolumeclaims,secrets,configmaps', '--all');
  await inRelease(
    cluster,
    'create',
    'secret',
    'generic',
    BOOTSTRAP.secretName,
    `--from-literal=${BOOTSTRAP.secretKey}=`,
  );

  await installThreeVoters();

  expect(consul.token).not.toBe(earlierToken);
  await authoriseCallBetweenNodes(cluster, consul);
});
