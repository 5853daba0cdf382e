import { OWN_NAME_LISTENER } from '../../../mesh/envoy/own-name.ts';
import type { Rewrite } from '../mesh/chain.ts';
import { askEnvoy } from './pod-probes.ts';
import type { Sources } from '../sources.ts';
import type { TracedPod } from './traced-pod.ts';

interface EnvoyClusters {
  cluster_statuses?: {
    name: string;
    host_statuses?: {
      address: { socket_address?: { address: string; port_value?: number } };
      health_status: { eds_health_status?: string; failed_outlier_check?: boolean };
      stats?: { name: string; value?: string }[];
    }[];
  }[];
}

export interface EnvoyEndpoint {
  address: string;
  port: number;
  isHealthy: boolean;
  /** The connections that Envoy has tried to open to it, and how many of those failed. */
  connections: { tried: number; failed: number };
}

/** The clusters that the pod's Envoy has in force, by name, with their endpoints. */
export async function readEnvoyClusters(sources: Sources, pod: TracedPod): Promise<Map<string, EnvoyEndpoint[]>> {
  const { cluster_statuses = [] }: EnvoyClusters = JSON.parse(await askEnvoy(sources, pod, 0, '/clusters?format=json'));
  return new Map(
    cluster_statuses.map(({ name, host_statuses = [] }) => [
      name,
      host_statuses.flatMap(({ address: { socket_address: socket }, health_status: health, stats }) => {
        if (!socket) return [];
        const count = (stat: string): number => Number(stats?.find((each) => each.name === stat)?.value ?? 0);
        // Envoy sends to an endpoint whose health it was not told, as with one that it has from DNS.
        const isTaken = ['HEALTHY', 'UNKNOWN'].includes(health.eds_health_status ?? 'UNKNOWN');
        return {
          address: socket.address,
          port: socket.port_value ?? 0,
          isHealthy: isTaken && !health.failed_outlier_check,
          connections: { tried: count('cx_total'), failed: count('cx_connect_fail') },
        };
      }),
    ]),
  );
}

/** Gives, for the name of a cluster, the addresses to which the caller's Envoy would now send. */
export async function readEnvoyEndpoints(sources: Sources, caller: TracedPod): Promise<(cluster: string) => string[]> {
  const clusters = [...(await readEnvoyClusters(sources, caller))];
  // Consul puts a prefix that ends in `~` before the names of customized clusters and of failovers.
  return (cluster) =>
    clusters
      .filter(([name]) => name === cluster || name.endsWith(`~${cluster}`))
      .flatMap(([, endpoints]) => endpoints.filter(({ isHealthy }) => isHealthy).map(({ address }) => address));
}

interface EnvoyListener {
  active_state?: {
    listener: { filter_chains?: { filter_chain_match?: { prefix_ranges?: { address_prefix: string }[] } }[] };
  };
}

interface EnvoyRoute {
  route?: { regex_rewrite?: { pattern: { regex: string }; substitution: string } };
}

interface EnvoyRouteConfig {
  route_config: { name: string; virtual_hosts?: { routes?: EnvoyRoute[] }[] };
}

export async function dumpConfig<T>(sources: Sources, caller: TracedPod, query: Record<string, string>): Promise<T[]> {
  const path = `/config_dump?${new URLSearchParams(query).toString()}`;
  return (JSON.parse(await askEnvoy(sources, caller, 0, path)) as { configs?: T[] }).configs ?? [];
}

/** The addresses that the caller's Envoy takes into the mesh under transparent proxy. It passes all others through. */
export async function readEnvoyAddresses(sources: Sources, caller: TracedPod): Promise<string[]> {
  const query = { resource: 'dynamic_listeners', name_regex: `outbound_listener.*|${OWN_NAME_LISTENER}` };
  return (await dumpConfig<EnvoyListener>(sources, caller, query))
    .flatMap(({ active_state }) => active_state?.listener.filter_chains ?? [])
    .flatMap(({ filter_chain_match }) => filter_chain_match?.prefix_ranges ?? [])
    .map(({ address_prefix }) => address_prefix);
}

/**
 * The rewrites of a router's routes, in their order. They are read from Envoy, since some releases of Consul strip a
 * route's prefix although its router asks for no rewrite.
 */
export async function readEnvoyRewrites(
  sources: Sources,
  caller: TracedPod,
  name: string,
): Promise<(Rewrite | undefined)[]> {
  const configs = await dumpConfig<EnvoyRouteConfig>(sources, caller, { resource: 'dynamic_route_configs' });
  const routes = configs.find(({ route_config }) => route_config.name === name)?.route_config.virtual_hosts?.[0]
    ?.routes;
  return (routes ?? []).map(({ route }) => {
    const { pattern, substitution = '' } = route?.regex_rewrite ?? {};
    if (!pattern) return undefined;
    // RE2 writes a flag inside the expression, and a group as `\1`.
    const source = pattern.regex.replace(/^\(\?i\)/, '');
    const expression = new RegExp(source, source === pattern.regex ? 'g' : 'gi');
    return (path) => path.replace(expression, substitution.replace(/\\(\d)/g, '$$$1'));
  });
}
