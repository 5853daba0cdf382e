import type { ConsulClient } from '../../consul/client.ts';
import { isInMesh } from '../../consul/service-names.ts';
import type { CatalogSnapshot } from '../../controllers/catalog/snapshot.ts';
import { readOwnersMap } from '../../controllers/catalog-sync/name-owners.ts';
import { whyTakenInConsul } from '../../controllers/catalog-sync/outside-claims.ts';
import { SERVICES } from '../../kube/resources.ts';
import {
  claimOn,
  isOthersInMesh,
  needsOwnerCheck,
  type NameClaim,
  ownerAmong,
  whyOthersName,
} from '../../mesh/catalog-sync/name-claims.ts';
import { chooseName } from '../../mesh/catalog-sync/names.ts';
import { meshClash } from '../../mesh/catalog-sync/plan.ts';
import type { SyncSettings } from '../../mesh/catalog-sync/settings.ts';
import { syncedService } from '../../mesh/catalog-sync/sources.ts';
import { unlessForbidden } from '../forbidden.ts';
import type { Installation } from '../installation.ts';
import { readStoredRoutes } from '../stored-routes.ts';

/** What `status` has read of Consul. `stored` has this cluster's instances, by their Service. */
export interface SyncReading {
  consul: ConsulClient;
  settings: SyncSettings;
  stored: CatalogSnapshot['owners'];
}

/** Gives the reason why a Service may not have its name. It asks Consul only if the Service's instances are stale. */
type ConflictFinder = (name: string, namespace: string, isStale: boolean) => Promise<string | undefined>;

/** Gives the controller's reason why a Service may not have its name. A user of one namespace may not see all rivals. */
export async function nameConflictFinder(
  installation: Installation,
  { consul, settings, stored }: SyncReading,
  signal: AbortSignal,
): Promise<ConflictFinder> {
  const { kube } = installation;
  const routes = await readStoredRoutes(installation, signal).catch(unlessForbidden);
  const ownersMap = await readOwnersMap(kube, settings.ownNamespace, signal).catch(unlessForbidden);
  const storedOwners = new Map(Object.entries(ownersMap?.data ?? {}));
  const claimsByName = new Map<string, NameClaim[]>();
  for (const object of (await kube.list(SERVICES, {}, signal).catch(unlessForbidden)) ?? []) {
    const service = syncedService(object, settings);
    const instances = service && stored.get(service.key)?.instances;
    const name = service && chooseName(service, settings, instances?.[0]?.name).name?.toLowerCase();
    if (service && name) claimsByName.set(name, [...(claimsByName.get(name) ?? []), claimOn(name, service, instances)]);
  }
  return async (name, namespace, isStale) => {
    if (isOthersInMesh(routes?.get(name.toLowerCase())?.owner, namespace, settings)) return meshClash(name);
    if (isStale && (await isInMesh(consul, name, signal))) return meshClash(name);
    const claims = claimsByName.get(name.toLowerCase()) ?? [];
    const owner = ownerAmong(claims, storedOwners.get(name.toLowerCase()));
    const refusal = whyOthersName(name, namespace, { owner, claims }, settings);
    if (refusal || !isStale || !needsOwnerCheck(namespace, claims, settings)) return refusal;
    return whyTakenInConsul(consul, name, namespace, signal);
  };
}
