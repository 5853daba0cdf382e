import type { V1Pod } from '@kubernetes/client-node';
import { watchOf } from '../../kube/controller/controller.ts';
import type { SetUp } from '../../kube/controller/manager.ts';
import { PODS } from '../../kube/resources.ts';
import { GATEWAY_LABEL, gatewayOfPod } from '../../mesh/gateways/gateway.ts';
import { INJECTED, STATUS_KEY } from '../../mesh/keys.ts';
import { serviceAccountOf } from '../../mesh/pods/mesh-pod.ts';
import { describePod, referenceTo } from '../../mesh/pods/watched-pod.ts';
import { controllerOf } from '../../mesh/pods/workload.ts';
import type { MeshParts } from '../feature.ts';

/** A pod's least age, so that a webhook that is not called at all makes no storm of pods. */
const MIN_AGE_MS = 5000;

interface UninjectedPod {
  namespace: string;
  name: string;
  uid: string;
  createdAt: number;
}

/**
 * Helm creates a gateway's Deployment before the webhook's configuration, so its first pods may get no proxy. They can
 * never become Ready, and this deletes them for their Deployment to make again. Keys are the pods' names.
 */
export function uninjectedPodsController({ kube, namespace, settings, events, clock, logger }: MeshParts): SetUp {
  function project(pod: V1Pod): UninjectedPod | undefined {
    const { name = '', uid = '', labels, creationTimestamp = 0, deletionTimestamp } = pod.metadata ?? {};
    const claim = { name: labels?.[GATEWAY_LABEL] ?? '', namespace, account: serviceAccountOf(pod) };
    if (deletionTimestamp || !controllerOf(pod) || !gatewayOfPod(settings.gateways, claim)) return undefined;
    return { namespace, name, uid, createdAt: new Date(creationTimestamp).getTime() };
  }

  return (builder) => {
    const selection = { namespace, labelSelector: `${GATEWAY_LABEL},${STATUS_KEY}!=${INJECTED}` };
    const pods = builder.cache({ resource: PODS, selection, project });
    builder.controller({
      name: 'uninjected-gateway',
      watches: [watchOf(pods, (now) => (now ? [now.name] : []))],
      async reconcile(name, signal) {
        const pod = pods.get(namespace, name);
        if (!pod) return undefined;
        const requeueAfterMs = pod.createdAt + MIN_AGE_MS - clock.now();
        if (requeueAfterMs > 0) return { requeueAfterMs };
        const message = 'Deleted, to be made again: this pod of a gateway did not pass the webhook, so it has no proxy';
        events.record(referenceTo(pod), 'Warning', 'NotInjected', message);
        await kube.delete(PODS, pod, signal, { uid: pod.uid });
        logger.info({ pod: describePod(pod), uid: pod.uid }, 'deleted a pod of a gateway that has no proxy');
        return undefined;
      },
    });
  };
}
