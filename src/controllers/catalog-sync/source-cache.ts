import type { V1Node, V1Service } from '@kubernetes/client-node';
import type { WatchCache } from '../../kube/cache/watch-cache.ts';
import { type Watch, watchOf } from '../../kube/controller/controller.ts';
import type { Builder } from '../../kube/controller/manager.ts';
import { ENDPOINT_SLICES, INGRESSES, NODES, SERVICES } from '../../kube/resources.ts';
import { type IngressRoute, routesOf } from '../../mesh/catalog-sync/ingress-routes.ts';
import {
  nodePortAddress,
  SERVICE_NAME_LABEL,
  type Slice,
  sliceOf,
  type Sources,
  type SyncedService,
  syncedService,
} from '../../mesh/catalog-sync/sources.ts';
import type { SyncContext } from './context.ts';

type Index<V> = Map<string, Set<V>>;

function reindex<V extends { service: string }>(index: Index<V>, now: V[] = [], before: V[] = []): void {
  for (const item of before) {
    index.get(item.service)?.delete(item);
    if (index.get(item.service)?.size === 0) index.delete(item.service);
  }
  for (const item of now) index.set(item.service, (index.get(item.service) ?? new Set<V>()).add(item));
}

/** The Services to sync, each with its EndpointSlices, its Ingresses and the addresses of its Nodes. */
export class SourceCache {
  readonly synced: Promise<void>[];
  readonly watches: Watch[];
  readonly #context: SyncContext;
  readonly #services: WatchCache<V1Service, SyncedService>;
  readonly #nodes: WatchCache<V1Node, string>;
  readonly #caches: Pick<WatchCache<V1Node, unknown>, 'synced' | 'audit'>[];
  readonly #slices: Index<Slice> = new Map();
  readonly #routes: Index<IngressRoute> = new Map();

  constructor(builder: Builder, context: SyncContext) {
    const { settings } = context;
    this.#context = context;
    this.#services = builder.cache({ resource: SERVICES, project: (service) => syncedService(service, settings) });
    this.#nodes = builder.cache({ resource: NODES, project: (node) => nodePortAddress(node, settings) });
    const selection = { labelSelector: SERVICE_NAME_LABEL };
    const slices = builder.cache({ resource: ENDPOINT_SLICES, selection, project: (slice) => [sliceOf(slice)] });
    slices.onChange((now, before) => reindex(this.#slices, now, before));
    const ingresses = settings.ingress
      ? [builder.cache({ resource: INGRESSES, project: (ingress) => routesOf(ingress, settings) })]
      : [];
    for (const cache of ingresses) cache.onChange((now, before) => reindex(this.#routes, now, before));
    this.#caches = [this.#services, this.#nodes, slices, ...ingresses];
    this.synced = this.#caches.map(({ synced }) => synced);
    const servicesOf = (now: { service: string }[] = [], before: { service: string }[] = []): string[] =>
      [...now, ...before].map(({ service }) => service);
    this.watches = [
      watchOf(this.#services, (now, before) => [now, before].flatMap((service) => service?.key ?? [])),
      watchOf(this.#nodes, () => this.keys(({ type }) => type === 'NodePort')),
      watchOf(slices, servicesOf),
      ...ingresses.map((cache) => watchOf(cache, servicesOf)),
    ];
  }

  keys(only: (service: SyncedService) => boolean = () => true): string[] {
    return [...this.#services.values()].filter(only).map(({ key }) => key);
  }

  service(key: string): SyncedService | undefined {
    const [namespace, name = ''] = key.split('/');
    return this.#services.get(namespace, name);
  }

  cached(key: string): Sources | undefined {
    const service = this.service(key);
    if (!service) return undefined;
    return {
      service,
      slices: [...(this.#slices.get(key) ?? [])],
      routes: [...(this.#routes.get(key) ?? [])],
      addressOfNode: (node) => this.#nodes.get(undefined, node),
    };
  }

  /** Reads the API server itself. Of Nodes, only those are read whose address the cache lacks. */
  async live(key: string, signal: AbortSignal): Promise<Sources | undefined> {
    const { kube, settings } = this.#context;
    const [namespace, name = ''] = key.split('/');
    const object = await kube.get(SERVICES, { namespace, name }, signal);
    const service = object && syncedService(object, settings);
    if (!service) return undefined;
    const labelSelector = `${SERVICE_NAME_LABEL}=${name}`;
    const slices = (await kube.list(ENDPOINT_SLICES, { namespace, labelSelector }, signal)).map(sliceOf);
    const ingresses = settings.ingress ? await kube.list(INGRESSES, { namespace }, signal) : [];
    const routes = ingresses.flatMap((ingress) => routesOf(ingress, settings)).filter((route) => route.service === key);
    const addresses = new Map<string, string | undefined>();
    for (const { nodeName } of service.type === 'NodePort' ? slices.flatMap(({ endpoints }) => endpoints) : []) {
      if (!nodeName || addresses.has(nodeName)) continue;
      const cached = this.#nodes.get(undefined, nodeName);
      const node = cached ? undefined : await kube.get(NODES, { name: nodeName }, signal);
      addresses.set(nodeName, node ? nodePortAddress(node, settings) : cached);
    }
    return { service, slices, routes, addressOfNode: (node) => addresses.get(node) };
  }

  /** Catches up on any change that a watch has not brought. */
  async audit(signal: AbortSignal): Promise<void> {
    for (const cache of this.#caches) await cache.audit(signal);
  }
}
