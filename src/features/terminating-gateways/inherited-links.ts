import type { ConsulClient } from '../../consul/client.ts';
import { readEntry } from '../../consul/config-entries.ts';
import { listServiceNames } from '../../consul/service-names.ts';
import type { StoredEntry } from '../../mesh/config-entries/entry.ts';
import { MARK } from '../../mesh/config-entries/ownership.ts';
import type { Problem } from '../../mesh/config-entries/problem.ts';
import type { ConfigResource } from '../../mesh/config-entries/resource.ts';
import { quote } from '../../runtime/errors.ts';
import { GATEWAY_KIND, type Links, writtenLinks } from './links.ts';

/** What a gateway links by the entry that consul-k8s wrote. Those calls must outlast the takeover. */

const MAX_NAMES_SHOWN = 5;

interface GatewayService {
  Service: { Name: string };
}

/**
 * The outside services that the entry links, with its `*` as Consul expands it. Empty once we have written the entry,
 * and for one that was written by hand.
 */
export async function inheritedLinks(
  consul: ConsulClient,
  links: Links,
  entry: StoredEntry | undefined,
  signal: AbortSignal,
): Promise<string[]> {
  const { Name = '', Meta = {} } = entry ?? {};
  if (!Meta[MARK.consulK8sDatacenter] || Meta[MARK.clusterId]) return [];
  const path = `/v1/catalog/gateway-services/${encodeURIComponent(Name)}`;
  const linked = (await consul.get<GatewayService[] | null>(path, signal, { consistent: '' })) ?? [];
  const { tags } = await listServiceNames(consul, 0, signal);
  // Consul's `*` also covers each service that has a sidecar.
  const isInMesh = (name: string): boolean =>
    links.meshOwnerOf(name) !== undefined || tags.has(`${name.toLowerCase()}-sidecar-proxy`);
  return linked.map(({ Service }) => Service.Name).filter((name) => name !== '*' && !isInMesh(name));
}

/** Names the inherited links that the resource's `*` would drop, since ours stands for less than Consul's. */
export async function wildcardProblem(
  consul: ConsulClient,
  links: Links,
  resource: ConfigResource,
  signal: AbortSignal,
): Promise<Problem | undefined> {
  if (!writtenLinks(resource).some(({ name }) => name === '*')) return undefined;
  const asked = new Set(links.asked(resource).map(({ name }) => name.toLowerCase()));
  const entry = await readEntry(consul, GATEWAY_KIND.consulKind, resource.entryName, signal);
  const inherited = await inheritedLinks(consul, links, entry, signal);
  const lost = inherited.filter((name) => !asked.has(name.toLowerCase())).sort();
  if (lost.length === 0) return undefined;
  const shown = lost.slice(0, MAX_NAMES_SHOWN).map((name) => quote(name));
  const more = lost.length > shown.length ? ` and ${lost.length - shown.length} more` : '';
  return {
    reason: 'WouldUnlink',
    message: `spec.services: here "*" stands only for Registrations and the injector's destinations, so it would no longer link ${shown.join(', ')}${more}; list those beside it, or list all that you want in its place`,
  };
}
