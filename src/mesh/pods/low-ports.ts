import { quote } from '../../runtime/errors.ts';
import type { CatalogProxy } from '../catalog/types.ts';

/** Only a privileged process may listen on a port below this sysctl's value, in IPv6 too. Each pod has its own. */
export const PORT_START_SYSCTL = 'net.ipv4.ip_unprivileged_port_start';
/** The kernel's default, which containerd 1 and CRI-O leave as it is. */
export const DEFAULT_PORT_START = 1024;

/** The keys of a proxy's `Config` that give a listener's port, or its address and port. */
const LISTENER_KEYS = ['bind_port', 'envoy_stats_bind_addr', 'envoy_prometheus_bind_addr'];

export interface ProxyListener {
  port: number;
  use: string;
}

/** The listeners that these settings of a proxy put on a port below `portStart`. */
export function listenersBelow(portStart: number, proxy: Partial<CatalogProxy>): ProxyListener[] {
  const listeners: ProxyListener[] = [];
  const add = (value: unknown, use: string): void => {
    const port = Number(typeof value === 'string' ? value.split(':').at(-1) : value);
    if (port > 0 && port < portStart) listeners.push({ port, use });
  };
  for (const to of proxy.Upstreams ?? []) add(to.LocalBindPort, `the upstream ${quote(to.DestinationName)}`);
  for (const { ListenerPort, Path } of proxy.Expose?.Paths ?? []) add(ListenerPort, `the exposed path ${quote(Path)}`);
  for (const key of LISTENER_KEYS) add(proxy.Config?.[key], `its ${key}`);
  if (proxy.Mode === 'transparent') add(proxy.TransparentProxy?.OutboundListenerPort, 'outbound connections');
  return listeners;
}
