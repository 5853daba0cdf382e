import { hasStatus } from '../../kube/client.ts';
import type { Controller, Requeue } from '../../kube/controller/controller.ts';
import type { Builder } from '../../kube/controller/manager.ts';
import { PODS } from '../../kube/resources.ts';
import { GATE_CLOSED_ANNOTATION, ROUTING_CONDITION } from '../../mesh/keys.ts';
import { GATE_CONDITIONS } from '../../mesh/pods/gate.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import { routingCondition } from '../../mesh/pods/routing-condition.ts';
import { describePod, referenceTo } from '../../mesh/pods/watched-pod.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { ControllerContext } from '../context.ts';
import type { Routes } from '../routes/routes.ts';
import type { PodState } from './pod-state.ts';
import type { PodStates } from './pod-states.ts';
import { Replacements } from './replacements.ts';
import { Successors } from './successors.ts';

const WAITING_FOR_CALLERS =
  "Consul was down, and callers' proxies may not have reconnected yet; or the injector has just started, and cannot tell. The readiness gate stays closed for a few seconds, so that a rollout keeps the pods that they know";

type GateStep = 'early' | 'open' | 'wait-for-callers' | undefined;

/**
 * Opens a pod's readiness gate, and keeps the condition that says whether it takes calls. This has a queue of its own,
 * so that a slow API server delays no registration.
 */
export class StatusController {
  readonly #context: ControllerContext;
  readonly #routes: Routes;
  readonly #replacements: Replacements;
  readonly #queue: Controller;
  /** For each pod whose status is to be written, the version of the pod that its entries in Consul reflect. */
  readonly #inConsul = new WeakMap<PodState, MeshPod>();

  constructor(builder: Builder, context: ControllerContext, { states, routes }: { states: PodStates; routes: Routes }) {
    this.#context = context;
    this.#routes = routes;
    const successors = new Successors(context.clock);
    const stopNoting = context.mesh.pods.onChange((now, before) => successors.noteChange(now, before));
    builder.signal.addEventListener('abort', stopNoting);
    this.#replacements = new Replacements(context.mesh.index, routes, successors);
    this.#queue = builder.controller({
      name: 'gate',
      reconcile: (uid, signal) => this.#write(states.get(uid), signal),
      logFailure(key, error) {
        const pod = states.get(key)?.identity;
        context.logger.warn(
          { task: 'gate', key, pod: pod && describePod(pod), error: messageOf(error) },
          'failed; will try again',
        );
      },
    });
  }

  /** Call this once the pod's entries in Consul are as they should be. If its gate must wait, says when to call again. */
  update(state: PodState, pod: MeshPod): Requeue {
    const step = this.#gateStep(pod);
    if (step === 'wait-for-callers') {
      this.#context.events.record(referenceTo(pod), 'Normal', 'WaitingForCallers', WAITING_FOR_CALLERS);
      // The gate is to open on what Consul holds after the wait.
      state.markStale();
      return { requeueAfterMs: this.#context.outages.reconnectMs() };
    }
    if (this.#conditions(pod, step).length > 0) {
      this.#inConsul.set(state, pod);
      this.#queue.add(pod.uid, step ? 'urgent' : 'background');
    }
    return undefined;
  }

  #gateStep(pod: MeshPod): GateStep {
    if (pod.gate === 'open') return undefined;
    const { outages } = this.#context;
    const wouldReplace = (): boolean => pod.gate !== 'early' && this.#replacements.wouldReplace(pod);
    if (pod.healthy) return wouldReplace() && outages.reconnectMs() > 0 ? 'wait-for-callers' : 'open';
    // Kubernetes removes the old pod the moment that its replacement is ready, and no failure is noticed so fast that
    // an early gate could always be closed first.
    return pod.gate === 'unset' && !wouldReplace() && !outages.isDown ? 'early' : undefined;
  }

  /**
   * The conditions to write: those that differ from the pod's. The routing condition is first written with the open
   * gate.
   */
  #conditions(pod: MeshPod, step: GateStep): object[] {
    if (step === 'early') return [GATE_CONDITIONS.early];
    if (step !== 'open' && pod.gate !== 'open') return [];
    const names = this.#routes.ofPod(pod.uid);
    const routing = names.length > 0 ? routingCondition(names, pod.namespace) : undefined;
    return [
      ...(step === 'open' ? [GATE_CONDITIONS.open] : []),
      ...(routing && routing.message !== pod.routingMessage ? [{ type: ROUTING_CONDITION, ...routing }] : []),
    ];
  }

  async #write(state: PodState | undefined, signal: AbortSignal): Promise<Requeue> {
    const { kube, clock, events } = this.#context;
    const inConsul = state && this.#inConsul.get(state);
    if (!state || !inConsul) return undefined;
    // This may be a retry, and the pod may have changed since. `update` is then called again, once Consul has the
    // change.
    const pod = state.pod?.mesh ?? inConsul;
    const isCurrent = state.isRegistered && pod.healthy === inConsul.healthy && pod.deletedAt === undefined;
    const step = isCurrent ? this.#gateStep(pod) : undefined;
    if (step === 'wait-for-callers') return { requeueAfterMs: this.#context.outages.reconnectMs() };
    const lastTransitionTime = new Date(clock.now()).toISOString();
    const conditions = this.#conditions(pod, step).map((condition) => ({ ...condition, lastTransitionTime }));
    const annotations = step === 'open' ? { [GATE_CLOSED_ANNOTATION]: null } : undefined;
    // With the UID in the patch, the API server refuses it for a later pod of the same name.
    const patch = { metadata: { uid: pod.uid, annotations }, status: { conditions } };
    try {
      if (conditions.length > 0)
        await kube.patch(PODS, { ...state.identity, subresource: 'status' }, 'strategic', patch, signal);
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      const message = `Registered in Consul, but cannot set the readiness gate, and will try again: ${messageOf(error)}`;
      if (!signal.aborted && step) events.record(referenceTo(pod), 'Warning', 'ReadinessGateFailed', message);
      throw error;
    }
    if (this.#inConsul.get(state) === inConsul) this.#inConsul.delete(state);
    return undefined;
  }
}
