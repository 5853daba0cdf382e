import type { V1NetworkPolicy, V1Pod, V1Service } from '@kubernetes/client-node';
import type { ConfigResources } from '../kube/cache/config-resources.ts';
import type { Finding } from '../mesh/annotations/read.ts';
import { type ClosedPort, describeClosedPort, type Surroundings } from '../mesh/closed-ports/closed-port.ts';
import { closedPortWarnings, findClosedPorts } from '../mesh/closed-ports/find.ts';
import { networkPolicyFacts } from '../mesh/closed-ports/network-policy.ts';
import { inboundSettingsIn } from '../mesh/config-entries/inbound-settings.ts';
import { isSynced } from '../mesh/config-entries/resource.ts';
import { serviceFacts } from '../mesh/routing/cluster-facts.ts';
import type { Forecast } from '../mesh/routing/forecast.ts';
import type { Member } from '../mesh/routing/member.ts';
import { aboutWorkload } from '../mesh/routing/notices.ts';
import type { RoutingWarnings } from './routing-warnings.ts';

interface Caches {
  routing: RoutingWarnings;
  /** Absent with config entries turned off. */
  resources?: ConfigResources;
}

/** By message, what is closed of these pods. */
function closedPortsOf(members: Member[], surroundings: Surroundings): Map<string, ClosedPort> {
  return new Map(
    members.flatMap((member) =>
      findClosedPorts([member], surroundings).map(
        (closed) => [aboutWorkload(member.workload, { message: describeClosedPort(closed) }), closed] as const,
      ),
    ),
  );
}

/** The ways in that the applied object offers in vain, and those that are closed only since it came. */
function warningsAbout(
  applied: ClosedPort['offeredBy'],
  members: Member[],
  before: Surroundings,
  after: Surroundings,
): Finding[] {
  const earlier = closedPortsOf(members, before);
  return [...closedPortsOf(members, after)]
    .filter(([message, { offeredBy }]) => offeredBy === applied || !earlier.has(message))
    .map(([message]) => ({ message }));
}

/** Tells whoever applies a workload, a Service or a NetworkPolicy which ways into pods the mesh closes. It reads only caches. */
export class ClosedPortWarnings {
  readonly #caches: Caches;

  constructor(caches: Caches) {
    this.#caches = caches;
  }

  /** `key` and `members` are as for `RoutingWarnings.forWorkload`. */
  forWorkload(key: string, members: Member[], pod: V1Pod): Finding[] {
    const forecast = this.#caches.routing.forecast({ workloadKey: key, members });
    return closedPortWarnings(members, this.#surroundings(forecast), pod);
  }

  /** Call it before `RoutingWarnings.forService`, which remembers the Service as applied. */
  forService(object: V1Service, namespace: string): Finding[] {
    const service = { ...serviceFacts(object), namespace };
    const [before, after] = [this.#caches.routing.forecast({}), this.#caches.routing.forecast({ service })];
    return warningsAbout(service, after.membersBehind(service), this.#surroundings(before), this.#surroundings(after));
  }

  forPolicy(object: V1NetworkPolicy, namespace: string, dryRun: boolean): Finding[] {
    const policy = { ...networkPolicyFacts(object), namespace };
    const { routing } = this.#caches;
    const [before, after] = [
      this.#surroundings(routing.forecast({})),
      this.#surroundings(routing.forecast({ policy })),
    ];
    const warnings = warningsAbout(policy, after.forecast.membersIn(namespace), before, after);
    if (!dryRun) routing.rememberPolicy(policy);
    return warnings;
  }

  #surroundings(forecast: Forecast): Surroundings {
    const { resources } = this.#caches;
    return {
      forecast,
      inboundSettingsOf: (name) => inboundSettingsIn(name, (key) => resources?.naming(key).find(isSynced)),
    };
  }
}
