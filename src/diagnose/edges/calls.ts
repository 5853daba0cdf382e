/** From one Envoy's counters to the calls that its app has made. */
import { OWN_NAME_CLUSTER, PASSTHROUGH_CLUSTER } from '../../mesh/envoy/own-name.ts';
import { STATIC_CLUSTERS } from '../../mesh/envoy/static-clusters.ts';
import { groupBy } from '../../runtime/group-by.ts';
import { type Callee, OUTSIDE, parseClusterName, placeInFailover } from './cluster-names.ts';
import { addHistogram, type Histogram } from './histogram.ts';
import type { ClusterStats, ProxyStats } from './proxy-stats.ts';

/** A call is a request where the caller's proxy reads HTTP or gRPC, and otherwise a connection. */
export interface Counts {
  requests: number;
  connections: number;
  failed: number;
  /** Requests answered with 403 or PERMISSION_DENIED, by an intention or by the app. */
  denied: number;
}

export interface Calls extends Counts {
  callee: Callee;
  /** From 1: the calls went to that failover target of `callee`, whose name the counters do not hold. */
  failoverPosition?: number;
  routedBy?: 'consul' | 'kubernetes';
  latency: Histogram;
  /** Envoy judges the answers of a failover's targets together, and several of them took requests. */
  isEstimate?: boolean;
}

type Counters = ClusterStats['counters'];

const sumOf = <T>(items: T[], valueOf: (item: T) => number | undefined): number =>
  items.reduce((sum, item) => sum + (valueOf(item) ?? 0), 0);

/** What one cluster has carried. A name whose protocol has changed has both connections and requests. */
function trafficOf(counters: Counters): { connections: number; failed: number; tries: number } {
  const { connections = 0, httpConnections = 0, failedConnections = 0, sent = 0 } = counters;
  const opaque = Math.max(0, connections - httpConnections);
  const failed = Math.min(opaque, failedConnections);
  return { connections: opaque, failed, tries: Math.max(0, sent - (opaque - failed)) };
}

/**
 * The calls to one cluster and to its failover's targets. Envoy counts connections and tries for each target, but
 * answers only for the cluster itself.
 */
function callsTo(
  destination: Pick<Calls, 'callee' | 'routedBy'>,
  clusters: { position: number; stats: ClusterStats }[],
): Calls[] {
  const total = (counter: keyof Counters): number => sumOf(clusters, ({ stats }) => stats.counters[counter]);
  const traffic = clusters.map(({ position, stats }) => ({ position, ...trafficOf(stats.counters) }));
  const answered = total('answered');
  // Envoy has no counter for requests whose caller stopped waiting. They were sent, never answered, and are over.
  const unanswered = sumOf(traffic, ({ tries }) => tries) - total('retries') - total('inFlight') - answered;
  const abandoned = Math.max(0, Math.min(unanswered, total('cancelled')));
  const requests = answered + abandoned;
  // A gRPC call that finds no instance is in both counters.
  const failedRequests = Math.max(total('serverErrors'), total('grpcErrors')) + abandoned;
  // A request that finds no instance is answered with 503, and so is counted already.
  const neverDialed = answered === 0 ? total('neverDialed') : 0;

  const targets = groupBy(traffic, ({ position }) => position);
  let unassigned = requests;
  // The primary target (position 0) is handled last, and gets the requests that went to no failover target.
  return [...new Set([0, ...targets.keys()])]
    .sort((a, b) => b - a)
    .map((position) => {
      const own = targets.get(position) ?? [];
      const ownRequests =
        position === 0
          ? unassigned
          : Math.min(
              unassigned,
              sumOf(own, ({ tries }) => tries),
            );
      unassigned -= ownRequests;
      const share = ownRequests === requests ? Number(requests > 0 || position === 0) : ownRequests / requests;
      const refused = position === 0 ? neverDialed : 0;
      const latency: Histogram = new Map();
      for (const { stats } of clusters) addHistogram(latency, stats.latency, share);
      return {
        ...destination,
        failoverPosition: position || undefined,
        requests: ownRequests,
        connections: sumOf(own, ({ connections }) => connections) + refused,
        failed: sumOf(own, ({ failed }) => failed) + refused + failedRequests * share,
        denied: total('denied') * share,
        latency,
        isEstimate: share > 0 && share < 1,
      };
    });
}

/**
 * In a pod that calls its own name, the passthrough cluster leads to our listener, which sends on each connection
 * either to that name or out of the mesh.
 */
function callsOutside({ clusters, ownListenerConnections }: ProxyStats): Calls {
  const [passed, sentOn] = [PASSTHROUGH_CLUSTER, STATIC_CLUSTERS.outside].map((name) => clusters.get(name)?.counters);
  const direct = Math.max(0, (passed?.connections ?? 0) - ownListenerConnections);
  const refused = passed?.neverDialed ?? 0;
  return {
    callee: { name: OUTSIDE },
    requests: 0,
    connections: direct + (sentOn?.connections ?? 0) + refused,
    failed: (passed?.failedConnections ?? 0) + (sentOn?.failedConnections ?? 0) + refused,
    denied: 0,
    latency: new Map(),
  };
}

function destinationOf(
  cluster: string,
  ownName: string,
  { dialedNames }: ProxyStats,
): Pick<Calls, 'callee' | 'routedBy'> | undefined {
  if (cluster === OWN_NAME_CLUSTER) return { callee: { name: ownName }, routedBy: 'kubernetes' };
  const parsed = parseClusterName(cluster, dialedNames);
  return parsed && { callee: parsed.callee, routedBy: parsed.isDialedDirectly ? 'kubernetes' : 'consul' };
}

/** `ownName` is the proxy's name in Consul. */
export function callsOf(stats: ProxyStats, ownName: string): Calls[] {
  const clusters = [...stats.clusters].map(([name, each]) => ({ ...placeInFailover(name), stats: each }));
  const inMesh = [...groupBy(clusters, ({ first }) => first)].flatMap(([name, group]) => {
    const destination = destinationOf(name, ownName, stats);
    return destination ? callsTo(destination, group) : [];
  });
  return [...inMesh, callsOutside(stats)].filter(({ requests, connections }) => requests + connections > 0);
}
