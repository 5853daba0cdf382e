import { hasStatus } from '../../kube/client.ts';
import type { Builder } from '../../kube/controller/manager.ts';
import { PODS } from '../../kube/resources.ts';
import { READINESS_GATE, ROUTING_CONDITION } from '../../mesh/keys.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import { type RoutingCondition, routingCondition } from '../../mesh/pods/routing-condition.ts';
import { describePod, referenceTo } from '../../mesh/pods/watched-pod.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { ControllerContext } from '../context.ts';
import type { WaitForCallers } from '../outages/wait-for-callers.ts';
import type { Routes } from '../routes/routes.ts';
import type { PodStates } from './pod-states.ts';

export interface StatusController {
  /** Call this once the pod's entries in Consul are as they should be. */
  update(pod: MeshPod): void;
}

function conditionFor(
  { uid, namespace }: Pick<MeshPod, 'uid' | 'namespace'>,
  routes: Routes,
): RoutingCondition | undefined {
  const names = routes.ofPod(uid);
  return names.length > 0 ? routingCondition(names, namespace) : undefined;
}

/**
 * Opens a pod's readiness gate, and keeps the condition that says whether it takes calls. This has a queue of its own,
 * so that a slow API server delays no registration.
 */
export function addStatusController(
  builder: Builder,
  context: ControllerContext,
  { states, routes, waitForCallers }: { states: PodStates; routes: Routes; waitForCallers: WaitForCallers },
): StatusController {
  const { kube, clock, events, logger } = context;
  const queue = builder.controller({
    name: 'gate',
    async reconcile(uid, signal) {
      const state = states.get(uid);
      const pod = state?.pod?.mesh;
      const held = pod && !pod.gateOpen ? await waitForCallers(referenceTo(pod), signal) : undefined;
      const routing = state && conditionFor(state.identity, routes);
      const conditions = [
        ...(pod?.gateOpen || held ? [] : [{ type: READINESS_GATE, status: 'True' }]),
        ...(routing && routing.message !== pod?.routingMessage ? [{ type: ROUTING_CONDITION, ...routing }] : []),
      ].map((condition) => ({ ...condition, lastTransitionTime: new Date(clock.now()).toISOString() }));
      if (!state || conditions.length === 0) return held;
      // With the UID in the patch, the API server refuses it for a later pod of the same name.
      const patch = { metadata: { uid }, status: { conditions } };
      try {
        await kube.patch(PODS, { ...state.identity, subresource: 'status' }, 'strategic', patch, signal);
      } catch (error) {
        if (hasStatus(error, 404)) return undefined;
        const message = `Registered in Consul, but cannot set the readiness gate, and will try again: ${messageOf(error)}`;
        if (!signal.aborted && !pod?.gateOpen) {
          events.record(referenceTo(state.identity), 'Warning', 'ReadinessGateFailed', message);
        }
        throw error;
      }
      return held;
    },
    logFailure(key, error) {
      const pod = states.get(key)?.identity;
      logger.warn(
        { task: 'gate', key, pod: pod && describePod(pod), error: messageOf(error) },
        'failed; will try again',
      );
    },
  });
  return {
    update(pod) {
      const { uid, gateOpen, healthy, routingMessage } = pod;
      if (gateOpen ? conditionFor(pod, routes)?.message !== routingMessage : healthy) {
        queue.add(uid, gateOpen ? 'background' : 'urgent');
      }
    },
  };
}
