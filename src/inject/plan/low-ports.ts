import { DEFAULT_PORT_START, listenersBelow, PORT_START_SYSCTL } from '../../mesh/pods/low-ports.ts';
import type { Planning } from './plan.ts';

/**
 * Whether the pod needs its low ports opened for the proxy, which is not root. A proxy that cannot listen for an
 * upstream still turns ready, so a pod whose own sysctl forbids the port is denied.
 */
export function planLowPorts({ pod, options, settings, problems }: Planning): boolean {
  const Upstreams = options.upstreams?.map(({ catalog }) => catalog);
  const proxy = { Upstreams, Config: settings.proxy === 'dataplane' ? options.proxyConfig : undefined };
  // Kubernetes takes slashes for the dots too.
  const own = pod.spec.securityContext?.sysctls?.find(({ name }) => name.replaceAll('/', '.') === PORT_START_SYSCTL);
  if (!own) return listenersBelow(DEFAULT_PORT_START, proxy).length > 0;
  for (const { port, use } of listenersBelow(Number(own.value), proxy)) {
    problems.push({
      message: `the proxy cannot listen on port ${port} for ${use}, since the pod's sysctl ${PORT_START_SYSCTL} is ${Number(own.value)}; choose a higher port, or lower the sysctl`,
      path: ['spec', 'securityContext', 'sysctls'],
    });
  }
  return false;
}
