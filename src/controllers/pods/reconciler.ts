import { isConsulError } from '../../consul/errors.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import { type Health, healthOf } from '../../mesh/catalog/entries.ts';
import { terminatingOutput } from '../../mesh/catalog/names.ts';
import { gatewayNamed } from '../../mesh/gateways/gateway.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import { messageOf, quote } from '../../runtime/errors.ts';
import type { AddressClaim, RegisteredInstance } from '../catalog/registered-instances.ts';
import type { ControllerContext } from '../context.ts';
import { addressOnPods } from '../routes/routes.ts';
import { gatewayRefusal } from './gateway-pods.ts';
import { ListenerHeadStart } from './listener-head-start.ts';
import { checkLiveness, looksAlive, OVERDUE_MS } from './liveness.ts';
import type { PodState } from './pod-state.ts';
import { PodWarnings } from './pod-warnings.ts';
import { PodWriter } from './pod-writer.ts';
import { PodRegistrar, type RegistrarParts } from './registrar.ts';
import { validateNames } from './validate-names.ts';
import { describePod, referenceTo, type WatchedPod, watchedPod } from '../../mesh/pods/watched-pod.ts';

export interface ReconcilerParts extends RegistrarParts {
  onPodGone(): void;
}

/** Brings Consul into line with one pod, from whatever state either is in. */
export class PodReconciler {
  readonly #context: ControllerContext;
  readonly #parts: ReconcilerParts;
  readonly #writer: PodWriter;
  readonly #headStart: ListenerHeadStart;
  readonly #warnings: PodWarnings;
  readonly #registrar: PodRegistrar;
  /** The names, joined, that each pod has been found entitled to. Checking them can cost calls to the API server. */
  readonly #validNames = new WeakMap<PodState, string>();
  /** When we first saw that the preStop hook had taken a pod out of rotation with no deletion. */
  readonly #evictedAt = new WeakMap<PodState, number>();

  constructor(context: ControllerContext, parts: ReconcilerParts) {
    this.#context = context;
    this.#parts = parts;
    this.#writer = new PodWriter(context);
    this.#headStart = new ListenerHeadStart(context.clock);
    this.#warnings = new PodWarnings(context.events);
    this.#registrar = new PodRegistrar(context, parts, this.#writer, this.#headStart, this.#warnings);
  }

  async reconcile(uid: string, signal: AbortSignal): Promise<Requeue> {
    const state = this.#parts.states.get(uid);
    if (!state) return undefined;
    try {
      return await state.reconciling(() =>
        this.#sync(state, signal).catch((error: unknown) => {
          if (!isConsulError(error, 'not-found')) throw error;
          // The preStop hook, or someone else, has removed an instance.
          state.markStale();
          return this.#sync(state, signal);
        }),
      );
    } catch (error) {
      if (state.pod && !signal.aborted) {
        const message = `Cannot update this pod's entries in Consul, and will try again: ${messageOf(error)}`;
        this.#context.events.record(referenceTo(state.identity), 'Warning', 'ConsulUpdateFailed', message);
      }
      throw error;
    }
  }

  portsKnownAt(uid: string): number {
    const state = this.#parts.states.get(uid);
    return state ? this.#headStart.portsKnownAt(state) : 0;
  }

  async #sync(state: PodState, signal: AbortSignal): Promise<Requeue> {
    const { clock, clusterId } = this.#context;
    await this.#writer.refresh(state, signal);
    // These are awaited here, so that the pod is read from the cache as late as possible before the writes.
    if (state.pod?.mesh?.podIp && state.pod.deletedAt === undefined) {
      await Promise.all([this.#parts.version.get(signal), this.#parts.routes.ready(signal)]);
      // Init waits for the registration, so delaying it keeps the app from calling before wildcard intentions include
      // its name.
      if (state.instances.length === 0)
        await this.#context.awaitIntentions?.(state.pod?.mesh?.record.services ?? [], signal);
    }
    const cached = state.pod;
    if (cached && looksAlive(cached, clock.now())) return this.#syncLivePod(state, cached, signal);
    if (!cached || state.instances.length > 0) {
      const liveness = await checkLiveness(this.#context, state.identity, signal);
      if (liveness.kind === 'alive') {
        // The cache is behind, or the pod has lost the label that we watch by.
        if (state.isOrphaned) state.markPending();
        return this.#syncLivePod(state, watchedPod(liveness.pod, clusterId), signal);
      }
      await this.#deregister(state, liveness.why, signal);
    }
    if (state.markGone()) this.#parts.onPodGone();
    if (state.pod) return undefined;
    this.#warnings.forget(state);
    this.#parts.states.forget(state);
    return undefined;
  }

  async #deregister(state: PodState, why: string, signal: AbortSignal): Promise<void> {
    const { events, logger, metrics } = this.#context;
    const { identity, instances } = state;
    await this.#writer.apply(state, [], signal);
    if (instances.length === 0) return;
    if (state.isOrphaned) metrics.orphansRemoved.inc({ kind: 'instance' }, instances.length);
    logger.info({ pod: describePod(identity), uid: identity.uid, why }, 'deregistered');
    if (state.pod) events.record(referenceTo(identity), 'Normal', 'Deregistered', `Removed from Consul: it ${why}`);
  }

  async #syncLivePod(state: PodState, pod: WatchedPod, signal: AbortSignal): Promise<Requeue> {
    if (pod.deletedAt !== undefined) {
      await this.#syncHealthOnly(state, pod, signal);
      return { requeueAfterMs: pod.deletedAt + OVERDUE_MS - this.#context.clock.now() };
    }
    const evictionMs = this.#evictionTimeLeft(state, pod);
    if (evictionMs > 0) {
      await this.#dropLostAddresses(state, signal);
      return { requeueAfterMs: evictionMs };
    }
    const refusal = pod.mesh ? await this.#validate(state, pod.mesh, signal) : pod.fault;
    if (refusal) {
      state.markPending();
      const outcome =
        state.instances.length > 0 ? 'Its entries in Consul stay as they were' : 'Not registered in Consul';
      this.#warnings.warn(state, 'RegistrationRefused', `${outcome}: ${refusal}`);
    }
    if (!refusal && pod.mesh?.podIp && pod.nodeName) {
      const outcome = await this.#registrar.register(state, pod.mesh, signal);
      if (outcome !== 'awaits-route') return this.#headStart.requeueOf(state) ?? outcome;
    }
    await this.#syncHealthOnly(state, pod, signal);
    return undefined;
  }

  /** In an eviction the hook sets the checks critical while Kubernetes still calls the pod ready. They stay so for its grace period. */
  #evictionTimeLeft(state: PodState, pod: WatchedPod): number {
    if (!pod.healthy || !state.instances.some(({ output }) => output === terminatingOutput(pod))) {
      this.#evictedAt.delete(state);
      return 0;
    }
    const now = this.#context.clock.now();
    const evictedAt = this.#evictedAt.get(state) ?? now;
    this.#evictedAt.set(state, evictedAt);
    return evictedAt + pod.graceMs - now;
  }

  async #validate(state: PodState, pod: MeshPod, signal: AbortSignal): Promise<string | undefined> {
    if (pod.record.gateway) return gatewayRefusal(pod, this.#context);
    const taken = pod.record.services.find(({ name }) => gatewayNamed(this.#context.mesh.gateways, name));
    if (taken) return `its record names the service ${quote(taken.name)}, which is a gateway's name`;
    const names = pod.record.services.map(({ name }) => name).join();
    if (this.#validNames.get(state) === names) return undefined;
    const refusal = await validateNames(pod, this.#context, signal);
    if (!refusal) this.#validNames.set(state, names);
    return refusal;
  }

  /** For a pod that we must not register, or not yet: the instances that it has stay, and follow its health. */
  async #syncHealthOnly(state: PodState, pod: WatchedPod, signal: AbortSignal): Promise<void> {
    const healthOfInstance = ({ status, output = '' }: RegisteredInstance): Health => {
      const staysOut = status !== 'passing' && !pod.takesCalls && pod.deletedAt === undefined;
      return staysOut ? { Status: 'critical', Output: output } : healthOf(pod);
    };
    await this.#writer.setHealth(state, healthOfInstance, signal);
    await this.#dropLostAddresses(state, signal);
  }

  /** Callers match an address on any instance of a name, also a critical one, so a pod that is leaving must give it up too. */
  async #dropLostAddresses(state: PodState, signal: AbortSignal): Promise<void> {
    const isLost = (claim: AddressClaim): boolean =>
      this.#registrar.isKnownToRoute(claim) &&
      addressOnPods(this.#context.mesh.index.storedRoute(claim.name))?.ip !== claim.ip;
    for (const instance of state.instances) {
      const lost = instance.claims.filter(isLost).map(({ ip }) => ip);
      if (lost.length > 0) await this.#writer.dropAddresses(state, instance, lost, signal);
    }
  }
}
