import { isIP } from 'node:net';
import { ANNOTATIONS } from '../../../../mesh/annotations/table.ts';
import { describeTarget } from '../../mesh/chain.ts';
import { locate } from '../../destination/cluster-names.ts';
import type { Call, GatewayTracer } from '../gateway-tracer.ts';
import { checkRoute } from '../../mesh/route.ts';
import type { Sources } from '../../sources.ts';
import { checking, fail, unknown, type Verdict, warn } from '../../step.ts';
import { ownerOf, redirectsOutbound } from '../../pods/traced-pod.ts';
import { endsAt, meshDestinationsOnly, type Destination } from '../../destination/destination.ts';
import { followDestination, readDestinations, whyPortIsTaken } from './destinations.ts';
import { checkLinkedIntention, followToGateway, gatewaysFor, instancesNamed, isGateway } from './linked-service.ts';

/** Why a name with instances outside the mesh cannot be called in it. Undefined for any other name. */
export async function whyNotLinked(sources: Sources, name: string): Promise<Verdict | undefined> {
  if ((await instancesNamed(sources, name)).length === 0) return undefined;
  const gateways = await gatewaysFor(sources, name);
  return Array.isArray(gateways) ? undefined : gateways;
}

/** Consul's DNS gives such a name the outside service's real address, which the caller's proxy does not know. */
async function followServiceName({ sources, caller, dialed }: Call, name: string): Promise<Destination | undefined> {
  if (!(await sources.proxies(name)).some(isGateway)) return undefined;
  const cause = `${dialed.host} is the real address of ${sources.names.of(name)}, so the call goes around its gateway`;
  const remedy = `Dial ${name}.virtual.consul, or list ${sources.names.of(name)} in ${ANNOTATIONS.upstreams.key} of ${ownerOf(caller)}.`;
  const isRedirected = redirectsOutbound(caller, undefined, dialed.port);
  const closed = isRedirected && (await meshDestinationsOnly(sources, caller, cause, dialed.port));
  return endsAt(closed ? fail(closed.message, remedy) : warn(`${cause}, with no mTLS or intentions`, remedy));
}

/** Follows calls to registered services and to destinations. */
export const terminatingTracer: GatewayTracer = {
  async findDestination(call, otherwise) {
    const { sources, caller, dialed } = call;
    const { host, port } = dialed;
    if (caller.mesh?.record.proxy !== 'dataplane') return otherwise();
    const name = /([^.]+)\.service\.consul$/.exec(host)?.[1];
    if (name) return (await followServiceName(call, name)) ?? otherwise();
    const destination = await otherwise();
    const isLocal = (destination.kind === 'mesh' && destination.isListed) || /^(localhost$|127\.|::1$)/.test(host);
    if (isLocal || !redirectsOutbound(caller, isIP(host) ? host : undefined, port)) return destination;
    // If Consul cannot be read, the steps of the ordinary destination say so.
    const destinations = await readDestinations(sources).catch(() => []);
    const atHost = destinations.filter(({ Destination }) => Destination.Addresses.includes(host));
    if (port === undefined && atHost[0]) {
      const remedy = `Give one, as in ${host}:${atHost[0].Destination.Port}.`;
      return endsAt(unknown(`${host} is a destination, and needs a port to be followed`, remedy));
    }
    const onPort = destinations.filter(({ Destination }) => Destination.Port === port);
    const dialledOne = onPort.find((entry) => atHost.includes(entry));
    if (dialledOne) return followDestination(call, dialledOne);
    const byAddress = onPort.flatMap(({ Destination }) => Destination.Addresses).find((address) => isIP(address));
    if (
      byAddress &&
      !isIP(host) &&
      !host.endsWith('.consul') &&
      (await locate(sources, caller, host)).kind === 'outside'
    ) {
      const message = `${host} is not resolved here, and may have the address of a destination on port ${port}`;
      return endsAt(unknown(message, `Trace its IP address, as in ${byAddress}:${port}.`));
    }
    const hasFailed = destination.kind === 'end' && destination.verdict.status === 'fail';
    const taken = onPort.length > 0 && !hasFailed && (await whyPortIsTaken(call, destination, onPort));
    return taken ? endsAt(taken) : destination;
  },

  async followTarget(call, weighted) {
    const { sources, caller, destination, dialed } = call;
    const { target, instances, isRemote, request } = weighted;
    if (isRemote || instances.length === 0 || !instances.every(isGateway) || !target.Name) return undefined;
    if (caller.mesh?.record.proxy !== 'dataplane') {
      const message = `${describeTarget(sources.names, target)} is behind a terminating gateway, which is followed only from Envoy`;
      return { instances: unknown(message) };
    }
    const [intention, route] = await Promise.all([
      checkLinkedIntention(call, target.Service, request),
      checking('the route', checkRoute(sources, caller, destination, dialed, [weighted])),
    ]);
    // With no intention, the caller's proxy may have heard nothing of the name.
    if (intention.status === 'fail') return { intention, route };
    const linked = { name: target.Service, cluster: target.Name };
    return { intention, route, ...(await followToGateway(call, linked)) };
  },
};
