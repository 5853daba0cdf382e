import type { StoredService } from '../../consul/catalog.ts';
import { CONFIG_MAPS, NODES } from '../../kube/resources.ts';
import { addressNodeName } from '../../mesh/catalog/address-entries.ts';
import { configMapNameOf, STORED_ROUTES } from '../../mesh/routing/stored-route.ts';
import type { ClusterClients } from '../context.ts';
import type { Scope } from './orphans.ts';
import { kubernetesNodeOf, nameOfAddressEntry, podOfInstance, podOfToken } from '../catalog/ownership.ts';
import { checkLiveness } from '../pods/liveness.ts';

/** The pods that looked alive when last seen. */
export interface LivePods {
  hasPod(uid: string): boolean;
  /** Whether a live pod is bound to this Kubernetes Node, which need not exist. */
  hasPodOn(node: string): boolean;
}

/** Finds the address entries whose route is stored in no namespace. A route is stored before its entries are written. */
function entriesWithoutRoute({ kube, clusterId }: ClusterClients): NonNullable<Scope['whyInstanceIsOrphaned']> {
  let stored: Promise<Set<string | undefined>> | undefined;
  return async (service: StoredService, signal: AbortSignal) => {
    const name = nameOfAddressEntry(service, clusterId);
    if (name === undefined) return undefined;
    stored ??= kube
      .list(CONFIG_MAPS, STORED_ROUTES, signal)
      .then((maps) => new Set(maps.map(({ metadata }) => metadata?.name)));
    return (await stored).has(configMapNameOf(name)) ? undefined : `it is an address of ${name}, whose route is gone`;
  };
}

/**
 * What carries our cluster's id. `uninstalling` lets an empty node go although its Kubernetes Node remains, and adds the
 * address entries and their node, which are otherwise the route controller's.
 */
export function clusterScope(clients: ClusterClients, livePods: LivePods, uninstalling = false): Scope {
  const { kube, clusterId } = clients;
  return {
    podOfInstance: (service) => podOfInstance(service, clusterId),
    podOfToken: (token) => podOfToken(token, clusterId),
    isKnownAlive: ({ uid }) => uid !== undefined && livePods.hasPod(uid),
    checkLiveness: (pod, signal) => checkLiveness(clients, pod, signal),
    ...(uninstalling && { whyInstanceIsOrphaned: entriesWithoutRoute(clients) }),
    async whyNodeIsOrphaned(node, signal) {
      if (node.Node === addressNodeName(clusterId)) return uninstalling ? 'it is empty' : undefined;
      const name = kubernetesNodeOf(node, clusterId);
      if (name === undefined || livePods.hasPodOn(name)) return undefined;
      if (!(await kube.get(NODES, { name }, signal))) return `it is empty and Node ${name} is gone`;
      return uninstalling ? 'it is empty' : undefined;
    },
  };
}
