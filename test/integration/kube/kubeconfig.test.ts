import { once } from 'node:events';
import { mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { watch } from '../../../src/kube/cache/watch.ts';
import { KubeClient } from '../../../src/kube/client.ts';
import { kubeconfigAccess } from '../../../src/kube/cluster-access.ts';
import { SECRETS } from '../../../src/kube/resources.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';

const { signal } = new AbortController();
let cp: ControlPlane;
beforeAll(async () => void (cp = await startControlPlane()));
afterAll(() => cp?.stop());

async function kubeconfigOf(user: object, cluster: object = {}) {
  const file = join(await mkdtemp(join(cp.dir, 'kubeconfig-')), 'config');
  const config = {
    clusters: [{ name: 'c', cluster: { server: cp.url, 'certificate-authority': cp.caFile, ...cluster } }],
    users: [{ name: 'u', user: { token: cp.token, ...user } }],
    contexts: [{ name: 'x', context: { cluster: 'c', user: 'u' } }],
    'current-context': 'x',
  };
  await writeFile(file, JSON.stringify(config));
  return file;
}

async function clientOf(kubeconfig: string) {
  const access = await kubeconfigAccess([kubeconfig]);
  // The API server opens a watch as a WebSocket only for a request that has an origin.
  const credentials = async (wasRefused: boolean) => {
    const { headers, tls } = await access.credentials(wasRefused);
    return { headers: { ...headers, origin: cp.url }, tls };
  };
  const kube = new KubeClient({ ...access, credentials }, systemClock);
  onTestFinished(() => kube.close());
  return kube;
}

/** With no kubelet, the one WebSocket that the API server opens is a watch. Exec and port-forward connect the same way. */
async function opensWebSocket(kube: KubeClient, namespace: string) {
  const socket = await kube.webSocket(`/api/v1/namespaces/${namespace}/secrets?watch=true`, 'binary.k8s.io', signal);
  const [{ type }] = await Promise.race(
    [once(socket, 'open'), once(socket, 'close')].map((event) => event.catch(() => [{}])),
  );
  socket.close();
  return type === 'open';
}

test('the API server sees the same user as it does for kubectl', async () => {
  const extra = { 'example.com/scopes (all)': ['view', 'edit, too'], reason: ['100%'] };
  const groups = ['readers', 'CN=équipe 東京,OU=groups'];
  const kubeconfig = await kubeconfigOf({ as: 'zoë', 'as-uid': '1234', 'as-groups': groups, 'as-user-extra': extra });
  const call = { method: 'POST', path: '/apis/authentication.k8s.io/v1/selfsubjectreviews', body: {} } as const;
  const { status } = await (await clientOf(kubeconfig)).call<any>(call, signal);
  expect(status.userInfo).toEqual({ username: 'zoë', uid: '1234', groups: [...groups, 'system:authenticated'], extra });
  const { stdout } = await cp.kubectl([`--kubeconfig=${kubeconfig}`, 'auth', 'whoami', '--output=json']);
  expect(status).toEqual(JSON.parse(stdout).status);
});

test("a list, a watch and a WebSocket have the rights of each of the groups, and not the token's", async () => {
  const namespace = await cp.createNamespace();
  const rbac = `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}`;
  const metadata = { name: 'read' };
  await cp.ok('POST', `${rbac}/roles`, {
    metadata,
    rules: [{ apiGroups: [''], resources: ['secrets'], verbs: ['list', 'watch'] }],
  });
  await cp.ok('POST', `${rbac}/rolebindings`, {
    metadata,
    roleRef: { kind: 'Role', name: 'read' },
    subjects: [{ kind: 'Group', name: 'readers' }],
  });
  const member = await clientOf(await kubeconfigOf({ as: 'ann', 'as-groups': ['others', 'readers'] }));
  const stranger = await clientOf(await kubeconfigOf({ as: 'ann', 'as-groups': ['others'] }));
  const after = (await cp.ok('GET', `/api/v1/namespaces/${namespace}/secrets`)).metadata.resourceVersion;
  const watchAs = (kube: KubeClient) =>
    watch(kube, { resource: SECRETS, selection: { namespace }, after, seconds: 1 }, () => {}, signal);

  expect(await eventually(() => member.list(SECRETS, { namespace }, signal))).toEqual([]);
  await watchAs(member);
  expect(await opensWebSocket(member, namespace)).toBe(true);
  await expect(stranger.list(SECRETS, { namespace }, signal)).rejects.toMatchObject({ status: 403 });
  await expect(watchAs(stranger)).rejects.toMatchObject({ status: 403 });
  expect(await opensWebSocket(stranger, namespace)).toBe(false);
});

test.for([
  [{ 'as-groups': ['readers'] }, /the user "u" has as-uid, as-groups or as-user-extra, but no "as"/],
  [{ as: 'ann', 'as-groups': 'readers' }, /the user "u" is malformed: .*as-groups.*expected array/],
] as const)('the user %j is refused, as by kubectl', async ([user, message]) => {
  await expect(kubeconfigAccess([await kubeconfigOf(user)])).rejects.toThrow(message);
});

test('calls and WebSockets go through a SOCKS proxy-url, and check tls-server-name', async () => {
  let tunnels = 0;
  const proxy = createServer((client) => {
    client.once('data', () => {
      client.write(Buffer.of(5, 0));
      client.once('data', () => {
        tunnels++;
        client.write(Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
        pipeline(client, connect(Number(new URL(cp.url).port), '127.0.0.1'), client, () => {});
      });
    });
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  const cluster = { 'proxy-url': `socks5://127.0.0.1:${(proxy.address() as AddressInfo).port}` };

  const kube = await clientOf(await kubeconfigOf({}, { ...cluster, 'tls-server-name': 'localhost' }));
  expect([await opensWebSocket(kube, 'default'), tunnels]).toEqual([true, 1]);
  expect([await kube.clusterId(signal), tunnels]).toEqual([cp.clusterId, 2]);
  const misnamed = await clientOf(await kubeconfigOf({}, { ...cluster, 'tls-server-name': 'other.test' }));
  await expect(misnamed.clusterId(signal)).rejects.toThrow('other.test');
  expect(await opensWebSocket(misnamed, 'default')).toBe(false);
});

test("a plugin is told the cluster's settings for it, and is not run beside a token", async () => {
  const told = join(cp.dir, 'told');
  const script = `printf %s "$KUBERNETES_EXEC_INFO" > "$0"; echo '{"status": {"token": "${cp.token}"}}'`;
  const exec = { command: 'sh', args: ['-c', script, told], provideClusterInfo: true };
  const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'shop' } }];

  expect(await (await clientOf(await kubeconfigOf({ exec }))).clusterId(signal)).toBe(cp.clusterId);
  await expect(readFile(told)).rejects.toThrow('ENOENT');
  const kube = await clientOf(await kubeconfigOf({ exec, token: undefined }, { extensions }));
  expect(await kube.clusterId(signal)).toBe(cp.clusterId);
  expect(JSON.parse(await readFile(told, 'utf8')).spec.cluster.config).toEqual({ audience: 'shop' });
});
