import { afterAll, beforeAll, describe } from 'vitest';
import { blackHole } from '../harness/black-hole.ts';
import { cluster, fileNamespace, test } from '../harness/fixtures.ts';
import {
  CONSUL_SERVER_NAME,
  CONSUL_SERVICE,
  RELEASE_NAMESPACE,
  scaleInjector,
  upgradeMesh,
} from '../harness/installation.ts';
import { entriesAs, NO_ENTRIES, openConsul } from '../harness/mesh-consul.ts';
import { exitStatuses } from '../harness/test-namespace.ts';
import { account, pod } from '../harness/workloads.ts';

const namespace = await fileNamespace();
const [plain, rotating, cutOff, unborn] = ['plain', 'rotating', 'cut-off', 'unborn'].map(namespace.unique);
let firstAddress: string;

/** Gives Consul a second IP address, and puts it first in the injector's list. */
async function giveConsulTwoAddresses() {
  const { spec } = await cluster.ok('GET', `/api/v1/namespaces/${RELEASE_NAMESPACE}/services/${CONSUL_SERVICE}`);
  const alias = await cluster.apply({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'consul-alias', namespace: RELEASE_NAMESPACE },
    spec: { selector: spec.selector, ports: spec.ports },
  });
  firstAddress = alias.spec.clusterIP;
  const { port } = await openConsul(cluster);
  const hosts = [firstAddress, `${CONSUL_SERVICE}.${RELEASE_NAMESPACE}.svc`];
  const extraArgs = hosts.map((host) => `--consul-address=https://${host}:${port}`);
  await upgradeMesh(cluster, {
    connectInject: { extraArgs: [...extraArgs, `--consul-tls-server-name=${CONSUL_SERVER_NAME}`] },
  });
}

beforeAll(async () => {
  await giveConsulTwoAddresses();
  await namespace.apply(account(unborn), pod(unborn, { spec: { schedulingGates: [{ name: 'e2e.test/wait' }] } }));
  await Promise.all([
    namespace.startPod(plain),
    namespace.startPod(rotating),
    namespace.startPod(cutOff, { annotations: { 'consul-injector/prestop-timeout': '1s' } }),
  ]);
  await scaleInjector(cluster, 0);
});

afterAll(async () => {
  await scaleInjector(cluster);
  await upgradeMesh(cluster);
});

describe.concurrent('with the controller stopped', () => {
  test("a pod's own hook removes its instances and token", async ({ consul, expect }) => {
    const started = await namespace.getPod(plain);
    expect(await consul.entriesOf(started)).toEqual(entriesAs(plain));

    await namespace.deletePod(started);
    expect(await consul.entriesOf(started)).toEqual(NO_ENTRIES);
  });

  test('the hook does so too when the first server address is black-holed', async ({
    consul,
    expect,
    onTestFinished,
  }) => {
    const started = await namespace.getPod(rotating);
    expect(await consul.entriesOf(started)).toEqual(entriesAs(rotating));
    const log = await namespace.followLog(started, 'consul-lifecycle');
    const hole = await blackHole(cluster, { from: started.status.podIP, to: firstAddress });
    onTestFinished(hole.lift);

    expect(exitStatuses(await namespace.deletePod(started))).toEqual([0, 0, 0, 0]);
    expect(await log.whole, 'it tried the first address').toContain(firstAddress);
    expect(await consul.entriesOf(started)).toEqual(NO_ENTRIES);
  });

  test('a pod deleted while init waits for its registration logs out', async ({ consul, expect }) => {
    await namespace.kubectl('patch', 'pod', unborn, '--type=merge', '--patch={"spec":{"schedulingGates":null}}');
    const waiting = await namespace.getPod(unborn);
    await consul.untilEntries(waiting, { ...NO_ENTRIES, tokens: 1 });

    expect(exitStatuses(await namespace.deletePod(waiting))).not.toContain(137);
    expect(await consul.entriesOf(waiting)).toEqual(NO_ENTRIES);
  });
});

test('the controller, once back, removes a pod that died meanwhile without reaching Consul', async ({
  consul,
  expect,
  onTestFinished,
}) => {
  const started = await namespace.getPod(cutOff);
  for (const to of [firstAddress, consul.ip]) {
    const hole = await blackHole(cluster, { from: started.status.podIP, to });
    onTestFinished(hole.lift);
  }
  await namespace.deletePod(started);
  expect(await consul.entriesOf(started)).toEqual(entriesAs(cutOff));

  await scaleInjector(cluster);
  await consul.untilEntries(started, NO_ENTRIES);
});
