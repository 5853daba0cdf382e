import { isConsulError } from '../../consul/errors.ts';
import {
  type ConsulVersion,
  type Feature,
  FEATURES,
  fitService,
  formatVersion,
  supports,
} from '../../consul/version.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import { catalogEntries, type Health, healthOf } from '../../mesh/catalog/entries.ts';
import { consulNodeName, terminatingOutput } from '../../mesh/catalog/names.ts';
import type { CatalogService } from '../../mesh/catalog/types.ts';
import { type GatewayPod, gatewayNamed } from '../../mesh/gateways/gateway.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import { messageOf, quote } from '../../runtime/errors.ts';
import { mayBeOnPods } from '../../mesh/routing/address-steps.ts';
import { type AddressClaim, claimsOf, type RegisteredInstance } from '../catalog/registered-instances.ts';
import type { ServersVersion } from '../catalog/servers-version.ts';
import type { ControllerContext } from '../context.ts';
import { addressOnPods, type RoutedName, type Routes } from '../routes/routes.ts';
import { shortNameIn } from '../../mesh/namespaces/names.ts';
import { gatewayRefusal, planGatewayPod } from './gateway-pods.ts';
import { ListenerHeadStart } from './listener-head-start.ts';
import { checkLiveness, looksAlive, OVERDUE_MS } from './liveness.ts';
import type { PodState } from './pod-state.ts';
import type { PodStates } from './pod-states.ts';
import { PodWarnings } from './pod-warnings.ts';
import { PodWriter } from './pod-writer.ts';
import type { StatusController } from './status-controller.ts';
import { validateNames } from './validate-names.ts';
import { describePod, referenceTo, type WatchedPod, watchedPod } from '../../mesh/pods/watched-pod.ts';

/** The features whose absence changes what a pod can do. */
const MISSED_FEATURES: Partial<Record<Feature, string>> = {
  transparentProxy: 'transparent proxy',
  portRouter: 'a way to its other ports, so every call reaches its main port',
  peering: 'upstreams in a peer',
  upstreamDestinationPort: 'upstreams with a destination port',
};

export interface ReconcilerParts {
  states: PodStates;
  version: ServersVersion;
  routes: Routes;
  statuses: StatusController;
  localityOf(node: string): CatalogService['Locality'];
  onPodGone(): void;
}

/** Brings Consul into line with one pod, from whatever state either is in. */
export class PodReconciler {
  readonly #context: ControllerContext;
  readonly #parts: ReconcilerParts;
  readonly #writer: PodWriter;
  readonly #headStart: ListenerHeadStart;
  readonly #warnings: PodWarnings;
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
      const outcome = await this.#register(state, pod.mesh, signal);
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

  /**
   * Whether the stored route lists this address of the pod. If not, the pod keeps the address until the route has
   * adopted it, and can move it safely.
   */
  #isKnownToRoute({ ip, name }: AddressClaim): boolean {
    const { addresses = [] } = this.#context.mesh.index.storedRoute(name) ?? {};
    return addresses.some((address) => address.ip === ip && mayBeOnPods(address));
  }

  /** Callers match an address on any instance of a name, also a critical one, so a pod that is leaving must give it up too. */
  async #dropLostAddresses(state: PodState, signal: AbortSignal): Promise<void> {
    const isLost = (claim: AddressClaim): boolean =>
      this.#isKnownToRoute(claim) && addressOnPods(this.#context.mesh.index.storedRoute(claim.name))?.ip !== claim.ip;
    for (const instance of state.instances) {
      const lost = instance.claims.filter(isLost).map(({ ip }) => ip);
      if (lost.length > 0) await this.#writer.dropAddresses(state, instance, lost, signal);
    }
  }

  #ownAddresses({ name, placement: { ownClusterIps } }: RoutedName): string[] {
    if (!ownClusterIps) return [];
    const { routes, states } = this.#parts;
    const podIps = routes.directlyDialedPods(name).flatMap((uid) => states.get(uid)?.pod?.mesh?.podIp ?? []);
    return [...ownClusterIps, ...podIps].sort();
  }

  #warnOfMissed(state: PodState, feature: Feature, version: ConsulVersion): void {
    const missed = MISSED_FEATURES[feature];
    const needs = `Consul ${formatVersion(FEATURES[feature])}, and the servers run ${formatVersion(version)}`;
    if (missed) this.#warnings.warn(state, 'ConsulTooOld', `Registered without ${missed}: that needs ${needs}`);
  }

  /** Servers that cannot parse the port router would send the proxy no configuration at all. */
  #fitPlacement(state: PodState, { placement, settings }: RoutedName, version: ConsulVersion): RoutedName['placement'] {
    if (!placement.otherPorts || !settings.isHttp || supports(version, 'portRouter')) return placement;
    this.#warnOfMissed(state, 'portRouter', version);
    return { ...placement, otherPorts: undefined };
  }

  /**
   * Deregisters a pod that runs under another namespace's name, also if that namespace once shared the name with it.
   */
  async #refuse(state: PodState, pod: MeshPod, routed: RoutedName[], signal: AbortSignal): Promise<Requeue> {
    for (const { placement } of routed) {
      const [notice] = placement.isRefused ? placement.notices : [];
      if (notice)
        this.#warnings.warn(state, 'RegistrationRefused', `Not registered in Consul, as it is ${notice.message}`);
    }
    await this.#writer.apply(state, [], signal);
    state.markPending();
    return pod.gate === 'open' ? this.#parts.statuses.update(state, pod) : undefined;
  }

  async #registerGateway(state: PodState, pod: MeshPod, gateway: GatewayPod, signal: AbortSignal): Promise<Requeue> {
    const { events, logger } = this.#context;
    const { entry, warning } = planGatewayPod(pod, gateway, this.#context, this.#parts.localityOf(pod.nodeName ?? ''));
    if (warning) this.#warnings.warn(state, 'WanAddressPending', warning);
    const { service } = fitService(entry.service, await this.#parts.version.get(signal));
    if (await this.#writer.apply(state, [{ ...entry, service }], signal)) {
      events.record(referenceTo(pod), 'Normal', 'Registered', `Registered in Consul as the gateway ${service.Service}`);
      logger.info({ pod: describePod(pod), uid: pod.uid, service: service.Service }, 'registered');
    }
    state.markRegistered();
    return this.#parts.statuses.update(state, pod);
  }

  /** Writes nothing if the pod must wait for its route to be stored. */
  async #register(state: PodState, pod: MeshPod, signal: AbortSignal): Promise<Requeue | 'awaits-route'> {
    if (pod.record.gateway) return this.#registerGateway(state, pod, pod.record.gateway, signal);
    const { clusterId, events, logger, nodeMeta } = this.#context;
    const { routes, statuses } = this.#parts;
    const [version] = await Promise.all([this.#parts.version.get(signal), routes.ready(signal)]);
    const routed = routes.ofPod(pod.uid);
    if (routed.some(({ placement }) => placement.isRefused)) return this.#refuse(state, pod, routed, signal);
    if (routed.length === 0 || !claimsOf(state.instances).every((claim) => this.#isKnownToRoute(claim)))
      return 'awaits-route';
    const isHealthy = (name: string): boolean =>
      state.instances.some((each) => each.name === name && each.status === 'passing');
    const names = routed.map((each) => ({
      ...each,
      placement: this.#fitPlacement(state, each, version),
      keepCritical: each.keepCritical && !isHealthy(each.name),
      ownAddresses: this.#ownAddresses(each),
      hasPortRouter: supports(version, 'portRouter'),
    }));
    this.#warnings.warnOfRouting(state, pod, names);
    const Node = consulNodeName(pod.nodeName ?? '', clusterId);
    const node = { Node, Address: pod.hostIp ?? pod.podIp ?? '', NodeMeta: nodeMeta };
    const locality = this.#parts.localityOf(pod.nodeName ?? '');
    const wanted = catalogEntries(pod, names, locality);
    const unreadyListeners = this.#headStart.unready(state, wanted);
    const preparing = names.map((each) => ({ ...each, unreadyListeners }));
    const entries = (unreadyListeners.length > 0 ? catalogEntries(pod, preparing, locality) : wanted).map(
      ({ service, check }) => ({ ...fitService(service, version), check, node }),
    );
    for (const feature of new Set(entries.flatMap(({ dropped }) => dropped)))
      this.#warnOfMissed(state, feature, version);
    const before = state.instances;
    if (await this.#writer.apply(state, entries, signal)) {
      const service = names.map(({ name }) => name).join(', ');
      const shown = names.map(({ name }) => shortNameIn(name, pod.namespace)).join(', ');
      const isOutboundOnly = names[0]?.placement.role === 'outbound-only';
      const note = isOutboundOnly ? ', outbound-only: no Service selects it, so it gets no traffic' : '';
      events.record(referenceTo(pod), 'Normal', 'Registered', `Registered in Consul as ${shown}${note}`);
      logger.info({ pod: describePod(pod), uid: pod.uid, service }, 'registered');
    }
    this.#headStart.registered(state, unreadyListeners);
    const isRewritten = before.some((was) => !state.instances.some(({ digest }) => digest === was.digest));
    if (isRewritten && names.some(({ placement }) => placement.otherPorts)) this.#headStart.changedPorts(state);
    state.markRegistered();
    return names.some(({ keepCritical }) => keepCritical) ? undefined : statuses.update(state, pod);
  }
}
