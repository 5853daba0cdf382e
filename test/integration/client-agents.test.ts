// The commands that give a client agent its token and identity. There is no kubelet here, so the test does its part:
// it reports a container's termination message, and shows a pod its annotation as a file.
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { SEALED_TOKEN_ANNOTATION } from '../../src/acl/client-agents/sealed-token.ts';
import { runCli, startCli } from '../support/cli.ts';
import { startConsul } from '../support/consul.ts';
import { startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';

const PODS = '/api/v1/namespaces/default/pods';

const [cluster, consul] = await Promise.all([startControlPlane(), startConsul({ acls: true })]);
await Promise.all(['consul-client', 'other'].map((name) => cluster.createAccount('default', name)));
const keeper = startCli([
  'client-tokens',
  `--kubeconfig=${await cluster.kubeconfigWith(cluster.token, 'default')}`,
  `--consul-address=${consul.url}`,
  '--resync-interval=1s',
]);
afterAll(() => keeper.stop().then(() => Promise.all([cluster.stop(), consul.stop()])));

const sealedTokenOf = async (name: string): Promise<string | undefined> =>
  (await cluster.ok('GET', `${PODS}/${name}`)).metadata.annotations?.[SEALED_TOKEN_ANNOTATION];

async function createPod(name: string, nodeName: string, serviceAccountName = 'consul-client') {
  const [initContainers, containers] = ['make-key', 'consul'].map((each) => [{ name: each, image: 'unused' }]);
  const spec = { nodeName, serviceAccountName, initContainers, containers };
  const { metadata } = await cluster.ok('POST', PODS, { metadata: { name }, spec });
  const directory = join(consul.dir, `pod-${name}`);
  for (const volume of ['generated', 'config', 'pod']) await mkdir(join(directory, volume), { recursive: true });
  await writeFile(join(directory, 'config/extra.json.in'), '{"node_meta": {"at": "HOSTNAME POD_IP HOST_IP"}}');
  await writeFile(join(directory, 'pod/sealed-token'), '');
  const init = (...args: string[]) => runCli(['client-init', `--directory=${directory}`, ...args]);
  const place = [`--node-name=${nodeName}`, `--pod-name=${name}`, '--pod-ip=10.0.0.2', '--host-ip=10.0.0.1'];
  const generated = async (file: string) => JSON.parse(await readFile(join(directory, 'generated', file), 'utf8'));
  const configure = (...args: string[]) => init(...place, ...args);

  async function reportKey() {
    await init(`--public-key-file=${directory}/message`);
    const terminated = { exitCode: 0, message: await readFile(join(directory, 'message'), 'utf8') };
    const initContainerStatuses = [{ name: 'make-key', image: 'unused', state: { terminated } }];
    await cluster.ok('PATCH', `${PODS}/${name}/status`, { status: { initContainerStatuses } });
  }
  /** Runs both init containers, and gives the agent's configuration. */
  async function start() {
    const earlier = await sealedTokenOf(name);
    await reportKey();
    await eventually(async () => expect(await sealedTokenOf(name), keeper.output.stdout).not.toBe(earlier));
    await writeFile(join(directory, 'pod/sealed-token'), await sealedTokenOf(name));
    expect(await configure()).toMatchObject({ status: 0, stderr: '' });
    return { ...(await generated('identity.json')), ...(await generated('overrides.json')) };
  }
  return { uid: metadata.uid as string, directory, reportKey, configure, start };
}

const register = async (node: string, token: string) =>
  (await consul.request('PUT', '/v1/catalog/register', { Node: node, Address: '192.0.2.1' }, { token })).status;
const remove = (name: string) => cluster.ok('DELETE', `${PODS}/${name}?gracePeriodSeconds=0`);
const descriptionsOn = async (node: string) =>
  [...(await consul.ok('GET', '/v1/acl/tokens')), ...(await consul.ok('GET', '/v1/acl/policies'))]
    .map(({ Description }) => Description)
    .filter((text) => text.startsWith(`Node ${node},`));

test('an agent waits for the management token, and then gets one that writes its own node alone', async () => {
  const starting = (await createPod('first', 'a')).start();
  await eventually(() => expect(keeper.output.stdout).toContain('has no token yet'));
  await cluster.ok('POST', '/api/v1/namespaces/default/secrets', {
    metadata: { name: 'consul-bootstrap-acl-token' },
    stringData: { token: consul.token },
  });
  const config = await starting;
  const token = config.acl.tokens.agent;
  expect(config).toMatchObject({ node_name: 'a', node_meta: { at: 'first 10.0.0.2 10.0.0.1' } });
  expect([await register('a', token), await register('b', token)]).toEqual([200, 403]);
  expect(JSON.stringify(await cluster.ok('GET', `${PODS}/first`)) + keeper.output.stdout).not.toContain(token);
});

test("a node's next pod has its id and a new token, and nothing stays once the node has no pod", async () => {
  const earlier = await (await createPod('earlier', 'c')).start();
  const beside = await (await createPod('beside', 'd')).start();
  await remove('earlier');
  const later = await (await createPod('later', 'c')).start();
  expect([later.node_id === earlier.node_id, later.node_id === beside.node_id]).toEqual([true, false]);
  await eventually(async () => expect(await register('c', earlier.acl.tokens.agent)).toBe(403));
  expect(await register('c', later.acl.tokens.agent)).toBe(200);
  expect(await descriptionsOn('c')).toHaveLength(2);
  await remove('later');
  await eventually(async () => expect(await descriptionsOn('c')).toEqual([]));
  expect(await register('d', beside.acl.tokens.agent)).toBe(200);
});

test('a token that Consul has lost comes back, and a pod that starts again gets it for its new key', async () => {
  const pod = await createPod('lasting', 'e');
  const { acl } = await pod.start();
  await consul.ok('DELETE', `/v1/acl/token/${pod.uid}`);
  await eventually(async () => expect(await register('e', acl.tokens.agent)).toBe(200));
  expect((await pod.start()).acl).toEqual(acl);
});

test("a pod of another account gets no token, and cannot open an agent's", async () => {
  const stranger = await createPod('stranger', 'f', 'other');
  await stranger.reportKey();
  await (await createPod('agent', 'g')).start();
  expect([await sealedTokenOf('stranger'), await descriptionsOn('f')]).toEqual([undefined, []]);
  await writeFile(join(stranger.directory, 'pod/sealed-token'), await sealedTokenOf('agent'));
  expect(await stranger.configure('--timeout=1s')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('was given no token'),
  });
});

test('without ACLs an agent needs no token, but an empty gossip key stops it', async () => {
  const pod = await createPod('plain', 'h');
  expect((await pod.configure()).status).toBe(0);
  await mkdir(join(pod.directory, 'gossip'));
  await writeFile(join(pod.directory, 'gossip/key'), '\n');
  expect((await pod.configure()).stderr).toContain("the gossip key's Secret is empty");
});
