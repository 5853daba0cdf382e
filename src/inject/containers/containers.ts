import type { V1Container } from '@kubernetes/client-node';
import { INIT_CONTAINER, LIFECYCLE_CONTAINER, PROXY_CONTAINER } from '../../mesh/pods/contract.ts';
import { merge } from '../merge.ts';
import type { Plan } from '../plan/plan.ts';
import { builtinProxyFields } from './builtin-proxy.ts';
import { dataplaneFields } from './dataplane.ts';
import { initContainer } from './init.ts';
import { lifecycleContainer } from './lifecycle.ts';
import { DATA_MOUNT } from './volumes.ts';

/** With several proxies, each name ends in its service's name, or in its index if that name would be invalid. */
function proxyName({ settings, naming: { names } }: Plan, index: number): string {
  const base = PROXY_CONTAINER[settings.proxy];
  if (names.length === 1) return base;
  const name = names[index] ?? '';
  return `${base}-${/^[a-z](?:[a-z0-9-]{0,44}[a-z0-9])?$/.test(name) ? name : index}`;
}

function proxyContainer(plan: Plan, index: number): V1Container {
  const { settings, options } = plan;
  const fields = (settings.proxy === 'dataplane' ? dataplaneFields : builtinProxyFields)(plan, index);
  const periodSeconds = options.sidecarProbePeriodSeconds || 1;
  const startupSeconds = options.sidecarProxyStartupFailureSeconds;
  return {
    name: proxyName(plan, index),
    image: settings.proxyImage,
    imagePullPolicy: settings.imagePullPolicy,
    restartPolicy: 'Always',
    ...fields,
    startupProbe: merge(fields.startupProbe, {
      initialDelaySeconds: options.sidecarProbeDelaySeconds || undefined,
      periodSeconds,
      timeoutSeconds: options.sidecarProbeTimeoutSeconds || undefined,
      failureThreshold:
        (startupSeconds ? Math.ceil(startupSeconds / periodSeconds) : options.sidecarProbeFailureThreshold) ||
        undefined,
    }),
    resources: plan.resources.sidecarProxy,
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [DATA_MOUNT, ...(options.userVolumeMounts ?? [])],
  };
}

/**
 * Our containers in start order. The kubelet stops them in reverse, so the lifecycle container outlives the proxies.
 */
export function ourContainers(plan: Plan): V1Container[] {
  return [
    lifecycleContainer(plan),
    initContainer(plan),
    ...plan.services.map((_, index) => proxyContainer(plan, index)),
  ];
}

export function ourContainerNames(plan: Plan): string[] {
  return [LIFECYCLE_CONTAINER, INIT_CONTAINER, ...plan.services.map((_, index) => proxyName(plan, index))];
}
