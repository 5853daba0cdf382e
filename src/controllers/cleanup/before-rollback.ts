import type { V1Service } from '@kubernetes/client-node';
import { assignVirtualIps, nodeServices, register, type StoredService } from '../../consul/catalog.ts';
import { serversVersion, supports } from '../../consul/version.ts';
import { CONFIG_MAPS, ENDPOINT_SLICES, SERVICES } from '../../kube/resources.ts';
import { addressEntry, addressNodeName } from '../../mesh/catalog/address-entries.ts';
import { META } from '../../mesh/keys.ts';
import { STORED_ROUTES } from '../../mesh/routing/stored-route.ts';
import { nameOfAddressEntry } from '../catalog/ownership.ts';
import type { ClusterClients } from '../context.ts';
import { listProxies, manualVirtualIps, virtualAddressesOf } from '../routes/other-claims.ts';
import { refreshCallers } from '../routes/refresh-callers.ts';

/**
 * A release from before stored routes removes each address entry at once, and makes a manual virtual IP in its place
 * only later. Calls fail in between, unless the manual virtual IP is there first.
 */

/** Consul's limit for one name. */
const MAX_MANUAL_IPS = 8;

export interface HandedBackAddress {
  name: string;
  ip: string;
  namespace: string;
  service: string;
  port: number;
}

/** The Service's port that leads to all the pods which take the name's calls. With none, Consul cannot route the Service. */
async function portToAllPods(
  { kube, consul, clusterId }: ClusterClients,
  name: string,
  { metadata, spec }: V1Service,
  signal: AbortSignal,
): Promise<number | undefined> {
  if (spec?.internalTrafficPolicy === 'Local') return undefined;
  const labelSelector = `kubernetes.io/service-name=${metadata?.name}`;
  const slices = await kube.list(ENDPOINT_SLICES, { namespace: metadata?.namespace, labelSelector }, signal);
  const path = `/v1/health/connect/${encodeURIComponent(name)}`;
  const request = { method: 'GET', path, query: { passing: '' } } as const;
  const { body } = await consul.request<{ Service: StoredService }[] | null>(request, signal);
  const proxies = (body ?? []).map(({ Service }) => Service).filter(({ Meta }) => Meta?.[META.clusterId] === clusterId);
  const leadsTo = (portName: string | undefined, { Address, Proxy }: StoredService): boolean =>
    slices.some(
      ({ endpoints, ports }) =>
        endpoints?.some(({ addresses }) => addresses.includes(Address)) &&
        ports?.some((port) => (port.name || '') === (portName || '') && port.port === Proxy?.LocalServicePort),
    );
  return spec?.ports?.find((port) => proxies.length > 0 && proxies.every((proxy) => leadsTo(port.name, proxy)))?.port;
}

/** The addresses of this cluster's address entries that Consul alone can route. Nothing here writes. */
export async function findAddressesToHandBack(
  clients: ClusterClients,
  signal: AbortSignal,
): Promise<HandedBackAddress[]> {
  const { kube, consul, clusterId } = clients;
  // A controller that still runs stores its routes again at once, and would undo what follows.
  const [route] = await kube.list(CONFIG_MAPS, STORED_ROUTES, signal);
  if (route) {
    throw new Error(
      `the namespace ${route.metadata?.namespace} still has stored routes; pause the controller, and then delete its ConfigMaps with the label ${STORED_ROUTES.labelSelector}`,
    );
  }
  if (!supports(await serversVersion(consul, signal), 'manualVirtualIps')) return [];
  const found: HandedBackAddress[] = [];
  for (const entry of (await nodeServices(consul, addressNodeName(clusterId), {}, signal)).services) {
    const name = nameOfAddressEntry(entry, clusterId);
    const { [META.clusterIp]: ip, [META.namespace]: namespace, [META.kubernetesService]: service } = entry.Meta ?? {};
    if (!name || !ip || !namespace || !service) continue;
    const object = await kube.get(SERVICES, { namespace, name: service }, signal);
    if (object?.spec?.clusterIP !== ip) continue;
    const port = entry.TaggedAddresses?.virtual?.Port ?? (await portToAllPods(clients, name, object, signal));
    if (port !== undefined) found.push({ name, ip, namespace, service, port });
  }
  return found;
}

/**
 * Makes a name's addresses its manual virtual IPs. They turn virtual first, as none may ever be both that and dialled
 * directly. The address on its pods is listed too, so that callers keep every address while they are refreshed.
 */
export async function handBack(
  clients: ClusterClients,
  name: string,
  addresses: HandedBackAddress[],
  signal: AbortSignal,
): Promise<void> {
  const { consul, clusterId } = clients;
  const Node = addressNodeName(clusterId);
  for (const address of addresses) {
    const { service, check } = addressEntry(name, { ...address, form: 'entry' }, clusterId);
    await register(consul, { Node, SkipNodeUpdate: true, Service: service, Checks: check && [check] }, signal);
  }
  const onInstances = virtualAddressesOf(await listProxies(clients, name, signal));
  const ips = new Set([...(await manualVirtualIps(clients, name, signal)), ...onInstances]);
  await assignVirtualIps(consul, name, [...ips].slice(0, MAX_MANUAL_IPS), signal);
  await refreshCallers(clients, name, signal);
}
