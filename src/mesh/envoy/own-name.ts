/**
 * Calls within a name: from a pod to its own Service, or to a replica. Consul gives a name no route to itself, so such a
 * call falls to the cluster that passes unknown destinations through as they are. We replace that cluster by one that
 * leads to a listener of ours, which adds mTLS for the name's addresses and passes the rest through.
 *
 * An upstream to the name is not enough. Consul lists that upstream's directly dialled addresses at first, but forgets
 * them whenever a service is added anywhere.
 */
import type { CatalogProxy, ProxyUpstream } from '../catalog/types.ts';
import { POD_FILES } from '../pods/contract.ts';
import { STATIC_CLUSTERS, originalDestinationCluster } from './static-clusters.ts';
import { addressRange, clusterText, type EnvoyJson, extension, listenerText, tcpProxy } from './filters.ts';

export interface OwnName {
  name: string;
  addresses: string[];
  /** The ports that the name's pods take with no proxy. */
  excludedPorts: number[];
}

/** Consul takes a further cluster only as an upstream's. No service has this name. */
export const PASSTHROUGH_UPSTREAM = 'consul-injector-passthrough';

const NAME = 'consul_injector_own_name';
/** Consul's name for it. Of two clusters with one name, Consul sends an upstream's. */
const PASSTHROUGH_CLUSTER = 'original-destination';
const SOCKET = { path: POD_FILES.ownNameSocket };
const CONNECT_TIMEOUT = '5s';

/** The PROXY protocol carries the address that the app dialled. */
function toOurListener(): EnvoyJson {
  const proxyProtocol = extension('proxy', 'transport_sockets.proxy_protocol.v3.ProxyProtocolUpstreamTransport', {
    config: { version: 'V2' },
    transport_socket: extension('plain', 'transport_sockets.raw_buffer.v3.RawBuffer'),
  });
  return {
    name: PASSTHROUGH_CLUSTER,
    connect_timeout: CONNECT_TIMEOUT,
    load_assignment: {
      cluster_name: PASSTHROUGH_CLUSTER,
      endpoints: [{ lb_endpoints: [{ endpoint: { address: { pipe: SOCKET } } }] }],
    },
    // Consul sets `transport_socket` to mTLS. A match with no condition comes before it.
    transport_socket_matches: [{ name: NAME, transport_socket: proxyProtocol }],
  };
}

function ourListener({ addresses, excludedPorts }: OwnName): string {
  const chain = (cluster: string, match?: EnvoyJson): EnvoyJson => ({
    filter_chain_match: match,
    filters: [tcpProxy({ stat_prefix: NAME, cluster })],
  });
  return listenerText(NAME, {
    address: { pipe: { ...SOCKET, mode: 0o600 } },
    stat_prefix: NAME,
    listener_filters: [
      extension('envoy.filters.listener.proxy_protocol', 'filters.listener.proxy_protocol.v3.ProxyProtocol'),
    ],
    // Envoy drains the connections of a chain that changes, so each address has its own.
    filter_chains: [
      ...excludedPorts.map((port) => chain(STATIC_CLUSTERS.outside, { destination_port: port })),
      ...[...new Set(addresses)].map((address) => chain(NAME, { prefix_ranges: [addressRange(address)] })),
    ],
    default_filter_chain: chain(STATIC_CLUSTERS.outside),
  });
}

/** Consul adds mTLS to the cluster of the upstream to the name, and has it verify the name's certificate. */
export function withOwnName(proxy: CatalogProxy, own: OwnName): CatalogProxy {
  // Each upstream must have a listener. Consul sends one for both, as they have one name.
  const listener = ourListener(own);
  const upstream = (name: string, socket: string, cluster: EnvoyJson): ProxyUpstream => ({
    DestinationType: 'service',
    DestinationName: name,
    LocalBindSocketPath: socket,
    Config: { envoy_listener_json: listener, envoy_cluster_json: clusterText(cluster) },
  });
  return {
    ...proxy,
    Upstreams: [
      ...(proxy.Upstreams ?? []),
      upstream(own.name, SOCKET.path, originalDestinationCluster(NAME)),
      // Consul refuses two upstreams with one path, and ignores the path of one that has a listener.
      upstream(PASSTHROUGH_UPSTREAM, `${SOCKET.path}.unused`, toOurListener()),
    ],
  };
}
