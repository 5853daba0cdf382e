import type { StoredEntry } from '../config-entries/entry.ts';
import { withOwnName } from '../envoy/own-name.ts';
import { type CentralSettings, proxySettings } from '../envoy/proxy-settings.ts';
import { withPortByAuthority, withPortByDestination } from '../envoy/several-ports.ts';
import { PORT_ROUTER_ALIAS, PORTS } from '../pods/contract.ts';
import type { MeshPod } from '../pods/mesh-pod.ts';
import { isWithin, resolveTarget } from '../routing/member.ts';
import { isHttpProtocol, type NameSettings } from '../routing/name-settings.ts';
import type { Placement } from '../routing/placement.ts';
import { PASSTHROUGH_UPSTREAM, PORT_ROUTER_UPSTREAM } from './names.ts';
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
  /** Listeners that the proxy is given, but that nothing leads to yet. Each is named as the upstream that carries it. */
  unreadyListeners?: string[];
  /** Consul's servers can parse the port router's filter. */
  hasPortRouter?: boolean;
}

function withSeveralPorts(proxy: CatalogProxy, needs: PortRoutingNeeds): CatalogProxy {
  const { pod, placement, settings, central, unreadyListeners } = needs;
  const { otherPorts: ports, port: mainPort } = placement;
  const { LocalServiceAddress: appAddress, Config } = proxy;
  if (!ports || !pod.podIp || !appAddress) return proxy;
  const served = { namespace: pod.namespace, podIp: pod.podIp, appAddress, mainPort, ports };
  const own = proxySettings(Config, central as CentralSettings);
  // The pod's own `protocol` comes first. A tcp listener in place of an HTTP one would lack the JWT filter.
  if (Config?.protocol ? isHttpProtocol(Config.protocol) : settings.isHttp) {
    const routed = withPortByAuthority(proxy, served, own, settings.isPermissive);
    return unreadyListeners?.includes(PORT_ROUTER_UPSTREAM) ? { ...proxy, Upstreams: routed.Upstreams } : routed;
  }
  // Only Consul's listener admits plain callers.
  return settings.isPermissive ? proxy : withPortByDestination(proxy, served, own, needs.hasPortRouter ?? false);
}

/** The ports that are dialled to reach one that the pod excludes. */
function excludedPortsOf({ pod: { options, ports }, placement }: PortRoutingNeeds): number[] {
  const dialed = placement.services.flatMap(({ headless, ports: listed }) =>
    listed.flatMap(({ port, targetPort }) => {
      const target = resolveTarget(targetPort, ports);
      if (target === undefined || !isWithin(options.excludeInboundPorts, target)) return [];
      return headless ? target : port;
    }),
  );
  return [...new Set(dialed)].sort((a, b) => a - b);
}

function withCallsWithinName(proxy: CatalogProxy, needs: PortRoutingNeeds): CatalogProxy {
  const { name, ownAddresses, placement, settings } = needs;
  const isRouted = settings.routedFrom !== undefined;
  const addresses = ownAddresses.filter((address) => !isRouted || placement.ownClusterIps?.includes(address));
  // A name is an upstream only once, and the app dials a listed one at its local port.
  const isListed = proxy.Upstreams?.some(
    (to) => to.DestinationType === 'service' && to.DestinationName === name && !to.DestinationPeer && !to.Datacenter,
  );
  if (addresses.length === 0 || isListed) return proxy;
  const isInUse = !needs.unreadyListeners?.includes(PASSTHROUGH_UPSTREAM);
  return withOwnName(proxy, { name, addresses, isRouted, isInUse, excludedPorts: excludedPortsOf(needs) });
}

/**
 * Adds what Consul's own set-up lacks: a way to each port of the pod, and from the pod to its own name. It is all in the
 * one registration, so a proxy never has half of it, and an earlier release removes it by registering the pod again.
 */
export function withPortRouting(proxy: CatalogProxy, needs: PortRoutingNeeds): CatalogProxy {
  return withCallsWithinName(withSeveralPorts(proxy, needs), needs);
}

/** Our listeners that a cluster of this proxy leads to. */
export function listenersInUse(proxy: CatalogProxy | undefined): string[] {
  const usesRouter =
    proxy?.LocalServicePort === PORTS.portRouter ||
    Object.values<string>(PORT_ROUTER_ALIAS).includes(proxy?.LocalServiceAddress ?? '');
  const usesOwnName = proxy?.Upstreams?.some(
    ({ DestinationName, Config }) => DestinationName === PASSTHROUGH_UPSTREAM && Config?.envoy_cluster_json,
  );
  return [...(usesRouter ? [PORT_ROUTER_UPSTREAM] : []), ...(usesOwnName ? [PASSTHROUGH_UPSTREAM] : [])];
}
