import type { Plan } from './plan.ts';

/** Kubernetes' default, which a threshold of 0 stands for. */
const DEFAULT_FAILURE_THRESHOLD = 3;

/** How long a proxy may take to start once the pod has joined. consul-k8s's annotations give that as a startup probe. */
export function proxyStartSeconds({ options }: Plan): number {
  const probing =
    (options.sidecarProbePeriodSeconds || 1) * (options.sidecarProbeFailureThreshold || DEFAULT_FAILURE_THRESHOLD);
  return options.sidecarProbeDelaySeconds + (options.sidecarProxyStartupFailureSeconds || probing);
}
