import type { ConsulClient } from '../../consul/client.ts';
import { isDestination } from '../../consul/config-entries.ts';
import { readInstancesMeta } from '../../consul/service-names.ts';
import { destinationClash, whyOutsidersName } from '../../mesh/catalog-sync/name-claims.ts';

/** Asks Consul why a namespace may not add this cluster's first instance of a name, if so. */
export async function whyTakenInConsul(
  consul: ConsulClient,
  name: string,
  namespace: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  // A destination has no instances, and its terminating gateway would send the host's calls to any that it gets.
  if (await isDestination(consul, name, signal)) return destinationClash(name);
  return whyOutsidersName(name, namespace, await readInstancesMeta(consul, name, signal));
}
