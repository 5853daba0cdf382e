/** Where Consul may send the calls to a name. */
import { consulReader } from '../consul-reader.ts';
import type { Installation } from '../installation.ts';
import type { ChainTarget, DiscoveryChain } from '../trace/mesh/chain.ts';
import type { Callee } from './cluster-names.ts';

export type ChainReader = (name: string) => Promise<DiscoveryChain>;

/** Consul is first reached when a chain is asked for, and each chain is read once. */
export function chainReader(installation: Installation, signal: AbortSignal): ChainReader {
  const { reads } = installation;
  return (name) =>
    reads.once(['chain', name], async () => {
      const consul = await reads.once(['consul for chains'], () => consulReader(installation, signal));
      const path = `/v1/discovery-chain/${encodeURIComponent(name)}`;
      return (await consul.get<{ Chain: DiscoveryChain }>(path, signal)).Chain;
    });
}

const calleeOf = ({ Service, ServiceSubset, Peer }: ChainTarget): Callee => ({
  name: Service,
  subset: ServiceSubset || undefined,
  peer: Peer || undefined,
});

/** The failover target of `first` at a position from 1. `dialedNames` are the names whose chains may lead to `first`. */
export async function failoverTarget(
  readChain: ChainReader,
  first: Callee,
  position: number,
  dialedNames: Set<string>,
): Promise<Callee> {
  for (const name of [first.name, ...dialedNames]) {
    const { Nodes, Targets } = await readChain(name);
    for (const { Resolver } of Object.values(Nodes)) {
      const [own, target] = [Resolver?.Target, Resolver?.Failover?.Targets?.[position - 1]].map(
        (id) => Targets[id ?? ''],
      );
      if (!own || !target) continue;
      const { name: ownName, subset, peer } = calleeOf(own);
      if (ownName === first.name && subset === first.subset && peer === first.peer) return calleeOf(target);
    }
  }
  throw new Error('its resolver no longer has that target');
}

function targetsFrom(chain: DiscoveryChain, node: string): Callee[] {
  const { Splits, Resolver } = chain.Nodes[node] ?? {};
  if (Splits) return Splits.flatMap(({ Weight, NextNode }) => (Weight ? targetsFrom(chain, NextNode) : []));
  const ids = Resolver ? [Resolver.Target, ...(Resolver.Failover?.Targets ?? [])] : [];
  return ids.flatMap((id) => chain.Targets[id] ?? []).map(calleeOf);
}

/**
 * The targets that a caller of the chain's name may be sent to. The caller has no say in a split or a failover, so all
 * their targets count. It does choose a router's route, so a route counts only if the caller `hasReached` a target of it.
 */
export function possibleTargets(chain: DiscoveryChain, hasReached: (callee: Callee) => boolean): Callee[] {
  const routes = chain.Nodes[chain.StartNode]?.Routes;
  if (!routes) return targetsFrom(chain, chain.StartNode);
  return routes.flatMap(({ NextNode }) => {
    const targets = targetsFrom(chain, NextNode);
    return targets.some(hasReached) ? targets : [];
  });
}
