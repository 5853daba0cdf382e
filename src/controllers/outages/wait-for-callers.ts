import type { Requeue } from '../../kube/controller/controller.ts';
import type { Builder } from '../../kube/controller/manager.ts';
import type { ObjectReference } from '../../kube/event-recorder.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import type { ControllerContext } from '../context.ts';
import { CHECK_INTERVAL_MS } from './outage.ts';
import { leaseOutageStore } from './outage-store.ts';
import { OutageTracker } from './outage-tracker.ts';

/** What a pod is told of each change that waits. */
const WAITS = {
  /** An open gate lets a rollout delete an old pod, and a caller that has not reconnected knows no other. */
  gate: (until: string): string =>
    `The readiness gate stays closed until ${until}, so that a rollout keeps the pods that they know`,
  /** A proxy that reconnects hears of new pods before it hears that an address has gone. */
  switch: (until: string): string =>
    `This pod stays in rotation until ${until}, so that calls to its other Service do not reach the new side. To switch now, delete this side's pods`,
};

/** Says when to ask again if that change to the pod must wait for now, and tells the pod why. */
export type WaitForCallers = (
  change: keyof typeof WAITS,
  pod: ObjectReference,
  signal: AbortSignal,
) => Promise<Requeue>;

/** Enough tries to pass the dead servers of a cluster that still has its quorum. */
const CHECK_POLICY = { token: () => undefined, retries: 2, attemptTimeoutMs: 3000, onRetry: undefined };

/** Watches for outages of Consul, after which some changes wait until callers' proxies have reconnected. */
export function addOutageWatch(
  builder: Builder,
  context: ControllerContext,
  pods: () => (MeshPod | undefined)[],
): WaitForCallers {
  const { consul, kube, lease, clock, logger, events } = context;
  const store = leaseOutageStore(kube, lease);
  // The builtin proxy asks Consul at each connection, so it has nothing to catch up on.
  const hasCallers = (): boolean => pods().some((pod) => pod?.gateOpen && pod.record.proxy === 'dataplane');
  const tracker = new OutageTracker({ consul: consul.with(CHECK_POLICY), store, clock, logger, hasCallers });
  builder.controller({
    name: 'outage',
    resync: { keys: () => ['consul'] },
    backoff: { initialMs: 100, maxMs: CHECK_INTERVAL_MS },
    async reconcile(_, signal) {
      await tracker.check(signal);
      return { requeueAfterMs: CHECK_INTERVAL_MS };
    },
  });
  return async (change, pod, signal) => {
    const waitMs = await tracker.catchUpMs(signal);
    if (waitMs === 0) return undefined;
    if (waitMs === Infinity) return { requeueAfterMs: CHECK_INTERVAL_MS };
    const until = new Date(clock.now() + waitMs).toISOString().replace(/\.\d+/, '');
    const message = `Consul was down, and callers' proxies may not have reconnected yet. ${WAITS[change](until)}`;
    events.record(pod, 'Normal', 'WaitingForCallers', message);
    return { requeueAfterMs: waitMs };
  };
}
