import type { NameSpelling } from '../../name-spelling.ts';
import type { HttpRequest } from '../destination/dialed.ts';
import { type HttpMatch, matchesRequest } from './http-match.ts';

export interface ChainTarget {
  Service: string;
  ServiceSubset?: string;
  Datacenter?: string;
  Peer?: string;
  Subset?: { Filter?: string; OnlyPassing?: boolean };
  /** The name of its cluster in Envoy. */
  Name?: string;
}

interface ChainRoute {
  Definition?: { Match?: { HTTP?: HttpMatch } | null; Destination?: { PrefixRewrite?: string } | null };
  NextNode: string;
}

interface ChainNode {
  Routes?: ChainRoute[];
  Splits?: { Weight?: number; NextNode: string }[];
  Resolver?: { Target: string; Failover?: { Targets?: string[] } };
}

/** What Consul compiles from a name's router, splitter and resolver. */
export interface DiscoveryChain {
  ServiceName: string;
  Datacenter: string;
  Protocol: string;
  StartNode: string;
  Nodes: Record<string, ChainNode>;
  Targets: Record<string, ChainTarget>;
  ManualVirtualIPs?: string[] | null;
}

/** Where a share of the calls goes. */
export interface Branch {
  percent: number;
  /** The first is tried first, and the others are its failovers. */
  targets: ChainTarget[];
  /** As the callee gets it, after any rewriting. */
  request: HttpRequest;
}

/** From the path that is dialled to the path that the callee gets. */
export type Rewrite = (path: string) => string;

function rewritten({ Definition }: ChainRoute, request: HttpRequest, rewrite: Rewrite | undefined): HttpRequest {
  if (rewrite) return { ...request, path: rewrite(request.path) };
  const prefix = Definition?.Destination?.PrefixRewrite;
  const { PathExact, PathPrefix } = Definition?.Match?.HTTP ?? {};
  const matched = PathExact || PathPrefix;
  return prefix && matched ? { ...request, path: prefix + request.path.slice(matched.length) } : request;
}

/** The branches that a request takes. `rewrites` override those of the router's routes. Throws `Undecidable`. */
export function followChain(
  chain: DiscoveryChain,
  request: HttpRequest,
  rewrites: (Rewrite | undefined)[] = [],
  from = chain.StartNode,
): Branch[] {
  const { Routes, Splits, Resolver } = chain.Nodes[from] ?? {};
  // Consul ends every router with a route that matches all.
  const route = Routes?.find(({ Definition }) => matchesRequest(Definition?.Match?.HTTP, request));
  if (Routes && route) {
    return followChain(chain, rewritten(route, request, rewrites[Routes.indexOf(route)]), [], route.NextNode);
  }
  if (Splits) {
    return Splits.flatMap(({ Weight, NextNode }) =>
      Weight ? followChain(chain, request, [], NextNode).map((branch) => ({ ...branch, percent: Weight })) : [],
    );
  }
  if (!Resolver) throw new Error(`the discovery chain of ${chain.ServiceName} leads nowhere from ${from}`);
  const targets = [Resolver.Target, ...(Resolver.Failover?.Targets ?? [])].flatMap((id) => chain.Targets[id] ?? []);
  return [{ percent: 100, targets, request }];
}

/** Whether some of the name's calls go to another name, which then needs no instance of its own. */
export function leadsElsewhere({ ServiceName, Datacenter, Targets }: DiscoveryChain): boolean {
  return Object.values(Targets).some(
    (target) => target.Service !== ServiceName || target.Peer || (target.Datacenter ?? Datacenter) !== Datacenter,
  );
}

export function describeTarget(names: NameSpelling, { Service, ServiceSubset, Peer }: ChainTarget): string {
  const name = Peer ? Service : names.of(Service);
  return ServiceSubset ? `subset ${ServiceSubset} of ${name}` : name;
}
