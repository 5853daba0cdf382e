import type { StoredService } from '../../consul/catalog.ts';
import { PORTS, type ProxyPorts } from '../../mesh/pods/contract.ts';
import { PermanentError } from '../../runtime/errors.ts';

/** Consul's proxy configuration is untyped, and reads "21000" as it does 21000. */
function centralPort(value: unknown, setting: string): number | undefined {
  if (!value) return undefined;
  const port = Number(value);
  if (Number.isInteger(port) && port >= 1 && port <= 65535) return port;
  throw new PermanentError(
    `Cannot redirect traffic: the proxy's ${setting} has ${JSON.stringify(value)} where a port belongs.`,
    "Mend it in Consul's proxy-defaults or service-defaults, or in consul.hashicorp.com/proxy-config-map.",
  );
}

/** Takes the proxy as registered, with central configuration merged in. */
export function proxyPortsOf(proxy: StoredService['Proxy']): ProxyPorts {
  const { bind_port: bindPort, envoy_stats_bind_addr: stats } = proxy?.Config ?? {};
  const statsPort = centralPort(typeof stats === 'string' ? stats.split(':').at(-1) : stats, 'envoy_stats_bind_addr');
  const paths = (proxy?.Expose?.Paths ?? []).map(({ ListenerPort }) => centralPort(ListenerPort, 'ListenerPort'));
  return {
    inbound: centralPort(bindPort, 'bind_port') ?? PORTS.inbound,
    outbound: centralPort(proxy?.TransparentProxy?.OutboundListenerPort, 'OutboundListenerPort') ?? PORTS.outbound,
    exposed: [...new Set([statsPort, ...paths].flatMap((port) => port ?? []))],
  };
}
