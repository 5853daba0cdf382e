import { isInRange } from '../../../runtime/ip-range.ts';
import { dumpConfig } from './envoy-config.ts';
import type { Sources } from '../sources.ts';
import type { TracedPod } from './traced-pod.ts';

/** Where a running Envoy sends a call, read from its own listeners and routes. */

export interface FilterChain {
  filter_chain_match?: {
    destination_port?: number;
    prefix_ranges?: { address_prefix: string; prefix_len?: number }[];
    server_names?: string[];
  };
  filters?: { typed_config?: ChainFilter }[];
}

interface VirtualHost {
  name?: string;
  domains: string[];
  routes?: { route?: { cluster?: string; weighted_clusters?: { clusters: { name: string }[] } } }[];
}

interface ChainFilter {
  cluster?: string;
  rds?: { route_config_name: string };
  route_config?: { virtual_hosts?: VirtualHost[] };
}

export interface EnvoyListener {
  name: string;
  address?: { socket_address?: { address: string; port_value?: number } };
  filter_chains?: FilterChain[];
  default_filter_chain?: FilterChain;
}

/** What a listener can see of a call. */
export interface Connection {
  port?: number;
  ip?: string;
  /** From the TLS handshake, if the caller makes one. */
  serverName?: string;
  /** The request's `Host`. Only an HTTP chain reads it. */
  authority?: string;
}

export type EnvoyPath =
  /** With a router or a splitter, these are the clusters of all its routes. */
  | { kind: 'clusters'; clusters: string[]; isHttp: boolean; virtualHost?: string }
  /** Envoy dials the address itself, with no mTLS. */
  | { kind: 'passed-through' }
  /** Envoy answers 404. `domains` are the hosts that it does serve there. */
  | { kind: 'unknown-host'; domains: string[] }
  | { kind: 'closed' };

/** The listener to which transparent proxy redirects the app's calls. */
export const OUTBOUND_LISTENER = 'outbound_listener.*';
const PASSTHROUGH_CLUSTER = 'original-destination';

/** The listeners in force whose whole names match the RE2 expression. */
export async function readEnvoyListeners(sources: Sources, pod: TracedPod, names = '.*'): Promise<EnvoyListener[]> {
  const query = { resource: 'dynamic_listeners', name_regex: names };
  const configs = await dumpConfig<{ active_state?: { listener: EnvoyListener } }>(sources, pod, query);
  return configs.flatMap(({ active_state }) => active_state?.listener ?? []);
}

/** Envoy narrows by port, then address, then server name. It never goes back to a chain that it has passed over. */
function chainFor(listener: EnvoyListener, { port, ip, serverName }: Connection): FilterChain | undefined {
  type Match = NonNullable<FilterChain['filter_chain_match']>;
  /** Each is undefined for a chain that does not ask. */
  const criteria: ((match: Match) => boolean | undefined)[] = [
    ({ destination_port }) => (destination_port === undefined ? undefined : destination_port === port),
    ({ prefix_ranges }) =>
      prefix_ranges?.some((range) => ip && isInRange(ip, `${range.address_prefix}/${range.prefix_len ?? 0}`)),
    ({ server_names }) => server_names?.some((name) => name === serverName),
  ];
  const [chain] = criteria.reduce((chains, meets) => {
    const having = (wanted?: boolean): FilterChain[] =>
      chains.filter(({ filter_chain_match = {} }) => meets(filter_chain_match) === wanted);
    return having(true).length > 0 ? having(true) : having(undefined);
  }, listener.filter_chains ?? []);
  return chain ?? listener.default_filter_chain;
}

function servesHost(domain: string, authority: string): boolean {
  if (domain.startsWith('*')) return authority.endsWith(domain.slice(1));
  return domain.endsWith('*') ? authority.startsWith(domain.slice(0, -1)) : authority === domain;
}

async function virtualHostsOf(sources: Sources, pod: TracedPod, filter: ChainFilter): Promise<VirtualHost[]> {
  if (!filter.rds) return filter.route_config?.virtual_hosts ?? [];
  type Routes = { route_config: { name: string; virtual_hosts?: VirtualHost[] } };
  const configs = await dumpConfig<Routes>(sources, pod, { resource: 'dynamic_route_configs' });
  const name = filter.rds.route_config_name;
  return configs.find(({ route_config }) => route_config.name === name)?.route_config.virtual_hosts ?? [];
}

/** Follows a call through one of the pod's listeners. */
export async function followListener(
  sources: Sources,
  pod: TracedPod,
  listener: EnvoyListener,
  connection: Connection,
): Promise<EnvoyPath> {
  const filter = chainFor(listener, connection)?.filters?.at(-1)?.typed_config;
  if (filter?.cluster === PASSTHROUGH_CLUSTER) return { kind: 'passed-through' };
  if (filter?.cluster) return { kind: 'clusters', clusters: [filter.cluster], isHttp: false };
  if (!filter?.rds && !filter?.route_config) return { kind: 'closed' };
  const hosts = await virtualHostsOf(sources, pod, filter);
  const authority = connection.authority?.toLowerCase() ?? '';
  const host =
    hosts.find(({ domains }) => domains.includes(authority)) ??
    hosts.find(({ domains }) => domains.some((domain) => servesHost(domain.toLowerCase(), authority)));
  if (!host) return { kind: 'unknown-host', domains: hosts.flatMap(({ domains }) => domains) };
  const clusters = (host.routes ?? []).flatMap(
    ({ route }) => route?.cluster ?? route?.weighted_clusters?.clusters.map(({ name }) => name) ?? [],
  );
  return { kind: 'clusters', clusters: [...new Set(clusters)], isHttp: true, virtualHost: host.name };
}
