const TEMPLATE = ['spec', 'template'];

/** Where each kind keeps its pod, by `group/Kind`. */
const POD_PATHS = new Map<string, readonly string[]>([
  ['/Pod', []],
  ['/PodTemplate', ['template']],
  ['/ReplicationController', TEMPLATE],
  ['apps/Deployment', TEMPLATE],
  ['apps/ReplicaSet', TEMPLATE],
  ['apps/StatefulSet', TEMPLATE],
  ['apps/DaemonSet', TEMPLATE],
  ['batch/Job', TEMPLATE],
  ['batch/CronJob', ['spec', 'jobTemplate', ...TEMPLATE]],
]);

export const WORKLOAD_KINDS = [...POD_PATHS.keys()].map((key) => key.slice(key.indexOf('/') + 1));

/** The keys that lead to the pod or pod template in an object, or undefined for a kind that has none. */
export function podPathOf(group: string, kind: string): readonly string[] | undefined {
  return POD_PATHS.get(`${group}/${kind}`);
}

/** Where custom workloads keep their pod template: most as a Deployment does, some as a CronJob or KEDA's ScaledJob. */
const CUSTOM_POD_PATHS = [
  TEMPLATE,
  ['spec', 'podTemplate'],
  ['spec', 'jobTemplate', ...TEMPLATE],
  ['spec', 'jobTargetRef', 'template'],
];

/**
 * Like `podPathOf`, and also finds the pod template of a custom resource, by its shape. `hasValueAt` says whether the
 * object has something at a path.
 */
export function findPodPath(
  group: string,
  kind: string,
  hasValueAt: (path: (string | number)[]) => boolean,
): readonly string[] | undefined {
  // Only a group with a dot can be a custom resource's.
  if (!group.includes('.')) return podPathOf(group, kind);
  // Some operators take a partial template, to merge into a pod of their own. Its containers seldom have an image.
  return CUSTOM_POD_PATHS.find((path) => hasValueAt([...path, 'spec', 'containers', 0, 'image']));
}
