import type { ConsulClient } from '../consul/client.ts';
import type { ClusterView } from '../kube/cache/cluster-view.ts';
import type { MeshView } from '../kube/cache/mesh-view.ts';
import type { KubeClient } from '../kube/client.ts';
import type { EventRecorder } from '../kube/event-recorder.ts';
import type { ObjectName } from '../kube/resources.ts';
import type { Clock } from '../runtime/clock.ts';
import type { Logger } from '../runtime/logger.ts';
import type { ControllerMetrics } from './metrics.ts';
import type { OutageTracker } from './outages/outage-tracker.ts';

/** One cluster and its Consul. The `sweep` command and the doctor need no more than this. */
export interface ClusterClients {
  kube: KubeClient;
  consul: ConsulClient;
  clusterId: string;
  /** Undefined with ACLs off. */
  authMethod: string | undefined;
  clock: Clock;
}

export interface ControllerContext extends ClusterClients {
  view: ClusterView;
  mesh: MeshView;
  events: EventRecorder;
  metrics: ControllerMetrics;
  outages: OutageTracker;
  logger: Logger;
  /** The meta of our synthetic Consul nodes: the user's, and the marks of this cluster. */
  nodeMeta: Record<string, string>;
  sweepIntervalMs: number;
  /** The leader's Lease, which is in the injector's own namespace. */
  lease: ObjectName;
  /** Resolves once the intentions with a `*` for a namespace cover these names. Absent with config entries turned off. */
  awaitIntentions?: (names: readonly { name: string }[], signal: AbortSignal) => Promise<void>;
}
