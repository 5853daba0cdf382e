import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { ClusterView } from '../../../src/kube/cache/cluster-view.ts';
import { KubeClient } from '../../../src/kube/client.ts';
import { kubeconfigAccess } from '../../../src/kube/cluster-access.ts';
import { execInPod } from '../../../src/kube/pod-streams.ts';
import { SECRETS } from '../../../src/kube/resources.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { silentLogger } from '../../../src/runtime/logger.ts';
import { runCli } from '../../support/cli.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { startHttpProxy } from '../../support/fault-proxy.ts';

const { signal } = new AbortController();
let cp: ControlPlane;
beforeAll(async () => void (cp = await startControlPlane()));
afterAll(() => cp?.stop());

const refusal = (status: number, seconds?: string) => ({ status, headers: seconds ? { 'retry-after': seconds } : {} });

/** A client behind a proxy. Its waits are noted, and take no time. */
async function setUp() {
  const namespace = await cp.createNamespace();
  const proxy = await startHttpProxy(cp.url, cp.caPem);
  onTestFinished(() => proxy.stop());
  const kubeconfig = await cp.kubeconfigWith(cp.token, namespace, proxy.url);
  const access = await kubeconfigAccess([kubeconfig]);
  const waits: number[] = [];
  const kube = new KubeClient(access, { ...systemClock, sleep: async (ms) => void waits.push(ms) });
  return { namespace, proxy, kubeconfig, access, waits, kube };
}

test('a paged list goes on from the page that got a 429', async () => {
  const { namespace, proxy, waits, kube } = await setUp();
  for (const name of ['a', 'b', 'c']) await kube.create(SECRETS, namespace, { metadata: { name } }, signal);
  proxy.calls.length = 0;
  proxy.fault = () => (proxy.calls.length === 2 ? refusal(429, '3') : undefined);

  const listed = await kube.list({ ...SECRETS, pageSize: 1 }, { namespace }, signal);
  expect(listed.map(({ metadata }) => metadata?.name)).toEqual(['a', 'b', 'c']);
  const [first, refused, repeated] = proxy.calls.map(({ query }) => query.get('continue'));
  expect([first, repeated, waits]).toEqual([null, refused, [3000]]);
  expect(proxy.calls).toHaveLength(4);
});

test.for([
  [429, '2', [2000]],
  [429, undefined, [1000]],
  [503, '0', [0]],
  [504, '1', [1000]],
] as const)('a write and a stream are repeated after %i with Retry-After %s', async ([status, seconds, expected]) => {
  const { namespace, proxy, waits, kube } = await setUp();
  proxy.fault = () => (proxy.calls.length % 2 === 1 ? refusal(status, seconds) : undefined);
  expect(await kube.create(SECRETS, namespace, { metadata: { name: 'a' } }, signal)).toHaveProperty('metadata.uid');
  expect(await text(await kube.stream({ method: 'GET', path: '/version' }, signal))).toContain('gitVersion');
  expect(waits).toEqual([...expected, ...expected]);
});

test.for([
  [500, undefined, 1],
  [403, '1', 1],
  [429, '3600', 1],
  [429, '25', 3],
  [429, '1', 11],
] as const)('a call that always gets %i with Retry-After %s fails after %i tries', async ([status, seconds, tries]) => {
  const { proxy, kube } = await setUp();
  proxy.fault = () => refusal(status, seconds);
  await expect(kube.clusterId(signal)).rejects.toMatchObject({ status });
  expect(proxy.calls).toHaveLength(tries);
});

test("no wait outlasts its caller's deadline, as the Lease's or admission's", async () => {
  const { namespace, proxy, access } = await setUp();
  const kube = new KubeClient(access, systemClock);
  const view = new ClusterView({ kube, clock: systemClock, logger: silentLogger });
  proxy.fault = () => refusal(429, '50');
  const startedAt = Date.now();
  await expect(kube.clusterId(AbortSignal.timeout(1000))).rejects.toMatchObject({ status: 429 });
  await expect(view.liveNamespace(namespace, AbortSignal.timeout(100))).rejects.toThrow('timeout');
  expect(Date.now() - startedAt).toBeLessThan(7000);
});

test('a handshake that got a 429 is made again once the server takes calls', async () => {
  const { namespace, proxy, waits, kube } = await setUp();
  const answers = [refusal(429, '2'), refusal(429, '2'), { status: 400, body: 'Upgrade request required' }];
  proxy.fault = () => answers.shift() ?? refusal(502);
  const exec = execInPod(kube, { namespace, name: 'web', container: 'app' }, ['true'], signal);
  await expect(exec).rejects.toThrow('opened no WebSocket');
  expect(proxy.calls.map(({ headers }) => headers.upgrade)).toEqual(['websocket', undefined, undefined, 'websocket']);
  expect(waits).toEqual([2000]);
});

test('a command outwaits a 429', async () => {
  const { proxy, kubeconfig } = await setUp();
  const refused = new Set<string>();
  proxy.fault = ({ path }) => (refused.has(path) ? undefined : refused.add(path) && refusal(429, '1'));
  const { stdout } = await runCli(['doctor', `--kubeconfig=${kubeconfig}`, '--check=kubernetes-version']);
  expect(stdout).toContain('1 passed');
  expect(refused).toContain('/version');
});
