import type { V1Node } from '@kubernetes/client-node';
import { type Controller, type Watch, watchOf } from '../../kube/controller/controller.ts';
import type { Builder } from '../../kube/controller/manager.ts';
import { NODES } from '../../kube/resources.ts';
import type { CatalogService } from '../../mesh/catalog/types.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { ControllerContext } from '../context.ts';
import type { OutageTracker } from '../outages/outage-tracker.ts';
import { gatewayPodsOf } from './gateway-pods.ts';
import type { PodStates } from './pod-states.ts';
import { StatusController } from './status-controller.ts';
import { PodReconciler, type ReconcilerParts } from './reconciler.ts';
import { describePod, type WatchedPod } from '../../mesh/pods/watched-pod.ts';

/** What the sweep needs of the pod controller. */
export interface PodController {
  queue: Controller;
  synced: Promise<void>[];
  hasNode(name: string): boolean;
  /** When the pod's proxy can be taken to know the ports that it was last given. */
  portsKnownAt(uid: string): number;
  /** Checks each cache against a live list, and catches up on what its watch has missed. */
  audit(signal: AbortSignal): Promise<void>[];
}

function nodeFacts({ metadata }: V1Node): { locality: CatalogService['Locality'] } {
  const Region = metadata?.labels?.['topology.kubernetes.io/region'];
  return { locality: Region ? { Region, Zone: metadata?.labels?.['topology.kubernetes.io/zone'] } : undefined };
}

/** After an outage, no pod waits out the back-off of its failed writes, or goes without its early gate. */
function onRecovery(outages: OutageTracker, states: PodStates): Watch {
  return (enqueue) =>
    outages.onChange(() => {
      if (outages.isDown) return;
      for (const { pod, isRegistered } of states.all()) {
        if (pod && !pod.finished && (!isRegistered || pod.mesh?.gate !== 'open')) enqueue(pod.uid);
      }
    });
}

/** Registers each injected pod in Consul, keeps its health current, and deregisters it when it is gone. Keys are UIDs. */
export function addPodController(
  builder: Builder,
  context: ControllerContext,
  parts: Omit<ReconcilerParts, 'statuses' | 'localityOf'>,
): PodController {
  const { view, mesh, events, metrics, outages, clock, logger } = context;
  const { states, routes } = parts;
  const { pods } = mesh;
  const nodes = builder.cache({ resource: NODES, project: nodeFacts });
  const synced = [mesh.synced, nodes.synced];

  // A new leader has had the cache all along. Its first sweep reads Consul once for all these pods.
  for (const pod of pods.values()) states.observe(pod, false);

  function* observePod(now: WatchedPod | undefined, before: WatchedPod | undefined): Generator<string> {
    if (before && before.uid !== now?.uid) {
      states.get(before.uid)?.observe(undefined);
      yield before.uid;
    }
    if (now) states.observe(now, pods.isSynced);
    // The pods of the first list are left to the first sweep too.
    if (now && pods.isSynced) yield now.uid;
    // Pods that call their own name list their replicas' addresses, so they are reconciled when one of those changes.
    const names = now?.mesh?.podIp === before?.mesh?.podIp ? [] : ((now ?? before)?.mesh?.record.services ?? []);
    for (const { name } of names) yield* routes.podsCallingOwnName(name);
  }

  const reconciler = new PodReconciler(context, {
    ...parts,
    statuses: new StatusController(builder, context, parts),
    localityOf: (node) => nodes.get(undefined, node)?.locality,
  });
  const queue: Controller = builder.controller({
    name: 'pod',
    startAfter: synced,
    watches: [
      watchOf(pods, observePod),
      (enqueue) => routes.onPodRerouted(enqueue),
      watchOf(view.serviceChanges, (now, before) => gatewayPodsOf(now ?? before, context)),
      onRecovery(outages, states),
    ],
    reconcile: (uid, signal) => reconciler.reconcile(uid, signal),
    logFailure(key, error) {
      const pod = states.get(key)?.identity;
      logger.warn(
        { task: 'pod', key, pod: pod && describePod(pod), error: messageOf(error) },
        'failed; will try again',
      );
    },
  });
  events.deferNormalEventsWhile(() => queue.isBacklogged, builder.signal);
  metrics.countPods(states, clock, builder.signal);
  return {
    queue,
    synced,
    portsKnownAt: (uid) => reconciler.portsKnownAt(uid),
    hasNode: (name) => nodes.get(undefined, name) !== undefined,
    audit: (signal) => [...mesh.audit(signal), nodes.audit(signal), view.auditServices(signal)],
  };
}
