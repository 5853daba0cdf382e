import type { V1LimitRange, V1Namespace, V1Service } from '@kubernetes/client-node';
import {
  type NamespaceFacts,
  namespaceFacts,
  type ServiceFacts,
  selects,
  serviceFacts,
} from '../../mesh/routing/cluster-facts.ts';
import { ServiceIndex } from '../../mesh/routing/service-index.ts';
import { type ResourceBound, resourceBounds } from '../../mesh/values/limit-range.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { Logger } from '../../runtime/logger.ts';
import type { KubeClient } from '../client.ts';
import { LIMIT_RANGES, NAMESPACES, SERVICES } from '../resources.ts';
import { SharedReads } from './shared-reads.ts';
import { WatchCache } from './watch-cache.ts';

export interface ClusterViewOptions {
  kube: KubeClient;
  clock: Clock;
  logger: Logger;
}

interface LimitRangeFacts {
  namespace: string;
  bounds: ResourceBound[];
}

function limitRangeFacts(limitRange: V1LimitRange): LimitRangeFacts {
  return { namespace: limitRange.metadata?.namespace ?? '', bounds: resourceBounds(limitRange) };
}

/** The Namespaces, Services and LimitRanges of the cluster, kept by every replica for the webhook and the controller. */
export class ClusterView {
  /** Resolves once Namespaces, Services and LimitRanges are listed. */
  readonly synced: Promise<void>;
  readonly #namespaces: WatchCache<V1Namespace, NamespaceFacts>;
  readonly #services: WatchCache<V1Service, ServiceFacts>;
  readonly #limitRanges: WatchCache<V1LimitRange, LimitRangeFacts>;
  readonly #limitRangesByNamespace = new Map<string, LimitRangeFacts[]>();
  readonly #index = new ServiceIndex();
  readonly #liveNamespaces: SharedReads<V1Namespace | undefined>;
  readonly #liveServices: SharedReads<ServiceFacts[]>;

  constructor(options: ClusterViewOptions) {
    const { kube } = options;
    this.#namespaces = new WatchCache({ ...options, resource: NAMESPACES, project: namespaceFacts });
    this.#services = new WatchCache({ ...options, resource: SERVICES, project: serviceFacts });
    this.#services.onChange((now, before) => this.#indexService(now, before));
    this.#limitRanges = new WatchCache({ ...options, resource: LIMIT_RANGES, project: limitRangeFacts });
    this.#limitRanges.onChange((now, before) => this.#indexLimitRange(now, before));
    this.#liveNamespaces = new SharedReads((name, signal) => kube.get(NAMESPACES, { name }, signal));
    this.#liveServices = new SharedReads(async (namespace, signal) => {
      const services: ServiceFacts[] = [];
      for await (const { items } of kube.pages(SERVICES, { namespace }, signal))
        services.push(...items.map(serviceFacts));
      return services;
    });
    this.synced = this.#namespaces.synced.then(() => this.#services.synced).then(() => this.#limitRanges.synced);
  }

  get isSynced(): boolean {
    return this.#namespaces.isSynced && this.#services.isSynced && this.#limitRanges.isSynced;
  }

  /** Goes on through every failure until `signal` aborts. */
  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#namespaces.run(signal), this.#services.run(signal), this.#limitRanges.run(signal)]);
  }

  cachedNamespace(name: string): NamespaceFacts | undefined {
    return this.#namespaces.get(undefined, name);
  }

  /** Reads a Namespace, by a call that starts after this one. Undefined if there is no such namespace. */
  async liveNamespace(name: string, signal: AbortSignal): Promise<NamespaceFacts | undefined> {
    const live = await this.#liveNamespaces.get(name, signal);
    return live && namespaceFacts(live);
  }

  /** The bounds of the namespace's LimitRanges, from the cache. */
  resourceBounds(namespace: string): ResourceBound[] {
    return this.#limitRangesByNamespace.get(namespace)?.flatMap(({ bounds }) => bounds) ?? [];
  }

  #indexService(now: ServiceFacts | undefined, before: ServiceFacts | undefined): void {
    if (now) this.#index.set(now);
    else if (before) this.#index.delete(before.namespace, before.name);
  }

  #indexLimitRange(now: LimitRangeFacts | undefined, before: LimitRangeFacts | undefined): void {
    const namespace = (now ?? before)?.namespace ?? '';
    const limitRanges = (this.#limitRangesByNamespace.get(namespace) ?? []).filter((known) => known !== before);
    if (now) limitRanges.push(now);
    if (limitRanges.length > 0) this.#limitRangesByNamespace.set(namespace, limitRanges);
    else this.#limitRangesByNamespace.delete(namespace);
  }

  /** A Service, from the cache. */
  service(namespace: string, name: string): ServiceFacts | undefined {
    return this.#services.get(namespace, name);
  }

  /** The Services that select these labels, ignored ones included, from the cache. */
  servicesSelecting(namespace: string, labels: Record<string, string>): ServiceFacts[] {
    return this.#index.selecting(namespace, labels);
  }

  /**
   * The Services that select these labels, from a list that starts after this call, so it has one that was created a
   * moment before.
   */
  async liveServicesSelecting(
    namespace: string,
    labels: Record<string, string>,
    signal: AbortSignal,
  ): Promise<ServiceFacts[]> {
    return (await this.#liveServices.get(namespace, signal)).filter((service) => selects(service, labels));
  }

  /** Listeners run after `servicesSelecting` has the change. */
  get serviceChanges(): Pick<WatchCache<V1Service, ServiceFacts>, 'onChange'> {
    return this.#services;
  }

  /** Catches up on any change to a Service that the watch has not brought. */
  auditServices(signal: AbortSignal): Promise<void> {
    return this.#services.audit(signal);
  }
}
