import type { V1LabelSelector, V1NetworkPolicyPeer } from '@kubernetes/client-node';
import type { ServiceFacts } from '../routing/cluster-facts.ts';
import { isWithin, type Member, targetsOf } from '../routing/member.ts';
import { takesCalls } from '../routing/placement.ts';
import { includesSelector, matchesSelector } from '../values/label-selector.ts';
import { shortNameIn } from '../namespaces/names.ts';
import type { ClosedPort, Surroundings } from './closed-port.ts';
import { admitsPort, type NetworkPolicyFacts, type PolicyRule, podPeers } from './network-policy.ts';

const NAMESPACE_NAME_LABEL = 'kubernetes.io/metadata.name';

/** A rule that lets some pods call the pod. A missing selector selects everything. */
interface Allowance {
  policy: NetworkPolicyFacts;
  rule: PolicyRule;
  callers: { namespaces?: V1LabelSelector; pods?: V1LabelSelector };
}

const onlyNamespace = (name: string): V1LabelSelector => ({ matchLabels: { [NAMESPACE_NAME_LABEL]: name } });

function ingressAllowances(policy: NetworkPolicyFacts, { labels, namespace }: Member): Allowance[] {
  if (!matchesSelector(policy.podSelector, labels)) return [];
  return (policy.ingress ?? []).flatMap((rule) => {
    if (rule.peers.length === 0) return { policy, rule, callers: {} };
    return podPeers(rule).map(({ namespaceSelector = onlyNamespace(namespace), podSelector }) => ({
      policy,
      rule,
      callers: { namespaces: namespaceSelector, pods: podSelector },
    }));
  });
}

function egressAllowances(policy: NetworkPolicyFacts, { labels, namespace }: Member): Allowance[] {
  const selectsPod = ({ namespaceSelector, podSelector }: V1NetworkPolicyPeer): boolean =>
    matchesSelector(namespaceSelector, { [NAMESPACE_NAME_LABEL]: namespace }) && matchesSelector(podSelector, labels);
  return (policy.egress ?? [])
    .filter((rule) => rule.peers.length === 0 || podPeers(rule).some(selectsPod))
    .map((rule) => ({ policy, rule, callers: { pods: policy.podSelector } }));
}

const includesCallers = ({ callers: wider }: Allowance, { callers: narrower }: Allowance): boolean =>
  includesSelector(wider.namespaces, narrower.namespaces) && includesSelector(wider.pods, narrower.pods);

/** Where the mesh's calls to a pod arrive, which follows the form of each Service's address. */
interface Arrivals {
  /** The app's ports that callers reach by way of the proxy's port. */
  behindProxy: number[];
  /** The Services whose calls arrive at their target ports, as they do with no mesh. */
  direct: ServiceFacts[];
  /** The proxy's port is used only by callers that dial the name itself, and none of the pod's Services. */
  isOnlyByName?: boolean;
}

const meshedAmong = (ports: number[], { transparent, excludedInbound }: Member): number[] =>
  [...new Set(ports)].filter((port) => !(transparent && isWithin(excludedInbound, port)));

function arrivalsAt(member: Member, { forecast }: Surroundings): Arrivals {
  const placement = forecast.placementOf(member);
  if (!placement?.port) return { behindProxy: [], direct: [] };
  const { port, dialedDirectly, services, otherPorts = [] } = placement;
  const isDirect = (service: ServiceFacts): boolean =>
    service.headless ? dialedDirectly : forecast.addressOf(service)?.address.form === 'direct';
  const [direct, others] = [services.filter(isDirect), services.filter((service) => !isDirect(service))];
  if (!takesCalls(placement)) return { behindProxy: [], direct };
  if (direct.length > 0 && others.length === 0) {
    const hasClusterIp = direct.some(({ headless }) => !headless);
    return { behindProxy: hasClusterIp ? meshedAmong([port], member) : [], direct, isOnlyByName: true };
  }
  const routed = otherPorts.filter(({ service }) => others.some(({ name }) => name === service));
  return {
    behindProxy: meshedAmong([port, ...routed.map(({ target }) => target)], member),
    // Beside a Service that Consul routes, a headless one may be there only to name a StatefulSet's pods.
    direct: direct.filter(({ headless }) => !headless),
  };
}

type Direction = 'ingress' | 'egress';

/** The policies that admit some callers to one of the ports `admitted`, and to none of those `needed`. */
function policiesLacking(
  member: Member,
  policies: NetworkPolicyFacts[],
  direction: Direction,
  { admitted, needed, takesPlainCalls }: { admitted: number; needed: number[]; takesPlainCalls?: () => boolean },
): NetworkPolicyFacts[] {
  const allowancesOf = direction === 'ingress' ? ingressAllowances : egressAllowances;
  const allowances = policies.flatMap((policy) => allowancesOf(policy, member));
  const enough = allowances.filter(({ rule }) => needed.some((port) => admitsPort(rule, member.ports, port)));
  const lacking = allowances
    // Egress to a port of any address, such as 443, is not about this pod.
    .filter(
      ({ rule }) => admitsPort(rule, member.ports, admitted) && (direction === 'ingress' || rule.peers.length > 0),
    )
    .filter((allowance) => !enough.some((other) => includesCallers(other, allowance) || takesPlainCalls?.()));
  return [...new Set(lacking.map(({ policy }) => policy))];
}

/** The policies of the pod's namespace that admit callers to another port than the one that their calls arrive at. */
export function closedByPolicies(member: Member, surroundings: Surroundings): ClosedPort[] {
  const policies = surroundings.forecast.policiesIn(member.namespace);
  if (policies.length === 0) return [];
  const { behindProxy, direct, isOnlyByName } = arrivalsAt(member, surroundings);
  const { proxyPort } = member;
  // Where the app's port takes plain calls, a rule for it may be meant for other callers than the mesh's.
  const takesPlainCalls = (): boolean =>
    !member.transparent || surroundings.inboundSettingsOf(member.name).isPermissive;
  const causeOf = ({ name }: NetworkPolicyFacts, direction: Direction, port: number): string =>
    isOnlyByName
      ? `NetworkPolicy ${name} admits ${direction} to port ${port} but not to ${proxyPort}, so calls to ${shortNameIn(member.name, member.namespace)} as a listed upstream or at ${member.name}.virtual.consul fail if the network plugin enforces policies, while calls to its Services are dialled directly and arrive`
      : `calls through the mesh arrive at port ${proxyPort}, and NetworkPolicy ${name} admits ${direction} to port ${port} but not to that one, so they fail if the network plugin enforces policies`;
  const closedProxy = (direction: Direction, port: number): ClosedPort[] =>
    policiesLacking(member, policies, direction, { admitted: port, needed: [proxyPort], takesPlainCalls }).map(
      (policy) => ({
        cause: causeOf(policy, direction, port),
        remedy: `add TCP port ${proxyPort} to that rule, which opens only the proxy, where mTLS and intentions apply`,
        offeredBy: policy,
      }),
    );
  const closedTargets = (direction: Direction, service: ServiceFacts): ClosedPort[] => {
    const needed = meshedAmong(targetsOf(service, member.ports), member);
    if (needed.length === 0) return [];
    return policiesLacking(member, policies, direction, { admitted: proxyPort, needed }).map((policy) => ({
      cause: `Service ${service.name} is dialled directly, so its calls arrive at port ${needed.join(', ')}, and NetworkPolicy ${policy.name} admits ${direction} to port ${proxyPort} instead, so they fail if the network plugin enforces policies`,
      remedy: `add TCP port ${needed.join(', ')} to that rule; the proxy takes those calls too, so mTLS and intentions apply`,
      offeredBy: policy,
    }));
  };
  return (['ingress', 'egress'] as const).flatMap((direction) => [
    ...behindProxy.flatMap((port) => closedProxy(direction, port)),
    ...direct.flatMap((service) => closedTargets(direction, service)),
  ]);
}
