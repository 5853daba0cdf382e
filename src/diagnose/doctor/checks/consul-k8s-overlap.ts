import { type Check, warning } from '../check.ts';
import { covers, injectingEntries, podWebhooks } from '../webhook-entries.ts';

const CONSUL_K8S_WEBHOOK_SUFFIX = 'connect-injector.consul.hashicorp.com';

export const consulK8sOverlap: Check = {
  id: 'consul-k8s-overlap',
  title: "no namespace is covered by consul-k8s's webhook too",
  async *run(installation, signal) {
    const entries = await podWebhooks(installation, signal);
    const ours = await injectingEntries(installation, signal);
    for (const peer of entries.filter(({ hook }) => hook.name.endsWith(CONSUL_K8S_WEBHOOK_SUFFIX))) {
      for (const namespace of (await installation.reads.namespaces()).values()) {
        if (!covers(peer, namespace) || !ours.some((entry) => covers(entry, namespace))) continue;
        yield warning(
          `namespace ${namespace.name} is also covered by consul-k8s's webhook ${peer.configuration}`,
          "Whichever is called first injects the pod. Give each namespace to one: set handover.namespaceSelector here, and its opposite as consul-k8s's connectInject.namespaceSelector.",
        );
      }
    }
  },
};
