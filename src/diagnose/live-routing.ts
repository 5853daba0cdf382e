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
  /** Give them only with all the injected pods that they lead to. */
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
    // The leader has seen all namespaces, so its choice of a home stands.
    if (stored) index.setStored({ ...stored, home: stored.home && { ...stored.home, isEstablished: true } }, undefined);
  }
  return index;
}

/** The hold that the reason of the pod's condition gives. */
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
    // A forecast from one namespace cannot know that another has the name.
    const hold = holdInCondition(pod, only.placement.services);
    return hold
      ? [{ ...only, placement: { ...only.placement, role: 'held', notices: [hold] }, addresses: [] }]
      : outcomes;
  }
}
