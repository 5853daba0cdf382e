/**
 * Calls within a name: from a pod to its own Service, or to a replica. Consul gives a name no route to itself, so such a
 * call falls to the cluster that passes unknown destinations through as they are. We replace that cluster by one that
 * leads to a listener of ours, which adds mTLS for the name's addresses and passes the rest through.
 *
 * An upstream to the name is not enough. Consul lists that upstream's directly dialled addresses at first, but forgets
 * them whenever a service is added anywhere.
 */
import { PASSTHROUGH_UPSTREAM } from '../catalog/names.ts';
import type { CatalogProxy } from '../catalog/types.ts';
import { POD_FILES } from '../pods/contract.ts';
import { STATIC_CLUSTERS, originalDestinationCluster, socketCluster } from './static-clusters.ts';
import { addressRange, clusterText, type EnvoyJson, extension, listenerText, tcpProxy } from './filters.ts';
import { carrierUpstream, SOCKET_MODE, socketUpstream } from './socket-upstream.ts';

export interface OwnName {
  name: string;
  addresses: string[];
  /** The name has a resolver, router or splitter. Consul then builds the upstream's clusters itself, and ignores ours. */
  isRouted: boolean;
  /** False while the proxy only gets the listener, and its calls still pass through. */
  isInUse: boolean;
  /** Calls to these ports reach the app with no proxy, so they get no mTLS. */
  excludedPorts: number[];
}

export const OWN_NAME_LISTENER = 'consul_injector_own_name';
export const OWN_NAME_CLUSTER = 'consul_injector_own_name';
/** Consul's name for it. Of two clusters with one name, Consul sends an upstream's. */
export const PASSTHROUGH_CLUSTER = 'original-destination';

/** The PROXY protocol carries the address that the app dialled. */
function toOurListener(): EnvoyJson {
  const proxyProtocol = extension('proxy', 'transport_sockets.proxy_protocol.v3.ProxyProtocolUpstreamTransport', {
    config: { version: 'V2' },
    transport_socket: extension('plain', 'transport_sockets.raw_buffer.v3.RawBuffer'),
  });
  return {
    ...socketCluster(PASSTHROUGH_CLUSTER, POD_FILES.ownNameSocket),
    // Consul sets `transport_socket` to mTLS. A match with no condition comes before it.
    transport_socket_matches: [{ name: 'proxy', transport_socket: proxyProtocol }],
  };
}

function ourListener({ addresses, isRouted, excludedPorts }: OwnName): string {
  const ownCluster = isRouted ? STATIC_CLUSTERS.ownUpstream : OWN_NAME_CLUSTER;
  const chain = (cluster: string, match?: EnvoyJson): EnvoyJson => ({
    filter_chain_match: match,
    filters: [tcpProxy({ stat_prefix: OWN_NAME_LISTENER, cluster })],
  });
  return listenerText(OWN_NAME_LISTENER, {
    address: { pipe: { path: POD_FILES.ownNameSocket, mode: Number.parseInt(SOCKET_MODE, 8) } },
    stat_prefix: OWN_NAME_LISTENER,
    listener_filters: [
      extension('envoy.filters.listener.proxy_protocol', 'filters.listener.proxy_protocol.v3.ProxyProtocol'),
    ],
    // Envoy drains the connections of a chain that changes, so each address has its own.
    filter_chains: [
      ...excludedPorts.map((port) => chain(STATIC_CLUSTERS.outside, { destination_port: port })),
      ...[...new Set(addresses)].map((address) => chain(ownCluster, { prefix_ranges: [addressRange(address)] })),
    ],
    default_filter_chain: chain(STATIC_CLUSTERS.outside),
  });
}

/**
 * Consul adds mTLS to the cluster of the upstream to the name, and has it verify the name's certificate. That cluster is
 * ours, and dials what the app dialled. For a routed name it is Consul's, behind Consul's listener for the upstream.
 */
export function withOwnName(proxy: CatalogProxy, own: OwnName): CatalogProxy {
  // Each upstream has a listener. Consul sends only one of those that have the same name.
  const listener = ourListener(own);
  const configWith = (cluster: EnvoyJson): Record<string, string> => ({
    envoy_listener_json: listener,
    envoy_cluster_json: clusterText(cluster),
  });
  const toOwnName = socketUpstream(own.name, POD_FILES.ownUpstreamSocket);
  return {
    ...proxy,
    Upstreams: [
      ...(proxy.Upstreams ?? []),
      own.isRouted ? toOwnName : { ...toOwnName, Config: configWith(originalDestinationCluster(OWN_NAME_CLUSTER)) },
      carrierUpstream(
        PASSTHROUGH_UPSTREAM,
        own.isInUse ? configWith(toOurListener()) : { envoy_listener_json: listener },
      ),
    ],
  };
}
