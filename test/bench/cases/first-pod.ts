import { setTimeout as sleep } from 'node:timers/promises';
import { type Cluster, openCluster } from '../../e2e/harness/cluster.ts';
import { upgradeMesh } from '../../e2e/harness/installation.ts';
import { prepareMeshCluster } from '../../e2e/harness/mesh-cluster.ts';
import { untilSwept } from '../../e2e/harness/operator.ts';
import { createTestNamespace } from '../../e2e/harness/test-namespace.ts';
import { account, service } from '../../e2e/harness/workloads.ts';
import type { BenchCase, Figure } from '../case.ts';
import { type Moments, start } from '../pods/moments.ts';
import { percentile } from '../process-usage.ts';

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 7);
/** The kubelet looks at its containers, and probes them, once in this time. */
const KUBELET_PERIOD_MS = 1000;
const MAX_DELAY_SECONDS = 0.5;

/** A new name's first pod, and then its second. Each starts at another point of the kubelet's period in each round. */
async function twoPods(cluster: Cluster, round: number): Promise<Moments[]> {
  const namespace = await createTestNamespace(cluster);
  const name = namespace.unique('app');
  // With a wildcard, a new name's intentions must be written before its first pod may start.
  const spec = { destination: { name }, sources: [{ name: '*', action: 'allow' }] };
  const intention = {
    apiVersion: 'consul.hashicorp.com/v1alpha1',
    kind: 'ServiceIntentions',
    metadata: { name },
    spec,
  };
  await namespace.apply(account(name), service(name), intention);
  const starts: Moments[] = [];
  for (const podName of ['first', 'second']) {
    await sleep(KUBELET_PERIOD_MS * (1 + round / ROUNDS));
    starts.push((await start({ cluster, namespace, name, mesh: 'ours' }, podName)).moments);
  }
  await namespace.kubectl('delete', 'pods,serviceintentions', '--all');
  return starts;
}

async function measure(cluster: Cluster, mode: string): Promise<Figure[]> {
  await untilSwept(cluster);
  const rounds: Moments[][] = [];
  for (let round = 0; round <= ROUNDS; round++) rounds.push(await twoPods(cluster, round));
  // The first round is a warm-up.
  const seconds = (pod: number, step: string) =>
    percentile(
      rounds.slice(1).map((pods) => pods[pod][step] / 1000),
      0.5,
    );
  return ['init done', 'Ready'].flatMap((step) => {
    const [first, second] = [seconds(0, step), seconds(1, step)];
    const what = `${mode}: kubectl apply to ${step}`;
    return [
      { what: `${what}, first pod`, ours: first, unit: 's', beside: { what: 'second pod', value: second } },
      { what: `${what}, first pod later by`, ours: first - second, unit: 's', atMost: MAX_DELAY_SECONDS },
    ];
  });
}

async function run() {
  const { folder, stop } = await prepareMeshCluster();
  try {
    const cluster = openCluster(folder);
    const flat = await measure(cluster, 'flat names');
    await upgradeMesh(cluster, { global: { enableConsulNamespaces: true } });
    return [...flat, ...(await measure(cluster, 'namespaces'))];
  } finally {
    await stop();
  }
}

export default { name: 'first-pod', onRequest: true, run } satisfies BenchCase;
