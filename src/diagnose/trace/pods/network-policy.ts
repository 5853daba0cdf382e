import type { V1LabelSelector, V1NetworkPolicyPeer } from '@kubernetes/client-node';
import { NAMESPACES, NETWORK_POLICIES } from '../../../kube/resources.ts';
import { admitsPort, networkPolicyFacts, type PolicyRule } from '../../../mesh/closed-ports/network-policy.ts';
import { podPorts, servingContainers } from '../../../mesh/routing/member.ts';
import { isInRange } from '../../../runtime/ip-range.ts';
import { matchesSelector } from '../../../mesh/values/label-selector.ts';
import type { Sources } from '../sources.ts';
import { couldNotCheck, unknown, type Verdict } from '../step.ts';
import type { TracedPod } from './traced-pod.ts';

/** One end of a connection, whose namespace's policies are asked about the other end. */
interface Side {
  direction: 'ingress' | 'egress';
  own: TracedPod;
  other: TracedPod;
}

const selectsPod = (selector: V1LabelSelector | undefined, { object }: TracedPod): boolean =>
  matchesSelector(selector, object.metadata?.labels ?? {});

function admitsPeer({ peers }: PolicyRule, { own, other }: Side, namespaceLabels: Record<string, string>): boolean {
  const ip = other.object.status?.podIP ?? '';
  const admits = ({ ipBlock, namespaceSelector, podSelector }: V1NetworkPolicyPeer): boolean => {
    if (ipBlock) return isInRange(ip, ipBlock.cidr) && !ipBlock.except?.some((cidr) => isInRange(ip, cidr));
    const inNamespace = namespaceSelector
      ? matchesSelector(namespaceSelector, namespaceLabels)
      : other.namespace === own.namespace;
    return inNamespace && selectsPod(podSelector, other);
  };
  return peers.length === 0 || peers.some(admits);
}

async function checkSide(sources: Sources, side: Side, callee: TracedPod, port: number): Promise<Verdict[]> {
  const { direction, own, other } = side;
  const policies = (await sources.list(NETWORK_POLICIES, { namespace: own.namespace }))
    .map(networkPolicyFacts)
    .filter((policy) => policy[direction] && selectsPod(policy.podSelector, own));
  if (policies.length === 0) return [];
  const [namespace] = await sources.list(NAMESPACES, { fieldSelector: `metadata.name=${other.namespace}` });
  const rules = policies.flatMap((policy) => policy[direction] ?? []);
  const ports = podPorts(servingContainers(callee.object));
  if (rules.some((rule) => admitsPort(rule, ports, port) && admitsPeer(rule, side, namespace?.metadata?.labels ?? {})))
    return [];
  const names = policies.map(({ name }) => `${own.namespace}/${name}`).join(', ');
  return [
    unknown(
      `NetworkPolicy ${names} does not admit the connection to port ${port} of pod ${callee.name}, so it stops there if the network plugin enforces policies`,
      `Add a rule for TCP port ${port} to its ${direction}.`,
    ),
  ];
}

/** Nothing if the policies admit the connection. Kubernetes does not say whether they are enforced, so a refusal is `unknown`. */
export async function checkNetworkPolicies(
  sources: Sources,
  caller: TracedPod,
  callee: TracedPod,
  port: number,
): Promise<Verdict[]> {
  const sides: Side[] = [
    { direction: 'egress', own: caller, other: callee },
    { direction: 'ingress', own: callee, other: caller },
  ];
  const verdicts = Promise.all(sides.map((side) => checkSide(sources, side, callee, port)));
  return (await verdicts.catch((error: unknown) => [couldNotCheck('NetworkPolicies', error)])).flat();
}
