import type { Requeue } from '../../kube/controller/controller.ts';
import type { Builder } from '../../kube/controller/manager.ts';
import type { ObjectReference } from '../../kube/event-recorder.ts';
import type { ControllerContext } from '../context.ts';
import { addOutageKeeper } from './controllers.ts';
import { CHECK_INTERVAL_MS } from './outage.ts';

/** Says when to ask again if the pod's readiness gate must stay closed for now, and tells the pod why. */
export type WaitForCallers = (pod: ObjectReference, signal: AbortSignal) => Promise<Requeue>;

/**
 * After an outage of Consul, gates wait until callers' proxies have reconnected. An open gate lets a rollout delete an
 * old pod, and a caller that has not reconnected knows no other.
 */
export function addWaitForCallers(builder: Builder, context: ControllerContext): WaitForCallers {
  const { outages, clock, events } = context;
  const recallOutage = addOutageKeeper(builder, context);
  return async (pod, signal) => {
    await recallOutage(signal);
    const waitMs = outages.catchUpMs();
    if (waitMs === 0) return undefined;
    if (waitMs === Infinity) return { requeueAfterMs: CHECK_INTERVAL_MS };
    const until = new Date(clock.now() + waitMs).toISOString().replace(/\.\d+/, '');
    const message = `Consul was down, and callers' proxies may not have reconnected yet. The readiness gate stays closed until ${until}, so that a rollout keeps the pods that they know`;
    events.record(pod, 'Normal', 'WaitingForCallers', message);
    return { requeueAfterMs: waitMs };
  };
}
