import type { V1Pod } from '@kubernetes/client-node';
import { OWN_POD_LABEL } from '../../../mesh/keys.ts';
import { type Check, error } from '../check.ts';
import { livePods, nameOf } from '../../live-pods.ts';

/** The servers of our chart and of consul-k8s's, and our development server. */
const SERVER_LABELS = ['app=consul,component=server', `${OWN_POD_LABEL}=true,app.kubernetes.io/component=consul`];

function causeOf({ status }: V1Pod): string {
  const unscheduled = status?.conditions?.find(
    ({ type, status: value }) => type === 'PodScheduled' && value !== 'True',
  );
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const waiting = containers.flatMap(({ state }) => state?.waiting ?? []);
  const cause = unscheduled ?? waiting.find(({ message }) => message) ?? waiting[0];
  return cause?.message ?? cause?.reason ?? 'Kubernetes gives no reason yet';
}

/** By a word in the scheduler's or the kubelet's message. The first that matches counts. */
const REMEDIES: [RegExp, string][] = [
  [
    /PersistentVolumeClaim|persistent volume|volume node affinity/i,
    'It waits for its volume. Set server.storageClass, or give the cluster a default StorageClass; a volume that exists may be bound to a node or zone that is gone. `kubectl describe pvc` says which.',
  ],
  [
    /anti-affinity/,
    'Each server needs a node of its own. Add or uncordon nodes, lower server.replicas, or for a trial set server.affinity to null.',
  ],
  [/Insufficient/, 'No node has room for it. Add a node, or lower the requests in server.resources.'],
  [
    /taint|node affinity|selector/,
    "No node is open to it. Compare server.nodeSelector and server.tolerations with the nodes' labels and taints.",
  ],
  [/image/i, 'Check global.image, server.image and global.imagePullSecrets.'],
];
const OTHER_REMEDY =
  'Give it what it waits for: as a rule a Secret or ConfigMap that it mounts, or the bootstrap Secret that acl-init makes. `kubectl describe pod` shows its Events.';

export const consulPods: Check = {
  id: 'consul-pods',
  title: 'no Consul server pod is Pending',
  async *run(installation, signal) {
    for (const labelSelector of SERVER_LABELS) {
      const pending = { labelSelector, fieldSelector: 'status.phase=Pending' };
      for await (const pod of livePods(installation.kube, pending, signal)) {
        const cause = causeOf(pod);
        const remedy = REMEDIES.find(([sign]) => sign.test(cause))?.[1] ?? OTHER_REMEDY;
        yield error(`Consul's server ${nameOf(pod)} is Pending: ${cause}`, remedy);
      }
    }
  },
};
