import { isIP } from 'node:net';
import { ANNOTATIONS } from '../../../mesh/annotations/table.ts';
import type { CatalogUpstream } from '../../../mesh/catalog/types.ts';
import { PORTS } from '../../../mesh/pods/contract.ts';
import { hostAndPort } from '../../../consul/servers.ts';
import type { NameSpelling } from '../../name-spelling.ts';
import { catalogNames, nearService } from '../../near-miss.ts';
import { notInjected, sourceName } from '../pods/caller.ts';
import { leadsElsewhere } from '../mesh/chain.ts';
import { locate } from './cluster-names.ts';
import type { Dialed } from './dialed.ts';
import type { Call, GatewayTracer } from '../gateways/gateway-tracer.ts';
import { GATEWAY_TRACERS } from '../gateways/gateway-tracers.ts';
import { ingressTracer } from '../gateways/ingress-gateways.ts';
import { followKubernetesAddress } from './kubernetes-address.ts';
import { followToPeer } from '../gateways/peers.ts';
import { dataplaneResolves } from '../pods/pod-probes.ts';
import type { Sources } from '../sources.ts';
import { fail, pass, unknown, type Verdict } from '../step.ts';
import { whyNotLinked } from '../gateways/terminating/tracer.ts';
import {
  howToInject,
  howToRestart,
  ownerOf,
  proxyContainers,
  redirectsOutbound,
  type TracedPod,
  tracedPod,
} from '../pods/traced-pod.ts';
import { endsAt, meshDestinationsOnly, type Destination, whyNotRedirected, whyNotToItself } from './destination.ts';

const UPSTREAMS = ANNOTATIONS.upstreams.key;
const LOOPBACK = /^(localhost|127(\.\d+){3}|::1)$/;

/** Where the user has written a name, for messages, and how a name in Consul is spelt there. */
interface Mention {
  place: string;
  spell: (consulName: string) => string;
}

/** A query's name, and the name of a peer's service, belong to no namespace of this cluster. */
function describeUpstream(names: NameSpelling, upstream: CatalogUpstream): string {
  const { DestinationName: name, DestinationType, DestinationPeer } = upstream;
  return DestinationType === 'prepared_query' || DestinationPeer ? name : names.of(name);
}

/** Why Consul knows nothing of a name, or undefined if it does or if the `instances` step has the better answer. */
async function whyNoSuchName(sources: Sources, name: string, { place, spell }: Mention): Promise<Verdict | undefined> {
  if (leadsElsewhere(await sources.chain(name)) || (await sources.proxies(name)).length > 0) return undefined;
  const missing = `Consul has no service named ${sources.names.of(name)} in the mesh`;
  const [service] = await sources.servicesNamed(name);
  if (service) {
    const pods = (await sources.podsBehind(service)).map(tracedPod);
    const [pod] = pods;
    const names = pods.flatMap(({ mesh }) => mesh?.record.services.map((each) => each.name) ?? []);
    if (!pod || names.includes(name)) return undefined;
    const behind = `the pods of Service ${service.namespace}/${service.name}`;
    if (!names[0]) return fail(`${missing}: ${behind} are not injected`, howToInject(pod));
    return fail(
      `${missing}: ${behind} are there as ${sources.names.of(names[0])}`,
      `Write ${spell(names[0])} ${place}.`,
    );
  }
  const unlinked = await whyNotLinked(sources, name);
  if (unlinked) return unlinked;
  const near = nearService(sources.names, name, await catalogNames(await sources.consul(), sources.signal));
  if (near) return fail(missing, `Did you mean ${spell(near)}? Write that ${place}.`);
  return fail(missing, `Start that service, or correct the name ${place}. consul-injector status -A lists the names.`);
}

function findUpstream({ mesh }: TracedPod, { host, port }: Dialed): CatalogUpstream | undefined {
  const loopback = mesh?.record.dualStack ? '::1' : '127.0.0.1';
  const hosts = host === 'localhost' ? ['127.0.0.1', '::1'] : [host];
  const isDialed = ({ LocalBindAddress: address = loopback, LocalBindPort }: CatalogUpstream): boolean =>
    LocalBindPort === port && (hosts.includes(address) || (LOOPBACK.test(host) && ['0.0.0.0', '::'].includes(address)));
  return mesh?.options.upstreams?.map(({ catalog }) => catalog).find(isDialed);
}

async function followUpstream(call: Call, upstream: CatalogUpstream): Promise<Destination> {
  const { sources, caller, dialed } = call;
  const { DestinationName: name, DestinationType, DestinationPeer, Datacenter, LocalBindPort } = upstream;
  const local = `local port ${LocalBindPort} is the upstream ${describeUpstream(sources.names, upstream)}`;
  if (DestinationPeer && caller.mesh?.record.proxy === 'dataplane') {
    const verdicts = await followToPeer(call, { peer: DestinationPeer, name, request: dialed.request });
    return { kind: 'gateway', verdicts: { destination: pass(`${local} at the peer ${DestinationPeer}`), ...verdicts } };
  }
  const isElsewhere = DestinationPeer || (Datacenter && Datacenter !== (await sources.chain(name)).Datacenter);
  if (DestinationType === 'prepared_query' || isElsewhere) {
    return endsAt(
      unknown(`${local}; prepared queries, other datacenters and the builtin proxy's peers are not followed`),
    );
  }
  const isKnownToProxy = (arg: string): boolean =>
    arg.startsWith(`-upstream=${name}:`) && arg.endsWith(`:${LocalBindPort}`);
  if (caller.mesh?.record.proxy === 'builtin' && !proxyContainers(caller.object)[0]?.args?.some(isKnownToProxy)) {
    return endsAt(
      fail(`${local}, which was listed after the builtin proxy started`, `To apply it, ${howToRestart(caller)}.`),
    );
  }
  const missing = await whyNoSuchName(sources, name, {
    place: `in ${UPSTREAMS} of ${ownerOf(caller)}`,
    spell: (each) => sources.names.of(each),
  });
  if (missing) return endsAt({ ...missing, message: `${local}, but ${missing.message}` });
  return { kind: 'mesh', name, isListed: true, verdict: pass(local) };
}

function noSuchUpstream(names: NameSpelling, caller: TracedPod, { host, port }: Dialed): Destination {
  if (port === undefined)
    return endsAt(unknown(`${host} needs a port to be followed`, `Give one, as in ${host}:1234.`));
  const ownPorts = caller.object.spec?.containers.flatMap(({ ports = [] }) => ports) ?? [];
  if (ownPorts.some(({ containerPort }) => containerPort === port)) {
    return endsAt(unknown(`port ${port} is the pod's own, so the call does not leave the pod and is not followed`));
  }
  if (!caller.mesh) return endsAt(notInjected(caller), 'caller');
  const listed = (caller.mesh.options.upstreams ?? []).map(
    ({ catalog }) =>
      `${describeUpstream(names, catalog)} at ${hostAndPort(catalog.LocalBindAddress ?? 'localhost', catalog.LocalBindPort)}`,
  );
  const ignored = caller.mesh.problems.map((problem) => `; ignored: ${problem}`).join('');
  return endsAt(
    fail(
      `no upstream of pod ${caller.name} is at ${hostAndPort(host, port)}; it has ${listed.join(', ') || 'none'}${ignored}`,
      `Dial an upstream's port, or add NAME:${port} to ${UPSTREAMS} of ${ownerOf(caller)}.`,
    ),
  );
}

async function followConsulName(sources: Sources, caller: TracedPod, { host, port }: Dialed): Promise<Destination> {
  const name = /^([^.]+)\.virtual\.consul$/.exec(host)?.[1];
  if (!name) return endsAt(unknown(`of Consul's names, only NAME.virtual.consul is followed`));
  if (!caller.mesh) return endsAt(notInjected(caller), 'caller');
  const obstacle = whyNotRedirected(sources.names, caller, name, undefined, port);
  if (obstacle) return endsAt(obstacle);
  if (name === sourceName(caller)) return endsAt(whyNotToItself(sources.names, caller));
  if (!caller.init?.redirection?.dns) {
    const remedy = `Dial the Service's name, or annotate the pods of ${ownerOf(caller)} with ${ANNOTATIONS.consulDns.key}: "true".`;
    return endsAt(fail(`pod ${caller.name} has Consul DNS off, so ${host} does not resolve`, remedy));
  }
  // Consul's DNS knows only Consul's own names.
  const missing = await whyNoSuchName(sources, name, { place: 'before .virtual.consul', spell: (each) => each });
  if (missing) return endsAt(missing);
  if (await dataplaneResolves(sources, caller, host)) {
    return {
      kind: 'mesh',
      name,
      isListed: false,
      verdict: pass(`${host} is Consul's address for ${sources.names.of(name)}`),
    };
  }
  return endsAt(
    fail(
      `Consul's DNS, asked on port ${PORTS.dns} of pod ${caller.name}, has no address for ${host}`,
      `Dial the Service's name, or let queries read the catalog: set acls.init.anonymousDns=true in the chart.`,
    ),
  );
}

/** An outside host is never dialled, so a call that may leave stays `unknown`. */
async function followOutside(sources: Sources, caller: TracedPod, host: string, port?: number): Promise<Verdict> {
  const outside = `${host} is no Service or pod of this cluster`;
  const untested = 'whether it answers was not tried';
  if (!redirectsOutbound(caller, isIP(host) ? host : undefined, port))
    return unknown(`${outside}, and is dialled with no proxy; ${untested}`);
  // The name is not resolved here, so it may have an address that is excluded.
  if (!isIP(host) && caller.init?.redirection?.excludeOutboundCidrs.length) {
    return unknown(`${outside}, and may be among the addresses that bypass the proxy; ${untested}`);
  }
  const closed = await meshDestinationsOnly(sources, caller, outside, port);
  return (
    closed ??
    unknown(`${outside}, so the proxy of ${sources.names.of(sourceName(caller))} passes the call through; ${untested}`)
  );
}

async function findWithoutGateways(sources: Sources, caller: TracedPod, dialed: Dialed): Promise<Destination> {
  const upstream = findUpstream(caller, dialed);
  if (upstream) return followUpstream({ sources, caller, dialed }, upstream);
  if (LOOPBACK.test(dialed.host)) return noSuchUpstream(sources.names, caller, dialed);
  if (dialed.host.endsWith('.consul')) return followConsulName(sources, caller, dialed);
  const located = await locate(sources, caller, dialed.host);
  if (located.kind === 'nothing') return endsAt(located.verdict);
  if (located.kind !== 'outside') return followKubernetesAddress(sources, caller, located, dialed);
  const verdict = await followOutside(sources, caller, located.host, dialed.port);
  return endsAt(
    located.hint ? { ...verdict, remedy: `Did you mean ${located.hint}? ${verdict.remedy}`.trim() } : verdict,
  );
}

/** What the dialled address stands for, as seen from the caller. */
export function findDestination(sources: Sources, caller: TracedPod, dialed: Dialed): Promise<Destination> {
  const ask = ([tracer, ...rest]: GatewayTracer[]): Promise<Destination> => {
    if (!tracer) return findWithoutGateways(sources, caller, dialed);
    return tracer.findDestination ? tracer.findDestination({ sources, caller, dialed }, () => ask(rest)) : ask(rest);
  };
  // A call through an ingress gateway goes on through the mesh, which asks the other tracers in its turn.
  return ask([ingressTracer, ...GATEWAY_TRACERS]);
}
