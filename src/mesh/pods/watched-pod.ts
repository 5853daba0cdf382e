import type { V1Pod } from '@kubernetes/client-node';
import { INJECTED, RECORD_ANNOTATION, STATUS_KEY } from '../keys.ts';
import { type MeshPod, MeshPodReader, stateOf } from './mesh-pod.ts';
import type { PodIdentity } from '../catalog/names.ts';
import { INIT_CONTAINER } from './contract.ts';
import { gateOf } from './gate.ts';
import { initConfigOf } from './init-config.ts';
import { routingConditionOf } from './routing-condition.ts';
import { quote } from '../../runtime/errors.ts';

/** Selects the pods that we have injected, and those that consul-k8s has. */
export const INJECTED_PODS = { labelSelector: `${STATUS_KEY}=${INJECTED}` };

/** A pod, as an instance or a token names it. Only consul-k8s ever leaves the UID out. */
export interface PodName {
  namespace: string;
  name: string;
  uid?: string;
}

export type PodLifecycle = PodIdentity & Pick<MeshPod, 'nodeName' | 'deletedAt' | 'finished' | 'healthy'>;

interface InitFacts {
  /** The auth method that the pod's init container was told to log in to. */
  authMethod: string | undefined;
  /** Init is running, and cannot end until the node agent has set the rules. */
  awaitsNodeAgent: boolean;
}

/** A pod whose record we cannot use is still watched: whatever it has in Consul must follow its health and its end. */
export type WatchedPod = PodLifecycle &
  InitFacts & { graceMs: number /** Its status says that it is meant to be in rotation. */; takesCalls: boolean } & (
    | { mesh: MeshPod }
    | { mesh?: undefined; fault: string }
  );

export function lifecycleOf(pod: V1Pod, clusterId: string): PodLifecycle {
  const { namespace = '', name = '', uid = '', deletionTimestamp } = pod.metadata ?? {};
  const { finished, healthy } = stateOf(pod, {});
  const deletedAt = deletionTimestamp && new Date(deletionTimestamp).getTime();
  return { clusterId, namespace, name, uid, nodeName: pod.spec?.nodeName, deletedAt, finished, healthy };
}

/** A release that wrote no such condition put every pod in rotation whose gate it opened. */
function takesCallsByStatus(pod: V1Pod): boolean {
  const condition = routingConditionOf(pod);
  return condition ? condition.status === 'True' : gateOf(pod) === 'open';
}

function initFactsOf(pod: V1Pod): InitFacts {
  const config = initConfigOf(pod);
  const isRunning = pod.status?.initContainerStatuses?.some(
    ({ name, state }) => name === INIT_CONTAINER && state?.running,
  );
  return { authMethod: config?.authMethod, awaitsNodeAgent: Boolean(config?.redirection?.byNodeAgent && isRunning) };
}

function meshPodOrFault(pod: V1Pod, clusterId: string, reader: MeshPodReader): MeshPod | string {
  const read = reader.read(pod);
  if (read.kind === 'unreadable') return read.reason;
  if (read.kind === 'not-injected') return `${RECORD_ANNOTATION} was removed; recreate the pod`;
  if (read.pod.clusterId === clusterId) return read.pod;
  return `${RECORD_ANNOTATION} names the cluster ${quote(read.pod.clusterId)}, not this one, so the pod did not pass our webhook; recreate it where the webhook applies`;
}

export function watchedPod(pod: V1Pod, clusterId: string, reader = new MeshPodReader()): WatchedPod {
  const life = lifecycleOf(pod, clusterId);
  const init = initFactsOf(pod);
  const read = meshPodOrFault(pod, clusterId, reader);
  // Fields are listed one by one: an object built by spreading takes more memory, and thousands of these are kept.
  return {
    clusterId,
    namespace: reader.share(life.namespace),
    name: life.name,
    uid: life.uid,
    nodeName: reader.share(life.nodeName),
    deletedAt: life.deletedAt,
    finished: life.finished,
    healthy: life.healthy,
    graceMs: (pod.spec?.terminationGracePeriodSeconds ?? 30) * 1000,
    takesCalls: takesCallsByStatus(pod),
    authMethod: reader.share(init.authMethod),
    awaitsNodeAgent: init.awaitsNodeAgent,
    ...(typeof read === 'string' ? { fault: read } : { mesh: read }),
  };
}

export function describePod({ namespace, name }: PodName): string {
  return `${namespace}/${name}`;
}

export function referenceTo({ namespace, name, uid }: PodName): PodName & { apiVersion: string; kind: string } {
  return { apiVersion: 'v1', kind: 'Pod', namespace, name, uid };
}
