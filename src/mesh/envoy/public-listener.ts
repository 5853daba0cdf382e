/**
 * The public listener of a `tcp` name's pod, in place of Consul's, which sends every connection to one port. This one
 * reads the port that the caller dialled. Consul adds mTLS and intentions to each of its `filter_chains`, but not to a
 * `default_filter_chain`, so it must never have one.
 */
import { PORTS } from '../pods/contract.ts';
import { connectionLogs, listenerLogs } from './access-logs.ts';
import { STATIC_CLUSTERS } from './static-clusters.ts';
import { addressRange, type EnvoyJson, extension, tcpListenerText, ORIGINAL_DESTINATION, tcpProxy } from './filters.ts';
import { portByAuthority, type ServedPorts } from './port-router.ts';
import type { ProxySettings } from './proxy-settings.ts';

export interface PublicListener extends ServedPorts {
  /** Our own ports that listen on the pod's address, and that no caller is to reach. */
  closedPorts: number[];
  /** Consul's servers can parse the port router's filter. */
  hasPortRouter: boolean;
}

const NAME = 'public_listener';
const MAIN_PORT_CLUSTER = 'local_app';
/** No cluster has this name, so Envoy closes the connection. */
const NOWHERE = 'consul_injector_closed_port';

const TLS_INSPECTOR = extension(
  'envoy.filters.listener.tls_inspector',
  'filters.listener.tls_inspector.v3.TlsInspector',
);

function chain(match: EnvoyJson, proxy: EnvoyJson, { maxConnections }: ProxySettings): EnvoyJson {
  const limit = extension(
    'envoy.filters.network.connection_limit',
    'filters.network.connection_limit.v3.ConnectionLimit',
    { stat_prefix: 'inbound_connection_limit', max_connections: maxConnections },
  );
  return { filter_chain_match: match, filters: maxConnections ? [limit, proxy] : [proxy] };
}

/**
 * Other ports are dialled at the pod's address, as they are with no mesh, so one that listens only on loopback stays
 * closed. They share one chain, which therefore stays the same when a Service gains or loses a port.
 */
export function publicListenerText(listener: PublicListener, settings: ProxySettings): string {
  const { podIp, mainPort, closedPorts, hasPortRouter } = listener;
  const { bindAddress = podIp, bindPort = PORTS.inbound } = settings;
  // Callers that Consul routes dial the registered port. Passing on a call to `bindPort` would loop.
  const clusterByPort = new Map([
    ...closedPorts.map((port) => [port, NOWHERE] as const),
    ...[PORTS.inbound, bindPort, mainPort].map((port) => [port, MAIN_PORT_CLUSTER] as const),
  ]);
  // The rules redirect a packet for any address, and the pod must not relay one that was meant for another.
  const toThisPod = { prefix_ranges: [addressRange(podIp)] };
  const logs = connectionLogs(settings.accessLogs);
  const to = (cluster: string): EnvoyJson => tcpProxy({ stat_prefix: NAME, cluster, access_log: logs });
  // When the name turns to HTTP, callers hear of it first. Passed on unread, a connection that one of them then keeps
  // would carry the requests for every port to the main one. A proxy that speaks HTTP says so in its TLS handshake.
  const fromHttpProxy = { destination_port: PORTS.inbound, application_protocols: ['http/1.1', 'h2'] };
  return tcpListenerText(NAME, bindAddress, bindPort, {
    traffic_direction: 'INBOUND',
    access_log: listenerLogs(settings.accessLogs),
    connection_balance_config: settings.balancesExactly ? { exact_balance: {} } : undefined,
    listener_filters: [ORIGINAL_DESTINATION, TLS_INSPECTOR],
    filter_chains: [
      ...[...clusterByPort].map(([port, cluster]) => chain({ destination_port: port }, to(cluster), settings)),
      ...(hasPortRouter ? [chain(fromHttpProxy, portByAuthority(listener, logs), settings)] : []),
      chain(toThisPod, to(STATIC_CLUSTERS.app), settings),
    ],
  });
}
