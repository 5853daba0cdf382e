import { assignVirtualIps } from '../../consul/catalog.ts';
import { supports } from '../../consul/version.ts';
import { VIRTUAL } from '../../mesh/catalog/entries.ts';
import { META } from '../../mesh/keys.ts';
import type { ServersVersion } from '../catalog/servers-version.ts';
import type { ClusterClients, ControllerContext } from '../context.ts';
import { addTemporaryResolver, refreshCallers } from './refresh-callers.ts';

/** The addresses that are virtual for a name through something that this release did not write. */
export interface OtherClaims {
  /** Those on instances of consul-k8s, of another cluster or of a machine. */
  onInstances: string[];
  /** Its manual virtual IPs, which an earlier release or consul-k8s has made. */
  manual: string[];
}

interface ListedProxy {
  ServiceMeta?: Record<string, string> | null;
  ServiceTaggedAddresses?: Record<string, { Address: string } | undefined> | null;
}

export async function manualVirtualIps(
  { consul }: ClusterClients,
  name: string,
  signal: AbortSignal,
): Promise<string[]> {
  type Answer = { Chain: { ManualVirtualIPs?: string[] | null } };
  return (
    (await consul.get<Answer>(`/v1/discovery-chain/${encodeURIComponent(name)}`, signal)).Chain.ManualVirtualIPs ?? []
  );
}

export async function listProxies(
  { consul }: ClusterClients,
  name: string,
  signal: AbortSignal,
): Promise<ListedProxy[]> {
  return (await consul.get<ListedProxy[] | null>(`/v1/catalog/connect/${encodeURIComponent(name)}`, signal)) ?? [];
}

export function virtualAddressesOf(proxies: ListedProxy[]): string[] {
  return proxies.flatMap((proxy) => proxy.ServiceTaggedAddresses?.[VIRTUAL]?.Address ?? []);
}

export async function readOtherClaims(
  context: ControllerContext,
  version: ServersVersion,
  name: string,
  signal: AbortSignal,
): Promise<OtherClaims> {
  const hasManualIps = supports(await version.get(signal), 'manualVirtualIps');
  const [proxies, manual] = await Promise.all([
    listProxies(context, name, signal),
    hasManualIps ? manualVirtualIps(context, name, signal) : [],
  ]);
  const others = proxies.filter(({ ServiceMeta }) => ServiceMeta?.[META.clusterId] !== context.clusterId);
  return { onInstances: virtualAddressesOf(others), manual };
}

/** Takes these off the name's manual virtual IPs, and has running proxies forget them. Safe to repeat. */
export async function withdrawManualIps(
  context: ControllerContext,
  version: ServersVersion,
  { name, ips }: { name: string; ips: string[] },
  signal: AbortSignal,
): Promise<void> {
  const { consul, metrics } = context;
  if (!supports(await version.get(signal), 'manualVirtualIps')) return;
  // The temporary resolver is written first, so that the next leader finds it if this one stops after the change.
  await addTemporaryResolver(context, name, signal);
  const listed = await manualVirtualIps(context, name, signal);
  const kept = listed.filter((ip) => !ips.includes(ip));
  if (kept.length < listed.length) {
    metrics.consulWrites.inc({ operation: 'virtual-ip' });
    await assignVirtualIps(consul, name, kept, signal);
  }
  // Also if the list is already right, as the last leader may have stopped before it told the proxies.
  metrics.consulWrites.inc({ operation: 'refresh-callers' });
  await refreshCallers(context, name, signal);
}
