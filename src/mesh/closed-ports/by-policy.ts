import type { V1LabelSelector, V1NetworkPolicyPeer } from '@kubernetes/client-node';
import { isWithin, type Member } from '../routing/member.ts';
import { takesCalls } from '../routing/placement.ts';
import { includesSelector, matchesSelector } from '../values/label-selector.ts';
import type { ClosedPort, Surroundings } from './closed-port.ts';
import { admitsPort, type NetworkPolicyFacts, type PolicyRule } from './network-policy.ts';

const NAMESPACE_NAME_LABEL = 'kubernetes.io/metadata.name';

/** A rule that lets some pods call the pod. A missing selector selects everything. */
interface Allowance {
  policy: NetworkPolicyFacts;
  rule: PolicyRule;
  callers: { namespaces?: V1LabelSelector; pods?: V1LabelSelector };
}

const onlyNamespace = (name: string): V1LabelSelector => ({ matchLabels: { [NAMESPACE_NAME_LABEL]: name } });

/** An `ipBlock` is for addresses outside the cluster, which have no proxy. */
const podPeers = ({ peers }: PolicyRule): V1NetworkPolicyPeer[] => peers.filter(({ ipBlock }) => !ipBlock);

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

/** The app's port, if callers in the mesh reach it by way of the proxy's. */
function portBehindProxy(member: Member, { forecast }: Surroundings): number | undefined {
  const placement = forecast.placementOf(member);
  if (!placement?.port || !takesCalls(placement)) return undefined;
  const { port, dialedDirectly, services } = placement;
  const isExcluded = member.transparent && isWithin(member.excludedInbound, port);
  // A pod that is dialled directly is dialled at the app's own port.
  const isOnlyDialedDirectly = dialedDirectly && services.every(({ headless }) => headless);
  return isExcluded || isOnlyDialedDirectly ? undefined : port;
}

/** The policies of the pod's namespace that admit callers to the app's port, and not to the proxy's. */
export function closedByPolicies(member: Member, surroundings: Surroundings): ClosedPort[] {
  const policies = surroundings.policiesIn(member.namespace);
  const port = policies.length > 0 ? portBehindProxy(member, surroundings) : undefined;
  if (port === undefined) return [];
  const { proxyPort } = member;
  // Where the app's port takes plain calls, a rule for it may be meant for other callers than the mesh's.
  const takesPlainCalls = (): boolean =>
    !member.transparent || surroundings.inboundSettingsOf(member.name).isPermissive;
  return (['ingress', 'egress'] as const).flatMap((direction) => {
    const allowancesOf = direction === 'ingress' ? ingressAllowances : egressAllowances;
    const allowances = policies.flatMap((policy) => allowancesOf(policy, member));
    const toProxy = allowances.filter(({ rule }) => admitsPort(rule, member.ports, proxyPort));
    const lacking = allowances
      // Egress to a port of any address, such as 443, is not about this pod.
      .filter(({ rule }) => admitsPort(rule, member.ports, port) && (direction === 'ingress' || rule.peers.length > 0))
      .filter((toApp) => !toProxy.some((other) => includesCallers(other, toApp) || takesPlainCalls()));
    return [...new Set(lacking.map(({ policy }) => policy))].map((policy) => ({
      cause: `calls through the mesh arrive at port ${proxyPort}, and NetworkPolicy ${policy.name} admits ${direction} to port ${port} but not to that one, so they fail if the network plugin enforces policies`,
      remedy: `add TCP port ${proxyPort} to that rule, which opens only the proxy, where mTLS and intentions apply`,
      offeredBy: policy,
    }));
  });
}
