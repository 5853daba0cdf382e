import type { Requeue } from '../../kube/controller/controller.ts';
import type { Builder } from '../../kube/controller/manager.ts';
import type { ObjectReference } from '../../kube/event-recorder.ts';
import type { ControllerContext } from '../context.ts';
import { addOutageKeeper } from './controllers.ts';
import { CHECK_INTERVAL_MS } from './outage.ts';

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

/** After an outage of Consul, some changes wait until callers' proxies have reconnected. */
export function addWaitForCallers(builder: Builder, context: ControllerContext): WaitForCallers {
  const { outages, clock, events } = context;
  const recallOutage = addOutageKeeper(builder, context);
  return async (change, pod, signal) => {
    await recallOutage(signal);
    const waitMs = outages.catchUpMs();
    if (waitMs === 0) return undefined;
    if (waitMs === Infinity) return { requeueAfterMs: CHECK_INTERVAL_MS };
    const until = new Date(clock.now() + waitMs).toISOString().replace(/\.\d+/, '');
    const message = `Consul was down, and callers' proxies may not have reconnected yet. ${WAITS[change](until)}`;
    events.record(pod, 'Normal', 'WaitingForCallers', message);
    return { requeueAfterMs: waitMs };
  };
}
