import type { ConsulClient } from '../../consul/client.ts';
import { listServiceNames, readServiceTags } from '../../consul/service-names.ts';
import type { KubeClient } from '../../kube/client.ts';
import { SERVICES } from '../../kube/resources.ts';
import { PROXY_SUFFIX } from '../../mesh/catalog/names.ts';
import { localService, serviceClash, whyNoService } from '../../mesh/catalog-sync/external-names.ts';
import { isNamespacesName } from '../../mesh/catalog-sync/names.ts';
import { note, type Omission, problem } from '../../mesh/catalog-sync/omissions.ts';
import type { SyncSettings } from '../../mesh/catalog-sync/settings.ts';
import { quote } from '../../runtime/errors.ts';

/** A service of Consul's that has no ExternalName Service. */
export interface UnsyncedName {
  nameInConsul: string;
  /** The `namespace/name` that its Service would have. */
  service: string;
  omission: Omission;
}

/** Passes over proxies, the names of namespaces' pods, and `ownNames`, which this cluster has synced to Consul. */
export async function findUnsyncedNames(
  { kube, consul }: { kube: KubeClient; consul: ConsulClient },
  settings: SyncSettings,
  ownNames: string[],
  signal: AbortSignal,
): Promise<UnsyncedName[]> {
  const { writeNamespace: namespace, kubernetesPrefix } = settings;
  const { tags } = await listServiceNames(consul, 0, signal);
  const services = (await kube.list(SERVICES, { namespace }, signal)).map(localService);
  const isOurs = new Map(services.map((service) => [service.name, service.isOurs]));
  const own = new Set(ownNames.map((name) => name.toLowerCase()));

  async function omissionOf(name: string, itsTags: string[]): Promise<Omission | undefined> {
    if (own.has(name) || name.endsWith(PROXY_SUFFIX) || isNamespacesName(name, settings)) return undefined;
    const why = whyNoService(name, itsTags, settings);
    if (why) return note('NotSynced', `Consul's service ${quote(name)} gets no Service: ${why}`);
    if (isOurs.get(kubernetesPrefix + name) === false) return problem('NameConflict', serviceClash(name));
    if (isOurs.has(kubernetesPrefix + name) || !(await readServiceTags(consul, name, signal))) return undefined;
    return problem('SyncFailed', `Consul's service ${name} has no Service yet; see the Events of ${namespace}`);
  }

  const names: UnsyncedName[] = [];
  for (const [nameInConsul, itsTags] of tags) {
    const omission = await omissionOf(nameInConsul, itsTags);
    if (omission) names.push({ nameInConsul, service: `${namespace}/${kubernetesPrefix}${nameInConsul}`, omission });
  }
  return names;
}
