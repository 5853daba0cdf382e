import type { V1Container, V1Pod } from '@kubernetes/client-node';
import type { AnnotationValues } from '../annotations/table.ts';
import { PORTS } from '../pods/contract.ts';
import type { NamedBy, PodRecord } from '../pods/record.ts';
import type { Workload } from '../pods/workload.ts';
import { isPortNumber, namedPorts } from '../values/ports.ts';
import type { NumberRange } from '../values/syntax.ts';
import { isNamedLike } from '../namespaces/names.ts';
import { type ServiceFacts, selects } from './cluster-facts.ts';
import { type NameSettings, replacesInbound } from './name-settings.ts';

export interface PodPorts {
  /** The TCP ports, in the order of the containers. The app's own native sidecars come last. */
  declared: number[];
  named: Record<string, number>;
}

/** A pod under one of its names in Consul, with all that routing reads of it. Replicas give equal members. */
export interface Member {
  name: string;
  namedBy: NamedBy;
  namespace: string;
  labels: Record<string, string>;
  /** A pod with no owner stands for itself. */
  workload: Workload;
  acls: boolean;
  transparent: boolean;
  /** Its proxy can tell its ports apart, and can call its own name. Pods that an earlier release injected cannot. */
  routesPorts?: boolean;
  /** Its `proxy-config-map` replaces the public listener or the app's cluster. */
  hasOwnInbound?: boolean;
  ports: PodPorts;
  /** The port that admission recorded; 0 for none. */
  port: number;
  /** Who has fixed `port`. If nobody has, the port follows the home Service's target. */
  portFixedBy?: 'annotation' | 'builtin-proxy';
  /** Where this name's proxy takes mTLS. */
  proxyPort: number;
  /** Where the proxy serves metrics, if it does. */
  scrapePort?: number;
  /** The `kubernetes-service` annotation: no other Service counts for the pod. */
  onlyService?: string;
  excludedInbound?: NumberRange[];
  excludedOutbound?: NumberRange[];
  /** Kubernetes would send calls to the pod, once our readiness gate is open. */
  isReady?: boolean;
  hasBeenReady?: boolean;
  /** A release from before names had homes opened the pod's readiness gate, and so put the pod in rotation. */
  predatesHomes?: boolean;
  /** Our controller has written in the pod's status, which a tenant cannot, that it is registered under this name. */
  wasRegistered?: boolean;
  isTerminating?: boolean;
  /** The home in the pod's status, from which a name that has no stored route starts. */
  recordedHome?: string;
}

export type RoutingOptions = Pick<
  AnnotationValues,
  | 'servicePort'
  | 'serviceDefaultPort'
  | 'kubernetesService'
  | 'excludeInboundPorts'
  | 'excludeOutboundPorts'
  | 'proxyConfig'
>;

/** A running pod, or the template of pods to come. */
export interface RoutedPod extends Pick<Member, 'namespace' | 'labels' | 'workload' | 'ports'> {
  record: Pick<PodRecord, 'services' | 'namedBy' | 'proxy' | 'acls' | 'transparent' | 'scrapePort' | 'routesPorts'>;
  options: RoutingOptions;
}

export function membersOf({ record, options, namespace, labels, workload, ports }: RoutedPod): Member[] {
  return record.services.map(({ name, port }, index) => {
    const isAnnotated =
      options.servicePort?.length || options.serviceDefaultPort === port || record.services.length > 1;
    return {
      name,
      namedBy: record.namedBy,
      namespace,
      labels,
      workload,
      acls: record.acls ?? false,
      transparent: record.transparent ?? false,
      routesPorts: record.routesPorts,
      hasOwnInbound: replacesInbound(options.proxyConfig) || undefined,
      ports,
      port,
      // The builtin proxy takes the port as a flag, while Envoy learns it from the catalog.
      portFixedBy: isAnnotated ? 'annotation' : record.proxy === 'builtin' ? 'builtin-proxy' : undefined,
      proxyPort: PORTS.inbound + index,
      scrapePort: record.scrapePort,
      onlyService: options.kubernetesService,
      excludedInbound: options.excludeInboundPorts,
      excludedOutbound: options.excludeOutboundPorts,
    };
  });
}

/** Why the pod's proxy sends every call to one port. Undefined if it can tell its ports apart. */
export function whyOnePort(member: Member, settings: NameSettings): 'older-pods' | 'own-inbound' | undefined {
  if (!member.routesPorts) return 'older-pods';
  return member.hasOwnInbound || settings.hasOwnInbound ? 'own-inbound' : undefined;
}

export function tcpPorts({ ports }: V1Container): number[] {
  return (ports ?? [])
    .filter(({ protocol, containerPort }) => (protocol ?? 'TCP') === 'TCP' && isPortNumber(containerPort))
    .map(({ containerPort }) => containerPort);
}

/** The containers that run for as long as the pod does, and so may listen. `injected` are left out. */
export function servingContainers({ spec }: V1Pod, injected: Record<string, unknown> = {}): V1Container[] {
  const isOwnSidecar = ({ name, restartPolicy }: V1Container): boolean =>
    restartPolicy === 'Always' && !Object.hasOwn(injected, name);
  return [...(spec?.containers ?? []), ...(spec?.initContainers ?? []).filter(isOwnSidecar)];
}

export function podPorts(containers: V1Container[]): PodPorts {
  // Kubernetes looks a Service's named port up among the ports of the same protocol.
  const tcpOnly = containers.map(({ name, ports }) => ({
    name,
    ports: ports?.filter(({ protocol }) => (protocol ?? 'TCP') === 'TCP'),
  }));
  return { declared: containers.flatMap(tcpPorts), named: Object.fromEntries(namedPorts(tcpOnly)) };
}

export function isWithin(ranges: NumberRange[] | undefined, value: number): boolean {
  return ranges?.some(({ first, last }) => value >= first && value <= last) ?? false;
}

/** The pod's port that a Service's port leads to. Undefined if the pod has no port of that name. */
export function resolveTarget(targetPort: number | string, { named }: PodPorts): number | undefined {
  if (typeof targetPort === 'number') return targetPort;
  return Object.hasOwn(named, targetPort) ? named[targetPort] : undefined;
}

/** The pod's ports that the Service sends to, each once. */
export function targetsOf(service: ServiceFacts, ports: PodPorts): number[] {
  return [...new Set(service.ports.flatMap(({ targetPort }) => resolveTarget(targetPort, ports) ?? []))];
}

/** Of the Service's targets, the one that the pod declares first. One that is excluded from the mesh is the last choice. */
export function preferredTarget(
  service: ServiceFacts,
  { ports, excludedInbound }: Pick<Member, 'ports' | 'excludedInbound'>,
): number | undefined {
  const targets = targetsOf(service, ports);
  const inOrder = [...ports.declared.filter((port) => targets.includes(port)), ...targets];
  return inOrder.find((port) => !isWithin(excludedInbound, port)) ?? inOrder[0];
}

/** Whether all of the Service's calls to the pod go to ports that are excluded from redirection, or are not TCP. */
export function bypassesMesh(service: ServiceFacts, pod: Pick<Member, 'ports' | 'excludedInbound'>): boolean {
  if (service.headless && service.ports.length === 0) return false;
  const targets = targetsOf(service, pod.ports);
  return (
    service.ports.length === 0 || (targets.length > 0 && targets.every((port) => isWithin(pod.excludedInbound, port)))
  );
}

/**
 * Drops the Services that do not target the pod's `port`, if some Service with a ClusterIP does. Otherwise a Service
 * for metrics could become the home and change the name's port. A Service that has a ClusterIP and is named like the
 * name is always kept.
 */
export function keepingPort(
  services: ServiceFacts[],
  { name, port, ports }: Pick<Member, 'name' | 'port' | 'ports'>,
): ServiceFacts[] {
  const keepsPort = (service: ServiceFacts): boolean => targetsOf(service, ports).includes(port);
  if (!services.some((service) => !service.headless && keepsPort(service))) return services;
  return services.filter((service) => keepsPort(service) || (isNamedLike(service, name) && !service.headless));
}

export function selectsMember(service: ServiceFacts, member: Member): boolean {
  return service.namespace === member.namespace && selects(service, member.labels);
}

/** Whether the Service selects the pod, and neither `service-ignore` nor `kubernetes-service` leaves it out. */
export function countsFor(service: ServiceFacts, member: Member): boolean {
  return selectsMember(service, member) && !service.ignored && (member.onlyService ?? service.name) === service.name;
}

/** A Job that declares no port serves nothing, whatever its labels say; nor does a pod whose port is given as 0. */
export function servesNothing({ workload, ports, port, portFixedBy }: Member): boolean {
  if (portFixedBy === 'annotation') return port === 0;
  return (workload.kind === 'Job' || workload.kind === 'CronJob') && ports.declared.length === 0;
}

/** Whether the Service names its target ports, and the pod has none of them. */
export function lacksPortOf(service: ServiceFacts, member: Member): boolean {
  return service.ports.length > 0 && targetsOf(service, member.ports).length === 0;
}

export function sendsTo(service: ServiceFacts, member: Member): boolean {
  return countsFor(service, member) && !lacksPortOf(service, member) && !servesNothing(member);
}
