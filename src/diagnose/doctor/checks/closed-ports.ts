import type { V1Pod } from '@kubernetes/client-node';
import { NETWORK_POLICIES } from '../../../kube/resources.ts';
import type { Surroundings } from '../../../mesh/closed-ports/closed-port.ts';
import { findClosedPorts } from '../../../mesh/closed-ports/find.ts';
import { consulReader } from '../../consul-reader.ts';
import { readInboundSettings } from '../../inbound-entries.ts';
import type { Installation } from '../../installation.ts';
import { LiveRouting } from '../../live-routing.ts';
import { asSentence } from '../../trace/step.ts';
import { describeWorkload, workloadOf } from '../../workloads.ts';
import { type Check, warning } from '../check.ts';

/** One of each set of replicas. Labels tell them apart, since a Service may select a single pod of a StatefulSet. */
async function distinctPods(installation: Installation): Promise<V1Pod[]> {
  const pods = new Map<string, V1Pod>();
  for (const pod of await installation.reads.injectedPods()) {
    pods.set(JSON.stringify([pod.metadata?.namespace, workloadOf(pod), pod.metadata?.labels]), pod);
  }
  return [...pods.values()];
}

export const closedPorts: Check = {
  id: 'closed-ports',
  title: 'the mesh closes no way in that a Service, a pod or a NetworkPolicy offers',
  async *run(installation, signal) {
    const { reads, settings } = installation;
    const pods = await distinctPods(installation);
    if (pods.length === 0) return;
    const services = await reads.services();
    const policies = await reads.list(NETWORK_POLICIES);
    const routes = await reads.routes();
    const routing = new LiveRouting({ pods, services, policies, routes, sharedNames: settings.sharedNames });
    const surroundings: Surroundings = {
      forecast: routing,
      inboundSettingsOf: await readInboundSettings(await consulReader(installation, signal), signal),
    };
    const remedies = new Map<string, string>();
    for (const pod of pods) {
      const subject = `${describeWorkload(workloadOf(pod))} in namespace ${pod.metadata?.namespace}`;
      for (const { cause, remedy } of findClosedPorts(
        routing.index.membersOfPod(pod.metadata?.uid ?? ''),
        surroundings,
        pod,
      )) {
        remedies.set(`${subject}: ${cause}`, asSentence(remedy));
      }
    }
    for (const [message, remedy] of remedies) yield warning(message, remedy);
  },
};
