/** The counters of one Envoy that tell of its outbound calls. */
import * as z from 'zod';
import { OWN_NAME_CLUSTER, OWN_NAME_LISTENER, PASSTHROUGH_CLUSTER } from '../../mesh/envoy/own-name.ts';
import { STATIC_CLUSTERS } from '../../mesh/envoy/static-clusters.ts';
import type { Histogram } from './histogram.ts';

/** The gRPC codes that stand for a fault of the server, as 5xx does in HTTP. */
const GRPC_FAULTS = { unknown: 2, deadlineExceeded: 4, unimplemented: 12, internal: 13, unavailable: 14, dataLoss: 15 };
const GRPC_PERMISSION_DENIED = 7;

/** Our name for each counter of a cluster, by Envoy's without its `upstream_`. Counters with one name are added up. */
const COUNTERS = {
  cx_total: 'connections',
  cx_http1_total: 'httpConnections',
  cx_http2_total: 'httpConnections',
  cx_connect_fail: 'failedConnections',
  cx_none_healthy: 'neverDialed',
  cx_overflow: 'neverDialed',
  cx_destroy_local_with_active_rq: 'cancelled',
  rq_tx_reset: 'cancelled',
  // Envoy counts each try here, and each open TCP connection too.
  rq_total: 'sent',
  rq_active: 'inFlight',
  rq_retry: 'retries',
  rq_completed: 'answered',
  rq_5xx: 'serverErrors',
  rq_403: 'denied',
} as const;

type Counter = (typeof COUNTERS)[keyof typeof COUNTERS] | 'grpcErrors';

export interface ClusterStats {
  /** A counter that has never moved is absent. */
  counters: Partial<Record<Counter, number>>;
  latency: Histogram;
}

export interface ProxyStats {
  uptimeSeconds: number;
  clusters: Map<string, ClusterStats>;
  /** The names that the app has called, before any router, splitter or redirect. */
  dialedNames: Set<string>;
  /** The connections that went through our listener for calls within a name. */
  ownListenerConnections: number;
}

const CONSUL_CLUSTER = String.raw`.+?\.(?:internal|external|query)\.[^.]+\.consul`;
const CLUSTER = [CONSUL_CLUSTER, PASSTHROUGH_CLUSTER, OWN_NAME_CLUSTER, STATIC_CLUSTERS.outside].join('|');
const GRPC_CODES = [...Object.values(GRPC_FAULTS), GRPC_PERMISSION_DENIED].join('|');
const CLUSTER_STAT = new RegExp(
  String.raw`^cluster\.(${CLUSTER})\.(?:upstream_(${Object.keys(COUNTERS).join('|')}|rq_time)|grpc\..+\.(${GRPC_CODES}))$`,
);
const DIALED_STAT = /^(?:tcp|http)\.upstream\.(\w[\w.-]*)\.default\.default\.[^.]+\.downstream_cx_total$/;
const OWN_LISTENER_STAT = `tcp.${OWN_NAME_LISTENER}.downstream_cx_total`;
const UPTIME_STAT = 'server.uptime';

/** Envoy filters, so the answer grows with the names that a pod has called, and not with those that it may call. */
export const STATS_PATH = `/stats?usedonly&format=json&histogram_buckets=detailed&filter=${encodeURIComponent(
  [CLUSTER_STAT.source, DIALED_STAT.source, `^${OWN_LISTENER_STAT}$`, `^${UPTIME_STAT}$`].join('|'),
)}`;

const amount = z.number().nonnegative();
const bucket = z.object({ lower_bound: amount, count: amount });
const answerSchema = z.object({
  stats: z.array(
    z.union([
      z.object({ name: z.string(), value: amount }),
      z.object({ histograms: z.object({ details: z.array(z.object({ name: z.string(), totals: z.array(bucket) })) }) }),
    ]),
  ),
});

function readAnswer(text: string): z.infer<typeof answerSchema> {
  try {
    return answerSchema.parse(JSON.parse(text));
  } catch {
    throw new Error("its admin port did not answer with Envoy's statistics");
  }
}

function counterOf(stat: string | undefined, grpcCode: string | undefined): Counter {
  if (grpcCode) return Number(grpcCode) === GRPC_PERMISSION_DENIED ? 'denied' : 'grpcErrors';
  return COUNTERS[stat as keyof typeof COUNTERS];
}

/** Reads Envoy's answer to `STATS_PATH`. */
export function parseStats(text: string): ProxyStats {
  const stats: ProxyStats = {
    uptimeSeconds: 0,
    clusters: new Map(),
    dialedNames: new Set(),
    ownListenerConnections: 0,
  };
  function clusterNamed(name: string): ClusterStats {
    const cluster = stats.clusters.get(name) ?? { counters: {}, latency: new Map() };
    stats.clusters.set(name, cluster);
    return cluster;
  }
  for (const stat of readAnswer(text).stats) {
    if ('histograms' in stat) {
      for (const { name, totals } of stat.histograms.details) {
        const [, cluster] = CLUSTER_STAT.exec(name) ?? [];
        if (cluster) clusterNamed(cluster).latency = new Map(totals.map((each) => [each.lower_bound, each.count]));
      }
      continue;
    }
    const { name, value } = stat;
    const [, cluster, clusterStat, grpcCode] = CLUSTER_STAT.exec(name) ?? [];
    const [, dialed] = DIALED_STAT.exec(name) ?? [];
    if (cluster) {
      const [{ counters }, counter] = [clusterNamed(cluster), counterOf(clusterStat, grpcCode)];
      counters[counter] = (counters[counter] ?? 0) + value;
    } else if (dialed) stats.dialedNames.add(dialed);
    else if (name === OWN_LISTENER_STAT) stats.ownListenerConnections = value;
    else if (name === UPTIME_STAT) stats.uptimeSeconds = value;
  }
  return stats;
}

function clusterSince(before: ClusterStats | undefined, now: ClusterStats): ClusterStats {
  const pairs = Object.entries(now.counters).map(([counter, value]): [string, number] => [
    counter,
    counter === 'inFlight' ? value : value - (before?.counters[counter as Counter] ?? 0),
  ]);
  // Envoy's counters start again with a cluster that Consul has removed and sent anew.
  if (!before || pairs.some(([, value]) => value < 0)) return now;
  const latency = [...now.latency].map(
    ([ms, count]) => [ms, Math.max(0, count - (before.latency.get(ms) ?? 0))] as const,
  );
  return { counters: Object.fromEntries(pairs), latency: new Map(latency) };
}

/** What one Envoy has counted between two readings. */
export function statsSince(before: ProxyStats, now: ProxyStats): ProxyStats {
  if (now.uptimeSeconds < before.uptimeSeconds) return now;
  const clusters = [...now.clusters].map(
    ([name, stats]) => [name, clusterSince(before.clusters.get(name), stats)] as const,
  );
  const ownListenerConnections = Math.max(0, now.ownListenerConnections - before.ownListenerConnections);
  return { ...now, clusters: new Map(clusters), ownListenerConnections };
}
