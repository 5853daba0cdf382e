// Diagnosis in the states that would disturb other tests: without Consul, and among many pods.
import pLimit from 'p-limit';
import { beforeAll, expect, onTestFinished, vi } from 'vitest';
import { doctor } from '../../../../src/cli/commands/doctor.ts';
import { ConsulClient } from '../../../../src/consul/client.ts';
import { KubeClient } from '../../../../src/kube/client.ts';
import { INJECTED, OWN_POD_LABEL, STATUS_KEY } from '../../../../src/mesh/keys.ts';
import { eventually } from '../../../support/eventually.ts';
import { laptopWithRoles, openLaptop } from '../../diagnosis/laptop.ts';
import { traceKit } from '../../diagnosis/set-ups.ts';
import { APP_IMAGE } from '../../harness/addresses.ts';
import { closeConsulPort, stopConsul } from '../../harness/consul-faults.ts';
import { cluster, fileNamespace, test } from '../../harness/fixtures.ts';
import { CONSUL_SERVICE } from '../../harness/installation.ts';
import { openConsul } from '../../harness/mesh-consul.ts';
import { runDoctor } from '../../harness/operator.ts';
import { PATIENCE } from '../../harness/test-namespace.ts';
import { account, deployment, pod } from '../../harness/workloads.ts';

/** The port for gRPC over TLS. */
const GRPC_PORT = 8503;
const [FEW_PODS, MANY_PODS] = [100, 10_000];
const MANY_PODS_TIMEOUT_MS = 20 * 60_000;

const namespace = await fileNamespace({ 'consul.hashicorp.com/transparent-proxy': 'true' });
const consul = await openConsul(cluster);
const laptop = await openLaptop(cluster);
const { arrives, traced, untilArrives } = traceKit(namespace, laptop);
const [client, orders, billing, late] = ['client', 'orders', 'billing', 'late'].map(namespace.unique);
const call = (to: string) => ({ from: client, url: `http://${to}/`, to });

beforeAll(async () => {
  await Promise.all([
    ...[client, orders, billing].map((name) => namespace.startPod(name)),
    consul.setIntention(client, orders, 'allow'),
  ]);
  await untilArrives(call(orders));
});

test("in the injector's pod, doctor leaves out its dry run and looks at the workloads", async () => {
  expect(await runDoctor(cluster, 'dry-run')).toMatchObject({ status: 'not-applicable' });
  for (const check of ['upstreams', 'held-pods', 'stale-proxies']) {
    expect(await runDoctor(cluster, check)).toMatchObject({ status: 'passed', findings: [] });
  }
});

test("with only the chart's roles, trace follows a Deployment's call to its end", async () => {
  const shop = namespace.unique('shop');
  await namespace.apply(account(shop), deployment(shop, 2));
  await Promise.all([namespace.untilRolledOut(shop), consul.setIntention(shop, orders, 'allow')]);
  const user = await laptopWithRoles(cluster, namespace, 'operator', ['ClusterRole', 'Role']);
  await eventually(async () => {
    const { arrives: verdict, steps } = await traced({ ...call(orders), from: `deploy/${shop}` }, user);
    expect(verdict, JSON.stringify(steps)).toBe(true);
  }, PATIENCE);
  for (const { metadata } of await namespace.podsOf(shop)) {
    expect(await arrives({ ...call(orders), from: metadata.name })).toBe(true);
  }
});

test("with Consul's gRPC port closed, doctor fails, and trace names the proxy that has lost Consul", async () => {
  const reopen = await closeConsulPort(cluster, GRPC_PORT);
  onTestFinished(reopen);
  const annotations = { 'consul.hashicorp.com/sidecar-proxy-startup-failure-seconds': '10' };
  await namespace.apply(account(late), pod(late, { annotations }));

  const outside = await laptop(doctor, '--skip=agent-tokens', '--skip=consul-version');
  expect(outside).toMatchObject({ status: 1, stdout: expect.stringMatching(/^FAILED +consul-grpc/m) });
  expect(outside.stdout).toContain(`nothing listens on port ${GRPC_PORT} of pod consul/${CONSUL_SERVICE}-0`);
  expect(await runDoctor(cluster, 'consul-grpc')).toMatchObject({ status: 'failed' });

  await eventually(async () => {
    const { stdout } = await laptop(doctor, '--check=stuck-pods');
    expect(stdout).toMatch(
      new RegExp(
        `${late} is stuck in init: consul-connect-inject-init .*was not ready.*last errors of consul-lifecycle: .*ECONNREFUSED`,
        's',
      ),
    );
  }, PATIENCE);
  await namespace.deletePod({ metadata: { name: late, uid: '' } }, { gracePeriodSeconds: 1 });

  await eventually(
    async () => expect((await traced(call(orders))).steps[0].message).toContain('has lost Consul'),
    PATIENCE,
  );
  await consul.setIntention(client, billing, 'allow');
  expect(await traced(call(billing))).toMatchObject({
    arrives: false,
    steps: { 0: { status: 'fail', message: expect.stringMatching(/has lost Consul.* lacks this address of billing/) } },
  });
  expect(await arrives(call(billing))).toBe(false);
  await reopen();
  await untilArrives(call(billing));
});

test('with Consul stopped, doctor fails, and trace cannot tell but says why', async () => {
  const restart = await stopConsul(cluster);
  onTestFinished(async () => {
    await restart();
    await untilArrives(call(orders));
  }, 2 * PATIENCE.timeout);
  const report = await laptop(doctor, '--check=consul-servers');
  expect(report).toMatchObject({ status: 1, stdout: expect.stringContaining('Consul does not answer') });
  await eventually(async () => {
    expect(await traced(call(orders))).toMatchObject({
      arrives: null,
      steps: { 0: { status: 'unknown', message: expect.stringContaining('has lost Consul') } },
    });
  }, PATIENCE);
});

/** Never scheduled, and kept from the webhook. Half are behind the callee's Service, and half look injected. */
const filler = (index: number) => ({
  metadata: {
    name: `a-${index}`,
    labels: { [OWN_POD_LABEL]: 'true', ...(index % 2 ? { app: orders } : { [STATUS_KEY]: INJECTED }) },
  },
  spec: { schedulerName: 'none', containers: [{ name: 'app', image: APP_IMAGE }] },
});

async function growTo(size: number) {
  const { items } = await cluster.ok('GET', '/api/v1/pods');
  const indexes = Array.from({ length: size - items.length }, (_, offset) => items.length + offset);
  await pLimit(16).map(indexes, (index) =>
    cluster.ok('POST', `/api/v1/namespaces/${namespace.name}/pods`, filler(index)),
  );
}

test('a trace makes no more calls among 10,000 pods than among 100', { timeout: MANY_PODS_TIMEOUT_MS }, async () => {
  const toApiServer = vi.spyOn(KubeClient.prototype, 'call');
  const intoPods = vi.spyOn(KubeClient.prototype, 'webSocket');
  const toConsul = vi.spyOn(ConsulClient.prototype, 'request');
  const countCalls = async () => {
    vi.clearAllMocks();
    const { arrives: verdict, steps } = await traced(call(orders));
    expect(verdict, JSON.stringify(steps)).toBe(true);
    return {
      toApiServer: toApiServer.mock.calls.length,
      // How many connections carry the calls to Consul depends on their timing.
      intoPods: intoPods.mock.calls.filter(([path]) => !path.includes(CONSUL_SERVICE)).length,
      toConsul: toConsul.mock.calls.length,
    };
  };
  onTestFinished(async () => {
    const fillers = `/api/v1/namespaces/${namespace.name}/pods?labelSelector=${OWN_POD_LABEL}`;
    await eventually(
      async () => {
        await cluster.ok('DELETE', `${fillers}&limit=500`);
        expect((await cluster.ok('GET', `${fillers}&limit=1`)).items).toEqual([]);
      },
      { ...PATIENCE, timeout: MANY_PODS_TIMEOUT_MS },
    );
  }, MANY_PODS_TIMEOUT_MS);

  await growTo(FEW_PODS);
  const amongFew = await countCalls();
  expect(Math.min(...Object.values(amongFew))).toBeGreaterThan(0);
  await growTo(MANY_PODS);
  console.log(`A trace makes these calls: ${JSON.stringify(amongFew)}`);
  expect(await countCalls()).toEqual(amongFew);
});
