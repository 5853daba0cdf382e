/** Pieces of Envoy's configuration, spelt as its JSON spells them. */
import { isIPv6 } from 'node:net';

export type EnvoyJson = Record<string, unknown>;

/** An extension of Envoy's. `type` is its configuration's message, without the prefix `envoy.extensions`. */
export function extension(name: string, type: string, config: EnvoyJson = {}): EnvoyJson {
  return { name, typed_config: { '@type': `type.googleapis.com/envoy.extensions.${type}`, ...config } };
}

export const ORIGINAL_DESTINATION = extension(
  'envoy.filters.listener.original_dst',
  'filters.listener.original_dst.v3.OriginalDst',
);

export const tcpProxy = (config: EnvoyJson): EnvoyJson =>
  extension('envoy.filters.network.tcp_proxy', 'filters.network.tcp_proxy.v3.TcpProxy', config);

/** `filters` run before the router. */
export function httpConnectionManager(config: EnvoyJson, filters: EnvoyJson[] = [], router?: EnvoyJson): EnvoyJson {
  return extension(
    'envoy.filters.network.http_connection_manager',
    'filters.network.http_connection_manager.v3.HttpConnectionManager',
    {
      ...config,
      http_filters: [...filters, extension('envoy.filters.http.router', 'filters.http.router.v3.Router', router)],
    },
  );
}

/** An address as it stands in a URL. */
export const hostOf = (address: string): string => (address.includes(':') ? `[${address}]` : address);

export const hostAndPort = (address: string, port: number): string => `${hostOf(address)}:${port}`;

export const addressRange = (address: string): EnvoyJson => ({
  address_prefix: address,
  prefix_len: isIPv6(address) ? 128 : 32,
});

/** Consul takes a cluster or a listener as a text in a proxy's configuration. */
export const clusterText = (cluster: EnvoyJson): string =>
  JSON.stringify({ '@type': 'type.googleapis.com/envoy.config.cluster.v3.Cluster', ...cluster });

export const listenerText = (name: string, listener: EnvoyJson): string =>
  JSON.stringify({ '@type': 'type.googleapis.com/envoy.config.listener.v3.Listener', name, ...listener });

/** Named as Consul names its own. Extensions find a listener by the part before the first colon. */
export function tcpListenerText(name: string, address: string, port: number, listener: EnvoyJson): string {
  return listenerText(`${name}:${hostAndPort(address, port)}`, {
    address: { socket_address: { address, port_value: port } },
    ...listener,
  });
}
