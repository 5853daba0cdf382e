import type { V1ConfigMap } from '@kubernetes/client-node';
import type { KubeClient } from '../kube/client.ts';
import { CONFIG_MAPS } from '../kube/resources.ts';
import { STORED_ROUTES, type StoredRoute, storedRouteIn } from '../mesh/routing/stored-route.ts';
import { listOnce } from './workloads.ts';

/** The routes that the leader has stored, by name and by address. */
export class StoredRoutes {
  readonly #byName = new Map<string, StoredRoute>();
  readonly #byIp = new Map<string, StoredRoute>();

  constructor(routes: StoredRoute[] = []) {
    for (const route of routes) {
      this.#byName.set(route.name, route);
      for (const { ip } of route.addresses) this.#byIp.set(ip, route);
    }
  }

  get(name: string): StoredRoute | undefined {
    return this.#byName.get(name);
  }

  holding(ip: string): StoredRoute | undefined {
    return this.#byIp.get(ip);
  }

  all(): StoredRoute[] {
    return [...this.#byName.values()];
  }
}

/** The leader takes a damaged route for none too, and stores it anew. */
function unlessDamaged(map: V1ConfigMap): StoredRoute[] {
  try {
    return [storedRouteIn(map)];
  } catch {
    return [];
  }
}

/** Reads the stored routes in one call, from the injector's namespace. */
export async function readStoredRoutes(
  { kube, namespace }: { kube: KubeClient; namespace: string },
  signal: AbortSignal,
): Promise<StoredRoutes> {
  const maps = await listOnce(kube, CONFIG_MAPS, { ...STORED_ROUTES, namespace }, signal);
  return new StoredRoutes(maps.flatMap(unlessDamaged));
}
