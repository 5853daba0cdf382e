import { isIP } from 'node:net';
import { textIn } from '../../mesh/config-entries/references.ts';
import type { ConfigResource } from '../../mesh/config-entries/resource.ts';
import { textAt, valuesAt } from '../../mesh/config-entries/spec-fields.ts';
import { inShortNames } from '../../mesh/config-entries/translation.ts';
import type { ServiceFacts } from '../../mesh/routing/cluster-facts.ts';
import type { StoredRoute } from '../../mesh/routing/stored-route.ts';
import { quote } from '../../runtime/errors.ts';
import { GATEWAY_KIND, isDestination, type Link, writtenLinks } from './links.ts';

/** What Consul accepts of a gateway or a destination, and then does otherwise than its writer expects. `apply` and `doctor` both say it. */

export interface Pitfall {
  cause: string;
  remedy: string;
  /** It makes no call fail, and may be what the writer means. */
  mayBeMeant?: true;
}

export interface Surroundings {
  /** The Mesh sets `meshDestinationsOnly`. */
  isClosed: boolean;
  /** The names of the gateways that the chart runs. */
  ownGateways: readonly string[];
  routes: Iterable<StoredRoute>;
  service: (namespace: string, name: string) => ServiceFacts | undefined;
  /** The ServiceDefaults of a name in Consul. */
  defaultsOf: (name: string) => ConfigResource | undefined;
  /** The resources of all terminating gateways. */
  gateways: ConfigResource[];
}

const MAX_SERVICES_SHOWN = 3;
const CLOSE_THE_MESH = 'to refuse those calls, set transparentProxy.meshDestinationsOnly in the Mesh resource';

function destinationOf({ spec }: ConfigResource): { port: number; hostname?: string; isHttp: boolean } {
  const addresses = valuesAt(spec, 'destination.addresses').map(String);
  return {
    port: Number(valuesAt(spec, 'destination.port')[0]),
    hostname: addresses.find((address) => !isIP(address)),
    // Callers' proxies read a destination's protocol from its own entry alone.
    isHttp: (textAt(spec, 'protocol') ?? 'tcp').toLowerCase() !== 'tcp',
  };
}

function takenPort(port: number, { routes, service }: Surroundings): Pitfall[] {
  const addresses = [...routes].flatMap((route) => route.addresses);
  const onPort = addresses.filter((each) =>
    service(each.namespace, each.service)?.ports.some((own) => own.port === port),
  );
  const names = [...new Set(onPort.map((each) => `${each.namespace}/${each.service}`))].sort();
  if (names.length === 0) return [];
  const more = names.length > MAX_SERVICES_SHOWN ? ` and ${names.length - MAX_SERVICES_SHOWN} more` : '';
  const shown = `${names.slice(0, MAX_SERVICES_SHOWN).join(', ')}${more}`;
  return [
    {
      cause: `a destination takes its whole port from each caller that an intention allows, so their calls to port ${port} of Service ${shown} fail`,
      remedy: 'declare the host with a Registration instead, which takes no port, or give those Services another port',
    },
  ];
}

/** A caller's proxy finds a `tcp` host name in the app's own TLS handshake, which the gateway would wrap in a second one. */
function doubleTls({ name, fields }: Link, defaults: ConfigResource | undefined): Pitfall[] {
  const destination = defaults && isDestination(defaults) ? destinationOf(defaults) : undefined;
  if (!destination?.hostname || destination.isHttp || !textIn(fields, 'caFile')) return [];
  return [
    {
      cause: `the tcp destination ${quote(name)} is a host name, so it gets only calls that the app wraps in TLS, and its link's caFile wraps them again`,
      remedy: 'set protocol: http in its ServiceDefaults and call it in plain HTTP, or remove caFile',
    },
  ];
}

function destinationPitfalls(resource: ConfigResource, around: Surroundings): Pitfall[] {
  const { port, hostname, isHttp } = destinationOf(resource);
  const pitfalls = takenPort(port, around);
  if (hostname && isHttp && port !== 80) {
    pitfalls.push({
      cause: `a caller's proxy knows this destination by the Host ${hostname} alone, and answers 404 to ${hostname}:${port}, which most clients send`,
      remedy: 'have the app send that Host, or declare the host with a Registration instead',
      mayBeMeant: true,
    });
  }
  if (!around.isClosed) {
    pitfalls.push({
      cause: 'a caller that no intention allows goes around the gateway, and still reaches this destination',
      remedy: CLOSE_THE_MESH,
      mayBeMeant: true,
    });
  }
  const links = around.gateways.flatMap(writtenLinks).filter(({ name }) => name === resource.entryName);
  return [...pitfalls, ...links.flatMap((link) => doubleTls(link, resource))];
}

function linkPitfalls({ name, fields }: Link): Pitfall[] {
  const [caFile, sni] = [textIn(fields, 'caFile'), textIn(fields, 'sni')];
  const link = `the link ${quote(name)}`;
  const pitfalls: Pitfall[] = [];
  if (sni && !caFile)
    pitfalls.push({
      cause: `${link} has an sni and no caFile, so the gateway calls with no TLS`,
      remedy: 'add a caFile',
    });
  if (caFile && !sni) {
    pitfalls.push({
      cause: `${link} has a caFile and no sni, so the gateway takes a certificate of that CA for any host`,
      remedy: "set sni to the host's name",
    });
  }
  if (valuesAt(fields, 'secretRef').length > 0) {
    pitfalls.push({
      cause: `the secretRef of ${link} has no effect`,
      remedy: "list the Secret under the gateway's extraVolumes in the chart, and roll the gateway when it changes",
    });
  }
  return pitfalls;
}

function gatewayPitfalls(resource: ConfigResource, around: Surroundings): Pitfall[] {
  const { ownGateways, isClosed, defaultsOf } = around;
  const links = writtenLinks(resource);
  const pitfalls = links.flatMap((link) => [...linkPitfalls(link), ...doubleTls(link, defaultsOf(link.name))]);
  if (ownGateways.length > 0 && !ownGateways.includes(resource.entryName.toLowerCase())) {
    pitfalls.push({
      cause: `a TerminatingGateway configures the gateway of its own name, and the chart runs only ${ownGateways.map((name) => quote(name)).join(', ')}`,
      remedy: 'give the resource that name, unless you run this gateway yourself',
      mayBeMeant: true,
    });
  }
  if (links.length > 0 && !isClosed) {
    pitfalls.push({
      cause:
        "a caller that dials a linked service's real address, or NAME.service.consul, goes around the gateway and its intentions",
      remedy: CLOSE_THE_MESH,
      mayBeMeant: true,
    });
  }
  return pitfalls;
}

/** None for a resource that is neither a terminating gateway nor a destination. `surroundings` is then not asked. */
export function pitfallsOf(resource: ConfigResource, surroundings: () => Surroundings): Pitfall[] {
  if (resource.kind !== GATEWAY_KIND && !isDestination(resource)) return [];
  const found = (isDestination(resource) ? destinationPitfalls : gatewayPitfalls)(resource, surroundings());
  return found.map((pitfall) => ({ ...pitfall, cause: inShortNames(pitfall.cause, resource) }));
}

/** What the cluster's resources say of the surroundings. */
export function surroundingsIn(
  all: Iterable<ConfigResource>,
): Pick<Surroundings, 'isClosed' | 'defaultsOf' | 'gateways'> {
  const live = [...all].filter(({ isDeleting, isForeignEntry }) => !isDeleting && !isForeignEntry);
  const defaults = new Map(live.filter(isDestination).map((resource) => [resource.entryName, resource]));
  return {
    isClosed: live.some(
      ({ kind, spec }) =>
        kind.kind === 'Mesh' && valuesAt(spec, 'transparentProxy.meshDestinationsOnly').includes(true),
    ),
    defaultsOf: (name) => defaults.get(name),
    gateways: live.filter(({ kind }) => kind === GATEWAY_KIND),
  };
}
