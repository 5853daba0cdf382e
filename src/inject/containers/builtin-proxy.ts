import type { V1Container, V1Probe } from '@kubernetes/client-node';
import type { CatalogUpstream } from '../../mesh/catalog/types.ts';
import { POD_FILES, PORTS } from '../../mesh/pods/contract.ts';
import { loopbackAddress } from '../plan/metrics.ts';
import type { Plan } from '../plan/plan.ts';
import { escapeExpansion, fieldVariable } from './env.ts';
import { restrictedContext } from './security.ts';

function upstreamArgument(upstream: CatalogUpstream): string {
  const { DestinationType, DestinationName, LocalBindAddress, LocalBindPort } = upstream;
  const name = DestinationType === 'prepared_query' ? `${DestinationName}.query` : DestinationName;
  return `-upstream=${name}:${LocalBindAddress ? `${LocalBindAddress}:` : ''}${LocalBindPort}`;
}

/** The builtin proxy reads its token once and has no shutdown endpoint, so failing this probe is how to restart it. */
function restartProbe(index: number): V1Probe {
  const script = 'test ! -e "$0" || { rm -f "$0"; echo restarting to read a new token; exit 1; }';
  return {
    exec: { command: ['sh', '-c', script, POD_FILES.restartRequest(index)] },
    periodSeconds: 10,
    timeoutSeconds: 30,
    failureThreshold: 1,
  };
}

/** The proxy reads its token and the CA as it starts, so a shell waits for them. A restart request is for an earlier run. */
function startCommand(index: number): string[] {
  const script = 'trap "exit 0" TERM; until [ -e "$0" ]; do sleep 0.1; done; rm -f "$1"; shift; exec "$@"';
  return ['sh', '-c', script, POD_FILES.builtinMayStart, POD_FILES.restartRequest(index), 'consul', 'connect', 'proxy'];
}

/** Looks for the listener in the kernel's table, since the proxy would pass a probe's connection on to the app. */
function listeningProbe({ options }: Plan, port: number): V1Probe {
  const listener = `:${port.toString(16).toUpperCase()} 0*:0000 0A`;
  return {
    exec: { command: ['grep', '-qs', listener, '/proc/net/tcp6', '/proc/net/tcp'] },
    periodSeconds: 10,
    timeoutSeconds: options.sidecarProbeTimeoutSeconds || undefined,
  };
}

/** The container fields for `consul connect proxy`, which takes all of its configuration from flags. */
export function builtinProxyFields(plan: Plan, index: number): Partial<V1Container> {
  const { addresses, caBundle, tlsServerName, authMethod } = plan.settings.consul;
  const { name = '', port = 0 } = plan.services[index] ?? {};
  const upstreams = index === 0 ? (plan.options.upstreams ?? []) : [];
  const atPodAddress = plan.options.appAddress === 'pod';
  return {
    command: startCommand(index),
    args: [
      `-http-addr=${addresses[0]}`,
      ...(caBundle ? [`-ca-file=${POD_FILES.caBundle}`] : []),
      ...(tlsServerName ? [`-tls-server-name=${tlsServerName}`] : []),
      ...(authMethod ? [`-token-file=${POD_FILES.token(index)}`] : []),
      `-service=${name}`,
      // Init waits for this port, which opens once the proxy has its certificate. So every pod listens on it.
      `-listen=:${PORTS.inbound + index}`,
      ...(atPodAddress ? [] : [`-service-addr=${loopbackAddress(plan.loopback, port)}`]),
      ...upstreams.map(({ catalog }) => upstreamArgument(catalog)),
      `-log-level=${plan.settings.proxyLogLevel}`,
    ]
      .map(escapeExpansion)
      .concat(atPodAddress ? `-service-addr=[$(POD_IP)]:${port}` : []),
    env: atPodAddress ? [fieldVariable('POD_IP', 'status.podIP')] : undefined,
    readinessProbe: listeningProbe(plan, PORTS.inbound + index),
    livenessProbe: authMethod ? restartProbe(index) : undefined,
    securityContext: restrictedContext(plan.users.proxy),
  };
}
