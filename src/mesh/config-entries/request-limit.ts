import { quote } from '../../runtime/errors.ts';
import type { ConfigResource } from './resource.ts';
import { textAt, valuesAt } from './spec-fields.ts';

/**
 * Once a service's protocol is HTTP, Envoy ends each request and stream after 15 s. The caller's proxy and the
 * service's own each have that limit, and different entries lift them.
 */

/** The spec of the cluster's resource of this kind and name, if there is one. */
export type SpecLookup = (kind: string, name: string) => Record<string, unknown> | undefined;

const HTTP_PROTOCOLS = ['http', 'http2', 'grpc'];
const KINDS_WITH_A_SAY = ['ServiceDefaults', 'ServiceResolver', 'ServiceSplitter', 'ServiceRouter'];
const LIMIT = 'Envoy ends requests and streams after 15s';

const isHttp = (protocol: string | undefined): boolean => HTTP_PROTOCOLS.includes(protocol?.toLowerCase() ?? '');
/** Consul takes a zero, such as `0s`, for no setting. */
const isSet = (spec: unknown, path: string): boolean => valuesAt(spec, path).some((time) => /[1-9]/.test(String(time)));
/** In the proxies' own settings, a zero turns the limit off. */
const liftsLocalLimit = (proxyDefaults: unknown): boolean =>
  valuesAt(proxyDefaults, 'config.local_request_timeout_ms').length > 0;

function matchesEverything(route: unknown): boolean {
  const conditions = ['pathExact', 'pathRegex', 'header', 'queryParam', 'methods'];
  const hasCondition = conditions.some((field) => valuesAt(route, `match.http.${field}`).some(Boolean));
  return !hasCondition && (textAt(route, 'match.http.pathPrefix') ?? '/') === '/';
}

/** Only the first of router, splitter and resolver sets the callers' limit, and a splitter has no field for it. */
function callersRemedy(name: string, specOf: SpecLookup): string | undefined {
  const routes = valuesAt(specOf('ServiceRouter', name), 'routes');
  const hasRouter = specOf('ServiceRouter', name) !== undefined;
  if (hasRouter || specOf('ServiceSplitter', name)) {
    if (routes.some(matchesEverything) && routes.every((route) => isSet(route, 'destination.requestTimeout')))
      return undefined;
    return hasRouter
      ? 'destination.requestTimeout on every route of its ServiceRouter, with a last route that has no match'
      : 'destination.requestTimeout in a ServiceRouter with one route that has no match, as a ServiceSplitter has no timeout';
  }
  return isSet(specOf('ServiceResolver', name), 'requestTimeout') ? undefined : 'requestTimeout in its ServiceResolver';
}

function serviceWarnings(name: string, specOf: SpecLookup): string[] {
  const defaults = specOf('ServiceDefaults', name);
  const proxyDefaults = specOf('ProxyDefaults', 'global');
  const protocol = textAt(defaults, 'protocol') ?? textAt(proxyDefaults, 'config.protocol');
  // A name that leads to another has that one's limits, and a destination outside the mesh has no proxy of its own.
  const leadsElsewhere = (textAt(specOf('ServiceResolver', name), 'redirect.service') ?? name) !== name;
  if (!isHttp(protocol) || leadsElsewhere || valuesAt(defaults, 'destination.addresses').length > 0) return [];
  const hasLocalLimit = !isSet(defaults, 'localRequestTimeoutMs') && !liftsLocalLimit(proxyDefaults);
  // A ServiceDefaults with no protocol would turn the callers' side back to tcp.
  const localFields = textAt(defaults, 'protocol') ? 'localRequestTimeoutMs' : 'protocol and localRequestTimeoutMs';
  const remedies = [hasLocalLimit && `${localFields} in its ServiceDefaults`, callersRemedy(name, specOf)];
  const missing = remedies.filter(Boolean).join(', and ');
  return missing ? [`${quote(name)} has the protocol ${protocol}, so ${LIMIT}; for longer ones, set ${missing}`] : [];
}

function meshWideWarnings(proxyDefaults: unknown): string[] {
  const protocol = textAt(proxyDefaults, 'config.protocol');
  if (!isHttp(protocol)) return [];
  const local = liftsLocalLimit(proxyDefaults) ? '' : 'config.local_request_timeout_ms here, and ';
  return [
    `this gives every service the protocol ${protocol}, which breaks calls to one that speaks another, such as a database; set the protocol by name in a ServiceDefaults, or give each such service a ServiceDefaults with protocol: tcp`,
    `with the protocol ${protocol}, ${LIMIT}; for longer ones, set ${local}requestTimeout in each service's ServiceResolver`,
  ];
}

/** What an HTTP protocol would break once this resource is applied beside the `others`. */
export function protocolWarnings({ kind, entryName, spec }: ConfigResource, others: SpecLookup): string[] {
  if (kind.kind === 'ProxyDefaults') return meshWideWarnings(spec);
  if (!KINDS_WITH_A_SAY.includes(kind.kind)) return [];
  return serviceWarnings(entryName, (wanted, name) => (wanted === kind.kind ? spec : others(wanted, name)));
}
