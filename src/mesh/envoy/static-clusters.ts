/** The clusters that our listeners refer to by name. They are in Envoy's bootstrap file. */
import { POD_FILES } from '../pods/contract.ts';
import type { EnvoyJson } from './filters.ts';

export const STATIC_CLUSTERS = {
  /** Speaks to the app as it was spoken to. */
  app: 'consul_injector_app',
  appHttp1: 'consul_injector_app_http1',
  /** For what is outside the mesh, to which the user's timeout for the app does not apply. */
  outside: 'consul_injector_outside',
  /** Leads to Consul's listener for the upstream to the pod's own name. */
  ownUpstream: 'consul_injector_own_upstream',
} as const;

/** Consul's default for `local_connect_timeout_ms`. */
const CONNECT_TIMEOUT_MS = 5000;
/** Consul's listeners and clusters, which a call has passed by then, have the limits. Envoy's default of 1,024 would add a second one. */
const NO_LIMIT = 2 ** 30;
const HTTP_OPTIONS = 'envoy.extensions.upstreams.http.v3.HttpProtocolOptions';

/** Connects to the connection's original destination, or to the address that `dialInstead` names. */
export function originalDestinationCluster(name: string, connectTimeoutMs = CONNECT_TIMEOUT_MS): EnvoyJson {
  return {
    name,
    type: 'ORIGINAL_DST',
    lb_policy: 'CLUSTER_PROVIDED',
    connect_timeout: `${connectTimeoutMs / 1000}s`,
    circuit_breakers: {
      thresholds: [{ max_connections: NO_LIMIT, max_pending_requests: NO_LIMIT, max_requests: NO_LIMIT }],
    },
  };
}

export function socketCluster(name: string, path: string): EnvoyJson {
  const endpoints = [{ lb_endpoints: [{ endpoint: { address: { pipe: { path } } } }] }];
  return { name, connect_timeout: `${CONNECT_TIMEOUT_MS / 1000}s`, load_assignment: { cluster_name: name, endpoints } };
}

export function staticClusters(connectTimeoutMs?: number): EnvoyJson[] {
  const cluster = (name: string): EnvoyJson => originalDestinationCluster(name, connectTimeoutMs);
  const options = {
    '@type': `type.googleapis.com/${HTTP_OPTIONS}`,
    use_downstream_protocol_config: { http_protocol_options: {}, http2_protocol_options: {} },
  };
  return [
    { ...cluster(STATIC_CLUSTERS.app), typed_extension_protocol_options: { [HTTP_OPTIONS]: options } },
    cluster(STATIC_CLUSTERS.appHttp1),
    originalDestinationCluster(STATIC_CLUSTERS.outside),
    socketCluster(STATIC_CLUSTERS.ownUpstream, POD_FILES.ownUpstreamSocket),
  ];
}

/** The value for a `set_filter_state` filter that has these clusters dial an address, given as a format string. */
export function dialInstead(address: string): EnvoyJson {
  return {
    object_key: 'envoy.network.transport_socket.original_dst_address',
    format_string: { text_format_source: { inline_string: address } },
  };
}
