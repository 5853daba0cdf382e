import { withTimeLimit } from '../runtime/time-limit.ts';
import { MANAGED_BY, META } from '../mesh/keys.ts';
import type { ConsulClient, ConsulRequest } from './client.ts';
import { ignoring, isConsulError } from './errors.ts';
import { hostAndPort } from './servers.ts';

export type PeeringState = 'PENDING' | 'ESTABLISHING' | 'ACTIVE' | 'FAILING' | 'DELETING' | 'TERMINATED';

export interface Peering {
  ID: string;
  /** What this cluster calls the other one. */
  Name: string;
  State: PeeringState;
  Meta?: Record<string, string>;
  /** Only the side that dials has it: the `ID` of the other side's peering. */
  PeerID?: string;
  PeerServerAddresses?: string[];
  StreamStatus?: { ImportedServices?: string[] | null; ExportedServices?: string[] | null };
  /** The side that accepts learns it when it is first dialled. */
  Remote?: { Datacenter?: string };
}

/** Consul has judged a call about a peering, and refuses it. No token was used up. The message is in Consul's words. */
export class PeeringRefused extends Error {
  constructor(
    /** `dead-token`: the other side does not know the token. `peer-unreachable`: that side did not answer. */
    readonly kind: 'dead-token' | 'peer-unreachable' | 'not-allowed' | 'other',
    message: string,
  ) {
    super(message);
  }
}

/** Consul tries its own gateways and then the peer, for some seconds each. */
export const ESTABLISH_TIMEOUT_MS = 20_000;

/** Consul answers 500 or 403 to each of these. After any other failure, a token may have been taken. */
const REFUSALS: [RegExp, PeeringRefused['kind']][] = [
  [/^a new peering token must be generated/, 'dead-token'],
  [/^failed to (exchange peering secret|dial peer|get addresses to dial peer)/, 'peer-unreachable'],
  [/^(Permission denied|ACL not found|token does not exist)/, 'not-allowed'],
  [/^(peering must be enabled|peering token |cannot create (a )?peering|failed to (decode|unmarshal) token)/, 'other'],
  [/^(TLS for gRPC must be enabled|connect\.enabled must be|servers are configured to)/, 'other'],
];

function refusalIn(error: unknown): PeeringRefused | undefined {
  const said = isConsulError(error) ? error.said : '';
  const [, kind] = REFUSALS.find(([pattern]) => pattern.test(said)) ?? [];
  return kind && new PeeringRefused(kind, said);
}

async function call<T>(consul: ConsulClient, request: ConsulRequest, signal: AbortSignal): Promise<T> {
  try {
    // None of these calls is repeated: a second token voids the first, and a token is taken once.
    return (await consul.request<T>({ ...request, retryIf: () => false }, signal)).body;
  } catch (error) {
    throw refusalIn(error) ?? error;
  }
}

const pathOf = (name: string): string => `/v1/peering/${encodeURIComponent(name)}`;

export function readPeering(consul: ConsulClient, name: string, signal: AbortSignal): Promise<Peering | undefined> {
  return ignoring(call<Peering>(consul, { method: 'GET', path: pathOf(name) }, signal), 'not-found');
}

export async function listPeerings(consul: ConsulClient, signal: AbortSignal): Promise<Peering[]> {
  return (await call<Peering[] | null>(consul, { method: 'GET', path: '/v1/peerings' }, signal)) ?? [];
}

/** Consul keeps a token that may not read peerings waiting for seconds, which is longer than an admission may take. */
const LIST_PATIENCE_MS = 1000;

/** Undefined if Consul has no peering, or does not show it to this token. */
export async function listPeeringsIfAllowed(consul: ConsulClient, signal: AbortSignal): Promise<Peering[] | undefined> {
  return withTimeLimit(LIST_PATIENCE_MS, signal, (limit) =>
    listPeerings(consul, limit).catch((error: unknown) => {
      const isRefusal = error instanceof PeeringRefused || isConsulError(error, 'not-found', 'permission-denied');
      if (isRefusal || (limit.aborted && !signal.aborted)) return undefined;
      throw error;
    }),
  );
}

export async function deletePeering(consul: ConsulClient, name: string, signal: AbortSignal): Promise<void> {
  await call(consul, { method: 'DELETE', path: pathOf(name) }, signal);
}

interface PeeringRequest {
  PeerName: string;
  Meta: Record<string, string>;
}

/** Makes the peering if it is missing, and only then stores `Meta`. Any earlier token that is unused becomes void. */
export async function generateToken(consul: ConsulClient, body: PeeringRequest, signal: AbortSignal): Promise<string> {
  const request: ConsulRequest = { method: 'POST', path: '/v1/peering/token', body };
  return (await call<{ PeeringToken: string }>(consul, request, signal)).PeeringToken;
}

/** Consul stores `Meta` and the token's addresses first, and keeps them even if the other side then refuses the token. */
export async function establishPeering(
  consul: ConsulClient,
  body: PeeringRequest & { PeeringToken: string },
  signal: AbortSignal,
): Promise<void> {
  const patient = consul.with({ attemptTimeoutMs: ESTABLISH_TIMEOUT_MS });
  await call(patient, { method: 'POST', path: '/v1/peering/establish', body }, signal);
}

/** Whether the servers reach peers, and are reached, through mesh gateways. */
export async function peersThroughGateways(consul: ConsulClient, signal: AbortSignal): Promise<boolean> {
  type Mesh = { Peering?: { PeerThroughMeshGateways?: boolean } };
  const mesh = await ignoring(consul.get<Mesh>('/v1/config/mesh/mesh', signal), 'not-found');
  return mesh?.Peering?.PeerThroughMeshGateways ?? false;
}

/** Whether the mesh's default sends calls to peers through this cluster's own mesh gateways first. */
export async function callsThroughOwnGateways(consul: ConsulClient, signal: AbortSignal): Promise<boolean> {
  type Defaults = { MeshGateway?: { Mode?: string } };
  const defaults = await ignoring(consul.get<Defaults>('/v1/config/proxy-defaults/global', signal), 'not-found');
  return defaults?.MeshGateway?.Mode === 'local';
}

interface GatewayInstance {
  Node: { Address: string };
  Service: {
    Address: string;
    Port: number;
    Meta?: Record<string, string>;
    TaggedAddresses?: { wan?: { Address: string; Port: number } };
  };
}

/** Where other clusters reach this one's mesh gateways, healthy or not, as a token would list them. */
export async function meshGatewayAddresses(consul: ConsulClient, signal: AbortSignal): Promise<string[]> {
  const filter = 'ServiceKind == "mesh-gateway"';
  const names = Object.keys(await consul.get<object>('/v1/catalog/services', signal, { filter }));
  const lists = await Promise.all(
    names.map((name) => consul.get<GatewayInstance[]>(`/v1/health/service/${encodeURIComponent(name)}`, signal)),
  );
  // One of ours has no such address while its load balancer is pending, and Consul would give out the pod's.
  const reachable = lists
    .flat()
    .filter(({ Service }) => Service.TaggedAddresses?.wan || Service.Meta?.[META.managedBy] !== MANAGED_BY);
  const addresses = reachable.map(({ Node, Service }) => {
    const { Address, Port } = Service.TaggedAddresses?.wan ?? Service;
    return hostAndPort(Address || Node.Address, Port);
  });
  return [...new Set(addresses)].sort();
}

export function isImported({ StreamStatus }: Peering, name: string): boolean {
  return StreamStatus?.ImportedServices?.includes(name) ?? false;
}

/** From `/v1/health/service/NAME?peer=`. The proxies that `/v1/health/connect/` lists are only the peer's gateways. */
export interface ImportedInstance {
  Checks: { Status: string }[];
}

export const isHealthy = ({ Checks }: ImportedInstance): boolean => Checks.every(({ Status }) => Status !== 'critical');
