import { hash } from 'node:crypto';
import type { StoredCheck, StoredService } from '../../consul/catalog.ts';
import type { CatalogProxy, CatalogService } from '../../mesh/catalog/types.ts';
import { listenersInUse } from '../../mesh/catalog/port-routing.ts';
import { isVirtualAddress } from '../../mesh/catalog/entries.ts';
import { GATEWAY_KINDS } from '../../mesh/gateways/gateway.ts';

/** A ClusterIP as a virtual address of a name. */
export interface AddressClaim {
  ip: string;
  name: string;
}

/** What we remember of an instance in Consul: enough to tell whether it needs writing, and to remove it. */
export interface RegisteredInstance {
  node: string;
  id: string;
  name: string;
  /** Undefined after a write that may or may not have taken effect. */
  digest: string | undefined;
  /** Undefined if it has no check. */
  status: string | undefined;
  output: string | undefined;
  claims: readonly AddressClaim[];
  /** Our listeners that its proxy uses, if any. */
  listeners?: readonly string[];
}

function writtenProxy(proxy: Partial<CatalogProxy>): CatalogProxy {
  const upstreams = proxy.Upstreams?.map((upstream) => ({
    DestinationType: upstream.DestinationType,
    DestinationName: upstream.DestinationName,
    DestinationPeer: upstream.DestinationPeer || undefined,
    DestinationPort: upstream.DestinationPort || undefined,
    Datacenter: upstream.Datacenter || undefined,
    LocalBindAddress: upstream.LocalBindAddress || undefined,
    LocalBindPort: upstream.LocalBindPort || undefined,
    LocalBindSocketPath: upstream.LocalBindSocketPath || undefined,
    LocalBindSocketMode: upstream.LocalBindSocketMode || undefined,
    Config: Object.keys(upstream.Config ?? {}).length > 0 ? upstream.Config : undefined,
    MeshGateway: upstream.MeshGateway?.Mode ? { Mode: upstream.MeshGateway.Mode } : undefined,
  }));
  const paths = proxy.Expose?.Paths?.map(({ ListenerPort, LocalPathPort, Path, Protocol }) => ({
    ListenerPort,
    LocalPathPort,
    Path,
    Protocol,
  }));
  return {
    DestinationServiceName: proxy.DestinationServiceName ?? '',
    DestinationServiceID: proxy.DestinationServiceID ?? '',
    LocalServiceAddress: proxy.LocalServiceAddress || undefined,
    LocalServicePort: proxy.LocalServicePort || undefined,
    Mode: proxy.Mode || undefined,
    TransparentProxy: proxy.TransparentProxy?.DialedDirectly ? { DialedDirectly: true } : undefined,
    Upstreams: upstreams?.length ? upstreams : undefined,
    Config: Object.keys(proxy.Config ?? {}).length > 0 ? proxy.Config : undefined,
    Expose: paths?.length ? { Paths: paths } : undefined,
  };
}

/** The fields that we write for a pod, without the defaults and addresses that Consul adds. */
export function writtenFields(service: StoredService | CatalogService): CatalogService {
  const gatewayKind = GATEWAY_KINDS.find((kind) => kind === service.Kind);
  const Kind = service.Kind === 'connect-proxy' ? service.Kind : gatewayKind;
  const tagged = Object.entries(service.TaggedAddresses ?? {})
    .filter(([tag]) => (gatewayKind ? tag === 'lan' || tag === 'wan' : isVirtualAddress(tag)))
    .map(([tag, { Address, Port }]) => [tag, { Address, Port: Port || 0 }]);
  const { Region, Zone } = service.Locality ?? {};
  return {
    ID: service.ID,
    Service: service.Service,
    Kind,
    Address: service.Address,
    Port: service.Port || 0,
    Tags: service.Tags ?? [],
    Meta: service.Meta ?? {},
    TaggedAddresses: tagged.length > 0 ? Object.fromEntries(tagged) : undefined,
    Locality: Region ? { Region, Zone: Zone || undefined } : undefined,
    Proxy: Kind ? writtenProxy(service.Proxy ?? {}) : undefined,
  };
}

function inKeyOrder(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inKeyOrder);
  if (value === null || typeof value !== 'object') return value;
  const pairs = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return { pairs: pairs.map(([key, inner]) => [key, inKeyOrder(inner)]) };
}

export function registeredInstance(
  node: string,
  service: StoredService | CatalogService,
  check: Pick<StoredCheck, 'Status' | 'Output'> | undefined,
): RegisteredInstance {
  const { Meta, TaggedAddresses, Proxy, ...fields } = writtenFields(service);
  const ports = service.Ports?.map((port) => [port.Name, port.Port, !!port.Default]);
  // Consul gives the keys of maps back in its own order.
  const text = JSON.stringify([
    // Given several ports, Consul fills in `Port` itself.
    { ...fields, Port: ports?.length ? ports : fields.Port, weight: service.Weights?.Passing },
    inKeyOrder([Meta, TaggedAddresses]),
    { ...Proxy, Config: inKeyOrder(Proxy?.Config), Upstreams: inKeyOrder(Proxy?.Upstreams) },
  ]);
  const listeners = listenersInUse(Proxy);
  const name = Proxy?.DestinationServiceName ?? service.Service;
  return {
    node,
    id: service.ID,
    name: service.Service,
    digest: hash('sha256', text, 'base64'),
    status: check?.Status,
    output: check?.Output,
    claims: Object.entries(TaggedAddresses ?? {}).flatMap(([tag, { Address }]) =>
      isVirtualAddress(tag) ? { ip: Address, name } : [],
    ),
    ...(listeners.length > 0 && { listeners }),
  };
}

export function instanceKey({ node, id }: Pick<RegisteredInstance, 'node' | 'id'>): string {
  return `${node}/${id}`;
}

export function isUnchanged(a: RegisteredInstance, b: RegisteredInstance): boolean {
  return a.id === b.id && a.node === b.node && a.digest === b.digest && a.status === b.status && a.output === b.output;
}

/** `found`, but with the objects of `known` where they are equal, so that no second copy is kept. */
export function reuse(
  known: readonly RegisteredInstance[],
  found: readonly RegisteredInstance[],
  otherwise = (instance: RegisteredInstance): RegisteredInstance => instance,
): RegisteredInstance[] {
  const byId = new Map(known.map((was) => [was.id, was]));
  return found.map((now) => {
    const was = byId.get(now.id);
    return was && isUnchanged(was, now) ? was : otherwise(now);
  });
}

export function areSameInstances(these: RegisteredInstance[], those: readonly RegisteredInstance[]): boolean {
  return these.length === those.length && these.every((a) => those.some((b) => isUnchanged(a, b)));
}

export function claimsOf(instances: readonly RegisteredInstance[]): AddressClaim[] {
  return instances.flatMap(({ claims }) => claims);
}

/** Whether two lists hold the same claims, whatever their order and repeats. */
export function areSameClaims(these: AddressClaim[], those: AddressClaim[]): boolean {
  const isIn = (claims: AddressClaim[], { ip, name }: AddressClaim): boolean =>
    claims.some((claim) => claim.ip === ip && claim.name === name);
  return these.every((claim) => isIn(those, claim)) && those.every((claim) => isIn(these, claim));
}
