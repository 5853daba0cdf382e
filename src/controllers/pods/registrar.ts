import {
  type ConsulVersion,
  type Feature,
  FEATURES,
  fitService,
  formatVersion,
  supports,
} from '../../consul/version.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import { catalogEntries } from '../../mesh/catalog/entries.ts';
import { consulNodeName } from '../../mesh/catalog/names.ts';
import type { CatalogService } from '../../mesh/catalog/types.ts';
import type { GatewayPod } from '../../mesh/gateways/gateway.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import { mayBeOnPods } from '../../mesh/routing/address-steps.ts';
import { type AddressClaim, claimsOf } from '../catalog/registered-instances.ts';
import type { ServersVersion } from '../catalog/servers-version.ts';
import type { ControllerContext } from '../context.ts';
import type { RoutedName, Routes } from '../routes/routes.ts';
import { shortNameIn } from '../../mesh/namespaces/names.ts';
import { planGatewayPod } from './gateway-pods.ts';
import type { ListenerHeadStart } from './listener-head-start.ts';
import type { PodState } from './pod-state.ts';
import type { PodStates } from './pod-states.ts';
import type { PodWarnings } from './pod-warnings.ts';
import type { PodWriter } from './pod-writer.ts';
import type { StatusController } from './status-controller.ts';
import { describePod, referenceTo } from '../../mesh/pods/watched-pod.ts';

/** The features whose absence changes what a pod can do. */
const MISSED_FEATURES: Partial<Record<Feature, string>> = {
  transparentProxy: 'transparent proxy',
  portRouter: 'a way to its other ports, so every call reaches its main port',
  peering: 'upstreams in a peer',
  upstreamDestinationPort: 'upstreams with a destination port',
};

export interface RegistrarParts {
  states: PodStates;
  version: ServersVersion;
  routes: Routes;
  statuses: StatusController;
  localityOf(node: string): CatalogService['Locality'];
}

/** Writes the catalog entries of a live pod that may have its names, as its routes and the servers' version decide them. */
export class PodRegistrar {
  readonly #context: ControllerContext;
  readonly #parts: RegistrarParts;
  readonly #writer: PodWriter;
  readonly #headStart: ListenerHeadStart;
  readonly #warnings: PodWarnings;

  constructor(
    context: ControllerContext,
    parts: RegistrarParts,
    writer: PodWriter,
    headStart: ListenerHeadStart,
    warnings: PodWarnings,
  ) {
    this.#context = context;
    this.#parts = parts;
    this.#writer = writer;
    this.#headStart = headStart;
    this.#warnings = warnings;
  }

  /**
   * Whether the stored route lists this address of the pod. If not, the pod keeps the address until the route has
   * adopted it, and can move it safely.
   */
  isKnownToRoute({ ip, name }: AddressClaim): boolean {
    const { addresses = [] } = this.#context.mesh.index.storedRoute(name) ?? {};
    return addresses.some((address) => address.ip === ip && mayBeOnPods(address));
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
  async register(state: PodState, pod: MeshPod, signal: AbortSignal): Promise<Requeue | 'awaits-route'> {
    if (pod.record.gateway) return this.#registerGateway(state, pod, pod.record.gateway, signal);
    const { clusterId, events, logger, nodeMeta } = this.#context;
    const { routes, statuses } = this.#parts;
    const [version] = await Promise.all([this.#parts.version.get(signal), routes.ready(signal)]);
    const routed = routes.ofPod(pod.uid);
    if (routed.some(({ placement }) => placement.isRefused)) return this.#refuse(state, pod, routed, signal);
    if (routed.length === 0 || !claimsOf(state.instances).every((claim) => this.isKnownToRoute(claim)))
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
