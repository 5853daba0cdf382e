import { messageOf } from '../runtime/errors.ts';
import type { KubeContext } from './client.ts';
import { PODS } from './resources.ts';

const ANNOTATION = 'consul-injector/volumes-refreshed-at';
const EVERY_MS = 3000;
/** As long as `acl-init` waits by default. After that, the kubelet's own round is soon enough. */
const MAX_TRIES = 200;

export interface VolumeRefresh extends KubeContext {
  pod: { namespace: string; name: string };
}

/** The kubelet brings a Secret's new content to a pod up to 90 s late, but at once when the pod changes. */
export async function refreshVolumes(
  { kube, clock }: Pick<KubeContext, 'kube' | 'clock'>,
  pod: VolumeRefresh['pod'],
  signal: AbortSignal,
): Promise<void> {
  const annotations = { [ANNOTATION]: new Date(clock.now()).toISOString() };
  await kube.patch(PODS, pod, 'merge', { metadata: { annotations } }, signal);
}

/** Keeps refreshing our own pod's volumes until `hasArrived`. */
export async function refreshVolumesUntil(
  hasArrived: () => boolean,
  parts: VolumeRefresh,
  signal: AbortSignal,
): Promise<void> {
  const { pod, clock, logger } = parts;
  try {
    for (let tries = 0; tries < MAX_TRIES && !signal.aborted && !hasArrived(); tries++) {
      await refreshVolumes(parts, pod, signal);
      await clock.sleep(EVERY_MS, signal);
    }
  } catch (error) {
    logger.debug({ error: messageOf(error) }, "cannot hasten the kubelet's refresh of our volumes");
  }
}
