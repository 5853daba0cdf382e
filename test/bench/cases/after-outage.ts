import { setTimeout as sleep } from 'node:timers/promises';
import { type Cluster, openCluster } from '../../e2e/harness/cluster.ts';
import { stopConsul } from '../../e2e/harness/consul-faults.ts';
import { prepareMeshCluster } from '../../e2e/harness/mesh-cluster.ts';
import { openConsul } from '../../e2e/harness/mesh-consul.ts';
import { untilSwept } from '../../e2e/harness/operator.ts';
import { createTestNamespace, isTrue, PATIENCE } from '../../e2e/harness/test-namespace.ts';
import { account, deployment, service } from '../../e2e/harness/workloads.ts';
import { eventually } from '../../support/eventually.ts';
import type { BenchCase, Figure } from '../case.ts';
import { percentile } from '../process-usage.ts';

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 3);
const OUTAGE_MS = Number(process.env.BENCH_OUTAGE_SECONDS ?? 10) * 1000;
const MAX_SLOWDOWN = 1.3;
const APP = {
  annotations: { 'consul-injector/drain-delay': '0s' },
  container: { args: ['sh', '-c', 'trap exit TERM; echo >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait'] },
};

async function measure(cluster: Cluster): Promise<Figure[]> {
  const [namespace, consul] = await Promise.all([createTestNamespace(cluster), openConsul(cluster)]);
  const name = namespace.unique('app');
  const patch = (spec: object) =>
    cluster.ok('PATCH', `/apis/apps/v1/namespaces/${namespace.name}/deployments/${name}`, { spec });

  /** The seconds from a change of the Deployment until its one new pod is Ready. It then has one pod again. */
  async function timeNewPod(spec: object) {
    const [old] = await namespace.podsOf(name);
    const began = performance.now();
    await patch(spec);
    const isNewAndReady = (pod) => pod.metadata.uid !== old.metadata.uid && isTrue(pod, 'Ready');
    await eventually(
      async () => {
        if (!(await namespace.podsOf(name)).some(isNewAndReady)) throw new Error('no new pod is Ready');
      },
      { ...PATIENCE, interval: 50 },
    );
    const seconds = (performance.now() - began) / 1000;
    await patch({ replicas: 1 });
    await namespace.untilRolledOut(name);
    return seconds;
  }

  await namespace.apply(account(name), service(name), deployment(name, 1, APP));
  await Promise.all([namespace.untilRolledOut(name), untilSwept(cluster)]);
  const [usual, rollout, afterOutage]: number[][] = [[], [], []];
  // These come first, so that no outage has a part in them.
  for (let round = 0; round < ROUNDS; round++) {
    usual.push(await timeNewPod({ replicas: 2 }));
    rollout.push(await timeNewPod({ template: { metadata: { annotations: { 'bench.test/round': `${round}` } } } }));
  }
  for (let round = 0; round < ROUNDS; round++) {
    const startConsul = await stopConsul(cluster, consul);
    await sleep(OUTAGE_MS);
    await startConsul();
    afterOutage.push(await timeNewPod({ replicas: 2 }));
  }
  const beside = { what: 'a usual scale-up', value: percentile(usual, 0.5) };
  const figure = (what: string, seconds: number[]) => ({ what, ours: percentile(seconds, 0.5), unit: 's', beside });
  return [
    { ...figure("a scale-up at Consul's return, until Ready", afterOutage), atMost: MAX_SLOWDOWN },
    figure("a rollout's pod, whose gate opens only in rotation, until Ready", rollout),
  ];
}

async function run() {
  const { folder, stop } = await prepareMeshCluster();
  try {
    return await measure(openCluster(folder));
  } finally {
    await stop();
  }
}

export default { name: 'after-outage', onRequest: true, run } satisfies BenchCase;
