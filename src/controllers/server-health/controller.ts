import type { V1Pod } from '@kubernetes/client-node';
import type { ConsulClient } from '../../consul/client.ts';
import { ignoring } from '../../consul/errors.ts';
import { servedCertificates, readRaftRole } from '../../consul/server-health.ts';
import type { TlsSettings } from '../../consul/transport.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { SetUp } from '../../kube/controller/manager.ts';
import { PODS } from '../../kube/resources.ts';
import { readSnapshotStatuses } from '../../kube/snapshot-status.ts';
import type { ServerMetrics } from './metrics.ts';

const INTERVAL_MS = 30_000;

export interface ServerHealthContext {
  kube: KubeClient;
  consul: ConsulClient;
  tls: TlsSettings;
  namespace: string;
  /** Selects the servers' pods in that namespace. */
  labelSelector: string;
  metrics: ServerMetrics;
}

type Measure = (context: ServerHealthContext, signal: AbortSignal) => Promise<void>;

const measureVotes: Measure = async ({ kube, consul, namespace, labelSelector, metrics }, signal) => {
  const pods = await kube.list(PODS, { namespace, labelSelector }, signal);
  const isPending = ({ status }: V1Pod): boolean => status?.phase === 'Pending';
  const pending = pods.filter(isPending).length;
  // Set at once: while all servers are Pending, Consul cannot be asked.
  metrics.servers.set({ state: 'pending' }, pending);
  const servers = (await ignoring(consul.servers(signal), 'unreachable')) ?? [];
  const roles = await Promise.all(servers.map((server) => readRaftRole(consul, server, signal)));
  const voting = new Set(roles.filter(({ role }) => role === 'voter').map(({ name }) => name)).size;
  metrics.servers.set({ state: 'voting' }, voting);
  metrics.servers.set({ state: 'not_voting' }, Math.max(pods.length - pending - voting, 0));
};

const measureCertificates: Measure = async ({ consul, tls, metrics }, signal) => {
  const servers = (await consul.servers(signal)).filter((server) => server.tls);
  // A server that is down is counted as one that does not vote.
  const chains = await Promise.all(servers.map((server) => servedCertificates(server, tls, signal).catch(() => [])));
  metrics.resetCertificates();
  for (const [position, { ip }] of servers.entries()) {
    // Of several CAs in a chain, the first to expire is set last.
    for (const { role, notBefore, notAfter } of chains[position]?.toSorted((a, b) => b.notAfter - a.notAfter) ?? []) {
      metrics.certificateStart.set({ server: ip, role }, notBefore / 1000);
      metrics.certificateExpiry.set({ server: ip, role }, notAfter / 1000);
    }
  }
};

const measureSnapshots: Measure = async ({ kube, namespace, metrics }, signal) => {
  const statuses = await readSnapshotStatuses(kube, namespace, signal);
  metrics.snapshotTaken.reset();
  metrics.snapshotStale.reset();
  for (const { name, takenAt, staleAt } of statuses) {
    metrics.snapshotTaken.set({ name }, takenAt ? Date.parse(takenAt) / 1000 : 0);
    metrics.snapshotStale.set({ name }, staleAt / 1000);
  }
};

const MEASURES: Record<string, Measure> = {
  votes: measureVotes,
  certificates: measureCertificates,
  snapshots: measureSnapshots,
};

/** Keeps the metrics about Consul's servers up to date, for the alerts. It changes nothing. */
export function serverHealthController(context: ServerHealthContext): SetUp {
  return (builder) => {
    builder.signal.addEventListener('abort', () => context.metrics.reset());
    builder.controller({
      name: 'server-health',
      resync: { keys: () => Object.keys(MEASURES), intervalMs: INTERVAL_MS },
      reconcile: async (key, signal) => MEASURES[key]?.(context, signal),
    });
  };
}
