import { CONSUL_PREFIX, META } from '../keys.ts';
import type { StoredEntry } from './entry.ts';
import type { ConfigResource } from './resource.ts';

/** The keys of an entry's meta that say who wrote it. */
export const MARK = {
  /** consul-k8s sets it too. Consul's UI shows such an entry as managed by Kubernetes. */
  source: 'external-source',
  clusterId: META.clusterId,
  namespace: META.namespace,
  resourceName: 'k8s-resource-name',
  /** Only consul-k8s sets it. With it on our entries, a consul-k8s in another cluster would take them for its own. */
  consulK8sDatacenter: `${CONSUL_PREFIX}source-datacenter`,
} as const;

/** The meta key, or the end of the name, of an entry that the injector makes for a moment to refresh running proxies. */
export const REFRESH = 'consul-injector-refresh';

export function isRefreshEntry({ Name, Meta }: StoredEntry): boolean {
  return Meta?.[REFRESH] !== undefined || Boolean(Name?.endsWith(`-${REFRESH}`));
}

export interface ConsulFacts {
  datacenter: string;
  /** Whether the servers can store meta on an entry. */
  storesMeta: boolean;
}

/**
 * Takes the place of the resource's name in the mark of an entry that was made from its namespace's `*` destination. No
 * resource can have this name.
 */
export const INHERITED = '*';

export function isInherited({ Meta }: StoredEntry): boolean {
  return Meta?.[MARK.resourceName] === INHERITED;
}

/** The resource that a mark names. */
export type Marker = Pick<ConfigResource, 'namespace' | 'name'>;

/**
 * The resource that wrote the entry. Undefined unless this cluster did. Unlike a status, the mark is stored with the
 * write itself.
 */
export function markerOf({ Meta = {} }: StoredEntry, clusterId: string): Marker | undefined {
  const { [MARK.namespace]: namespace, [MARK.resourceName]: name } = Meta;
  return Meta[MARK.clusterId] === clusterId && namespace && name ? { namespace, name } : undefined;
}

export const isSameMarker = (marker: Marker | undefined, { namespace, name }: Marker): boolean =>
  marker?.namespace === namespace && marker.name === name;

export function markOf(
  { namespace, name }: Marker,
  clusterId: string,
  consul: Pick<ConsulFacts, 'storesMeta'>,
): Record<string, string> {
  if (!consul.storesMeta) return {};
  return {
    [MARK.source]: 'kubernetes',
    [MARK.clusterId]: clusterId,
    [MARK.namespace]: namespace,
    [MARK.resourceName]: name,
  };
}

/**
 * Who an entry belongs to, in words, or undefined if it is this cluster's. An edit by hand usually drops the meta, so
 * an entry with no mark stays ours if its resource `hasWritten` it before.
 */
export function otherOwnerOf(
  { Meta = {} }: StoredEntry,
  clusterId: string,
  consul: ConsulFacts,
  hasWritten: boolean,
): string | undefined {
  const { [MARK.clusterId]: cluster, [MARK.consulK8sDatacenter]: datacenter } = Meta;
  if (cluster) return cluster === clusterId ? undefined : `the cluster ${cluster}`;
  if (datacenter) return datacenter === consul.datacenter ? undefined : `consul-k8s in the datacenter ${datacenter}`;
  return hasWritten || !consul.storesMeta ? undefined : 'someone outside Kubernetes';
}
