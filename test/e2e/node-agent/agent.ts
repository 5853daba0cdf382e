// What the tests and the benchmark do to the node agent, and see of its work.
import { NODE_AGENT_SELECTOR } from '../../../src/mesh/keys.ts';
import { eventually } from '../../support/eventually.ts';
import type { Cluster } from '../harness/cluster.ts';
import { RELEASE_NAMESPACE } from '../harness/installation.ts';
import { containerId, isTrue, PATIENCE } from '../harness/test-namespace.ts';

export const RESTRICTED = { 'pod-security.kubernetes.io/enforce': 'restricted' };
export const PRIVILEGED_INIT = 'consul-injector/privileged-init';

/** The pod, made to meet Pod Security `restricted`. */
export function restricted<Pod extends { spec: any }>(pod: Pod): Pod {
  const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };
  const spec = {
    ...pod.spec,
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: pod.spec.containers.map((container) => ({ ...container, securityContext })),
  };
  return { ...pod, spec };
}

export async function agentPods(cluster: Cluster): Promise<any[]> {
  return (await cluster.ok('GET', `/api/v1/namespaces/${RELEASE_NAMESPACE}/pods?labelSelector=${NODE_AGENT_SELECTOR}`))
    .items;
}

/** Waits for the node's one agent, which must be another pod than `earlier`. */
export const untilAgentReady = (cluster: Cluster, earlier?: any) =>
  eventually(async () => {
    const [agent, ...others] = await agentPods(cluster);
    const isNew = agent && others.length === 0 && agent.metadata.uid !== earlier?.metadata.uid;
    if (!isNew || agent.metadata.deletionTimestamp || !isTrue(agent, 'Ready')) throw new Error('no new agent is ready');
    return agent;
  }, PATIENCE);

/** The node's id for the first process of a running container. */
export async function pidOf(cluster: Cluster, pod: any, container: string) {
  const tasks = await cluster.run(['ctr', '--namespace=k8s.io', 'tasks', 'list']);
  const pid = new RegExp(`^${containerId(pod, container)} +(\\d+) +RUNNING`, 'm').exec(tasks)?.[1];
  if (!pid) throw new Error(`container ${container} of ${pod.metadata.name} is not running`);
  return pid;
}

const SAVE_ALL = 'iptables-nft-save && ip6tables-nft-save && iptables-legacy-save && ip6tables-legacy-save';

/** The rules of both families and both backends, in the network namespace of the pod or else of the node. */
export async function rulesOf(cluster: Cluster, pod?: any, container = 'consul-lifecycle') {
  const enter = pod ? ['nsenter', '--net', `--target=${await pidOf(cluster, pod, container)}`] : [];
  const saved = await cluster.run([...enter, 'sh', '-c', SAVE_ALL]);
  const rules = saved.split('\n').filter((line) => line.startsWith('-A '));
  // At each sync, kube-proxy writes its rules for Services in another order. Every other rule keeps its place.
  const isForService = (rule: string) => rule.startsWith('-A KUBE-SERVICES ');
  return [...rules.filter((rule) => !isForService(rule)), ...rules.filter(isForService).toSorted()];
}

/** The messages of a pod's Events with this reason, once there is one. */
export const untilEvent = (cluster: Cluster, { metadata }: any, reason: string) =>
  eventually(async () => {
    const selector = `fieldSelector=involvedObject.uid=${metadata.uid},reason=${reason}`;
    const { items } = await cluster.ok('GET', `/api/v1/namespaces/${metadata.namespace}/events?${selector}`);
    if (items.length === 0) throw new Error(`pod ${metadata.name} has no Event ${reason}`);
    return items.map(({ message }) => message).join('\n') as string;
  }, PATIENCE);
