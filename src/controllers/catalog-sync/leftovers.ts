import { hiddenByAcls, nodeServices, type StoredService } from '../../consul/catalog.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { serversVersion } from '../../consul/version.ts';
import type { KubeClient } from '../../kube/client.ts';
import { type ObjectName, SERVICES } from '../../kube/resources.ts';
import { localService } from '../../mesh/catalog-sync/external-names.ts';
import { SYNC_META, SYNCED_LABEL } from '../../mesh/catalog-sync/marks.ts';
import { META } from '../../mesh/keys.ts';
import { quote } from '../../runtime/errors.ts';
import type { Orphan } from '../cleanup/orphans.ts';
import { readSyncedServices } from './synced-services.ts';

/** Finds what the `sweep` command removes of catalog sync, when it is told to. Nothing here writes. */

/** All that a cluster has synced to Consul, and the nodes that hold nothing else. */
export async function findSyncedEntries(
  consul: ConsulClient,
  clusterId: string,
  signal: AbortSignal,
): Promise<Orphan[]> {
  // ACLs would show an empty catalog to a token that may not read it, and this call fails for such a token.
  await serversVersion(consul, signal);
  const { owners } = await readSyncedServices(consul, clusterId, { nodes: [] }, signal);
  const synced = [...owners].flatMap(([owner, { instances }]) => instances.map((each) => ({ ...each, owner })));
  const ownerById = new Map(synced.map(({ id, owner }) => [id, owner]));
  const orphans: Orphan[] = [];
  for (const node of new Set(synced.map((instance) => instance.node))) {
    const { services } = await nodeServices(consul, node, {}, signal);
    const ours = services.filter(({ ID }) => ownerById.has(ID));
    for (const { ID: id, Service: service, ModifyIndex: index } of ours) {
      orphans.push({
        kind: 'instance',
        id,
        service,
        node,
        index,
        why: `it was synced from Service ${ownerById.get(id)}`,
      });
    }
    if (ours.length === services.length) orphans.push({ kind: 'node', id: node, why: 'it held only those' });
  }
  return orphans;
}

export async function findExternalNames(kube: KubeClient, signal: AbortSignal): Promise<ObjectName[]> {
  const services = await kube.list(SERVICES, { labelSelector: `${SYNCED_LABEL}=true` }, signal);
  return services
    .filter((service) => localService(service).isOurs)
    .map(({ metadata }) => ({ namespace: metadata?.namespace, name: metadata?.name ?? '' }));
}

/** The instances that the sync of consul-k8s has on a node. They name no cluster. */
export async function readConsulK8sInstances(
  consul: ConsulClient,
  node: string,
  signal: AbortSignal,
): Promise<StoredService[] | undefined> {
  const found = await nodeServices(consul, node, {}, signal);
  if (found.filtered) throw hiddenByAcls();
  return found.node && found.services.filter(({ Meta }) => Meta?.[SYNC_META.namespace] && !Meta[META.clusterId]);
}

/**
 * The instances of consul-k8s on `node` that ours have replaced: this cluster has a passing instance of their name,
 * from the same namespace. `kept` has the names of the others.
 */
export async function findReplacedInstances(
  { consul, clusterId }: { consul: ConsulClient; clusterId: string },
  node: string,
  signal: AbortSignal,
): Promise<{ orphans: Orphan[]; kept: string[] }> {
  const theirs = await readConsulK8sInstances(consul, node, signal);
  if (!theirs) throw new Error(`Consul has no node ${quote(node)}; give the syncCatalog.consulNodeName of consul-k8s`);
  const { owners } = await readSyncedServices(consul, clusterId, { nodes: [node] }, signal);
  const served = new Set<string>();
  for (const { identity, instances } of owners.values()) {
    for (const { name, status } of instances) if (status !== 'critical') served.add(`${identity.namespace}/${name}`);
  }
  const isReplaced = ({ Meta, Service }: StoredService): boolean =>
    served.has(`${Meta?.[SYNC_META.namespace]}/${Service}`);
  const why = 'consul-k8s synced it, and this cluster now syncs its name';
  return {
    orphans: theirs.filter(isReplaced).map(({ ID, Service, ModifyIndex }) => {
      return { kind: 'instance', id: ID, service: Service, node, index: ModifyIndex, why };
    }),
    kept: [...new Set(theirs.filter((instance) => !isReplaced(instance)).map(({ Service }) => Service))],
  };
}
