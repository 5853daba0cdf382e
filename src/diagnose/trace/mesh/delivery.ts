import { isIPv6 } from 'node:net';
import { PORT_ROUTER_UPSTREAM } from '../../../mesh/catalog/names.ts';
import { STATIC_CLUSTERS } from '../../../mesh/envoy/static-clusters.ts';
import type { Dialed } from '../destination/dialed.ts';
import type { ProxyInstance } from '../sources.ts';

/** Where the callee's proxy hands a call to the app. */
export interface Delivery {
  address: string;
  port: number;
  /** The proxy speaks this there, in place of the name's protocol. */
  protocol?: string;
}

/** What the callee's proxy can learn of the port that a call is meant for. */
export interface Arrival {
  authority: string;
  /** The pod's port at which a directly dialled connection arrives. Any other arrives at the proxy's own. */
  port?: number;
}

interface RouterRoute {
  /** The address and port that it dials. */
  name?: string;
  match: { headers?: { string_match: { safe_regex: { regex: string } } }[] };
  route?: { cluster: string };
}

interface RouterListener {
  default_filter_chain: {
    filters: { typed_config: { route_config: { virtual_hosts: { routes: RouterRoute[] }[] } } }[];
  };
}

/** The `Host` that a client sends. It leaves out the port of plain HTTP. */
export function authorityOf({ host, port, request }: Dialed): string {
  const hostInUrl = isIPv6(host) ? `[${host}]` : host;
  return request.headers.get('host') ?? (port === undefined || port === 80 ? hostInUrl : `${hostInUrl}:${port}`);
}

function byPortRouter(listenerText: string, authority: string): Delivery | undefined {
  const { default_filter_chain: chain }: RouterListener = JSON.parse(listenerText);
  const routes = chain.filters[0]?.typed_config.route_config.virtual_hosts[0]?.routes ?? [];
  // RE2 writes the flag inside the expression, and Envoy matches the whole value.
  const matches = ({ match }: RouterRoute): boolean =>
    (match.headers ?? []).every(({ string_match: { safe_regex } }) =>
      new RegExp(`^(?:${safe_regex.regex.replace(/^\(\?i\)/, '')})$`, 'i').test(authority),
    );
  const { name, route } = routes.find(matches) ?? {};
  const [, address, port] = /^\[?(.+?)\]?:(\d+)$/.exec(name ?? '') ?? [];
  if (!address || !route) return undefined;
  return { address, port: Number(port), ...(route.cluster === STATIC_CLUSTERS.appHttp1 && { protocol: 'http' }) };
}

/**
 * Where the proxy hands the call to the app, read from the instance's registration. Undefined if the proxy refuses the
 * port.
 */
export function deliveryOf({ Service }: ProxyInstance, { authority, port }: Arrival): Delivery | undefined {
  const { LocalServiceAddress = '127.0.0.1', LocalServicePort = 0, Upstreams, Config } = Service.Proxy ?? {};
  const router = Upstreams?.find(({ DestinationName }) => DestinationName === PORT_ROUTER_UPSTREAM)?.Config;
  if (typeof router?.envoy_listener_json === 'string') return byPortRouter(router.envoy_listener_json, authority);
  const isOtherPort = port !== undefined && port !== LocalServicePort && port !== Service.Port;
  if (isOtherPort && Config?.envoy_public_listener_json) return { address: Service.Address, port };
  return { address: LocalServiceAddress, port: LocalServicePort };
}
