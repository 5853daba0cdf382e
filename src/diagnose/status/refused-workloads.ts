import type { Installation } from '../installation.ts';
import { nextPodJudge } from '../next-pod.ts';
import { type FoundWorkload, resourceOfKind, type WorkloadObject } from '../workloads.ts';

/** A ReplicaSet is left to its Deployment, which keeps many old ones. */
const KINDS = ['Deployment', 'StatefulSet', 'DaemonSet', 'CronJob', 'Job'];

export interface RefusedWorkload extends FoundWorkload {
  reason: string;
}

/** A Job that a CronJob made is listed under that. */
function makesPods(kind: string, { metadata, status }: WorkloadObject): boolean {
  const hasEnded = status?.conditions?.some(
    (each) => ['Complete', 'Failed'].includes(each.type) && each.status === 'True',
  );
  const isScheduled = metadata?.ownerReferences?.some((owner) => owner.kind === 'CronJob');
  return !metadata?.deletionTimestamp && !(kind === 'Job' && (hasEnded || isScheduled));
}

/**
 * The workloads that ask for the mesh and cannot get a new pod, of one namespace or of all. `unread` is an error that may
 * have hidden more.
 */
export async function refusedWorkloads(
  installation: Installation,
  only: string | undefined,
  signal: AbortSignal,
): Promise<{ refused: RefusedWorkload[]; unread?: unknown }> {
  const judge = await nextPodJudge(installation, only, signal);
  const refused: RefusedWorkload[] = [];
  let unread: unknown;
  for (const kind of KINDS) {
    for (const object of await installation.reads.list(resourceOfKind(kind), { namespace: only })) {
      const { namespace = '', name = '' } = object.metadata ?? {};
      const workload = { kind, namespace, name, object };
      const next = makesPods(kind, object) ? await judge(workload) : undefined;
      if (next?.kind === 'refused') refused.push({ ...workload, reason: next.reason });
      else unread ??= next?.unread;
    }
  }
  return { refused, unread };
}
