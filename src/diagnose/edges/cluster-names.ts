/** Consul names each of Envoy's clusters for the service that it leads to. */

/** Stands for all that is not in the mesh. No name in Consul has brackets. */
export const OUTSIDE = '(outside)';

export interface Callee {
  /** Its name in Consul; in the peer's Consul if it has a `peer`. */
  name: string;
  subset?: string;
  peer?: string;
  /** The name is a prepared query's, which may lead to any service. */
  isQuery?: boolean;
}

export interface ClusterName {
  callee: Callee;
  /** The caller dials the address as it is, so Kubernetes picks the pod. */
  isDialedDirectly: boolean;
}

const FAILOVER_MEMBER = /^failover-target~(\d+)~(.+)$/;
/** The prefix is `passthrough`, or a hash of the upstream's own settings. */
const NAME_PARTS = /^(?:(\w+)~)?(\w[\w.-]*)\.default\.([\w-]+)\.(internal|external|query)\.[^.]+\.consul$/;
/** A terminating gateway's `destination` has a cluster for each address, whose dots and colons become hyphens. */
const DESTINATION = /^destination\.[^.]+\.(\w.*)$/;
const SUBSET = /^([^.]+)\.(\w.*)$/;

/**
 * Parses the name of a failover's cluster. A resolver with a failover has one cluster for each target, named after the
 * primary target's (`first`). Any other cluster has position 0.
 */
export function placeInFailover(cluster: string): { first: string; position: number } {
  const [, position = '0', first = cluster] = FAILOVER_MEMBER.exec(cluster) ?? [];
  return { first, position: Number(position) };
}

/** `knownNames` tell a name that has a dot from a subset and its name. Undefined for a cluster that Consul did not name. */
export function parseClusterName(cluster: string, knownNames: Set<string>): ClusterName | undefined {
  const [, prefix, target, place, kind] = NAME_PARTS.exec(cluster) ?? [];
  if (!target) return undefined;
  const isDialedDirectly = prefix === 'passthrough';
  const leadingTo = (callee: Callee): ClusterName => ({ callee, isDialedDirectly });
  if (kind === 'external') return leadingTo({ name: target, peer: place });
  if (kind === 'query') return leadingTo({ name: target, isQuery: true });
  if (isDialedDirectly || knownNames.has(target)) return leadingTo({ name: target });
  const [, destination] = DESTINATION.exec(target) ?? [];
  const [, subset, name = target] = SUBSET.exec(target) ?? [];
  return leadingTo(destination ? { name: destination } : { name, subset });
}
