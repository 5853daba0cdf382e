import type { V1EndpointSlice, V1NetworkPolicy, V1Pod } from '@kubernetes/client-node';
import { type NetworkPolicyFacts, networkPolicyFacts } from '../../mesh/closed-ports/network-policy.ts';
import { type Gateway, gatewayNamed } from '../../mesh/gateways/gateway.ts';
import { RECORD_ANNOTATION } from '../../mesh/keys.ts';
import type { ConsulNamespaces } from '../../mesh/namespaces/names.ts';
import { meshNamespaceOf } from '../../mesh/owners/owner.ts';
import { liveMembersOf, MeshPodReader } from '../../mesh/pods/mesh-pod.ts';
import { INJECTED_PODS, type WatchedPod, watchedPod } from '../../mesh/pods/watched-pod.ts';
import type { ServiceFacts } from '../../mesh/routing/cluster-facts.ts';
import { Forecast, type Pending } from '../../mesh/routing/forecast.ts';
import { MeshIndex, type OtherEndpoints } from '../../mesh/routing/mesh-index.ts';
import type { SharedNames } from '../../mesh/routing/shared-names.ts';
import { aborted } from '../deadline.ts';
import { ENDPOINT_SLICES, NETWORK_POLICIES, PODS } from '../resources.ts';
import type { ClusterView, ClusterViewOptions } from './cluster-view.ts';
import { NameHolders } from './name-holders.ts';
import { StoredRoutes } from './stored-routes.ts';
import { WatchCache } from './watch-cache.ts';

export interface MeshViewOptions extends ClusterViewOptions {
  /** It must not have started yet. */
  view: ClusterView;
  /** The injector's own, which has the stored routes. */
  namespace: string;
  clusterId: string;
  acls: boolean;
  sharedNames: SharedNames;
  consulNamespaces?: ConsulNamespaces;
  gateways?: readonly Gateway[];
}

/**
 * The endpoints of a slice that are not this injector's pods. Undefined if it has none, so that the cache stays small.
 */
export function otherEndpointsIn(
  { metadata, endpoints, ports }: V1EndpointSlice,
  index: MeshIndex,
): OtherEndpoints | undefined {
  const service = metadata?.labels?.['kubernetes.io/service-name'];
  // Pods that lack the Service's named ports are in a slice with none, and get no call.
  const isCalled = ports?.some(({ protocol = 'TCP' }) => protocol === 'TCP');
  const ids = ((isCalled && endpoints) || [])
    .filter(({ conditions }) => !conditions?.terminating)
    .map(({ targetRef, addresses }) => targetRef?.uid ?? addresses.join())
    .filter((id) => !index.hasPod(id));
  return service && ids.length > 0 ? { namespace: metadata?.namespace ?? '', service, ids } : undefined;
}

/** The injected pods and stored routes, by their names in Consul. Every replica keeps this, as admission warns of conflicts with them. */
export class MeshView {
  readonly pods: WatchCache<V1Pod, WatchedPod>;
  readonly routes: StoredRoutes;
  /** Resolves once all that a route is decided from has been listed. */
  readonly synced: Promise<void>;
  readonly index = new MeshIndex();
  readonly sharedNames: SharedNames;
  readonly consulNamespaces: ConsulNamespaces | undefined;
  readonly gateways: readonly Gateway[];
  readonly holders: NameHolders;
  /** Set where terminating gateways run. Until it resolves, a linked name may only seem to be free. */
  linksKnown?: Promise<void>;
  readonly #view: ClusterView;
  readonly #slices: WatchCache<V1EndpointSlice, OtherEndpoints>;
  readonly #policies: WatchCache<V1NetworkPolicy, NetworkPolicyFacts>;
  readonly #caches: Pick<StoredRoutes, 'synced' | 'isSynced' | 'audit'>[];
  readonly #listeners = new Set<(name: string) => void>();

  constructor({
    view,
    namespace,
    clusterId,
    acls,
    sharedNames,
    consulNamespaces,
    gateways = [],
    ...options
  }: MeshViewOptions) {
    const reader = new MeshPodReader();
    const project = (pod: V1Pod): WatchedPod | undefined =>
      pod.metadata?.annotations?.[RECORD_ANNOTATION] === undefined ? undefined : watchedPod(pod, clusterId, reader);
    this.sharedNames = sharedNames;
    this.consulNamespaces = consulNamespaces;
    this.gateways = gateways;
    this.holders = new NameHolders({ ...options, acls }, this.index);
    this.holders.accounts?.onChange((now, before) => {
      const { namespace, name = '' } = now ?? before ?? {};
      const owner = this.index.storedRoute(name)?.owner;
      if (owner ? owner.namespace === namespace : this.index.membersNamed(name).length > 0) this.#announce([name]);
    });
    this.pods = new WatchCache({ ...options, resource: PODS, selection: INJECTED_PODS, project });
    this.pods.onChange((now, before) => {
      if (before && before.uid !== now?.uid) this.#announce(this.index.setPod(before.uid, []));
      const members = now?.mesh
        ? liveMembersOf(now.mesh, acls).filter(({ name }) => !gatewayNamed(gateways, name))
        : [];
      if (now) this.#announce(this.index.setPod(now.uid, members));
    });
    view.serviceChanges.onChange((now, before) =>
      this.#announce([...this.index.setService(now, before), ...this.#namesOwnedBy(now, before)]),
    );
    this.routes = new StoredRoutes({ ...options, namespace });
    this.routes.onChange((now, before) => this.#announce(this.index.setStored(now?.route, before?.route)));
    this.#slices = new WatchCache({
      ...options,
      resource: ENDPOINT_SLICES,
      project: (slice) => otherEndpointsIn(slice, this.index),
    });
    this.#slices.onChange((now, before) => this.#announce(this.index.setOtherEndpoints(now, before)));
    this.#policies = new WatchCache({ ...options, resource: NETWORK_POLICIES, project: networkPolicyFacts });
    this.#policies.onChange((now, before) => this.#announce(this.index.setPolicy(now, before)));
    this.#view = view;
    const { accounts } = this.holders;
    this.#caches = [this.routes, this.#slices, this.#policies, ...(accounts ? [accounts] : [])];
    this.synced = Promise.all([view, ...this.#caches].map(({ synced }) => synced)).then(() => {});
  }

  get isSynced(): boolean {
    return this.#view.isSynced && this.#caches.every(({ isSynced }) => isSynced);
  }

  async run(signal: AbortSignal): Promise<void> {
    // An endpoint is told from our own pods as its slice is read, so the pods are listed first.
    const slices = Promise.race([this.pods.synced, aborted(signal)]).then(() => this.#slices.run(signal));
    const accounts = this.holders.accounts?.run(signal);
    await Promise.all([this.pods.run(signal), this.routes.run(signal), this.#policies.run(signal), slices, accounts]);
  }

  /** Catches up on any change to a pod, a stored route, an EndpointSlice, a NetworkPolicy or an account that its watch has not brought. */
  audit(signal: AbortSignal): Promise<void>[] {
    return [this.pods, ...this.#caches].map((cache) => cache.audit(signal));
  }

  /** The listener is told each name whose route may have changed, before other listeners hear of the pod or Service. */
  onRouteChange(listener: (name: string) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Keeps pods from the names that the namespace's terminating gateways link. */
  setLinks(namespace: string, linked: readonly string[]): void {
    this.#announce(this.index.setLinks(namespace, linked));
  }

  /** The namespace that a name belongs to, or is about to. */
  ownerOf(name: string): string | undefined {
    const gateway = gatewayNamed(this.gateways, name);
    if (gateway) return gateway.namespace;
    return meshNamespaceOf(this.index.storedRoute(name)?.owner ?? this.forecast().route(name).owner);
  }

  forecast(pending?: Pending): Forecast {
    return new Forecast(this.index, this.sharedNames, pending);
  }

  /**
   * The names whose stored owner is this Service, which may have no pods and another name. It scans all routes, as few
   * changes to a Service get this far.
   */
  #namesOwnedBy(now: ServiceFacts | undefined, before: ServiceFacts | undefined): string[] {
    if (now && now.shareWith === before?.shareWith) return [];
    const { namespace, name: service } = now ?? before ?? {};
    return [...this.index.storedRoutes()]
      .filter(({ owner }) => owner?.namespace === namespace && owner?.service === service)
      .map(({ name }) => name);
  }

  #announce(names: string[]): void {
    for (const name of new Set(names)) for (const listener of this.#listeners) listener(name);
  }
}
