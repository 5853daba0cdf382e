/** Pod Security, a quota or another webhook can refuse a pod that we admit. Only its workload's controller hears of that. */
import type { CoreV1Event } from '@kubernetes/client-node';
import { EVENTS } from '../kube/resources.ts';
import { groupBy } from '../runtime/group-by.ts';
import type { ClusterReads } from './cluster-reads.ts';
import { type FoundWorkload, resourceOfKind, type WorkloadObject } from './workloads.ts';

const timeOf = (date: Date | string | undefined): number => new Date(date ?? 0).getTime();
const lastSeen = ({ series, lastTimestamp, eventTime }: CoreV1Event): number =>
  timeOf(series?.lastObservedTime ?? lastTimestamp ?? eventTime);

function latest<T>(items: T[] | undefined, time: (item: T) => number): T | undefined {
  return items?.reduce((a, b) => (time(b) >= time(a) ? b : a));
}

/** Whether its controller is still trying to make a pod, or for a CronJob may be trying to make a Job. */
function lacksPods(kind: string, { spec = {}, status = {} }: WorkloadObject): boolean {
  if (kind === 'StatefulSet') return (status.replicas ?? 0) < (spec.replicas ?? 1);
  // With `maxSurge`, a node keeps its old pod while the new one is refused.
  if (kind === 'DaemonSet') return (status.updatedNumberScheduled ?? 0) < (status.desiredNumberScheduled ?? 0);
  if (spec.suspend) return false;
  if (kind === 'CronJob') return true;
  const remaining = (spec.completions ?? spec.parallelism ?? 1) - (status.succeeded ?? 0);
  return kind === 'Job' && (status.active ?? 0) < Math.min(spec.parallelism ?? 1, remaining);
}

/** Gives what the API server last answered to a workload's controller, if that was a refusal which still holds. */
export function failedCreations(
  reads: ClusterReads,
  only: string | undefined,
): (workload: FoundWorkload) => Promise<string | undefined> {
  const eventsByUid = (reason: string, namespace: string | undefined): Promise<Map<unknown, CoreV1Event[]>> =>
    reads.once(['events', reason, namespace], async () => {
      const events = await reads.list(EVENTS, { namespace, fieldSelector: `reason=${reason}` });
      // An Event in one namespace must not speak for a workload in another.
      const own = events.filter(({ metadata, involvedObject }) => metadata.namespace === involvedObject.namespace);
      return groupBy(own, ({ involvedObject }) => involvedObject.uid);
    });
  const jobsByOwner = (): Promise<Map<unknown, WorkloadObject[]>> =>
    reads.once(['jobs by owner', only], async () => {
      const jobs = await reads.list(resourceOfKind('Job'), { namespace: only });
      return groupBy(jobs, ({ metadata }) => metadata?.ownerReferences?.find(({ controller }) => controller)?.uid);
    });

  /** An Event stays for an hour after its cause is mended. */
  async function inEvents(kind: string, object: WorkloadObject): Promise<string | undefined> {
    const { uid, namespace } = object.metadata ?? {};
    if (!lacksPods(kind, object)) return undefined;
    const failure = latest((await eventsByUid('FailedCreate', only)).get(uid), lastSeen);
    if (!failure) return undefined;
    const successes = (await eventsByUid('SuccessfulCreate', namespace)).get(uid) ?? [];
    // Times are in whole seconds. In a tie, a refusal that still holds is soon repeated.
    return successes.some((each) => lastSeen(each) >= lastSeen(failure)) ? undefined : failure.message;
  }

  return async ({ kind, object }) => {
    // Only Deployments and ReplicaSets keep the answer in their status.
    const failure = object.status?.conditions?.find((each) => each.type === 'ReplicaFailure' && each.status === 'True');
    if (failure?.reason === 'FailedCreate') return failure.message ?? failure.reason;
    const own = await inEvents(kind, object);
    if (own || kind !== 'CronJob') return own;
    const jobs = (await jobsByOwner()).get(object.metadata?.uid);
    const lastRun = latest(jobs, ({ metadata }) => timeOf(metadata?.creationTimestamp));
    return lastRun && inEvents('Job', lastRun);
  };
}
