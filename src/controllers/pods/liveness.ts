import type { V1Pod } from '@kubernetes/client-node';
import { PODS } from '../../kube/resources.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Clock } from '../../runtime/clock.ts';
import { lifecycleOf, type PodLifecycle, type PodName } from '../../mesh/pods/watched-pod.ts';

/** A pod this long past the end of its grace period is on a node that nobody can reach. */
export const OVERDUE_MS = 120_000;

export type Liveness = { kind: 'alive'; pod: V1Pod } | { kind: 'dead'; why: string };

function whyEnded({ finished, deletedAt }: PodLifecycle, now: number): string | undefined {
  if (finished) return 'has finished';
  return deletedAt !== undefined && now >= deletedAt + OVERDUE_MS ? 'is long past its grace period' : undefined;
}

/** A cached pod that looks alive is left alone. Only `checkLiveness` may conclude that a pod is dead. */
export function looksAlive(pod: PodLifecycle | undefined, now: number): boolean {
  return pod !== undefined && whyEnded(pod, now) === undefined;
}

/** Asks the API server itself. A read that fails proves nothing, and throws. */
export async function checkLiveness(
  { kube, clusterId, clock }: { kube: KubeClient; clusterId: string; clock: Clock },
  { namespace, name, uid }: PodName,
  signal: AbortSignal,
): Promise<Liveness> {
  const pod = await kube.get(PODS, { namespace, name }, signal);
  if (!pod) return { kind: 'dead', why: 'is gone' };
  if (uid !== undefined && pod.metadata?.uid !== uid) return { kind: 'dead', why: 'was replaced by one of its name' };
  const why = whyEnded(lifecycleOf(pod, clusterId), clock.now());
  return why ? { kind: 'dead', why } : { kind: 'alive', pod };
}
