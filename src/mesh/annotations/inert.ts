import { closest, distance } from 'fastest-levenshtein';
import { ANNOTATION_ENTRIES } from './table.ts';
import { GATEWAY_REVISION_ANNOTATION } from '../gateways/gateway.ts';
import { CONSUL_PREFIX as CONSUL, MANAGED_ANNOTATIONS, OWN_PREFIX } from '../keys.ts';

const STARTS_FIRST = 'not needed: the app always starts after the proxy is ready';
const GATEWAY = "not supported: gateways come from the chart's values";

/** Annotations of consul-k8s that have no effect here, each with the warning that it gets. */
export const INERT_ANNOTATIONS: ReadonlyMap<string, string> = new Map(
  Object.entries({
    'enable-sidecar-proxy-lifecycle': 'not needed: the proxy always starts before the app and stops after it',
    'enable-sidecar-proxy-lifecycle-shutdown-drain-listeners': `not needed: callers move away during ${OWN_PREFIX}drain-delay`,
    'sidecar-proxy-lifecycle-startup-grace-period-seconds': STARTS_FIRST,
    'enable-consul-dataplane-as-sidecar': 'not needed: the proxy is always a native sidecar',
    'use-proxy-health-check': "not needed: the dataplane's probes always use Envoy's /ready",
    'connect-service-tags': `retired; write ${CONSUL}service-tags`,
    'connect-service-protocol': "retired; set the protocol in the service's service-defaults entry",
    'connect-sync-period': 'retired: the controller keeps the catalog current',
    'consul-namespace': "not supported: with global.enableConsulNamespaces, a pod's namespace in the mesh is its own",
    'telemetry-collector': 'not supported: it needs Consul Enterprise',
    'gateway-kind': GATEWAY,
    'service-ignore': 'has no effect as an annotation; make it a label',
  }).map(([name, notice]) => [CONSUL + name, notice]),
);

const KNOWN_KEYS = ANNOTATION_ENTRIES.map(([, { key }]) => key);
const MAX_TYPOS = 3;

const lastPart = (key: string): string => key.slice(key.indexOf('/') + 1);

function likelyIntendedKey(key: string): string | undefined {
  // Comparing lengths first spares a very long key the cost of the edit distance.
  const candidates = KNOWN_KEYS.filter((known) => Math.abs(known.length - key.length) <= MAX_TYPOS);
  if (candidates.length === 0) return undefined;
  const best = closest(key.toLowerCase(), candidates);
  return distance(key.toLowerCase(), best) <= MAX_TYPOS ? best : undefined;
}

/**
 * The warning for an annotation that is not in the table. Undefined if we write it, or if it belongs to another tool.
 */
export function noEffectWarning(key: string): string | undefined {
  if (MANAGED_ANNOTATIONS.includes(key) || key === GATEWAY_REVISION_ANNOTATION) return undefined;
  const notice = INERT_ANNOTATIONS.get(key);
  if (notice) return notice;
  const isOurs = key.startsWith(CONSUL) || key.startsWith(OWN_PREFIX);
  const meant =
    likelyIntendedKey(key) ?? (isOurs ? KNOWN_KEYS.find((known) => lastPart(known) === lastPart(key)) : undefined);
  if (meant) return `unknown annotation; did you mean ${meant}?`;
  return isOurs ? 'unknown annotation; it has no effect' : undefined;
}
