// What an operator does to the shared release, and looks at.
import { readFile } from 'node:fs/promises';
import { eventually } from '../../support/eventually.ts';
import type { Cluster } from './cluster.ts';
import { leaderPod, RELEASE, RELEASE_NAMESPACE, requireRolledOut, valuesFile } from './installation.ts';
import { PATIENCE, type Pod } from './test-namespace.ts';

export const inRelease = (cluster: Cluster, ...args: string[]) =>
  cluster.kubectl([`--namespace=${RELEASE_NAMESPACE}`, ...args]);

/** The values that the harness installed the chart with. */
export const installedValues = async (cluster: Cluster) => JSON.parse(await readFile(valuesFile(cluster), 'utf8'));

export async function releasePods(cluster: Cluster, component: 'injector' | 'consul'): Promise<any[]> {
  const selector = `app.kubernetes.io/instance=${RELEASE},app.kubernetes.io/component=${component}`;
  return (await cluster.ok('GET', `/api/v1/namespaces/${RELEASE_NAMESPACE}/pods?labelSelector=${selector}`)).items;
}

/** Waits until every replica is of the current revision and the earlier ones have gone. */
export function untilReplicasReplaced(cluster: Cluster) {
  return eventually(async () => {
    const found = await cluster.ok('GET', `/apis/apps/v1/namespaces/${RELEASE_NAMESPACE}/deployments/${RELEASE}`);
    requireRolledOut(found);
    const { length } = await releasePods(cluster, 'injector');
    if (length !== found.spec.replicas) throw new Error(`the injector still has ${length} pods`);
  }, PATIENCE);
}

/** Waits until the present leader has ended a sweep: its first, or one later than `since`. */
export function untilSwept(cluster: Cluster, since = 0) {
  return eventually(async () => {
    const { body } = await cluster.get(`http://${(await leaderPod(cluster)).status.podIP}:9444/metrics`);
    const seconds = Number(/^consul_injector_last_sweep_success_timestamp_seconds (\S+)$/m.exec(body)?.[1]);
    if (!(seconds * 1000 > since)) throw new Error('the leader has not swept');
  }, PATIENCE);
}

/** Waits until a mounted Secret shows `content` in a pod of the release. Any change to a pod hurries the kubelet. */
export function untilMounted(cluster: Cluster, { metadata }: Pod, file: string, content: string) {
  return eventually(async () => {
    await cluster.ok('PATCH', `/api/v1/namespaces/${RELEASE_NAMESPACE}/pods/${metadata.name}`, {
      metadata: { annotations: { refreshed: new Date().toISOString() } },
    });
    const found = await inRelease(cluster, 'exec', metadata.name, '--', 'cat', file);
    if (found !== content) throw new Error(`${metadata.name} still has the earlier ${file}`);
  }, PATIENCE);
}

/** One check of `doctor`, run in an injector's pod. */
export async function runDoctor(cluster: Cluster, check: string) {
  // Status 1 comes with a report too.
  const script = 'consul-injector doctor --output=json --check="$0" || [ $? = 1 ]';
  const report = await inRelease(cluster, 'exec', `deployment/${RELEASE}`, '--', 'sh', '-c', script, check);
  return JSON.parse(report).checks[0] as { status: string; findings: { message: string }[] };
}
