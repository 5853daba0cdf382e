import type { V1Service } from '@kubernetes/client-node';
import { LRUCache } from 'lru-cache';
import { routingOf, routingWarnings } from '../inject/routing.ts';
import type { MeshView } from '../kube/cache/mesh-view.ts';
import type { Finding } from '../mesh/annotations/read.ts';
import { type ServiceFacts, serviceFacts } from '../mesh/routing/cluster-facts.ts';
import type { Forecast } from '../mesh/routing/forecast.ts';
import type { Member } from '../mesh/routing/member.ts';
import { aboutWorkload } from '../mesh/routing/notices.ts';

/** One `kubectl apply` sends its documents faster than their pods appear in our cache. They are remembered meanwhile. */
export const JUST_APPLIED = { max: 200, ttl: 10_000 };

/** By message, the warnings on the pods of these names, each with the Services that it concerns. */
function warningsOn(names: string[], forecast: Forecast): Map<string, ServiceFacts[]> {
  const members = names.flatMap((name) => [...forecast.route(name).placements.keys()]);
  return new Map(
    members.flatMap((member) =>
      (forecast.placementOf(member)?.notices ?? [])
        .filter(({ isWarning }) => isWarning)
        .map((notice) => [aboutWorkload(member.workload, notice), notice.services] as const),
    ),
  );
}

/** Tells whoever applies a workload or a Service where calls would then go wrong. */
export class RoutingWarnings {
  readonly #mesh: MeshView;
  readonly #workloads = new LRUCache<string, Member[]>(JUST_APPLIED);
  readonly #newServices = new LRUCache<string, ServiceFacts>(JUST_APPLIED);
  #servicesSeen = 0;

  constructor(mesh: MeshView) {
    this.#mesh = mesh;
  }

  /** `members` are those of the workload's pods to come, and none if they stay outside the mesh. */
  forWorkload(key: string, members: Member[], dryRun: boolean): Finding[] {
    const warnings = routingWarnings(routingOf(members, this.forecast({ workloadKey: key, members })));
    if (!dryRun) this.#workloads.set(key, members);
    return warnings;
  }

  /** The warnings that concern the Service, and those that it newly causes for the pods of the same names. */
  forService(object: V1Service, namespace: string, dryRun: boolean): Finding[] {
    const facts = serviceFacts(object);
    const isNew = !object.metadata?.creationTimestamp;
    const service = { ...facts, namespace, version: isNew ? ++this.#servicesSeen : facts.version };
    const [before, after] = [this.forecast({}), this.forecast({ service })];
    const names = [...new Set(after.membersBehind(service).map(({ name }) => name))];
    const earlier = warningsOn(names, before);
    if (isNew && !dryRun) this.#newServices.set(`${namespace}/${service.name}`, service);
    return [...warningsOn(names, after)]
      .filter(([message, services]) => services.includes(service) || !earlier.has(message))
      .map(([message]) => ({ message }));
  }

  /** With all that was just applied, and what is being applied now. */
  forecast(applying: { workloadKey?: string; members?: Member[]; service?: ServiceFacts }): Forecast {
    const others = [...this.#workloads.rentries()].filter(([key]) => key !== applying.workloadKey);
    const uncached = [...this.#newServices.values()].filter(
      ({ namespace, name }) => !this.#mesh.index.get(namespace, name),
    );
    return this.#mesh.forecast({
      members: [...others.flatMap(([, members]) => members as Member[]), ...(applying.members ?? [])],
      services: applying.service ? [...uncached, applying.service] : uncached,
    });
  }
}
