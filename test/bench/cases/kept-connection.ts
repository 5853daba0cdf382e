import { type Cluster, openCluster } from '../../e2e/harness/cluster.ts';
import { prepareMeshCluster } from '../../e2e/harness/mesh-cluster.ts';
import { openConsul } from '../../e2e/harness/mesh-consul.ts';
import { createTestNamespace, type TestNamespace } from '../../e2e/harness/test-namespace.ts';
import { APP_PORT, account, pod, service } from '../../e2e/harness/workloads.ts';
import type { BenchCase, Figure } from '../case.ts';
import { earlierCheckout } from '../earlier-checkout.ts';
import { namespaceOfEarlierRelease } from '../pods/earlier-release.ts';
import { OTHER_PORT, SERVER, startCaller } from '../pods/kept-calls.ts';
import { percentile } from '../process-usage.ts';

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 40);
const CALLS_A_ROUND = 100;
const WARM_UP_CALLS = ROUNDS * 50;
const PROTOCOLS = ['tcp', 'http'] as const;
const annotations = { 'consul.hashicorp.com/transparent-proxy': 'true' };

type Protocol = (typeof PROTOCOLS)[number];

/** Starts a caller's pod, and a name of each protocol for each list of ports. Gives a caller for each name's each port. */
async function callersIn(cluster: Cluster, namespace: TestNamespace, portLists: number[][]) {
  const consul = await openConsul(cluster);
  const source = namespace.unique('caller');
  const starting = namespace.startPod(source, { annotations });
  async function callersOf(protocol: Protocol, ports: number[]) {
    const name = namespace.unique(`${protocol}-${ports.length}`);
    await consul.ok('PUT', '/v1/config', { Kind: 'service-defaults', Name: name, Protocol: protocol });
    await consul.setIntention(source, name, 'allow');
    await namespace.apply(
      account(name),
      service(name, { ports: ports.map((port) => ({ name: `port-${port}`, port })) }),
      pod(name, { annotations, container: { command: ['node', '-e', SERVER] } }),
    );
    await namespace.untilReady(name);
    return ports.map((port) => ({ url: `http://${name}:${port}/`, protocol, port, ports: ports.length }));
  }
  const names = PROTOCOLS.flatMap((protocol) => portLists.map((ports) => callersOf(protocol, ports)));
  const [from, targets] = await Promise.all([starting, Promise.all(names)]);
  return targets.flat().map((target) => ({
    ...target,
    ...startCaller(cluster, from, { ...target, isHttp: target.protocol === 'http' }),
    micros: [] as number[],
  }));
}

async function measure(cluster: Cluster, checkout: string): Promise<Figure[]> {
  const namespaces = [await createTestNamespace(cluster), await namespaceOfEarlierRelease(cluster, checkout)];
  const [ours, earlier] = await Promise.all([
    callersIn(cluster, namespaces[0], [[APP_PORT], [APP_PORT, OTHER_PORT]]),
    callersIn(cluster, namespaces[1], [[APP_PORT]]),
  ]);
  const callers = [...ours, ...earlier];
  await Promise.all(callers.map((caller) => caller.time(WARM_UP_CALLS)));
  for (let round = 0; round < ROUNDS; round++) {
    for (const caller of round % 2 ? callers.toReversed() : callers) {
      caller.micros.push(...(await caller.time(CALLS_A_ROUND)));
    }
  }
  for (const caller of callers) caller.stop();
  for (const { name } of namespaces) await cluster.ok('DELETE', `/api/v1/namespaces/${name}`);
  return ours.map(({ protocol, port, ports, micros }) => ({
    what: `${protocol}, ${ports === 1 ? 'one port' : `the ${port === APP_PORT ? 'main' : 'other'} port of two`}, median`,
    ours: percentile(micros, 0.5),
    unit: 'µs',
    beside: {
      what: "the earlier release's one port",
      value: percentile(earlier.find((caller) => caller.protocol === protocol)!.micros, 0.5),
    },
    atMost: 1.1,
  }));
}

async function run() {
  const checkout = earlierCheckout();
  const { folder, stop } = await prepareMeshCluster();
  try {
    return await measure(openCluster(folder), checkout);
  } finally {
    await stop();
  }
}

export default { name: 'kept-connection', onRequest: true, run } satisfies BenchCase;
