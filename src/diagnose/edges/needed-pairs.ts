/** Which names must be allowed to call which, so that the calls that were seen go on. */
import pLimit from 'p-limit';
import { isReservedName } from '../../mesh/catalog/names.ts';
import { namespaceOfWildcard } from '../../mesh/config-entries/translation.ts';
import { groupBy } from '../../runtime/group-by.ts';
import { type ChainReader, possibleTargets } from './chains.ts';
import { type Callee, OUTSIDE } from './cluster-names.ts';
import type { Edge } from './edge-totals.ts';
import type { Caller } from './survey.ts';

const CHAINS_IN_FLIGHT = 8;

export interface Pair {
  from: string;
  to: string;
  peer?: string;
  /** Set if no call to `to` was seen, but Consul may route calls there: the name that the caller dials. */
  behind?: string;
}

/** An app chooses what it dials, and must not get a wildcard's intention by dialling its name. */
const isServiceName = (name: string): boolean => !isReservedName(name) && !namespaceOfWildcard(name);

async function pairsOf(
  from: string,
  { dialedNames }: Caller,
  edges: Edge[],
  readChain: (name: string) => ReturnType<ChainReader> | undefined,
): Promise<Pair[]> {
  const keyOf = ({ name, peer = '' }: Callee): string => `${name} ${peer}`;
  const reached = edges
    .filter(({ to, isQuery }) => to !== OUTSIDE && !isQuery)
    .map(({ to, peer }) => ({ name: to, peer }));
  const reachedKeys = new Set(reached.map(keyOf));
  // A transparent proxy is told only of the names that it may call, even of one that is just a splitter with no pods.
  const seen: Callee[] = [...reached, ...[...dialedNames].map((name) => ({ name }))];
  const pairs = new Map<string, Pair>(
    seen.map((callee) => [keyOf(callee), { from, to: callee.name, peer: callee.peer }]),
  );
  // A gateway's counters do not hold the names that were dialled.
  const called = dialedNames.size > 0 ? dialedNames : reached.filter(({ peer }) => !peer).map(({ name }) => name);
  for (const behind of called) {
    const chain = await readChain(behind);
    for (const target of chain ? possibleTargets(chain, (callee) => reachedKeys.has(keyOf(callee))) : []) {
      if (!pairs.has(keyOf(target))) pairs.set(keyOf(target), { from, to: target.name, peer: target.peer, behind });
    }
  }
  return [...pairs.values()].filter(({ to }) => isServiceName(to));
}

/** By caller. Only `routedNames` have a chain that is worth reading. */
export async function neededPairs(
  { edges, callers }: { edges: Edge[]; callers: Map<string, Caller> },
  routedNames: Set<string>,
  readChain: ChainReader,
): Promise<Pair[]> {
  const edgesFrom = groupBy(edges, ({ from }) => from);
  const pairs = await pLimit(CHAINS_IN_FLIGHT).map([...callers.keys()].sort(), (from) =>
    pairsOf(from, callers.get(from) as Caller, edgesFrom.get(from) ?? [], (name) =>
      routedNames.has(name) ? readChain(name) : undefined,
    ),
  );
  return pairs.flat();
}
