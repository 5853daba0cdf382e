/**
 * The port router: a listener between Consul's public listener and the app, in the pod of an HTTP name. It picks the
 * app's port from each request's authority. Consul's listener stays whole, and has applied every setting of the user's
 * by then, so the router adds no timeout, limit or header.
 */
import { PORTS } from '../pods/contract.ts';
import type { DialedPort } from '../routing/pod-ports.ts';
import { STATIC_CLUSTERS, dialInstead } from './static-clusters.ts';
import {
  type EnvoyJson,
  extension,
  hostAndPort,
  hostOf,
  httpConnectionManager,
  tcpListenerText,
  ORIGINAL_DESTINATION,
  tcpProxy,
} from './filters.ts';

export interface ServedPorts {
  namespace: string;
  podIp: string;
  /** Where the proxy reaches the main port. Other ports are dialled at the pod's address, as they are with no mesh. */
  appAddress: string;
  mainPort: number;
  ports: DialedPort[];
}

export interface PortRouter extends ServedPorts {
  listenAddress: string;
  /** Connections that the rules redirect from these ports are for exposed paths, and go to the app unread. */
  exposedPorts: number[];
}

/** Some host names of the pod, as a regular expression, and the target of each port that may be dialled with them. */
interface Host {
  pattern: string;
  targets: Map<number, number>;
}

const NAME = 'consul_injector_ports';
const HTTP_PORT = 80;
/** The most that Envoy allows. */
const MAX_HEADERS_KB = 8192;
/** Above the public listener's 100, since that listener adds some. */
const MAX_HEADERS = 1000;

const literal = (text: string): string => text.replace(/[.[\]]/g, '\\$&');

function hostsOf({ namespace, podIp, ports }: ServedPorts): Host[] {
  const services = new Map(ports.map((port) => [port.service, port]));
  return [...services.values()].map(({ service, isHeadless, clusterIps }) => {
    const dnsName = String.raw`${service}(\.${namespace}(\.svc(\.[^:]+)?)?)?\.?`;
    const names = isHeadless ? [String.raw`([^.:]+\.)?${dnsName}`] : [dnsName];
    const addresses = (isHeadless ? [podIp] : clusterIps).map((address) => literal(hostOf(address)));
    const own = ports.filter((port) => port.service === service);
    return {
      pattern: [...names, ...addresses].join('|'),
      targets: new Map(own.map(({ port, target }) => [port, target])),
    };
  });
}

function authorityIs(host: Host, port: string): EnvoyJson {
  const regex = `(?i)(${host.pattern})${port}`;
  return { prefix: '/', headers: [{ name: ':authority', string_match: { safe_regex: { regex } } }] };
}

/** The route is named for the address to dial, which a filter hands to the cluster. No header has a say in that. */
function routeTo(target: number, match: EnvoyJson, { podIp, appAddress, mainPort, ports }: ServedPorts): EnvoyJson {
  const isMain = target === mainPort;
  const isHttp1 = !isMain && ports.some((port) => port.target === target && port.appProtocol === 'http');
  return {
    name: hostAndPort(isMain ? appAddress : podIp, target),
    match,
    route: { cluster: isHttp1 ? STATIC_CLUSTERS.appHttp1 : STATIC_CLUSTERS.app, timeout: '0s' },
  };
}

/** An authority that is none of the pod's, as from an ingress or a listed upstream, leads to the main port. */
function routesOf(router: ServedPorts): EnvoyJson[] {
  const hosts = hostsOf(router);
  const served = hosts.flatMap((host) =>
    [...host.targets].map(([port, target]) =>
      routeTo(target, authorityIs(host, port === HTTP_PORT ? `(:${port})?` : `:${port}`), router),
    ),
  );
  const refused = hosts.map((host) => ({
    match: authorityIs(host, String.raw`:\d+`),
    direct_response: { status: 502, body: { inline_string: 'the Service has no such port\n' } },
  }));
  return [...served, ...refused, routeTo(router.mainPort, { prefix: '/' }, router)];
}

/** The filter that sends each request to the port that its authority names. */
export function portByAuthority(router: ServedPorts, accessLog?: EnvoyJson[]): EnvoyJson {
  const config = {
    stat_prefix: NAME,
    access_log: accessLog,
    route_config: {
      validate_clusters: false,
      virtual_hosts: [{ name: NAME, domains: ['*'], routes: routesOf(router) }],
    },
    upgrade_configs: [{ upgrade_type: 'websocket' }],
    stream_idle_timeout: '0s',
    common_http_protocol_options: { idle_timeout: '0s', max_headers_count: MAX_HEADERS },
    max_request_headers_kb: MAX_HEADERS_KB,
    // In permissive mode, callers with no proxy come here too.
    http_protocol_options: { accept_http_10: true, default_host_for_http_10: 'localhost' },
    generate_request_id: false,
    forward_client_cert_details: 'ALWAYS_FORWARD_ONLY',
    server_header_transformation: 'PASS_THROUGH',
  };
  const dialRoute = extension('envoy.filters.http.set_filter_state', 'filters.http.set_filter_state.v3.Config', {
    on_request_headers: [dialInstead('%ROUTE_NAME%')],
  });
  return httpConnectionManager(config, [dialRoute], { suppress_envoy_headers: true });
}

function exposedPortChain(port: number, { appAddress }: PortRouter): EnvoyJson {
  const dialApp = extension('envoy.filters.network.set_filter_state', 'filters.network.set_filter_state.v3.Config', {
    on_new_connection: [dialInstead(hostAndPort(appAddress, port))],
  });
  return {
    filter_chain_match: { destination_port: port },
    filters: [dialApp, tcpProxy({ stat_prefix: NAME, cluster: STATIC_CLUSTERS.app })],
  };
}

/** A chain with no filters closes its connections. The router's port may be in a range that the pod excludes. */
const CLOSED_TO_OTHER_HOSTS = { filter_chain_match: { source_type: 'EXTERNAL' }, filters: [] };

export function portRouterText(router: PortRouter): string {
  const { listenAddress, podIp, exposedPorts } = router;
  return tcpListenerText(NAME, listenAddress, PORTS.portRouter, {
    stat_prefix: NAME,
    listener_filters: [ORIGINAL_DESTINATION],
    filter_chains: [
      ...(listenAddress === podIp ? [CLOSED_TO_OTHER_HOSTS] : []),
      ...exposedPorts.map((port) => exposedPortChain(port, router)),
    ],
    // Consul would apply the user's outbound extensions to a chain in `filter_chains`.
    default_filter_chain: { filters: [portByAuthority(router)] },
  });
}
