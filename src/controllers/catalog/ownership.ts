import type { CatalogNode, StoredService } from '../../consul/catalog.ts';
import { loginMetaOf, type TokenSummary } from '../../consul/tokens.ts';
import { MANAGED_BY, META } from '../../mesh/keys.ts';
import { addressNodeName, addressUid } from '../../mesh/catalog/address-entries.ts';
import { consulNodeName } from '../../mesh/catalog/names.ts';
import type { PodName } from '../../mesh/pods/watched-pod.ts';
import type { Source } from './snapshot.ts';

/** What marks an entry in Consul as one cluster's. All else is someone else's. */

export type OwnPod = Required<PodName>;

/** Anyone with a token can write meta, so it is not taken for a pod's name unless it could be one. */
export function podNamed(namespace = '', name = '', uid?: string): PodName | undefined {
  const isName = (text: string): boolean => /^[a-z0-9][a-z0-9.-]{0,252}$/.test(text);
  return isName(namespace) && isName(name) ? { namespace, name, uid: uid || undefined } : undefined;
}

export function podInMeta({ Meta }: StoredService): PodName | undefined {
  return podNamed(Meta?.[META.namespace], Meta?.[META.podName], Meta?.[META.podUid]);
}

export function podInLogin(token: TokenSummary, meta = loginMetaOf(token)): PodName | undefined {
  const [namespace, name, ...rest] = meta.pod?.split('/') ?? [];
  return rest.length === 0 ? podNamed(namespace, name, meta['pod-uid']) : undefined;
}

function withUid(pod: PodName | undefined): OwnPod | undefined {
  return pod?.uid === undefined ? undefined : { ...pod, uid: pod.uid };
}

function isOurs({ Meta }: StoredService, clusterId: string): boolean {
  return Meta?.[META.managedBy] === MANAGED_BY && Meta[META.clusterId] === clusterId;
}

/** The name that one of this cluster's address entries leads to. */
export function nameOfAddressEntry(service: StoredService, clusterId: string): string | undefined {
  const isEntry =
    isOurs(service, clusterId) && service.Meta?.[META.podUid] === addressUid(service.Meta?.[META.clusterIp] ?? '');
  return isEntry ? service.Proxy?.DestinationServiceName : undefined;
}

export function podOfInstance(service: StoredService, clusterId: string): OwnPod | undefined {
  return isOurs(service, clusterId) && !nameOfAddressEntry(service, clusterId)
    ? withUid(podInMeta(service))
    : undefined;
}

export function podSource(clusterId: string): Source<OwnPod> {
  const ownerOf = (service: StoredService): OwnPod | undefined => podOfInstance(service, clusterId);
  return { nodeMeta: { [META.clusterId]: clusterId }, ownerOf, setsWeights: false };
}

export function podOfToken(token: TokenSummary, clusterId: string): OwnPod | undefined {
  const meta = loginMetaOf(token);
  return token.AuthMethod && meta.cluster === clusterId ? withUid(podInLogin(token, meta)) : undefined;
}

export function ownNodeMeta(clusterId: string): Record<string, string> {
  return { [META.syntheticNode]: 'true', [META.managedBy]: MANAGED_BY, [META.clusterId]: clusterId };
}

/** The Kubernetes Node that a synthetic node of this cluster stands for. */
export function kubernetesNodeOf({ Node, Meta }: CatalogNode, clusterId: string): string | undefined {
  const suffix = consulNodeName('', clusterId);
  const isOurs = Meta?.[META.clusterId] === clusterId && Node.endsWith(suffix) && Node !== addressNodeName(clusterId);
  return (isOurs && Node.slice(0, -suffix.length)) || undefined;
}
