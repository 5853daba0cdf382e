import type { StoredEntry } from '../config-entries/entry.ts';
import { withOwnName } from '../envoy/own-name.ts';
import { type CentralSettings, proxySettings } from '../envoy/proxy-settings.ts';
import { withPortByAuthority, withPortByDestination } from '../envoy/several-ports.ts';
import type { MeshPod } from '../pods/mesh-pod.ts';
import { isWithin, targetsOf } from '../routing/member.ts';
import { isHttpProtocol, type NameSettings } from '../routing/name-settings.ts';
import type { Placement } from '../routing/placement.ts';
import type { CatalogProxy } from './types.ts';

/** The entries that Consul merges into a proxy's registration. */
export interface CentralConfig {
  proxyDefaults?: StoredEntry;
  serviceDefaults?: StoredEntry;
}

export interface PortRoutingNeeds {
  pod: MeshPod;
  name: string;
  placement: Placement;
  /** Sorted: the ClusterIPs and pods' addresses at which the pod calls its own name. Empty if it does not. */
  ownAddresses: string[];
  settings: NameSettings;
  central: CentralConfig;
}

/** A user's own listener, or own cluster for the app, is left as it is. */
function withSeveralPorts(proxy: CatalogProxy, { pod, placement, settings, central }: PortRoutingNeeds): CatalogProxy {
  const { otherPorts: ports, port: mainPort } = placement;
  const { LocalServiceAddress: appAddress, Config } = proxy;
  if (!ports || !pod.podIp || !appAddress) return proxy;
  const served = { namespace: pod.namespace, podIp: pod.podIp, appAddress, mainPort, ports };
  const own = proxySettings(Config, central as CentralSettings);
  if (Config?.protocol ? isHttpProtocol(Config.protocol) : settings.isHttp) {
    return own.hasOwnLocalCluster ? proxy : withPortByAuthority(proxy, served, own, settings.isPermissive);
  }
  // Only Consul's listener admits plain callers.
  return own.hasOwnListener || settings.isPermissive ? proxy : withPortByDestination(proxy, served, own);
}

/** Envoy matches single ports, so of an excluded range only the ports that the pod is known to have are given. */
function excludedPortsOf({ pod: { options, ports }, placement }: PortRoutingNeeds): number[] {
  const ranges = options.excludeInboundPorts ?? [];
  const targets = placement.services.flatMap((service) => targetsOf(service, ports));
  const known = new Set([...ranges.map(({ first }) => first), ...ports.declared, ...targets]);
  return [...known].filter((port) => isWithin(ranges, port)).sort((a, b) => a - b);
}

function withCallsWithinName(proxy: CatalogProxy, needs: PortRoutingNeeds): CatalogProxy {
  const { name, ownAddresses: addresses } = needs;
  // A name is an upstream only once, and the app dials a listed one at its local port.
  const isListed = proxy.Upstreams?.some(
    (to) => to.DestinationType === 'service' && to.DestinationName === name && !to.DestinationPeer && !to.Datacenter,
  );
  if (addresses.length === 0 || isListed) return proxy;
  return withOwnName(proxy, { name, addresses, excludedPorts: excludedPortsOf(needs) });
}

/**
 * Adds what Consul's own set-up lacks: a way to each port of the pod, and from the pod to its own name. It is all in the
 * one registration, so a proxy never has half of it, and an earlier release removes it by registering the pod again.
 */
export function withPortRouting(proxy: CatalogProxy, needs: PortRoutingNeeds): CatalogProxy {
  return withCallsWithinName(withSeveralPorts(proxy, needs), needs);
}
