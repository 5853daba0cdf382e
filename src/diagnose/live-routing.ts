import type { V1Pod } from '@kubernetes/client-node';
import { type RoutingOutcome, routingOf } from '../inject/routing.ts';
import { liveMembersOf, MeshPodReader } from '../mesh/pods/mesh-pod.ts';
import type { ServiceFacts } from '../mesh/routing/cluster-facts.ts';
import { Forecast } from '../mesh/routing/forecast.ts';
import { MeshIndex } from '../mesh/routing/mesh-index.ts';
import type { SharedNames } from '../mesh/routing/placement.ts';

/** Routing as a command sees it, from the pods and Services that it has read. */
export class LiveRouting {
  readonly index = new MeshIndex();
  readonly forecast: Forecast;

  constructor(pods: V1Pod[], services: ServiceFacts[], sharedNames: SharedNames) {
    const reader = new MeshPodReader();
    for (const service of services) this.index.setService(service, undefined);
    for (const pod of pods) {
      const read = reader.read(pod);
      if (read.kind === 'ours') this.index.setPod(read.pod.uid, liveMembersOf(read.pod, read.pod.record.acls ?? false));
    }
    this.forecast = new Forecast(this.index, sharedNames);
  }

  ofPod(pod: V1Pod): RoutingOutcome[] {
    return routingOf(this.index.membersOfPod(pod.metadata?.uid ?? ''), this.forecast);
  }
}
