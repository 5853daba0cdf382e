import { isConsulError } from '../../consul/errors.ts';
import { type Feature, FEATURES, fitService, formatVersion } from '../../consul/version.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import { catalogEntries, healthOf, keptOutAs, OUTBOUND_ONLY } from '../../mesh/catalog/entries.ts';
import { consulNodeName, terminatingOutput } from '../../mesh/catalog/names.ts';
import type { CatalogService } from '../../mesh/catalog/types.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { AddressClaims } from '../addresses/address-claims.ts';
import { grantRoute, isLeavingWithAddress } from '../addresses/handover.ts';
import type { VirtualIpController } from '../addresses/manual-virtual-ips.ts';
import { RecentLeavers } from '../addresses/recent-leavers.ts';
import type { AddressClaim } from '../catalog/registered-instances.ts';
import type { ServersVersion } from '../catalog/servers-version.ts';
import type { ControllerContext } from '../context.ts';
import type { WaitForCallers } from '../outages/wait-for-callers.ts';
import type { RoutedName, Routes } from '../routes/routes.ts';
import { checkLiveness, looksAlive, OVERDUE_MS } from './liveness.ts';
import type { PodState } from './pod-state.ts';
import type { PodStates } from './pod-states.ts';
import { PodWarnings } from './pod-warnings.ts';
import { type AddressListener, PodWriter } from './pod-writer.ts';
import type { StatusController } from './status-controller.ts';
import { validateNames } from './validate-names.ts';
import { describePod, referenceTo, type WatchedPod, watchedPod } from '../../mesh/pods/watched-pod.ts';

/** The features whose absence changes what a pod can do. */
const MISSED_FEATURES: Partial<Record<Feature, string>> = {
  transparentProxy: 'transparent proxy',
  peering: 'upstreams in a peer',
  upstreamDestinationPort: 'upstreams with a destination port',
};

/** How soon a pod is looked at again while it waits for other pods' entries to change. */
const HANDOVER_POLL_MS = 100;
/** The same for a switch that waits for callers, since other pods can end that wait early. */
const SWITCH_POLL_MS = 1000;

export interface ReconcilerParts {
  states: PodStates;
  claims: AddressClaims;
  version: ServersVersion;
  routes: Routes;
  virtualIps: VirtualIpController;
  statuses: StatusController;
  waitForCallers: WaitForCallers;
  localityOf(node: string): CatalogService['Locality'];
  onAddressChange: AddressListener;
  onPodGone(): void;
}

/** Brings Consul into line with one pod, from whatever state either is in. */
export class PodReconciler {
  readonly #context: ControllerContext;
  readonly #parts: ReconcilerParts;
  readonly #writer: PodWriter;
  readonly #warnings: PodWarnings;
  readonly #leavers: RecentLeavers;
  /** The names, joined, that each pod has been found entitled to. Checking them can cost calls to the API server. */
  readonly #validNames = new WeakMap<PodState, string>();
  /** When we first saw that the preStop hook had taken a pod out of rotation with no deletion. */
  readonly #evictedAt = new WeakMap<PodState, number>();

  constructor(context: ControllerContext, parts: ReconcilerParts) {
    this.#context = context;
    this.#parts = parts;
    this.#writer = new PodWriter(context, parts.onAddressChange);
    this.#warnings = new PodWarnings(context.events);
    this.#leavers = new RecentLeavers(context.clock);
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

  async #sync(state: PodState, signal: AbortSignal): Promise<Requeue> {
    const { clock, clusterId } = this.#context;
    await this.#writer.refresh(state, signal);
    // The version is awaited here, so that the pod is read from the cache as late as possible before the writes.
    if (state.pod?.mesh?.podIp && state.pod.deletedAt === undefined) await this.#parts.version.get(signal);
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
    this.#parts.claims.stopWaiting(state.identity.uid);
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
    const isRouted = this.#parts.routes.ofPod(pod.uid).length > 0;
    if (!refusal && isRouted && pod.mesh?.podIp && pod.nodeName) return this.#register(state, pod.mesh, signal);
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
    const names = pod.record.services.map(({ name }) => name).join();
    if (this.#validNames.get(state) === names) return undefined;
    const refusal = await validateNames(pod, this.#context, signal);
    if (!refusal) this.#validNames.set(state, names);
    return refusal;
  }

  /** For a pod that we must not register: the instances that it has stay, and follow its health. */
  async #syncHealthOnly(state: PodState, pod: WatchedPod, signal: AbortSignal): Promise<void> {
    await this.#writer.setHealth(
      state,
      ({ outboundOnly, output }) => healthOf(pod, outboundOnly ? OUTBOUND_ONLY : keptOutAs(output)),
      signal,
    );
    await this.#dropLostAddresses(state, signal);
  }

  /** Callers match an address on any instance of a name, also a critical one, so a pod that is leaving must give it up too. */
  async #dropLostAddresses(state: PodState, signal: AbortSignal): Promise<void> {
    const { claims, routes } = this.#parts;
    claims.stopWaiting(state.identity.uid);
    const isLost = (claim: AddressClaim): boolean => {
      const { placements, addresses } = routes.get(claim.name);
      const isWithdrawn = placements.size > 0 && !addresses.some(({ service }) => service.clusterIp === claim.ip);
      return isWithdrawn || claims.isWanted(claim);
    };
    for (const instance of state.instances) {
      const lost = instance.claims.filter(isLost).map(({ ip }) => ip);
      if (lost.length > 0) await this.#writer.dropAddresses(state, instance, lost, signal);
    }
  }

  async #register(state: PodState, pod: MeshPod, signal: AbortSignal): Promise<Requeue> {
    const { clusterId, events, logger, mesh, nodeMeta } = this.#context;
    const { claims, routes, states, statuses, waitForCallers } = this.#parts;
    const isLeaving = (name: RoutedName): boolean => isLeavingWithAddress(state, name, { states, index: mesh.index });
    const mayWait = pod.healthy && routes.ofPod(pod.uid).some(isLeaving);
    if (mayWait && (await waitForCallers('switch', referenceTo(pod), signal)))
      return { requeueAfterMs: SWITCH_POLL_MS };
    const version = await this.#parts.version.get(signal);
    const routed = routes.ofPod(pod.uid);
    // The pod has left the cache while the version was read, and is in the queue again.
    if (routed.length === 0) return undefined;
    claims.stopWaiting(pod.uid);
    const names = routed.map((each) => ({
      name: each.route.name,
      placement: each.placement,
      ...grantRoute(state, each, { ...this.#parts, index: mesh.index, leavers: this.#leavers }),
    }));
    this.#warnings.warnOfRouting(state, pod, names);
    const Node = consulNodeName(pod.nodeName ?? '', clusterId);
    const node = { Node, Address: pod.hostIp ?? pod.podIp ?? '', NodeMeta: nodeMeta };
    const entries = catalogEntries(pod, names, this.#parts.localityOf(pod.nodeName ?? '')).map(
      ({ service, check }) => ({ ...fitService(service, version), check, node }),
    );
    for (const feature of new Set(entries.flatMap(({ dropped }) => dropped))) {
      const missed = MISSED_FEATURES[feature];
      const needs = `Consul ${formatVersion(FEATURES[feature])}, and the servers run ${formatVersion(version)}`;
      if (missed) this.#warnings.warn(state, 'ConsulTooOld', `Registered without ${missed}: that needs ${needs}`);
    }
    if (await this.#writer.apply(state, entries, signal)) {
      const service = names.map(({ name }) => name).join(', ');
      const isOutboundOnly = names[0]?.placement.role === 'outbound-only';
      const note = isOutboundOnly ? ', outbound-only: no Service selects it, so it gets no traffic' : '';
      events.record(referenceTo(pod), 'Normal', 'Registered', `Registered in Consul as ${service}${note}`);
      logger.info({ pod: describePod(pod), uid: pod.uid, service }, 'registered');
    }
    state.markRegistered();
    for (const { onWritten } of names) onWritten?.();
    if (!names.some(({ mustWait }) => mustWait)) statuses.update(pod);
    return names.some(({ isPartial }) => isPartial) ? { requeueAfterMs: HANDOVER_POLL_MS } : undefined;
  }
}
