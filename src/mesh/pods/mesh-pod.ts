import type { V1Pod } from '@kubernetes/client-node';
import { LRUCache } from 'lru-cache';
import { InvalidValue } from '../../runtime/errors.ts';
import type { AnnotationValues } from '../annotations/table.ts';
import { READINESS_GATE, RECORD_ANNOTATION, TOKEN_LOST_ANNOTATION } from '../keys.ts';
import { isReservedName, type PodIdentity } from '../catalog/names.ts';
import { isNamedLike } from '../namespaces/names.ts';
import { INIT_CONTAINER } from './contract.ts';
import { type Gate, gateOf } from './gate.ts';
import { namedPorts } from '../values/ports.ts';
import { hasConsulPrefix, readAnnotations } from '../annotations/read.ts';
import {
  type Member,
  membersOf,
  type PodPorts,
  podPorts,
  type RoutingOptions,
  servingContainers,
} from '../routing/member.ts';
import { homeIn, lineAbout, routingConditionOf } from './routing-condition.ts';
import { SharedValues } from './shared-values.ts';
import { withVersion } from './version-meta.ts';
import { owningWorkload, type Workload } from './workload.ts';
import { type PodRecord, parseRecord } from './record.ts';

/** A small cache is enough: a list returns the pods of a workload together, and few workloads change at once. */
const MAX_WORKLOADS = 32;
/** Enough for the name and address of each Node of a large cluster, which recur all through a list. */
const MAX_TEXTS = 10_000;

/** What the controller keeps of an injected pod. `clusterId` is the record's, which may be another cluster's. */
export interface MeshPod extends PodIdentity {
  record: Omit<PodRecord, 'undo'>;
  labels: Record<string, string>;
  account: string;
  /** The annotations that affect its catalog entries. Users can edit them while the pod runs. */
  options: Pick<AnnotationValues, 'upstreams' | 'tags' | 'proxyConfig' | 'appAddress'> & RoutingOptions;
  /** From its annotations, and `version` from its labels. */
  meta: Record<string, string>;
  /** Errors in annotations that were edited after admission. Such annotations are treated as unset. */
  problems: string[];
  ports: PodPorts;
  workload: Workload;
  nodeName?: string;
  hostIp?: string;
  podIp?: string;
  /** Its `deletionTimestamp`, in milliseconds. */
  deletedAt?: number;
  finished: boolean;
  /** The pod's containers are ready and its readiness gates are true, leaving ours aside. */
  healthy: boolean;
  gate: Gate;
  /** Our init container has succeeded, so with ACLs the pod has logged in. */
  joined: boolean;
  /** A summary of restarts and exits of our containers. It changes whenever the preStop hook may have run. */
  containerRuns: string;
  tokenLostMark?: string;
  /** The message of the condition that says whether the pod takes calls. */
  routingMessage?: string;
}

type ReadPod = { kind: 'ours'; pod: MeshPod } | { kind: 'not-injected' } | { kind: 'unreadable'; reason: string };

export function serviceAccountOf({ spec }: V1Pod): string {
  return spec?.serviceAccountName || spec?.serviceAccount || 'default';
}

type StatusFields = Pick<MeshPod, 'finished' | 'healthy' | 'gate' | 'joined' | 'containerRuns'>;

export function stateOf(pod: V1Pod, ourContainers: Record<string, number>): StatusFields {
  const { spec, status } = pod;
  const isTrue = (type: string): boolean =>
    status?.conditions?.some((c) => c.type === type && c.status === 'True') ?? false;
  const gates = (spec?.readinessGates ?? []).map(({ conditionType }) => conditionType);
  const ours = (status?.initContainerStatuses ?? []).filter(({ name }) => Object.hasOwn(ourContainers, name));
  return {
    finished: status?.phase === 'Succeeded' || status?.phase === 'Failed',
    // Pods on a lost node keep ContainersReady: the node controller sets only Ready to false.
    healthy:
      isTrue('ContainersReady') &&
      gates.every((gate) => gate === READINESS_GATE || isTrue(gate)) &&
      !isOnLostNode(status),
    gate: gateOf(pod),
    joined: ours.some(({ name, state }) => name === INIT_CONTAINER && state?.terminated?.exitCode === 0),
    containerRuns: ours
      .filter(({ name, restartCount, state, lastState }) => {
        return restartCount > 0 || (name !== INIT_CONTAINER && (state?.terminated ?? lastState?.terminated));
      })
      .map(({ name, restartCount, state }) => `${name}:${restartCount}${state?.running ? '+' : '-'}`)
      .join(),
  };
}

/** With its containers ready, the kubelet sets Ready=False only for the gates. Any other reason is the node controller's. */
function isOnLostNode(status: V1Pod['status']): boolean {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  return ready !== undefined && ready.status !== 'True' && ready.reason !== 'ReadinessGatesNotReady';
}

/** What the replicas of a workload have in common. */
type WorkloadFields = Pick<MeshPod, 'record' | 'options' | 'meta' | 'problems' | 'ports'> & {
  ourContainers: Record<string, number>;
};

function readWorkloadFields(pod: V1Pod, annotations: Record<string, string>): WorkloadFields {
  const { undo, ...record } = parseRecord(annotations[RECORD_ANNOTATION] ?? '');
  const containers = servingContainers(pod, undo.containers);
  const { flatNamespace } = record;
  const consulNamespaces = flatNamespace === undefined ? undefined : { flatNamespace };
  const scope = { namespace: pod.metadata?.namespace ?? '', consulNamespaces };
  const { values, meta, problems } = readAnnotations(annotations, namedPorts(containers), scope);
  return {
    record,
    options: values,
    meta,
    problems: problems.map(({ message }) => message),
    ports: podPorts(containers),
    ourContainers: undo.containers,
  };
}

/** Reads injected pods. What the replicas of a workload have in common is parsed once, and shared to save memory. */
export class MeshPodReader {
  readonly #shared = new LRUCache<string, WorkloadFields>({ max: MAX_WORKLOADS });
  readonly #labels = new SharedValues<Record<string, string>>(MAX_WORKLOADS);
  readonly #metas = new SharedValues<Record<string, string>>(MAX_WORKLOADS);
  readonly #workloads = new SharedValues<Workload>(MAX_WORKLOADS);
  readonly #texts = new SharedValues<string>(MAX_TEXTS);

  /** The equal string that an earlier pod had, if any. */
  share<T extends string | undefined>(text: T): T {
    return text && (this.#texts.get(text) as T);
  }

  read(pod: V1Pod): ReadPod {
    const { metadata = {}, spec, status } = pod;
    const { annotations = {}, labels = {} } = metadata;
    if (annotations?.[RECORD_ANNOTATION] === undefined) return { kind: 'not-injected' };
    const ports = servingContainers(pod).map(({ name, ports }) => [name, ports]);
    // The cache key leaves out other tools' annotations, since a network plugin gives each pod different ones.
    const ours = Object.entries(annotations).filter(([key]) => hasConsulPrefix(key));
    const source = JSON.stringify([metadata.namespace, ours, ports]);
    let shared: WorkloadFields;
    try {
      shared = this.#shared.get(source) ?? readWorkloadFields(pod, annotations);
      this.#shared.set(source, shared);
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      return { kind: 'unreadable', reason: `${RECORD_ANNOTATION}: ${error.message}` };
    }
    const { finished, healthy, gate, joined, containerRuns } = stateOf(pod, shared.ourContainers);
    // Fields are listed one by one: an object built by spreading takes more memory, and thousands of these are kept.
    const meshPod: MeshPod = {
      clusterId: shared.record.cluster,
      namespace: this.share(metadata.namespace ?? ''),
      name: metadata.name ?? '',
      uid: metadata.uid ?? '',
      record: shared.record,
      labels: this.#labels.get(labels ?? {}),
      account: this.share(serviceAccountOf(pod)),
      options: shared.options,
      meta: this.#metas.get(withVersion(shared.meta, labels ?? {})),
      problems: shared.problems,
      ports: shared.ports,
      workload: this.#workloads.get(owningWorkload(pod) ?? { kind: 'Pod', name: metadata.name ?? '' }),
      nodeName: this.share(spec?.nodeName),
      hostIp: this.share(status?.hostIP),
      podIp: status?.podIP,
      deletedAt: metadata.deletionTimestamp && new Date(metadata.deletionTimestamp).getTime(),
      finished,
      healthy,
      gate,
      joined,
      containerRuns,
      tokenLostMark: annotations[TOKEN_LOST_ANNOTATION],
      routingMessage: this.share(routingConditionOf(pod)?.message),
    };
    return { kind: 'ours', pod: meshPod };
  }
}

export function readMeshPod(pod: V1Pod): ReadPod {
  return new MeshPodReader().read(pod);
}

/** Whether the name in Consul is that of the pod's service account. */
export function isAccountsName({ account, namespace }: MeshPod, name: string): boolean {
  return isNamedLike({ name: account, namespace }, name);
}

/** A gateway, a pod that has finished, or one whose record names a service that it may not be, has no say in any route. */
export function liveMembersOf(pod: MeshPod, acls: boolean): Member[] {
  const names = pod.record.services.map(({ name }) => name);
  const isForged = acls && (names.includes('default') || (names.length === 1 && !isAccountsName(pod, names[0] ?? '')));
  if (pod.finished || pod.record.gateway || isForged || names.some(isReservedName)) return [];
  const isGateOpen = pod.gate === 'open';
  return membersOf(pod).map((member) => ({
    ...member,
    isReady: pod.healthy && pod.deletedAt === undefined,
    hasBeenReady: isGateOpen || pod.healthy,
    predatesHomes: isGateOpen && pod.routingMessage === undefined,
    wasRegistered:
      isGateOpen && (pod.routingMessage === undefined || lineAbout(member, pod.routingMessage) !== undefined),
    isTerminating: pod.deletedAt !== undefined,
    recordedHome: homeIn(pod.routingMessage, member),
  }));
}
