import { CONSUL_PREFIX, MANAGED_BY, META, OWN_PREFIX } from '../keys.ts';

/** The meta that consul-k8s gives a synced instance, and `service`, which is ours. */
export const SYNC_META = {
  source: 'external-source',
  namespace: 'external-k8s-ns',
  service: 'external-k8s-service',
  refKind: 'external-k8s-ref-kind',
  refName: 'external-k8s-ref-name',
  nodeName: 'external-k8s-node-name',
  zone: 'external-k8s-topology-zone',
} as const;

/** On the sync node and, unless an annotation overwrites it, on each instance. */
export const SOURCE_META = { [SYNC_META.source]: 'kubernetes' };

/** Marks an instance as synced by one cluster. `managed-by` differs from a pod's, so the mesh's sweep passes it over. */
export function syncMarks(clusterId: string): Record<string, string> {
  return { [META.managedBy]: `${MANAGED_BY}-sync`, [META.clusterId]: clusterId };
}

/** On a machine's or another cluster's instance: the namespaces whose Services may add instances to its name. */
export const SHARE_WITH_META = 'k8s-share-with';

export const SYNC_ANNOTATION = `${CONSUL_PREFIX}service-sync`;
/** With the value `true`, this label marks an ExternalName Service as ours to change and delete. */
export const SYNCED_LABEL = `${OWN_PREFIX}synced`;
