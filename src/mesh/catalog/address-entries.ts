import { MANAGED_BY, META } from '../keys.ts';
import { PORTS } from '../pods/contract.ts';
import type { StoredAddress, StoredRoute } from '../routing/stored-route.ts';
import { type CatalogEntry, readinessCheck, virtualAddress } from './entries.ts';
import { consulNodeName, PROXY_SUFFIX } from './names.ts';

/** Stands where the ids of a pod's checks have its namespace. */
export const ADDRESS_ENTRIES = 'address-entry';
/**
 * An address that is reserved for documentation. A virtual entry must not have its ClusterIP here, as central
 * configuration can make callers dial every instance of a name directly.
 */
export const NO_ADDRESS = '192.0.2.0';

export function addressNodeName(clusterId: string): string {
  return consulNodeName('service-addresses', clusterId);
}

/** Stands in an entry's meta where a pod's instance has the pod's UID, which no user can set. */
export const addressUid = (ip: string): string => `address-${ip}`;

const idPrefix = (name: string): string => `${name}-address-`;

export function ipOfAddressEntry(name: string, id: string): string {
  return id.slice(idPrefix(name).length, -PROXY_SUFFIX.length);
}

export function addressEntry(name: string, address: StoredAddress, clusterId: string): CatalogEntry {
  const { ip, namespace, service: kubernetesService, form } = address;
  const isDirect = form === 'direct';
  const service: CatalogEntry['service'] = {
    ID: idPrefix(name) + ip + PROXY_SUFFIX,
    Service: name + PROXY_SUFFIX,
    Kind: 'connect-proxy',
    Address: isDirect ? ip : NO_ADDRESS,
    Port: PORTS.inbound,
    Tags: [],
    Meta: {
      [META.managedBy]: MANAGED_BY,
      [META.clusterId]: clusterId,
      [META.namespace]: namespace,
      [META.kubernetesService]: kubernetesService,
      [META.clusterIp]: ip,
      // After a rollback, the earlier release removes the entry as that of a pod that is gone.
      [META.podName]: `address-of-${kubernetesService}`,
      [META.podUid]: addressUid(ip),
    },
    ...(!isDirect && virtualAddress(address)),
    Proxy: {
      DestinationServiceName: name,
      DestinationServiceID: '',
      ...(isDirect && { TransparentProxy: { DialedDirectly: true } }),
    },
  };
  // Consul reads addresses from instances whatever their health, and sends no call to a critical one.
  const Output = `Not a pod, and never passing: this entry gives callers the address of Service ${namespace}/${kubernetesService}`;
  return { service, check: readinessCheck({ namespace: ADDRESS_ENTRIES }, service, { Status: 'critical', Output }) };
}

/** The further instances of a name's proxy that tell callers of the addresses that its pods do not carry. */
export function addressEntries({ name, addresses }: StoredRoute, clusterId: string): CatalogEntry[] {
  return addresses
    .filter(({ form }) => form && form !== 'pods')
    .map((address) => addressEntry(name, address, clusterId));
}

/** Whether the instance only tells callers of a ClusterIP, of this cluster or another. It is no pod, and takes no calls. */
export function isAddressEntry({ Meta }: { Meta?: Record<string, string> | null }): boolean {
  return Meta?.[META.podUid] === addressUid(Meta?.[META.clusterIp] ?? '');
}
