import { type CatalogEntry, healthOf, podFields, readinessCheck, scrapeConfig } from '../catalog/entries.ts';
import { serviceId } from '../catalog/names.ts';
import type { CatalogService } from '../catalog/types.ts';
import type { MeshPod } from '../pods/mesh-pod.ts';
import type { ServiceFacts } from '../routing/cluster-facts.ts';
import type { Gateway, GatewayPod } from './gateway.ts';

export type WanAddress = { Address: string; Port: number } | { missing: string };

/** Where others reach a gateway's pod, or why that is not known yet. `service` is the gateway's own. */
export function wanAddressOf(
  wan: NonNullable<GatewayPod['wan']>,
  { account, hostIp, nodeName }: Pick<MeshPod, 'account' | 'hostIp' | 'nodeName'>,
  service: ServiceFacts | undefined,
): WanAddress {
  const at = (Address: string | undefined, missing: string): WanAddress =>
    Address ? { Address, Port: wan.port } : { missing };
  const noNode = 'its node has no address';
  if (wan.source !== 'Service')
    return at({ NodeIP: hostIp, NodeName: nodeName, Static: wan.static }[wan.source], noNode);
  if (service?.externalBy === 'NodePort') return at(hostIp, noNode);
  return service?.externalBy === 'LoadBalancer'
    ? at(service.loadBalancer, `the load balancer of Service ${account} is pending`)
    : at(service?.clusterIp, `there is no Service ${account} with an address`);
}

function proxyConfigOf(pod: MeshPod, kind: Gateway['kind']): Record<string, unknown> {
  const anyAddress = pod.podIp?.includes(':') ? '::' : '0.0.0.0';
  return {
    // Consul's default would open the listeners on the instance's own address only, which no port-forward reaches.
    ...(kind === 'ingress-gateway' && {
      envoy_gateway_no_default_bind: true,
      envoy_gateway_bind_addresses: { 'all-interfaces': { address: anyAddress } },
    }),
    ...pod.options.proxyConfig,
    ...scrapeConfig(pod),
  };
}

/** A gateway's pod is one instance, which is its own proxy. */
export function gatewayEntry(
  pod: MeshPod,
  { name, kind, port }: Pick<Gateway, 'name' | 'kind' | 'port'>,
  wan: WanAddress | undefined,
  locality?: CatalogService['Locality'],
): CatalogEntry {
  const fields = podFields(pod, pod.account);
  const Config = proxyConfigOf(pod, kind);
  const service: CatalogService = {
    ID: serviceId(pod, name),
    Service: name,
    Kind: kind,
    Port: port,
    ...fields,
    ...(wan && {
      TaggedAddresses: { lan: { Address: fields.Address, Port: port }, ...('Address' in wan && { wan }) },
    }),
    ...(locality && { Locality: locality }),
    Proxy: { DestinationServiceName: '', DestinationServiceID: '', ...(Object.keys(Config).length > 0 && { Config }) },
  };
  return { service, check: readinessCheck(pod, service, healthOf(pod)) };
}
