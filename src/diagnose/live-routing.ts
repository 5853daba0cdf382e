import type { V1EndpointSlice, V1NetworkPolicy, V1Pod } from '@kubernetes/client-node';
import { type RoutingOutcome, routingOf } from '../inject/routing.ts';
import { otherEndpointsIn } from '../kube/cache/mesh-view.ts';
import { networkPolicyFacts } from '../mesh/closed-ports/network-policy.ts';
import { liveMembersOf, MeshPodReader } from '../mesh/pods/mesh-pod.ts';
import { routingConditionOf } from '../mesh/pods/routing-condition.ts';
import type { Address } from '../mesh/routing/addresses.ts';
import { clusterIpsOf, type ServiceFacts } from '../mesh/routing/cluster-facts.ts';
import { Forecast, type Pending } from '../mesh/routing/forecast.ts';
import { MeshIndex } from '../mesh/routing/mesh-index.ts';
import { HOLD_CODES, type Notice } from '../mesh/routing/notices.ts';
import type { SharedNames } from '../mesh/routing/shared-names.ts';
import { takesCalls } from '../mesh/routing/placement.ts';
import type { StoredRoutes } from './stored-routes.ts';

/** What a command has read of the cluster, often of one namespace only. */
export interface ClusterReading extends Pick<Pending, 'settingsOf'> {
  pods: V1Pod[];
  services: ServiceFacts[];
  routes: StoredRoutes;
  /** Pass EndpointSlices only together with all the injected pods that they list. */
  slices?: V1EndpointSlice[];
  policies?: V1NetworkPolicy[];
  sharedNames: SharedNames;
}

function indexOf({ pods, services, routes, slices = [], policies = [] }: ClusterReading): MeshIndex {
  const index = new MeshIndex();
  const reader = new MeshPodReader();
  for (const service of services) index.setService(service, undefined);
  for (const policy of policies) index.setPolicy(networkPolicyFacts(policy), undefined);
  for (const pod of pods) {
    const read = reader.read(pod);
    if (read.kind === 'ours') index.setPod(read.pod.uid, liveMembersOf(read.pod, read.pod.record.acls ?? false));
  }
  for (const slice of slices) index.setOtherEndpoints(otherEndpointsIn(slice, index), undefined);
  const holders = services.flatMap(clusterIpsOf).flatMap((ip) => routes.holding(ip)?.name ?? []);
  for (const name of new Set([...index.names(), ...holders])) {
    const stored = routes.get(name);
    // The leader sees all namespaces and this command may not, so the stored home is taken as established.
    if (stored) index.setStored({ ...stored, home: stored.home && { ...stored.home, isEstablished: true } }, undefined);
  }
  return index;
}

/** Why the pod is held out of rotation, read from the reason of its routing condition. */
function holdInCondition(pod: V1Pod, services: ServiceFacts[]): Notice | undefined {
  const { reason, message = '' } = routingConditionOf(pod) ?? {};
  const code = HOLD_CODES.find((hold) => hold.replaceAll('-', '') === reason?.toLowerCase());
  const [cause, remedy] = ['held out of rotation', `its condition says: ${message}`];
  return code && { code, cause, remedy, message: `${cause}; ${remedy}`, isWarning: code !== 'no-port', services };
}

/** Routing as the leader has stored it. Only a name that has no stored route, or none that may be read, is forecast. */
export class LiveRouting extends Forecast {
  readonly index: MeshIndex;

  constructor(reading: ClusterReading) {
    const index = indexOf(reading);
    const settingsOf: Pending['settingsOf'] = (name) =>
      index.storedRoute(name) ? undefined : reading.settingsOf?.(name);
    super(index, reading.sharedNames, { settingsOf });
    this.index = index;
  }

  override addressOf(service: ServiceFacts, ip = service.clusterIp): { name: string; address: Address } | undefined {
    const [name = ''] = this.index.namesHolding(ip ?? '');
    const stored = this.index.storedRoute(name)?.addresses.find((address) => address.ip === ip);
    if (stored?.form) {
      const form = stored.form === 'pods-and-entry' ? 'pods' : stored.form;
      return { name, address: { service, ip: stored.ip, port: stored.port, form } };
    }
    const forecast = super.addressOf(service);
    return forecast && !this.index.storedRoute(forecast.name) ? forecast : undefined;
  }

  ofPod(pod: V1Pod): RoutingOutcome[] {
    const outcomes = routingOf(this.index.membersOfPod(pod.metadata?.uid ?? ''), this);
    const [only, ...others] = outcomes;
    if (!only || others.length > 0 || this.index.storedRoute(only.consulName) || !takesCalls(only.placement))
      return outcomes;
    // A forecast that sees one namespace cannot know that another owns the name, so the pod's condition is believed.
    const hold = holdInCondition(pod, only.placement.services);
    return hold
      ? [{ ...only, placement: { ...only.placement, role: 'held', notices: [hold] }, addresses: [] }]
      : outcomes;
  }
}
