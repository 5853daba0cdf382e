import type { V1Container, V1Pod } from '@kubernetes/client-node';
import { INJECT_ANNOTATION, INJECTED, STATUS_KEY } from '../../../mesh/keys.ts';
import { type InitConfig, PROXY_CONTAINER } from '../../../mesh/pods/contract.ts';
import { initConfigOf } from '../../../mesh/pods/init-config.ts';
import { type MeshPod, readMeshPod } from '../../../mesh/pods/mesh-pod.ts';
import { readBool } from '../../../mesh/values/scalars.ts';
import { isInRange } from '../../../runtime/ip-range.ts';
import { describeWorkload, workloadOf } from '../../workloads.ts';

/** A pod on the way of a call. */
export interface TracedPod {
  namespace: string;
  name: string;
  object: V1Pod;
  /** Undefined unless we injected it, and can read its record. */
  mesh?: MeshPod;
  /** What init was told. Unlike the annotations, it cannot have changed since the pod started. */
  init?: InitConfig;
  /** It is marked as injected and we cannot read it, as with a pod of consul-k8s. */
  isForeign: boolean;
  /** It does not exist: it is the pod that its workload would get next, so there is no proxy to ask. */
  isHypothetical?: boolean;
}

export function tracedPod(object: V1Pod): TracedPod {
  const { namespace = '', name = '', labels } = object.metadata ?? {};
  const read = readMeshPod(object);
  if (read.kind === 'ours') {
    return { namespace, name, object, mesh: read.pod, init: initConfigOf(object), isForeign: false };
  }
  return { namespace, name, object, isForeign: read.kind === 'unreadable' || labels?.[STATUS_KEY] === INJECTED };
}

/** Where the user makes a change: the pod's workload, as kubectl takes it. */
export const ownerOf = ({ object }: TracedPod): string => describeWorkload(workloadOf(object));

export const kubectlFor = ({ namespace }: TracedPod): string => `kubectl --namespace ${namespace}`;

export function howToRestart(pod: TracedPod): string {
  return /^(deployment|statefulset|daemonset)\//.test(ownerOf(pod))
    ? `run ${kubectlFor(pod)} rollout restart ${ownerOf(pod)}`
    : `delete pod ${pod.name} and make it again`;
}

export function howToInject(pod: TracedPod): string {
  if (readBool(pod.object.metadata?.annotations?.[INJECT_ANNOTATION]) !== true) {
    return `Annotate the pods of ${ownerOf(pod)} with ${INJECT_ANNOTATION}: "true".`;
  }
  return `The pod asks for injection, so ${howToRestart(pod)}. If that does not help, consul-injector explain --namespace ${pod.namespace} pod/${pod.name} says why.`;
}

/** The pod's proxy containers, in the order of its names. */
export function proxyContainers({ spec }: V1Pod): V1Container[] {
  const isProxy = ({ name }: V1Container): boolean =>
    Object.values(PROXY_CONTAINER).some((base) => name.startsWith(base));
  return (spec?.initContainers ?? []).filter(isProxy);
}

/** Each of `ranges` is a port, or `first:last`. */
function hasPort(ranges: string[], port: number): boolean {
  return ranges.some((range) => {
    const [first = 0, last = first] = range.split(':').map(Number);
    return port >= first && port <= last;
  });
}

/** Whether a connection to this port of the pod goes to its proxy. */
export function redirectsInbound({ init }: TracedPod, port: number): boolean {
  return init?.redirection !== undefined && !hasPort(init.redirection.excludeInboundPorts, port);
}

/** Whether the app's connection to this address goes to its proxy. */
export function redirectsOutbound({ init }: TracedPod, ip: string | undefined, port: number | undefined): boolean {
  const rules = init?.redirection;
  if (!rules || (port !== undefined && hasPort(rules.excludeOutboundPorts, port))) return false;
  return ip === undefined || !rules.excludeOutboundCidrs.some((cidr) => isInRange(ip, cidr));
}
