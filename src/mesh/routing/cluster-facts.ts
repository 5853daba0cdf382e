import type { V1Namespace, V1Service } from '@kubernetes/client-node';
import { SERVICE_IGNORE_LABEL } from '../keys.ts';
import { SHARE_WITH_ANNOTATION } from '../owners/share-with.ts';
import { readBool } from '../values/scalars.ts';
import { type AnnouncedScrape, announcedScrape } from '../values/scrape.ts';

/** The fields of a Namespace that injection reads. */
export interface NamespaceFacts {
  name: string;
  labels: Record<string, string>;
  /** OpenShift's ranges of user and group ids, as written. */
  uidRange?: string;
  groupRanges?: string;
  /** The annotations by which Linkerd and Open Service Mesh are asked for. */
  linkerdInjection?: string;
  osmInjection?: string;
}

export interface ServicePort {
  port: number;
  /** A number, or the name of a container's port. */
  targetPort: number | string;
  appProtocol?: string;
}

/** The fields of a Service that injection and the controller read. */
export interface ServiceFacts {
  namespace: string;
  name: string;
  uid?: string;
  /** In milliseconds. A Service that is not stored yet is younger than all others. */
  createdAt: number;
  /** Its resource version, which orders Services that were created in the same second. */
  version: number;
  /** Empty where the Service selects no pod. */
  selector: Record<string, string>;
  ignored: boolean;
  headless: boolean;
  clusterIp?: string;
  /** A dual-stack Service's address in the other family. */
  secondClusterIp?: string;
  /** Its `sessionAffinity` is `ClientIP`. */
  hasAffinity: boolean;
  /** Its `internalTrafficPolicy` is `Local`. */
  isNodeLocal: boolean;
  /** It gives out pods that are not ready, as replicas need that find each other through it. */
  publishesNotReady: boolean;
  /** How it takes calls from outside the cluster, if it does. */
  externalBy?: 'NodePort' | 'LoadBalancer' | 'externalIPs';
  /** Its load balancer's first address or host name. */
  loadBalancer?: string;
  scrape?: AnnouncedScrape;
  /** Its `share-with` annotation. */
  shareWith?: string;
  /** TCP only: the mesh carries nothing else. */
  ports: ServicePort[];
}

export function namespaceFacts({ metadata }: V1Namespace): NamespaceFacts {
  return {
    name: metadata?.name ?? '',
    labels: metadata?.labels ?? {},
    uidRange: metadata?.annotations?.['openshift.io/sa.scc.uid-range'],
    groupRanges: metadata?.annotations?.['openshift.io/sa.scc.supplemental-groups'],
    linkerdInjection: metadata?.annotations?.['linkerd.io/inject'],
    osmInjection: metadata?.annotations?.['openservicemesh.io/sidecar-injection'],
  };
}

function externalBy(spec: V1Service['spec']): ServiceFacts['externalBy'] {
  if (spec?.type === 'NodePort' || spec?.type === 'LoadBalancer') return spec.type;
  return spec?.externalIPs?.length ? 'externalIPs' : undefined;
}

export function serviceFacts({ metadata, spec, status }: V1Service): ServiceFacts {
  const [balancer] = status?.loadBalancer?.ingress ?? [];
  const headless = spec?.clusterIP === 'None';
  return {
    namespace: metadata?.namespace ?? '',
    name: metadata?.name ?? '',
    uid: metadata?.uid,
    createdAt: metadata?.creationTimestamp ? new Date(metadata.creationTimestamp).getTime() : Number.MAX_SAFE_INTEGER,
    version: Number(metadata?.resourceVersion ?? 0),
    selector: spec?.type === 'ExternalName' ? {} : (spec?.selector ?? {}),
    ignored: readBool(metadata?.labels?.[SERVICE_IGNORE_LABEL]) === true,
    headless,
    clusterIp: headless ? undefined : spec?.clusterIP || undefined,
    secondClusterIp: spec?.clusterIPs?.[1],
    hasAffinity: spec?.sessionAffinity === 'ClientIP',
    isNodeLocal: spec?.internalTrafficPolicy === 'Local',
    publishesNotReady: spec?.publishNotReadyAddresses === true,
    externalBy: externalBy(spec),
    loadBalancer: balancer?.ip || balancer?.hostname,
    scrape: announcedScrape(metadata?.annotations),
    shareWith: metadata?.annotations?.[SHARE_WITH_ANNOTATION],
    ports: (spec?.ports ?? [])
      .filter(({ protocol }) => (protocol ?? 'TCP') === 'TCP')
      .map(({ port, targetPort, appProtocol }) => ({ port, targetPort: targetPort || port, appProtocol })),
  };
}

export function clusterIpsOf({ clusterIp, secondClusterIp }: ServiceFacts): string[] {
  return [clusterIp, secondClusterIp].filter((ip) => ip !== undefined);
}

export function selects({ selector }: ServiceFacts, labels: Record<string, string>): boolean {
  const wanted = Object.entries(selector);
  return wanted.length > 0 && wanted.every(([key, value]) => labels[key] === value);
}

/**
 * Drops the ignored ones from the Services that select a pod, and sorts the rest by their claim to name it: the one
 * named `preferred`, then those with a ClusterIP, then by name. `only` is the pod's `kubernetes-service` annotation.
 */
export function meshServices(selecting: readonly ServiceFacts[], preferred: string, only?: string): ServiceFacts[] {
  const rank = ({ name, headless }: ServiceFacts): number => (name === preferred ? 0 : headless ? 2 : 1);
  return selecting
    .filter(({ name, ignored }) => !ignored && (only === undefined || name === only))
    .sort((a, b) => rank(a) - rank(b) || (a.name < b.name ? -1 : 1));
}
