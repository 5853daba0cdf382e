import type { Registry } from 'prom-client';
import { serverHealthController } from '../../controllers/server-health/controller.ts';
import { ServerMetrics } from '../../controllers/server-health/metrics.ts';
import type { ControllerManager, SetUp } from '../../kube/controller/manager.ts';
import { parseText } from '../../mesh/values/scalars.ts';
import type { FlagValues } from '../command.ts';
import { optional } from '../flags/flag.ts';
import type { ClusterConnection } from './cluster-connection.ts';
import type { ConsulConnection } from './consul-connection.ts';

export const SERVER_HEALTH_FLAGS = {
  watchServers: optional(
    'SELECTOR',
    parseText,
    "Serve metrics about Consul's servers, whose pods in our namespace have these labels, and about their snapshots",
  ),
};

/** Call once on every replica. What it returns runs on the leader. */
export function createServerHealth(
  { watchServers }: FlagValues<typeof SERVER_HEALTH_FLAGS>,
  { kube, namespace, manager, registry }: ClusterConnection & { manager: ControllerManager; registry: Registry },
  consul: ConsulConnection,
): SetUp[] {
  if (!watchServers) return [];
  manager.declare('server-health');
  const metrics = new ServerMetrics(registry);
  return [
    serverHealthController({
      kube,
      namespace,
      labelSelector: watchServers,
      consul: consul.client,
      tls: consul,
      metrics,
    }),
  ];
}
