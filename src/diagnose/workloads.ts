import type { V1LabelSelector, V1ObjectMeta, V1Pod, V1PodTemplateSpec } from '@kubernetes/client-node';
import type { KubeClient, Page, Selection } from '../kube/client.ts';
import { PODS, pathOf, type Resource } from '../kube/resources.ts';
import { owningWorkload, type Workload } from '../mesh/pods/workload.ts';
import { quote } from '../runtime/errors.ts';

/** The kinds that a command takes as `KIND/NAME`, each with kubectl's short name. */
const KINDS = [
  { kind: 'Pod', apiVersion: 'v1', short: 'po' },
  { kind: 'Deployment', apiVersion: 'apps/v1', short: 'deploy' },
  { kind: 'StatefulSet', apiVersion: 'apps/v1', short: 'sts' },
  { kind: 'DaemonSet', apiVersion: 'apps/v1', short: 'ds' },
  { kind: 'ReplicaSet', apiVersion: 'apps/v1', short: 'rs' },
  { kind: 'Job', apiVersion: 'batch/v1' },
  { kind: 'CronJob', apiVersion: 'batch/v1', short: 'cj' },
];
/** One call reads at most this many pods, so that its cost does not grow with the cluster. Replicas are alike. */
export const MAX_PODS_READ = 500;
export const UNFINISHED = 'status.phase!=Succeeded,status.phase!=Failed';

/** Reads `deployment/web`, `deploy/web` or `deployments.apps/web`. Undefined for any other form. */
export function parseWorkload(text: string): Workload | undefined {
  const [, type = '', name = ''] = /^([a-z]+)(?:\.apps|\.batch)?\/([^/]+)$/i.exec(text) ?? [];
  const word = type.toLowerCase();
  const known = KINDS.find(({ kind, short }) => [kind.toLowerCase(), `${kind.toLowerCase()}s`, short].includes(word));
  return known && { kind: known.kind, name };
}

/** As kubectl takes it, such as `deployment/web`. */
export function describeWorkload({ kind, name }: Workload): string {
  return `${kind.toLowerCase()}/${name}`;
}

/** A pod with no owner stands for itself. */
export function workloadOf(pod: V1Pod): Workload {
  return owningWorkload(pod) ?? { kind: 'Pod', name: pod.metadata?.name ?? '' };
}

export function labelSelectorOf({ matchLabels = {}, matchExpressions = [] }: V1LabelSelector): string {
  const expressions = matchExpressions.map(({ key, operator, values = [] }) => {
    if (operator === 'Exists') return key;
    return operator === 'DoesNotExist' ? `!${key}` : `${key} ${operator.toLowerCase()} (${values.join(',')})`;
  });
  return [...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`), ...expressions].join(',');
}

/** Lists in exactly one call: everything, or the first `limit` objects. */
export async function listOnce<T>(
  kube: KubeClient,
  resource: Resource<T>,
  { namespace, limit, ...selectors }: Selection & { limit?: number },
  signal: AbortSignal,
): Promise<T[]> {
  const query = { ...selectors, limit: limit?.toString() };
  return (await kube.call<Page<T>>({ method: 'GET', path: pathOf(resource, { namespace }), query }, signal)).items;
}

export function isReady({ metadata, status }: V1Pod): boolean {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  return ready?.status === 'True' && !metadata?.deletionTimestamp;
}

/** Pods that stay come first, then ready ones, then the newest. */
function byRelevance(a: V1Pod, b: V1Pod): number {
  const rank = (pod: V1Pod): number => (pod.metadata?.deletionTimestamp ? 2 : isReady(pod) ? 0 : 1);
  const createdAt = ({ metadata }: V1Pod): number => new Date(metadata?.creationTimestamp ?? 0).getTime();
  return rank(a) - rank(b) || createdAt(b) - createdAt(a);
}

/** What the kinds have in common, as far as each has it. */
export interface WorkloadObject {
  metadata?: V1ObjectMeta;
  spec?: {
    replicas?: number;
    parallelism?: number;
    completions?: number;
    suspend?: boolean;
    selector?: V1LabelSelector;
    template?: V1PodTemplateSpec;
    jobTemplate?: { spec?: { template?: V1PodTemplateSpec } };
  };
  status?: {
    replicas?: number;
    desiredNumberScheduled?: number;
    updatedNumberScheduled?: number;
    active?: number;
    succeeded?: number;
    conditions?: { type: string; status: string; reason?: string; message?: string }[];
  };
}

export interface FoundWorkload extends Workload {
  namespace: string;
  object: WorkloadObject;
}

export function resourceOfKind(kind: string): Resource<WorkloadObject> {
  const apiVersion = KINDS.find((known) => known.kind === kind)?.apiVersion ?? 'v1';
  return { apiVersion, plural: `${kind.toLowerCase()}s` };
}

export const templateOf = ({ spec }: WorkloadObject): V1PodTemplateSpec =>
  spec?.template ?? spec?.jobTemplate?.spec?.template ?? {};

/** It is scaled to zero, or suspended. */
export const isPaused = ({ spec }: WorkloadObject): boolean => spec?.replicas === 0 || spec?.suspend === true;

export class NoLivePod extends Error {
  readonly workload: FoundWorkload;

  constructor(workload: FoundWorkload) {
    const described = describeWorkload(workload);
    super(`${described} has no live pod; see kubectl --namespace ${workload.namespace} describe ${described}`);
    this.workload = workload;
  }
}

/** The pod that stands for a workload. Throws if there is no such workload, and `NoLivePod` if it has none. */
export async function podOfWorkload(
  kube: KubeClient,
  namespace: string,
  workload: Workload,
  signal: AbortSignal,
): Promise<V1Pod> {
  const { kind, name } = workload;
  const found = await kube.get(resourceOfKind(kind), { namespace, name }, signal);
  if (!found) {
    throw new Error(
      `there is no ${kind.toLowerCase()} ${quote(name)} in namespace ${quote(namespace)}; check --namespace`,
    );
  }
  if (kind === 'Pod') return found as V1Pod;
  const selector = found.spec?.selector ?? { matchLabels: templateOf(found).metadata?.labels };
  const selection = { namespace, labelSelector: labelSelectorOf(selector), fieldSelector: UNFINISHED };
  // Selectors may overlap, so the pod's owner decides.
  const isOwn = (pod: V1Pod): boolean =>
    [workloadOf(pod), ...(pod.metadata?.ownerReferences ?? [])].some(
      (owner) => owner.kind === kind && owner.name === name,
    );
  const pods = await listOnce(kube, PODS, { ...selection, limit: MAX_PODS_READ }, signal);
  const [pod] = pods.filter(isOwn).sort(byRelevance);
  if (pod) return pod;
  throw new NoLivePod({ kind, name, namespace, object: found });
}
