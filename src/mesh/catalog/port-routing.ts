import type { StoredEntry } from '../config-entries/entry.ts';
import type { MeshPod } from '../pods/mesh-pod.ts';
import type { NameSettings } from '../routing/name-settings.ts';
import type { Placement } from '../routing/placement.ts';
import type { CatalogProxy } from './types.ts';

/** The entries that Consul merges into a proxy's registration. */
export interface CentralConfig {
  proxyDefaults?: StoredEntry;
  serviceDefaults?: StoredEntry;
}

export interface PortRoutingNeeds {
  pod: MeshPod;
  name: string;
  placement: Placement;
  /** Sorted: the ClusterIPs and pods' addresses at which the pod calls its own name. Empty if it does not. */
  ownAddresses: string[];
  settings: NameSettings;
  central: CentralConfig;
}

export function withPortRouting(proxy: CatalogProxy, _needs: PortRoutingNeeds): CatalogProxy {
  return proxy;
}
