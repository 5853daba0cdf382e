import type { PeerBackend } from '../mesh/config-entries/peer-backends.ts';
import type { ConsulRequest } from './client.ts';
import { type ImportedInstance, isHealthy, isImported, type Peering } from './peerings.ts';

type Get = <T>(path: string, query?: ConsulRequest['query']) => Promise<T | null>;

export interface PeerReads {
  get: Get;
  /** Undefined if Consul does not list them. */
  peerings: () => Promise<Peering[] | undefined>;
  allowsByDefault: () => Promise<boolean>;
}

interface Intention {
  SourceName: string;
  SourcePeer?: string;
  Action?: string;
}

/** Whether any caller of the peer, or with no peer any of this cluster, may call the name. */
async function hasCaller({ get, allowsByDefault }: PeerReads, name: string, peer = ''): Promise<boolean> {
  const matches = await get<Record<string, Intention[] | null>>('/v1/connect/intentions/match', {
    by: 'destination',
    name,
  });
  // An intention with permissions has no action.
  if (matches?.[name]?.some(({ SourcePeer = '', Action }) => SourcePeer === peer && Action !== 'deny')) return true;
  const deniesAll = matches?.[name]?.some(
    ({ SourceName, SourcePeer = '' }) => SourceName === '*' && SourcePeer === peer,
  );
  return !deniesAll && allowsByDefault();
}

/** Intentions are enforced where the exported name's routing ends. */
async function peerMayCall(reads: PeerReads, { name, peer }: PeerBackend): Promise<boolean> {
  type Answer = { Chain: { Targets: Record<string, { Service: string }> } };
  const targets = (await reads.get<Answer>(`/v1/discovery-chain/${encodeURIComponent(name)}`))?.Chain.Targets ?? {};
  const verdicts = await Promise.all(Object.values(targets).map(({ Service }) => hasCaller(reads, Service, peer)));
  return verdicts.includes(true);
}

/**
 * Whether the peering, export or intention that `backend` needs exists. Only the first missing link in that chain gives
 * false. It is true if Consul refuses to list its peerings.
 */
export async function isPeerBackendThere(reads: PeerReads, backend: PeerBackend): Promise<boolean> {
  const { get } = reads;
  const { needs, peer, name } = backend;
  const peerings = await reads.peerings();
  if (peerings === undefined) return true;
  if (needs === 'local-intention') return hasCaller(reads, name);
  if (needs === 'peer-intention') return peerMayCall(reads, backend);
  const peering = peerings.find(({ Name, State }) => Name === peer && State === 'ACTIVE');
  if (!peering) return needs !== 'peering';
  if (needs !== 'instance') return needs === 'peering' || isImported(peering, name);
  if (!isImported(peering, name)) return true;
  const listed = (view: string): Promise<ImportedInstance[] | null> =>
    get(`/v1/health/${view}/${encodeURIComponent(name)}`, { peer });
  const instances = await listed('service');
  // A name with no instance may be one that the peer routes to others. It then has the peer's gateways as its proxies.
  return instances?.length ? instances.some(isHealthy) : Boolean((await listed('connect'))?.length);
}
