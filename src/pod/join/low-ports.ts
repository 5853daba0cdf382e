import type { CatalogProxy } from '../../mesh/catalog/types.ts';
import { listenersBelow, PORT_START_SYSCTL } from '../../mesh/pods/low-ports.ts';
import { PermanentError } from '../../runtime/errors.ts';
import type { PodVolume } from '../volume/pod-volume.ts';

export const PORT_START_FILE = `/proc/sys/${PORT_START_SYSCTL.replaceAll('.', '/')}`;

/**
 * A proxy turns ready without a listener that it could not open. Admission opens the low ports for the listeners that
 * it knows of, but it never sees those of Consul's central configuration.
 */
export function requireListenerPorts(proxy: Partial<CatalogProxy>, volume: PodVolume): void {
  const portStart = Number(volume.read(PORT_START_FILE) ?? 0);
  const [listener] = listenersBelow(portStart, proxy);
  if (!listener) return;
  throw new PermanentError(
    `The proxy cannot listen on port ${listener.port} for ${listener.use}: this pod's ports below ${portStart} are privileged.`,
    `Choose a higher port where this one is set, as in a ServiceDefaults or ProxyDefaults. Or add {name: ${PORT_START_SYSCTL}, value: "0"} to the pod's securityContext.sysctls.`,
  );
}
