import type { V1Container, V1Probe } from '@kubernetes/client-node';
import { RELAY_SERVER_NAME } from '../../mesh/pods/consul-relay.ts';
import { DATA_DIR, type InitService, POD_FILES, PORTS } from '../../mesh/pods/contract.ts';
import { merge } from '../merge.ts';
import { hasOwnEnvoyConfig } from '../plan/envoy-arguments.ts';
import { loopbackUrl } from '../plan/metrics.ts';
import type { Plan } from '../plan/plan.ts';
import { proxyStartSeconds } from '../plan/proxy-start.ts';
import { proxyWaitSeconds } from '../plan/shutdown.ts';
import { fieldVariable, escapeExpansion } from './env.ts';
import { restrictedContext } from './security.ts';

const ENVIRONMENT = [
  { name: 'TMPDIR', value: DATA_DIR },
  fieldVariable('DP_ENVOY_READY_BIND_ADDRESS', 'status.podIP'),
  // consul-k8s sets these, and tracing and statsd settings in proxy-defaults refer to them.
  fieldVariable('HOST_IP', 'status.hostIP'),
  fieldVariable('POD_NAME', 'metadata.name'),
  fieldVariable('POD_NAMESPACE', 'metadata.namespace'),
  fieldVariable('NODE_NAME', 'spec.nodeName'),
];

/** No hook runs when a probe fails, so nothing would cut the dataplane's wait after SIGTERM short. */
const KILL_AT_ONCE = { terminationGracePeriodSeconds: 1 };
/** A probe's fields have 32 bits. */
const MAX_PROBE_SECONDS = 2 ** 31 - 1;

/**
 * How long a connection outlives the filter chain that it came through, which any new intention, address or certificate
 * replaces. Envoy keeps every replaced listener in memory for as long, whether or not it has connections.
 */
const DRAIN_SECONDS = 3600;

/** The dataplane's only server is the relay on loopback, which chooses among Consul's. */
const CONNECTION_ARGUMENTS = [
  `-grpc-port=${PORTS.consulRelay}`,
  `-ca-certs=${POD_FILES.relayCertificate}`,
  `-tls-server-name=${RELAY_SERVER_NAME}`,
  '-server-watch-disabled=true',
];

function listenerArguments({ settings, options, readyPort, consulDns }: Plan, index: number): string[] {
  const args = [
    `-envoy-admin-bind-port=${PORTS.envoyAdmin + index}`,
    `-envoy-ready-bind-port=${readyPort + index}`,
    `-graceful-port=${options.gracefulPort + index}`,
    `-graceful-shutdown-path=${options.gracefulShutdownPath}`,
  ];
  if (options.gracefulStartupPath) args.push(`-graceful-startup-path=${options.gracefulStartupPath}`);
  if (consulDns) args.push(`-consul-dns-bind-port=${PORTS.dns}`);
  // These flags are passed only for dual stack, since older dataplanes exit on a flag that they do not know.
  if (settings.dualStack) {
    args.push('-envoy-admin-bind-address=::1', '-consul-dns-bind-addr=::1', '-xds-bind-addr=::1', '-graceful-addr=::1');
  }
  return args;
}

function metricsArguments({ options, metrics }: Plan): string[] {
  if (!metrics) return [];
  const { appUrl, tls } = metrics;
  const args = [`scrape-path=${options.prometheusScrapePath}`, `merge-port=${options.mergedMetricsPort}`];
  if (appUrl) args.push(`service-metrics-url=${appUrl}`);
  if (tls) args.push(`ca-certs-path=${tls.ca}`, `cert-file=${tls.cert}`, `key-file=${tls.key}`);
  return args.map((argument) => `-telemetry-prom-${argument}`);
}

/** On SIGTERM the dataplane has Envoy drain, which the preStop hook sees, and then waits. */
function shutdownArguments(plan: Plan): string[] {
  const seconds = proxyWaitSeconds(plan);
  return seconds > 0 ? ['-shutdown-drain-listeners=true', `-shutdown-grace-period-seconds=${seconds}`] : [];
}

/** A gradual drain is spread over the drain time, and the preStop hook would not see one that took an hour. */
function drainArguments({ options }: Plan): string[] {
  const { drainSeconds, drainStrategy } = options.envoyExtraArgs ?? {};
  const seconds = drainSeconds ?? (drainStrategy === 'gradual' ? undefined : DRAIN_SECONDS);
  const args = seconds === undefined ? [] : [`-envoy-drain-time-seconds=${seconds}`];
  if (drainStrategy) args.push(`-envoy-drain-strategy=${drainStrategy}`);
  return args;
}

function envoyArguments(plan: Plan, index: number): string[] {
  return [
    ...(hasOwnEnvoyConfig(plan) ? [] : ['--config-path', POD_FILES.envoyConfig(index)]),
    // Envoys that share a network namespace need a base id each.
    ...(plan.services.length > 1 ? ['--base-id', String(index)] : []),
    ...(plan.options.envoyExtraArgs?.passedOn ?? []),
  ];
}

/**
 * The default probe restarts a dataplane that has no Envoy. It only connects, which the kernel allows however busy Envoy
 * is, and its long timeout rides out a stalled node. No probe begins while the proxy may still be waiting to start.
 */
function livenessProbe(plan: Plan, isReady: V1Probe, port: number): V1Probe {
  const { sidecarProxyLivenessFailureSeconds: seconds, initTimeout } = plan.options;
  const initialDelaySeconds = Math.min(Math.ceil(initTimeout / 1000) + proxyStartSeconds(plan), MAX_PROBE_SECONDS);
  if (seconds) return { ...isReady, initialDelaySeconds, periodSeconds: 1, failureThreshold: seconds };
  return { tcpSocket: { port }, initialDelaySeconds, periodSeconds: 2, timeoutSeconds: 30, failureThreshold: 2 };
}

/** What the programs in the pod need to know to stop or restart one service's Envoy. */
export function envoyAccess(plan: Plan, index: number): InitService['envoy'] {
  if (plan.settings.proxy !== 'dataplane') return undefined;
  return {
    adminUrl: loopbackUrl(plan.loopback, PORTS.envoyAdmin + index, '/'),
    waitsAtShutdown: proxyWaitSeconds(plan) > 0,
  };
}

/** The container fields for consul-dataplane. Its token, ids and server address come from the lifecycle container. */
export function dataplaneFields(plan: Plan, index: number): Partial<V1Container> {
  const { settings, options } = plan;
  const isReady = { httpGet: { path: '/ready', port: plan.readyPort + index } };
  const isScraped = plan.metrics !== undefined && index === 0;
  return {
    args: [
      `-config-file=${POD_FILES.dataplaneConfig(index)}`,
      ...CONNECTION_ARGUMENTS,
      ...listenerArguments(plan, index),
      ...(isScraped ? metricsArguments(plan) : []),
      ...shutdownArguments(plan),
      ...drainArguments(plan),
      `-envoy-concurrency=${options.envoyExtraArgs?.concurrency ?? options.envoyProxyConcurrency}`,
      `-log-level=${settings.proxyLogLevel}`,
      ...(settings.proxyLogJson ? ['-log-json=true'] : []),
      '--',
      ...envoyArguments(plan, index),
    ].map(escapeExpansion),
    env: ENVIRONMENT,
    ports: isScraped
      ? [{ name: 'prometheus', containerPort: options.prometheusScrapePort, protocol: 'TCP' }]
      : undefined,
    readinessProbe: merge(isReady, {
      periodSeconds: 5,
      timeoutSeconds: options.sidecarProbeTimeoutSeconds || undefined,
    }),
    livenessProbe: merge(livenessProbe(plan, isReady, isReady.httpGet.port), KILL_AT_ONCE),
    // Dataplane images before 1.8.3 set this capability on their binaries, which cannot be executed without it.
    securityContext: restrictedContext(plan.users.proxy, ['NET_BIND_SERVICE']),
  };
}
