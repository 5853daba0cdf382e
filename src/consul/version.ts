import type { CatalogProxy, CatalogService } from '../mesh/catalog/types.ts';
import type { ConsulClient } from './client.ts';
import { ConsulError } from './errors.ts';

/** The leader keeps an instance with this ID on each server's node; no agent lists it. */
export const SERVER_SERVICE_ID = 'consul';

export type ConsulVersion = readonly [major: number, minor: number, patch: number];

/** The release from which we use each feature. Older servers refuse a field they do not know, even an empty one. */
export const FEATURES = {
  configEntryMeta: [1, 8, 4],
  transparentProxy: [1, 10, 0],
  peering: [1, 13, 0],
  dataplane: [1, 14, 0],
  bootstrapSecret: [1, 15, 0],
  agentTokenDeregisters: [1, 15, 0],
  manualVirtualIps: [1, 16, 0],
  locality: [1, 17, 0],
  /** Earlier servers cannot parse the filter by which the port router names the app's port. */
  portRouter: [1, 19, 0],
  ipv6Listeners: [1, 22, 0],
  namedPorts: [1, 22, 0],
  upstreamDestinationPort: [2, 0, 0],
} as const satisfies Record<string, ConsulVersion>;

export type Feature = keyof typeof FEATURES;

/** Reads a version from text such as `1.7.3`, `v1.21.0-rc1+ent` or a member's `1.16.2:68f81912`. */
export function parseVersion(text: string | undefined): ConsulVersion | undefined {
  const match = /^v?(\d+)\.(\d+)\.(\d+)/.exec(text ?? '');
  return match ? [Number(match[1]), Number(match[2]), Number(match[3])] : undefined;
}

export function formatVersion(version: ConsulVersion): string {
  return version.join('.');
}

function compare(a: ConsulVersion, b: ConsulVersion): number {
  return a[0] - b[0] || a[1] - b[1] || a[2] - b[2];
}

export function supports(version: ConsulVersion, feature: Feature): boolean {
  return compare(version, FEATURES[feature]) >= 0;
}

function oldest(texts: (string | undefined)[]): ConsulVersion | undefined {
  return texts
    .map(parseVersion)
    .filter((version) => version !== undefined)
    .sort(compare)[0];
}

interface ServerMeta {
  version?: string;
  grpc_port?: string;
  grpc_tls_port?: string;
}

/** What the catalog says of each server. Empty for a token with no node:read. */
export async function serversMeta(consul: ConsulClient, signal: AbortSignal): Promise<ServerMeta[]> {
  type Instance = { ServiceID: string; ServiceMeta?: ServerMeta | null };
  const instances = (await consul.get<Instance[] | null>('/v1/catalog/service/consul', signal)) ?? [];
  return instances
    .filter(({ ServiceID }) => ServiceID === SERVER_SERVICE_ID)
    .map(({ ServiceMeta }) => ServiceMeta ?? {});
}

/** The oldest server's version, as any of them may get a request during an upgrade. Needs node:read. */
export async function serversVersion(consul: ConsulClient, signal: AbortSignal): Promise<ConsulVersion> {
  const listed = oldest((await serversMeta(consul, signal)).map(({ version }) => version));
  if (listed) return listed;
  // The catalog is empty for a moment after the first election.
  type Member = { Tags: { role?: string; build?: string } };
  const members = (await consul.get<Member[] | null>('/v1/agent/members', signal)) ?? [];
  const gossiped = oldest(members.filter(({ Tags }) => Tags.role === 'consul').map(({ Tags }) => Tags.build));
  if (gossiped) return gossiped;
  throw new ConsulError(
    'permission-denied',
    'Consul shows none of its servers; the token needs node:read to learn their version',
  );
}

export interface FittedService {
  service: CatalogService;
  /** The features that were asked for and left out. */
  dropped: Feature[];
}

/** Removes from a service the fields that servers of this version would refuse. */
export function fitService(wanted: CatalogService, version: ConsulVersion): FittedService {
  const dropped = new Set<Feature>();
  const refused = (value: unknown, feature: Feature): boolean => {
    if (!value || supports(version, feature)) return false;
    dropped.add(feature);
    return true;
  };
  const service = { ...wanted };
  if (refused(service.Locality, 'locality')) delete service.Locality;
  if (wanted.Proxy) {
    const proxy: CatalogProxy = { ...wanted.Proxy };
    if (refused(proxy.Mode, 'transparentProxy')) delete proxy.Mode;
    if (refused(proxy.TransparentProxy, 'transparentProxy')) delete proxy.TransparentProxy;
    // An upstream without its peer or port would lead somewhere else, so the whole upstream is dropped.
    proxy.Upstreams &&= proxy.Upstreams.filter(
      ({ DestinationPeer, DestinationPort }) =>
        !refused(DestinationPeer, 'peering') && !refused(DestinationPort, 'upstreamDestinationPort'),
    );
    service.Proxy = proxy;
  }
  return { service, dropped: [...dropped] };
}
