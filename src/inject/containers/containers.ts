import type { V1Container } from '@kubernetes/client-node';
import { INIT_CONTAINER, LIFECYCLE_CONTAINER, PROXY_CONTAINER } from '../../mesh/pods/contract.ts';
import type { Plan } from '../plan/plan.ts';
import { builtinProxyFields } from './builtin-proxy.ts';
import { dataplaneFields } from './dataplane.ts';
import { initContainer, podConfig } from './init.ts';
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
  return {
    name: proxyName(plan, index),
    image: settings.proxyImage,
    imagePullPolicy: settings.imagePullPolicy,
    restartPolicy: 'Always',
    ...fields,
    resources: plan.resources.sidecarProxy,
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [DATA_MOUNT, ...(options.userVolumeMounts ?? [])],
  };
}

/**
 * Our containers in start order. The kubelet takes a second for each step, so the proxies have no startup probe: they
 * start beside init, which holds the app until they are ready. They stop before the lifecycle container does.
 */
export function ourContainers(plan: Plan): V1Container[] {
  const config = podConfig(plan);
  return [
    lifecycleContainer(plan, config),
    ...plan.services.map((_, index) => proxyContainer(plan, index)),
    initContainer(plan, config),
  ];
}

export function ourContainerNames(plan: Plan): string[] {
  return [LIFECYCLE_CONTAINER, ...plan.services.map((_, index) => proxyName(plan, index)), INIT_CONTAINER];
}
