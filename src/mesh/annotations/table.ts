import { parseDuration, parsePositiveDuration } from '../../runtime/duration.ts';
import { parseEnvoyArguments } from '../values/envoy-arguments.ts';
import { parseJsonObject, parseVolumeMounts, parseVolumes } from '../values/json.ts';
import { CONSUL_PREFIX as CONSUL, INJECT_ANNOTATION, OWN_PREFIX as OWN } from '../keys.ts';
import { type NamedPorts, parsePort, parseServicePort } from '../values/ports.ts';
import { parseQuantity, type Quantity } from '../values/quantity.ts';
import {
  parseAbsolutePath,
  parseCidr,
  parseConsulName,
  parsePortRange,
  parseTags,
  parseUidRange,
} from '../values/syntax.ts';
import { parseUpstreams } from '../values/upstreams.ts';
import { listOf, oneOf, parseBool, parseObjectName, wholeNumber } from '../values/scalars.ts';
import type { NameScope } from '../namespaces/names.ts';

/** What a pod must have for an annotation to take effect. */
export type Feature = 'dataplane' | 'transparent' | 'metrics' | 'merging';

interface ValueType<T> {
  form: string;
  parse(text: string, ports: NamedPorts, scope?: NameScope): T;
  /** consul-k8s ignores an invalid value of this type, so the pod gets a warning and is not denied. */
  warnIfInvalid?: true;
  /** The empty string is parsed as a value. For other types it means that the annotation is unset. */
  allowsEmpty?: true;
}

export interface Annotation<T = unknown> extends ValueType<T> {
  key: string;
  description: string;
  /** Gives the annotation a `--default-*` flag. The empty string gives it a flag with no default value. */
  default?: string;
  needs?: Feature;
}

const bool = { form: 'bool', parse: parseBool };
const duration = { form: 'duration', parse: parseDuration };
const timeout = { form: 'duration', parse: parsePositiveDuration };
const port = { form: 'port', parse: parsePort };
const highPort = { form: '1024-65535', parse: wholeNumber(1024, 65535) };
const path = { form: 'path', parse: parseAbsolutePath };
const names = { form: 'names', parse: listOf(parseObjectName) };
const portRanges = { form: 'ports, ranges', parse: listOf(parsePortRange) };
const probeNumber = { form: 'number', parse: wholeNumber(0, 2 ** 31 - 1), warnIfInvalid: true } as const;

function define<T>(
  key: string,
  type: ValueType<T>,
  description: string,
  more?: Pick<Annotation, 'default' | 'needs'>,
): Annotation<T> {
  return { key, description, ...type, ...more };
}

/** Like `define`, and tells the type checker that a value is always there. */
function withDefault<T>(
  key: string,
  type: ValueType<T>,
  value: string,
  description: string,
  needs?: Feature,
): Annotation<T> & { always: true } {
  return { ...define(key, type, description, { default: value, needs }), always: true };
}

function resource(key: string, value: string, description: string): Annotation<Quantity> {
  return define(key, { form: 'quantity', parse: parseQuantity }, description, { default: value });
}

const LIFECYCLE = `${CONSUL}sidecar-proxy-lifecycle-`;
const EXCLUDE = `${CONSUL}transparent-proxy-exclude-`;

/** Every annotation that takes effect. An entry's name also names its flag: `drainDelay` has `--default-drain-delay`. */
// biome-ignore format: a table reads best with one entry a line
export const ANNOTATIONS = {
  inject: withDefault(INJECT_ANNOTATION, { ...bool, allowsEmpty: true }, 'false', 'Whether the pod is injected'),
  service: define(`${CONSUL}connect-service`, { form: 'names', parse: listOf(parseConsulName) }, 'The name in Consul. Several names give a proxy each'),
  servicePort: define(`${CONSUL}connect-service-port`, { form: 'ports', parse: (text, ports) => listOf((item) => parseServicePort(item, ports))(text) }, "The app's port, or one for each name; `0` for none. Unset, the Service's target"),
  serviceDefaultPort: define(`${CONSUL}connect-service-default-port`, { ...port, warnIfInvalid: true }, 'Which of several ports is registered'),
  appAddress: define(`${OWN}app-address`, { form: 'loopback, pod', parse: oneOf('loopback', 'pod') }, "Where the proxy reaches the app. `pod` is for an app that listens only on the pod's address"),
  upstreams: define(`${CONSUL}connect-service-upstreams`, { form: 'upstreams', parse: parseUpstreams }, 'Services that the app reaches on local ports'),
  kubernetesService: define(`${CONSUL}kubernetes-service`, { form: 'name', parse: parseObjectName }, 'The one Service that counts for this pod'),
  tags: define(`${CONSUL}service-tags`, { form: 'tags', parse: parseTags }, "Tags in Consul. `\\,` is a comma, and `$POD_NAME` the pod's name"),
  proxyConfig: define(`${CONSUL}proxy-config-map`, { form: 'JSON object', parse: parseJsonObject, warnIfInvalid: true }, "The proxy's `Config` in Consul", { needs: 'dataplane' }),

  prestopTimeout: withDefault(`${OWN}prestop-timeout`, timeout, '10s', 'The most that the hook spends on leaving rotation, and again on deregistering'),
  prestopAttemptTimeout: withDefault(`${OWN}prestop-attempt-timeout`, timeout, '2s', "The most for one of the hook's tries"),
  prestopRetries: withDefault(`${OWN}prestop-retries`, { form: '0-100', parse: wholeNumber(0, 100) }, '5', "The hook's tries after the first. Those that Consul's rate limit refuses are not counted"),
  drainDelay: withDefault(`${OWN}drain-delay`, duration, '3s', 'How long the app keeps serving once termination starts; `0s` adds no `sleep` hook'),
  initTimeout: withDefault(`${OWN}init-timeout`, timeout, '2m', 'How long init waits for the pod to log in and be registered, before it fails with the reason'),
  initBefore: define(`${OWN}init-before`, names, 'Init containers that run before ours, outside the mesh', { default: '' }),

  sidecarProxyCpuRequest: resource(`${CONSUL}sidecar-proxy-cpu-request`, '50m', "The proxy's CPU request"),
  sidecarProxyCpuLimit: resource(`${CONSUL}sidecar-proxy-cpu-limit`, '', "The proxy's CPU limit"),
  sidecarProxyMemoryRequest: resource(`${CONSUL}sidecar-proxy-memory-request`, '64Mi', "The proxy's memory request"),
  sidecarProxyMemoryLimit: resource(`${CONSUL}sidecar-proxy-memory-limit`, '', "The proxy's memory limit"),
  initCpuRequest: resource(`${OWN}init-cpu-request`, '50m', "The init container's CPU request"),
  initCpuLimit: resource(`${OWN}init-cpu-limit`, '', "The init container's CPU limit"),
  initMemoryRequest: resource(`${OWN}init-memory-request`, '64Mi', "The init container's memory request"),
  initMemoryLimit: resource(`${OWN}init-memory-limit`, '150Mi', "The init container's memory limit"),
  lifecycleCpuRequest: resource(`${OWN}lifecycle-cpu-request`, '10m', "The lifecycle container's CPU request"),
  lifecycleCpuLimit: resource(`${OWN}lifecycle-cpu-limit`, '', "The lifecycle container's CPU limit"),
  lifecycleMemoryRequest: resource(`${OWN}lifecycle-memory-request`, '24Mi', "The lifecycle container's memory request"),
  lifecycleMemoryLimit: resource(`${OWN}lifecycle-memory-limit`, '150Mi', "The lifecycle container's memory limit"),

  mountVolume: define(`${CONSUL}connect-inject-mount-volume`, names, "App containers that get the data volume, and so the pod's Consul token"),
  userVolumes: define(`${CONSUL}consul-sidecar-user-volume`, { form: 'JSON list', parse: parseVolumes }, 'Volumes to add to the pod'),
  userVolumeMounts: define(`${CONSUL}consul-sidecar-user-volume-mount`, { form: 'JSON list', parse: parseVolumeMounts }, 'Mounts to add to the proxy'),
  envoyProxyConcurrency: withDefault(`${CONSUL}consul-envoy-proxy-concurrency`, { form: '0-1024', parse: wholeNumber(0, 1024) }, '2', "Envoy's worker threads", 'dataplane'),
  envoyExtraArgs: define(`${CONSUL}envoy-extra-args`, { form: 'words', parse: parseEnvoyArguments, allowsEmpty: true }, 'Arguments for Envoy, quoted as in a shell; nothing is expanded', { default: '', needs: 'dataplane' }),
  shutdownGracePeriodSeconds: define(`${LIFECYCLE}shutdown-grace-period-seconds`, probeNumber, "The most that the proxy stays after the app has exited, to deliver what the app wrote. Unset, the pod's grace period", { default: '', needs: 'dataplane' }),
  gracefulPort: withDefault(`${LIFECYCLE}graceful-port`, highPort, '20600', "The dataplane's lifecycle port", 'dataplane'),
  gracefulShutdownPath: withDefault(`${LIFECYCLE}graceful-shutdown-path`, path, '/graceful_shutdown', 'Its shutdown path', 'dataplane'),
  gracefulStartupPath: define(`${LIFECYCLE}graceful-startup-path`, path, 'Its startup path', { default: '', needs: 'dataplane' }),
  sidecarProxyStartupFailureSeconds: define(`${CONSUL}sidecar-proxy-startup-failure-seconds`, probeNumber, 'How long init then waits for the proxy to be ready. Above 0, it replaces the period and the failure threshold', { default: '' }),
  sidecarProxyLivenessFailureSeconds: define(`${CONSUL}sidecar-proxy-liveness-failure-seconds`, probeNumber, 'Above 0, the proxy is restarted after being unready for this long. Otherwise only when Envoy does not listen. Neither applies until its container has run for as long as init may wait', { default: '', needs: 'dataplane' }),
  sidecarProbeDelaySeconds: withDefault(`${CONSUL}sidecar-initial-probe-check-delay-seconds`, probeNumber, '0', 'Added to the time that the proxy may take to start'),
  sidecarProbePeriodSeconds: withDefault(`${CONSUL}sidecar-probe-period-seconds`, probeNumber, '1', 'The proxy may take this period times the failure threshold to start'),
  sidecarProbeFailureThreshold: withDefault(`${CONSUL}sidecar-probe-failure-threshold`, probeNumber, '120', 'That failure threshold'),
  sidecarProbeTimeoutSeconds: withDefault(`${CONSUL}sidecar-probe-check-timeout-seconds`, probeNumber, '5', "The timeout of the proxy's readiness probe"),

  transparentProxy: withDefault(`${CONSUL}transparent-proxy`, bool, 'true', "Redirects the pod's TCP traffic through the proxy. Also a namespace label", 'dataplane'),
  overwriteProbes: withDefault(`${CONSUL}transparent-proxy-overwrite-probes`, bool, 'true', 'Rewrites probes so that they work under redirection', 'transparent'),
  excludeInboundPorts: define(`${EXCLUDE}inbound-ports`, portRanges, 'Ports that callers reach directly', { needs: 'transparent' }),
  excludeOutboundPorts: define(`${EXCLUDE}outbound-ports`, portRanges, 'Ports that the app dials directly', { needs: 'transparent' }),
  excludeOutboundCidrs: define(`${EXCLUDE}outbound-cidrs`, { form: 'addresses, CIDRs', parse: listOf(parseCidr) }, 'Addresses that the app dials directly', { needs: 'transparent' }),
  excludeUids: define(`${EXCLUDE}uids`, { form: 'ids, ranges', parse: listOf(parseUidRange) }, 'Users whose outbound traffic is not redirected', { needs: 'transparent' }),
  privilegedInit: define(`${OWN}privileged-init`, bool, 'Init sets the rules itself, as root, although there is a node agent. Also a namespace label', { needs: 'transparent' }),
  consulDns: withDefault(`${CONSUL}consul-dns`, bool, 'true', "Resolves the names in Consul's domain through Consul. Also a namespace label", 'transparent'),

  enableMetrics: withDefault(`${CONSUL}enable-metrics`, bool, 'false', "Serves Envoy's metrics and sets the `prometheus.io/*` annotations", 'dataplane'),
  prometheusScrapePort: withDefault(`${CONSUL}prometheus-scrape-port`, highPort, '20200', 'The port to scrape', 'metrics'),
  prometheusScrapePath: withDefault(`${CONSUL}prometheus-scrape-path`, path, '/metrics', 'The path to scrape', 'metrics'),
  prometheusCaFile: define(`${CONSUL}prometheus-ca-file`, path, "For scraping over TLS: a CA file in the proxy's container", { needs: 'metrics' }),
  prometheusCaPath: define(`${CONSUL}prometheus-ca-path`, path, 'Or a folder of CA files', { needs: 'metrics' }),
  prometheusCertFile: define(`${CONSUL}prometheus-cert-file`, path, 'Its certificate', { needs: 'metrics' }),
  prometheusKeyFile: define(`${CONSUL}prometheus-key-file`, path, 'Its key', { needs: 'metrics' }),
  enableMetricsMerging: withDefault(`${CONSUL}enable-metrics-merging`, bool, 'false', "Adds the app's metrics to the scrape", 'metrics'),
  mergedMetricsPort: withDefault(`${CONSUL}merged-metrics-port`, highPort, '20100', "The port of the dataplane's merging server", 'metrics'),
  serviceMetricsPort: define(`${CONSUL}service-metrics-port`, port, "Where the app serves metrics. Unset, the pod's `prometheus.io/port`, else the service's port", { needs: 'merging' }),
  serviceMetricsPath: define(`${CONSUL}service-metrics-path`, path, "Their path. Unset, the pod's `prometheus.io/path`, else `/metrics`", { needs: 'merging' }),
};

type Table = typeof ANNOTATIONS;
export type AnnotationName = keyof Table;
type ValueOf<Name extends AnnotationName> = ReturnType<Table[Name]['parse']>;

/** The parsed values of a pod's own annotations. */
export type AnnotationValues = { [Name in AnnotationName]?: ValueOf<Name> };
/** A pod's annotation values, with defaults for those that it does not set. */
export type PodOptions = AnnotationValues & {
  [Name in AnnotationName as Table[Name] extends { always: true } ? Name : never]: ValueOf<Name>;
};

export const ANNOTATION_ENTRIES = Object.entries(ANNOTATIONS) as [AnnotationName, Annotation][];
export const SERVICE_META_PREFIX = `${CONSUL}service-meta-`;
