import { ADDED_SOURCE } from '../config-entries/wildcards.ts';
import { isObject } from '../values/json.ts';

export const CHAIN_SHAPES = ['plain', 'custom', 'several-targets'] as const;

/** What routing reads of a name's config entries in Consul. */
export interface NameSettings {
  /** The protocol is `http`, `http2` or `grpc`. */
  isHttp: boolean;
  /** Its proxies take plain calls at the app's port. */
  isPermissive: boolean;
  /**
   * `custom`: a router or a load balancer policy acts on calls, which a directly dialled address would go round.
   * `several-targets`: calls may go to a subset or to another name, and Consul then loses directly dialled addresses.
   */
  chain: (typeof CHAIN_SHAPES)[number];
  /** Set if the name has a resolver, router or splitter: that resource's namespace, or empty if it is no resource's. */
  routedFrom?: string;
  /** Its resolver has a failover. */
  hasFailover?: boolean;
  /** An intention names the name as its own source. */
  callsItself: boolean;
  /** proxy-defaults replaces the public listener or the app's cluster. */
  hasOwnInbound?: boolean;
}

export const DEFAULT_SETTINGS: NameSettings = {
  isHttp: false,
  isPermissive: false,
  chain: 'plain',
  callsItself: false,
};

export const SETTINGS_KINDS = [
  'proxy-defaults',
  'service-defaults',
  'service-resolver',
  'service-router',
  'service-splitter',
  'service-intentions',
] as const;
export type SettingsKind = (typeof SETTINGS_KINDS)[number];

/** The entries about one name, and the mesh's proxy-defaults, each as Consul stores it or as a resource's spec. */
export type NameEntries = Partial<Record<SettingsKind, unknown>>;

/** Consul capitalises the keys that a resource writes in camel case, and matches them in any case. */
function field(holder: unknown, ...path: string[]): unknown {
  return path.reduce(
    (value, key) =>
      isObject(value) ? Object.entries(value).find(([each]) => each.toLowerCase() === key)?.[1] : undefined,
    holder,
  );
}

function items(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function isFilled(value: unknown): boolean {
  return isObject(value)
    ? Object.values(value).some(isFilled)
    : Array.isArray(value)
      ? value.length > 0
      : Boolean(value);
}

function chainShape(name: string, entries: NameEntries): NameSettings['chain'] {
  const resolver = entries['service-resolver'];
  const routes = items(field(entries['service-router'], 'routes'));
  const destinations = [
    ...routes.map((route) => field(route, 'destination')),
    ...items(field(entries['service-splitter'], 'splits')),
  ];
  const leadsElsewhere = (destination: unknown): boolean =>
    (field(destination, 'service') || name) !== name || isFilled(field(destination, 'servicesubset'));
  const isResolvedElsewhere = ['redirect', 'failover', 'defaultsubset'].some((key) => isFilled(field(resolver, key)));
  if (isResolvedElsewhere || destinations.some(leadsElsewhere)) return 'several-targets';
  return destinations.length > 0 || isFilled(field(resolver, 'loadbalancer')) ? 'custom' : 'plain';
}

export function isHttpProtocol(protocol: unknown): boolean {
  return typeof protocol === 'string' && /^(http2?|grpc)$/i.test(protocol);
}

/** Whether a proxy's configuration replaces a part of the way by which we would lead each port to its own target. */
export function replacesInbound(config: unknown): boolean {
  return ['envoy_public_listener_json', 'envoy_local_cluster_json'].some((key) => field(config, key));
}

export function nameSettingsOf(name: string, entries: NameEntries): NameSettings {
  const { 'service-defaults': own, 'proxy-defaults': shared } = entries;
  const protocol = field(own, 'protocol') || field(shared, 'config', 'protocol');
  const chainEntry = entries['service-resolver'] ?? entries['service-router'] ?? entries['service-splitter'];
  const namespace = field(chainEntry, 'meta', 'k8s-namespace');
  // A namespace's `*` asks for no route to the name itself, just as Consul's own does not.
  const isOwnCaller = (source: unknown): boolean =>
    field(source, 'name') === name &&
    !field(source, 'peer') &&
    field(source, 'action') !== 'deny' &&
    field(source, 'description') !== ADDED_SOURCE;
  return {
    isHttp: isHttpProtocol(protocol),
    isPermissive: (field(own, 'mutualtlsmode') || field(shared, 'mutualtlsmode')) === 'permissive',
    chain: chainShape(name, entries),
    ...(chainEntry !== undefined && { routedFrom: typeof namespace === 'string' ? namespace : '' }),
    ...(isFilled(field(entries['service-resolver'], 'failover')) && { hasFailover: true }),
    callsItself: items(field(entries['service-intentions'], 'sources')).some(isOwnCaller),
    ...(replacesInbound(field(shared, 'config')) && { hasOwnInbound: true }),
  };
}
