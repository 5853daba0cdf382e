import {
  type CatalogNode,
  hiddenByAcls,
  listNodes,
  nodeChecks,
  nodeServices,
  type StoredService,
} from '../../consul/catalog.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { checkId } from '../../mesh/catalog/names.ts';
import { collectFailures } from '../../runtime/concurrency.ts';
import { inTurns } from '../../runtime/turns.ts';
import { type RegisteredInstance, registeredInstance, reuse } from './registered-instances.ts';

/** `uid` is there if the instances' meta has it. */
export type OwnerName = { namespace: string; name: string; uid?: string };

export function ownerKey({ namespace, name, uid }: OwnerName): string {
  return uid ?? `${namespace}/${name}`;
}

/** Where one kind of owner has its instances, and what marks them as this cluster's. */
export interface Source<Name> {
  nodeMeta: Record<string, string>;
  filter?: string;
  checksFilter?(services: StoredService[]): string;
  ownerOf(service: StoredService): Name | undefined;
  /** Whether this source writes its instances' weights. If not, they are left to Consul and its users. */
  setsWeights: boolean;
}

interface Owned<Name> {
  identity: Name;
  instances: RegisteredInstance[];
}

/** What Consul holds of one source. With any failure it is only a part. */
export interface CatalogSnapshot<Name = OwnerName> {
  /** By `ownerKey`. */
  owners: Map<string, Owned<Name>>;
  nodes: CatalogNode[];
  /** The nodes for which Consul answered, whether or not they exist. */
  readNodes: Set<string>;
  failures: unknown[];
}

/** A snapshot points to whatever is unchanged of what is known, and so holds no second copy. */
type Known<Name> = { get(key: string): { identity: Name; instances: readonly RegisteredInstance[] } | undefined };

/** One node's instances of a source, by `ownerKey`. */
export async function readNode<Name extends OwnerName>(
  consul: ConsulClient,
  source: Source<Name>,
  name: string,
  signal: AbortSignal,
): Promise<{ owners: Map<string, Owned<Name>>; node: CatalogNode | undefined; filtered: boolean }> {
  const { node, services, filtered } = await nodeServices(consul, name, { filter: source.filter }, signal);
  const filter = source.checksFilter?.(services);
  const checks = services.length > 0 ? await nodeChecks(consul, name, { filter }, signal) : [];
  const checkById = new Map(checks.map((check) => [check.CheckID, check]));
  const owners = new Map<string, Owned<Name>>();
  await inTurns(services, (service) => {
    const identity = source.ownerOf(service);
    if (!identity) return;
    const written = source.setsWeights ? service : { ...service, Weights: undefined };
    const owned = owners.get(ownerKey(identity)) ?? { identity, instances: [] };
    owned.instances.push(registeredInstance(name, written, checkById.get(checkId(identity, service.ID))));
    owners.set(ownerKey(identity), owned);
  });
  return { owners, node, filtered };
}

/** Reads the nodes that have the source's meta, and `nodes` too, since a node may have lost its meta. */
export async function takeSnapshot<Name extends OwnerName>(
  consul: ConsulClient,
  source: Source<Name>,
  { nodes, known }: { nodes: Iterable<string>; known?: Known<Name> },
  signal: AbortSignal,
): Promise<CatalogSnapshot<Name>> {
  const listed = await listNodes(consul, source.nodeMeta, signal);
  const snapshot: CatalogSnapshot<Name> = { owners: new Map(), nodes: [], readNodes: new Set(), failures: [] };
  const addNode = async (name: string): Promise<void> => {
    const { owners, node, filtered } = await readNode(consul, source, name, signal);
    await inTurns(owners, ([key, found]) => {
      const { identity, instances } = known?.get(key) ?? found;
      const elsewhere = snapshot.owners.get(key)?.instances ?? [];
      snapshot.owners.set(ownerKey(identity), {
        identity,
        instances: elsewhere.concat(reuse(instances, found.instances)),
      });
    });
    if (node) snapshot.nodes.push(node);
    snapshot.readNodes.add(name);
    if (filtered) throw hiddenByAcls();
  };
  const names = new Set([...listed.nodes.map(({ Node }) => Node), ...nodes]);
  snapshot.failures = await collectFailures(names, addNode, signal);
  if (listed.filtered) snapshot.failures.push(hiddenByAcls());
  return snapshot;
}
