import type { V1Pod } from '@kubernetes/client-node';
import { findOriginal } from '../../../inject/uninject.ts';
import { nodesWithReadyAgent } from '../../../kube/node-agents.ts';
import { ANNOTATIONS } from '../../../mesh/annotations/table.ts';
import { initConfigOf } from '../../../mesh/pods/init-config.ts';
import type { NamespaceFacts } from '../../../mesh/routing/cluster-facts.ts';
import { type Installation, requireSettings } from '../../installation.ts';
import { nameOf } from '../../live-pods.ts';
import { type Check, error, NotApplicable, warning } from '../check.ts';
import { asInjected } from '../trial-pods.ts';

const reliesOnAgent = (pod: V1Pod | undefined): boolean => Boolean(pod && initConfigOf(pod)?.redirection?.byNodeAgent);

/**
 * Whether the pod would need the node agent if it were created now. It may have been injected before the agent was
 * turned on.
 */
function wouldRelyOnAgent(installation: Installation, pod: V1Pod, namespaces: Map<string, NamespaceFacts>): boolean {
  const namespace = namespaces.get(pod.metadata?.namespace ?? '');
  const original = findOriginal(pod);
  return (
    namespace !== undefined && 'pod' in original && reliesOnAgent(asInjected(installation, original.pod, namespace))
  );
}

/** Also runs with the agent turned off, since a pod from before needs it again if its sandbox restarts. */
export const nodeAgent: Check = {
  id: 'node-agent',
  title: 'each node whose pods rely on the node agent has a ready one',
  async *run(installation, signal) {
    requireSettings(installation);
    const { kube, namespace, settings } = installation;
    const served = await nodesWithReadyAgent(kube, { namespace }, signal);
    const namespaces = settings.nodeAgent ? await installation.reads.namespaces() : new Map();
    const reliant = new Map<string, { count: number; example: string }>();
    /** For each node with no agent, one pod whose replacement would wait there. */
    const reliantOnRestart = new Map<string, string>();
    for (const pod of await installation.reads.injectedPods()) {
      const node = pod.spec?.nodeName;
      if (!node) continue;
      if (reliesOnAgent(pod)) {
        reliant.set(node, { count: (reliant.get(node)?.count ?? 0) + 1, example: nameOf(pod) });
      } else if (settings.nodeAgent && !served.has(node) && !reliantOnRestart.has(node)) {
        if (wouldRelyOnAgent(installation, pod, namespaces)) reliantOnRestart.set(node, nameOf(pod));
      }
    }
    if (!settings.nodeAgent && reliant.size === 0) throw new NotApplicable('the node agent is off');
    const seeDaemonSet = `See kubectl --namespace ${namespace} describe daemonset --selector app.kubernetes.io/component=node-agent. The namespace must allow privileged pods.`;
    const remedy = `${seeDaemonSet} For a node where no agent can run, give its pods ${ANNOTATIONS.privilegedInit.key}: "true".`;
    if (served.size === 0 && reliant.size === 0) yield error('no node has a ready node agent', seeDaemonSet);
    for (const [node, { count, example }] of reliant) {
      if (served.has(node)) continue;
      const message = `node ${node} has no ready node agent, which ${count} meshed pod(s) there rely on, such as ${example}`;
      yield settings.nodeAgent
        ? error(message, remedy)
        : warning(
            message,
            'The node agent is off. These pods keep their rules, but would wait if their node or sandbox restarted: restart their workloads, which `consul-injector status --stale` lists.',
          );
    }
    for (const [node, example] of reliantOnRestart) {
      if (reliant.has(node)) continue;
      yield warning(`node ${node} has no ready node agent, so a replacement for ${example} would wait there`, remedy);
    }
  },
};
