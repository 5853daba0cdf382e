import { LIFECYCLE_CONTAINER } from '../../../src/mesh/pods/contract.ts';
import type { Cluster } from '../harness/cluster.ts';
import { containerStatus, isTrue } from '../harness/test-namespace.ts';
import { shortName } from './workloads.ts';

const WATCH_SECONDS = 86_400;

/** One pod, with the times at which the watch first showed each stage. */
export interface Life {
  name: string;
  workload: string;
  /** As last seen. */
  pod: any;
  created: number;
  appStarted?: number;
  ready?: number;
  leaving?: number;
  gone?: number;
}

export type PodHistory = Awaited<ReturnType<typeof watchPods>>;

/** Follows every pod of the namespace, and remembers those that have gone. */
export async function watchPods(cluster: Cluster, namespace: string, onAppStart: (life: Life) => void) {
  const byName = new Map<string, Life>();
  const restarted = new Set<string>();
  const changes = await cluster.stream(
    `/api/v1/namespaces/${namespace}/pods?watch=true&resourceVersion=0&timeoutSeconds=${WATCH_SECONDS}`,
  );
  let end: string | undefined;

  function record(type: string, pod: any) {
    const now = Date.now();
    const { name, deletionTimestamp } = pod.metadata;
    const life: Life = byName.get(name) ?? { name, workload: shortName(name), pod, created: now };
    byName.set(name, life);
    life.pod = pod;
    const app = containerStatus(pod, 'app');
    for (const container of ['app', LIFECYCLE_CONTAINER]) {
      if (containerStatus(pod, container)?.restartCount > 0) restarted.add(`${container} of ${name}`);
    }
    if (app?.state.running && life.appStarted === undefined) {
      life.appStarted = now;
      onAppStart(life);
    }
    if (isTrue(pod, 'Ready')) life.ready ??= now;
    if (deletionTimestamp) life.leaving ??= now;
    if (type === 'DELETED') life.gone = now;
  }

  async function follow() {
    for await (const line of changes) {
      const { type, object } = JSON.parse(line);
      if (type === 'ERROR') return object.message;
      record(type, object);
    }
    return 'the API server closed it';
  }
  void follow().then((reason) => (end = reason));

  function lives() {
    if (end !== undefined) throw new Error(`the watch on pods ended early: ${end}`);
    return [...byName.values()];
  }
  return { lives, restarted, lifetimes: () => lives().filter(({ gone }) => gone).length };
}
