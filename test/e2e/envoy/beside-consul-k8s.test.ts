import { expect } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { allFrom, listeningOn, podOf, settledAnswersAt } from '../harness/answers.ts';
import { cluster, test } from '../harness/fixtures.ts';
import type { MeshConsul } from '../harness/mesh-consul.ts';
import { PATIENCE, type Pod, type TestNamespace } from '../harness/test-namespace.ts';
import { account, APP_PORT, service } from '../harness/workloads.ts';
import { startCalls, untilListenerHas, type Way } from '../upgrade/callers.ts';

const PORTS = [APP_PORT, 9090].map((targetPort, index) => ({ name: `port-${index}`, port: 80 + index, targetPort }));
/** Reserved for documentation. The pod there is never ready, so nobody dials it. */
const THEIR_POD_IP = '192.0.2.77';

/** Does what consul-k8s does for a pod of its own that the Service selects, and for that pod's end. */
function consulK8s(consul: MeshConsul, namespace: TestNamespace, name: string, clusterIP: string) {
  const Node = `${name}-virtual`;
  const ID = `${name}-0-${name}-sidecar-proxy`;
  const slice = {
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { name: 'theirs', labels: { 'kubernetes.io/service-name': name } },
    addressType: 'IPv4',
    ports: PORTS.map(({ name, targetPort }) => ({ name, port: targetPort })),
    endpoints: [{ addresses: [THEIR_POD_IP], conditions: { ready: false } }],
  };
  return {
    async addPod() {
      await namespace.apply(slice);
      await consul.ok('PUT', '/v1/catalog/register', {
        Node,
        Address: THEIR_POD_IP,
        NodeMeta: { 'synthetic-node': 'true' },
        Service: {
          ID,
          Kind: 'connect-proxy',
          Service: `${name}-sidecar-proxy`,
          Address: THEIR_POD_IP,
          Port: 20000,
          Meta: {
            'managed-by': 'consul-k8s-endpoints-controller',
            'k8s-namespace': namespace.name,
            'pod-name': `${name}-0`,
          },
          TaggedAddresses: { virtual: { Address: clusterIP, Port: 80 } },
          Proxy: { DestinationServiceName: name, LocalServicePort: APP_PORT, Mode: 'transparent' },
        },
        Check: {
          CheckID: `${namespace.name}/${ID}`,
          Name: 'Kubernetes Readiness Check',
          ServiceID: ID,
          Status: 'critical',
        },
      });
      await consul.ok('PUT', '/v1/internal/service-virtual-ip', { Service: name, ManualVIPs: [clusterIP] });
    },
    /** The manual virtual IP stays. */
    async removePod() {
      await namespace.kubectl('delete', 'endpointslice', slice.metadata.name);
      await consul.ok('PUT', '/v1/catalog/deregister', { Node });
    },
  };
}

test('a Service with several ports is virtual while consul-k8s has a pod of it, and direct otherwise', async ({
  namespace,
  consul,
  annotate,
}) => {
  const [broker, client] = ['broker', 'client'].map(namespace.unique);
  await consul.setIntention(client, broker, 'allow');
  const { clusterIP } = (await namespace.apply(account(broker), account(client), service(broker, { ports: PORTS })))
    .spec;
  const theirs = consulK8s(consul, namespace, broker, clusterIP);
  const callers: Pod[] = [];
  const startCaller = async () => {
    await namespace.apply(podOf(client, `caller-${callers.length}`));
    callers.push(await namespace.untilReady(`caller-${callers.length}`));
    expect(await namespace.call(callers.at(-1)!, `http://${clusterIP}/`)).toBe(broker);
  };
  const untilCallersGo = (way: Way) =>
    Promise.all(callers.map((caller) => untilListenerHas(namespace, caller, { [clusterIP]: way })));

  await theirs.addPod();
  await namespace.apply(podOf(broker, broker, { container: listeningOn(APP_PORT, 9090) }));
  await namespace.untilReady(broker);
  await startCaller();
  expect(await untilCallersGo('virtual')).toEqual([0]);

  const calls = await startCalls(cluster, namespace, callers[0], [clusterIP]);
  try {
    await theirs.removePod();
    await untilCallersGo('direct');
    expect(await settledAnswersAt(namespace, callers[0], `${clusterIP}:81`)).toEqual(allFrom(broker, 9090));

    await theirs.addPod();
    await startCaller();
    await untilCallersGo('virtual');

    await theirs.removePod();
    await annotate(`listeners rejected, by caller: ${(await untilCallersGo('direct')).join(', ')}`);
  } finally {
    await calls.stop();
  }
  expect([new Set(calls.answeredBy), calls.failures]).toEqual([new Set([`${clusterIP} ${broker}:${APP_PORT}`]), []]);
  const { Chain } = await consul.ok('GET', `/v1/discovery-chain/${broker}`);
  expect(Chain.ManualVirtualIPs ?? []).toEqual([]);
  await eventually(
    async () => expect((await consul.request('GET', `/v1/config/service-resolver/${broker}`)).status).toBe(404),
    PATIENCE,
  );
});
