import { updateChecks } from '../../consul/catalog.ts';
import { ignoring } from '../../consul/errors.ts';
import type { SetUp } from '../../kube/controller/manager.ts';
import { healthOf, readinessCheck } from '../../mesh/catalog/entries.ts';
import { consulNodeName } from '../../mesh/catalog/names.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import { describePod } from '../../mesh/pods/watched-pod.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { ControllerContext } from '../context.ts';
import { passingChecks } from './passing-checks.ts';

/** Time for the leader to act first, which still leaves most of the default drain delay for callers to move away. */
const LEADERS_TURN_MS = 500;

export type StandbyContext = Pick<ControllerContext, 'consul' | 'mesh' | 'logger'>;

async function takeOutOfRotation({ consul, logger }: StandbyContext, pod: MeshPod, signal: AbortSignal): Promise<void> {
  const node = consulNodeName(pod.nodeName ?? '', pod.clusterId);
  const checks = (await passingChecks(consul, pod, signal)).map(({ ServiceID, ServiceName }) =>
    readinessCheck(pod, { ID: ServiceID, Service: ServiceName }, healthOf(pod)),
  );
  if (checks.length === 0) return;
  await ignoring(updateChecks(consul, node, checks, signal), 'not-found');
  logger.info({ pod: describePod(pod), uid: pod.uid }, 'took a terminating pod out of rotation in place of the leader');
}

/**
 * Runs on a replica that does not lead, and sets the checks of a terminating pod critical if nobody else has. A killed
 * leader is replaced only when its Lease runs out, and on a busy node the pod's own hook can take longer than the drain
 * delay. The write needs no Lease, as a termination is never undone. Keys are `namespace/name`.
 */
export function standbyController(context: StandbyContext, isLeading: () => boolean): SetUp {
  const { mesh, logger } = context;
  return (builder) => {
    const queue = builder.controller({
      name: 'standby',
      async reconcile(key, signal) {
        const [namespace, name = ''] = key.split('/');
        const pod = mesh.pods.get(namespace, name)?.mesh;
        if (pod?.deletedAt === undefined) return;
        // Another try would come too late, so a failure is left to the hook and the leader.
        await takeOutOfRotation(context, pod, signal).catch((error: unknown) => {
          if (!signal.aborted) logger.info({ pod: key, error: messageOf(error) }, 'cannot check on a terminating pod');
        });
      },
    });
    const stop = mesh.pods.onChange((now, before) => {
      const hasBegunToLeave = now?.deletedAt !== undefined && before?.healthy && before.deletedAt === undefined;
      if (hasBegunToLeave && !isLeading()) queue.addAfter(describePod(now), LEADERS_TURN_MS);
    });
    builder.signal.addEventListener('abort', stop);
  };
}
