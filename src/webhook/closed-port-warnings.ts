import type { V1NetworkPolicy, V1Pod, V1Service } from '@kubernetes/client-node';
import { LRUCache } from 'lru-cache';
import type { ConfigResources } from '../kube/cache/config-resources.ts';
import type { NetworkPolicies } from '../kube/cache/network-policies.ts';
import type { Finding } from '../mesh/annotations/read.ts';
import { type ClosedPort, describeClosedPort, type Surroundings } from '../mesh/closed-ports/closed-port.ts';
import { closedPortWarnings, findClosedPorts } from '../mesh/closed-ports/find.ts';
import { type NetworkPolicyFacts, networkPolicyFacts } from '../mesh/closed-ports/network-policy.ts';
import { inboundSettingsIn } from '../mesh/config-entries/inbound-settings.ts';
import { isSynced } from '../mesh/config-entries/resource.ts';
import { serviceFacts } from '../mesh/routing/cluster-facts.ts';
import type { Forecast } from '../mesh/routing/forecast.ts';
import type { Member } from '../mesh/routing/member.ts';
import { aboutWorkload } from '../mesh/routing/notices.ts';
import { JUST_APPLIED, type RoutingWarnings } from './routing-warnings.ts';

interface Caches {
  routing: RoutingWarnings;
  policies: NetworkPolicies;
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
  readonly #appliedPolicies = new LRUCache<string, NetworkPolicyFacts>(JUST_APPLIED);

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
    const forecast = this.#caches.routing.forecast({});
    const [before, after] = [this.#surroundings(forecast), this.#surroundings(forecast, policy)];
    const warnings = warningsAbout(policy, forecast.membersIn(namespace), before, after);
    if (!dryRun) this.#appliedPolicies.set(`${namespace}/${policy.name}`, policy);
    return warnings;
  }

  #surroundings(forecast: Forecast, applying?: NetworkPolicyFacts): Surroundings {
    const { policies, resources } = this.#caches;
    return {
      forecast,
      policiesIn: (namespace) => {
        // Of the policies of one name, the last counts.
        const known = [...policies.in(namespace), ...this.#appliedPolicies.values(), ...(applying ? [applying] : [])];
        const here = known.filter((policy) => policy.namespace === namespace);
        return [...new Map(here.map((policy) => [policy.name, policy])).values()];
      },
      inboundSettingsOf: (name) => inboundSettingsIn(name, (key) => resources?.naming(key).find(isSynced)),
    };
  }
}
