import type {
  V1LabelSelector,
  V1NetworkPolicy,
  V1NetworkPolicyPeer,
  V1NetworkPolicyPort,
} from '@kubernetes/client-node';
import { type Member, type PodPorts, resolveTarget } from '../routing/member.ts';
import { matchesSelector } from '../values/label-selector.ts';

/** An ingress or egress rule. An empty list admits every peer, or every port. */
export interface PolicyRule {
  peers: V1NetworkPolicyPeer[];
  ports: V1NetworkPolicyPort[];
}

/** The fields of a NetworkPolicy that we read. */
export interface NetworkPolicyFacts {
  namespace: string;
  name: string;
  podSelector?: V1LabelSelector;
  /** Undefined for a direction that the policy does not restrict. */
  ingress?: PolicyRule[];
  egress?: PolicyRule[];
}

/** As the API server spells it. The client's own type calls `from` `_from`. */
interface WrittenRule {
  from?: V1NetworkPolicyPeer[];
  to?: V1NetworkPolicyPeer[];
  ports?: V1NetworkPolicyPort[];
}

const rulesOf = (written: WrittenRule[] = []): PolicyRule[] =>
  written.map(({ from, to, ports = [] }) => ({ peers: from ?? to ?? [], ports }));

export function networkPolicyFacts({ metadata, spec }: V1NetworkPolicy): NetworkPolicyFacts {
  // A manifest may leave the types to the API server's default.
  const types = spec?.policyTypes?.length ? spec.policyTypes : ['Ingress', ...(spec?.egress?.length ? ['Egress'] : [])];
  return {
    namespace: metadata?.namespace ?? '',
    name: metadata?.name ?? '',
    podSelector: spec?.podSelector,
    ingress: types.includes('Ingress') ? rulesOf(spec?.ingress) : undefined,
    egress: types.includes('Egress') ? rulesOf(spec?.egress) : undefined,
  };
}

/** An `ipBlock` is for addresses outside the cluster, which have no proxy. */
export const podPeers = ({ peers }: PolicyRule): V1NetworkPolicyPeer[] => peers.filter(({ ipBlock }) => !ipBlock);

/** Whether the policies let some pod call one of these ports of the member, and none call its proxy's port. */
export function admitsOnlyAppPorts(policies: readonly NetworkPolicyFacts[], member: Member, ports: number[]): boolean {
  const rules = policies
    .filter(({ podSelector }) => matchesSelector(podSelector, member.labels))
    .flatMap(({ ingress }) => ingress ?? [])
    .filter((rule) => rule.peers.length === 0 || podPeers(rule).length > 0);
  const isAdmitted = (port: number): boolean => rules.some((rule) => admitsPort(rule, member.ports, port));
  return ports.some(isAdmitted) && !isAdmitted(member.proxyPort);
}

/** `calleePorts` give the rule's named ports their numbers. */
export function admitsPort({ ports }: PolicyRule, calleePorts: PodPorts, wanted: number): boolean {
  const admits = ({ protocol = 'TCP', port, endPort }: V1NetworkPolicyPort): boolean => {
    const first = port === undefined ? wanted : resolveTarget(port, calleePorts);
    return protocol === 'TCP' && first !== undefined && wanted >= first && wanted <= (endPort ?? first);
  };
  return ports.length === 0 || ports.some(admits);
}
