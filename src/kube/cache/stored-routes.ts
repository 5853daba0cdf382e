import type { V1ConfigMap } from '@kubernetes/client-node';
import {
  configMapNameOf,
  configMapOf,
  STORED_ROUTES,
  type StoredRoute,
  storedRouteIn,
} from '../../mesh/routing/stored-route.ts';
import { hasStatus, type KubeClient } from '../client.ts';
import { CONFIG_MAPS } from '../resources.ts';
import type { ClusterViewOptions } from './cluster-view.ts';
import { WatchCache } from './watch-cache.ts';

interface Versioned {
  route: StoredRoute;
  resourceVersion: string | undefined;
}

/** The ConfigMaps that hold the routes. Every replica reads them, and only the leader's route reconciler writes. */
export class StoredRoutes extends WatchCache<V1ConfigMap, Versioned> {
  readonly #kube: KubeClient;
  readonly #namespace: string;

  constructor({ namespace, ...options }: ClusterViewOptions & { namespace: string }) {
    const project = (map: V1ConfigMap): Versioned => ({
      route: storedRouteIn(map),
      resourceVersion: map.metadata?.resourceVersion,
    });
    super({ ...options, resource: CONFIG_MAPS, selection: { ...STORED_ROUTES, namespace }, project });
    this.#kube = options.kube;
    this.#namespace = namespace;
  }

  /** Stores or deletes a name's route, unless it has changed since the cache read it. The cache has the result at once. */
  async save(name: string, route: StoredRoute | undefined, signal: AbortSignal): Promise<void> {
    const place = { namespace: this.#namespace, name: configMapNameOf(name) };
    const { resourceVersion } = this.get(place.namespace, place.name) ?? {};
    try {
      if (!route) await this.#kube.delete(CONFIG_MAPS, place, signal, { resourceVersion });
      else if (resourceVersion)
        this.note(await this.#kube.update(CONFIG_MAPS, place, configMapOf(route, resourceVersion), signal));
      else this.note(await this.#create(place, route, signal));
    } catch (error) {
      if (hasStatus(error, 404, 409)) await this.readAgain(place, signal);
      throw error;
    }
    if (!route) await this.readAgain(place, signal);
  }

  /** A ConfigMap of that name that the cache lacks, and does not get by reading again, is damaged or has lost its label. */
  async #create(
    place: { namespace: string; name: string },
    route: StoredRoute,
    signal: AbortSignal,
  ): Promise<V1ConfigMap> {
    try {
      return await this.#kube.create(CONFIG_MAPS, place.namespace, configMapOf(route), signal);
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      const found = await this.#kube.get(CONFIG_MAPS, place, signal);
      await this.readAgain(place, signal);
      if (!found || this.get(place.namespace, place.name)) throw error;
      return this.#kube.update(CONFIG_MAPS, place, configMapOf(route, found.metadata?.resourceVersion), signal);
    }
  }
}
