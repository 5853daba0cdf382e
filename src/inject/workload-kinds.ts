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

/** The keys that lead to the pod or pod template in an object, or undefined for a kind that has none. */
export function podPathOf(group: string, kind: string): readonly string[] | undefined {
  return POD_PATHS.get(`${group}/${kind}`);
}
