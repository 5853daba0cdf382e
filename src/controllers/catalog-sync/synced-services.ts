import { metaFilter } from '../../consul/catalog.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { SOURCE_META, SYNC_META, syncMarks } from '../../mesh/catalog-sync/marks.ts';
import { Owner, type OwnerHost, Owners } from '../catalog/owners.ts';
import { podNamed } from '../catalog/ownership.ts';
import { type CatalogSnapshot, type OwnerName, ownerKey, type Source, takeSnapshot } from '../catalog/snapshot.ts';

/** A cluster's synced instances, on any sync node. Throws unless it has read them all. */
export async function readSyncedServices(
  consul: ConsulClient,
  clusterId: string,
  options: { nodes: string[]; known?: SyncedServices },
  signal: AbortSignal,
): Promise<CatalogSnapshot> {
  const source: Source<OwnerName> = {
    nodeMeta: SOURCE_META,
    filter: metaFilter(syncMarks(clusterId)),
    ownerOf: ({ Meta }) => podNamed(Meta?.[SYNC_META.namespace], Meta?.[SYNC_META.service]),
    setsWeights: true,
  };
  const snapshot = await takeSnapshot(consul, source, options, signal);
  if (snapshot.failures.length > 0) throw snapshot.failures[0];
  return snapshot;
}

/** The Services that have instances in Consul or are being reconciled, by `namespace/name`. */
export class SyncedServices extends Owners<Owner> {
  adopt(name: OwnerName): Owner {
    const owner = new Owner<OwnerName, OwnerHost>(name, this);
    this.byKey.set(ownerKey(name), owner);
    return owner;
  }
}
