import { explainState } from '../../../consul/peering-state.ts';
import { type ImportedInstance, isHealthy, isImported, type Peering } from '../../../consul/peerings.ts';
import { hostAndPort } from '../../../consul/servers.ts';
import { ANNOTATIONS } from '../../../mesh/annotations/table.ts';
import { splitName } from '../../../mesh/namespaces/names.ts';
import { notInjected } from '../pods/caller.ts';
import type { HttpRequest } from '../destination/dialed.ts';
import { type EnvoyEndpoint, readEnvoyClusters } from '../pods/envoy-config.ts';
import type { Call, GatewayTracer } from './gateway-tracer.ts';
import { podOfInstance } from '../mesh/instances.ts';
import { followInPeer, meshGatewaysOf, RUN_MESH_GATEWAY } from './peer-cluster.ts';
import { dataplaneResolves } from '../pods/pod-probes.ts';
import type { Sources } from '../sources.ts';
import { asSentence, checking, fail, pass, unknown, type Verdict, type Verdicts, warn, worstOfEach } from '../step.ts';
import { ownerOf } from '../pods/traced-pod.ts';
import { endsAt, type Destination, whyNotIntercepted } from '../destination/destination.ts';

/** A peer's service, as a call reaches it. */
export interface PeerTarget {
  peer: string;
  /** As the peer calls it. */
  name: string;
  request: HttpRequest;
  /** For a failover: the name in Envoy of the cluster that it stands in for. */
  inPlaceOf?: string;
}

/** What Consul makes up for an imported name. It stands for one of the peer's mesh gateways. */
interface ImportedProxy {
  Service: { Connect?: { PeerMeta?: { SNI?: string[] } } };
}

const VIRTUAL_NAME = /^([^.]+)\.virtual\.([^.]+)(?:\.peer)?\.consul$/;
const TRY_AGAIN = "A change takes some seconds to reach a proxy, so try again. If it stays, see the proxy's log.";

function whyNotImported(peering: Peering, { peer, name }: PeerTarget): Verdict {
  if (peering.State !== 'ACTIVE')
    return fail(
      `the peering ${peer} is ${peering.State}, and gives no way to ${name}`,
      asSentence(explainState(peering)),
    );
  const shortName = (each: string): string => splitName(each)?.name ?? each;
  const near = peering.StreamStatus?.ImportedServices?.find((each) => shortName(each) === shortName(name));
  const remedy = near
    ? `It exports ${near}. Write that name; docs/tasks/peering.md shows how, with namespaces on.`
    : `In the cluster ${peer}, add ${name} to the ExportedServices, with this cluster among its consumers.`;
  return fail(`the peer ${peer} does not export ${name} to this cluster`, remedy);
}

async function importedInstances(sources: Sources, { peer, name }: PeerTarget): Promise<ImportedInstance[]> {
  const path = `/v1/health/service/${encodeURIComponent(name)}`;
  return (await sources.fromConsul<ImportedInstance[] | null>(path, { peer })) ?? [];
}

/** A peer offers a way to an exported name only if it has a mesh gateway, and the name is in its mesh. */
async function whyNoProxy(sources: Sources, target: PeerTarget): Promise<Verdicts> {
  const { peer, name } = target;
  const exports = `the peer ${peer} exports ${name}`;
  if ((await importedInstances(sources, target)).length === 0)
    return { instances: fail(`${exports}, but has no instance of it`, `Start its pods in the cluster ${peer}.`) };
  const cause = `${exports}, but has no mesh gateway, or ${name} is not in its mesh`;
  return { route: fail(cause, `In the cluster ${peer}: ${RUN_MESH_GATEWAY}`) };
}

const describeEndpoints = (endpoints: EnvoyEndpoint[]): string =>
  [...new Set(endpoints.map(({ address, port }) => hostAndPort(address, port)))].join(', ');

/** Judges the hop from a proxy to the peer's gateways, by that proxy's own endpoints. */
function checkHop(who: string, peer: string, endpoints: EnvoyEndpoint[]): Verdict {
  const healthy = endpoints.filter(({ isHealthy: isUp }) => isUp);
  if (endpoints.length === 0) return fail(`${who} has no way to the peer ${peer} yet`, TRY_AGAIN);
  if (healthy.length === 0)
    return fail(`no mesh gateway of the peer ${peer} is healthy`, `In the cluster ${peer}: ${RUN_MESH_GATEWAY}`);
  const at = describeEndpoints(healthy);
  if (!healthy.every(({ connections: { tried, failed } }) => tried > 0 && failed === tried))
    return pass(`${who} dials the peer ${peer} at ${at}`);
  return fail(
    `every connection of ${who} to the peer ${peer} at ${at} has failed`,
    `Open the way to ${at}, or correct meshGateway.wanAddress in the cluster ${peer}. Then call again.`,
  );
}

/** From the caller's Envoy, through this cluster's mesh gateway if it has that as its endpoint, to the peer's. */
async function checkPathToPeer({ sources, caller }: Call, target: PeerTarget, serverName: string): Promise<Verdict> {
  const { peer, name, inPlaceOf } = target;
  const isTargets = (cluster: string): boolean =>
    inPlaceOf
      ? /^failover-target~[1-9]/.test(cluster) && cluster.endsWith(`~${inPlaceOf}`)
      : `~${cluster}`.includes(`~${name}.default.${peer}.external.`);
  const [clusters, gateways] = await Promise.all([readEnvoyClusters(sources, caller), meshGatewaysOf(sources)]);
  const own = [...clusters].filter(([cluster]) => isTargets(cluster));
  const endpoints = own.flatMap(([, each]) => each);
  const gatewayAt = ({ address }: EnvoyEndpoint): (typeof gateways)[number] | undefined =>
    gateways.find(({ Service }) => Service.Address === address);
  const isLocal = endpoints.length > 0 ? endpoints.some(gatewayAt) : own.length > 0 && !gateways.some(isHealthy);
  if (!isLocal) return checkHop(`the proxy of pod ${caller.name}`, peer, endpoints);
  const [gateway] = endpoints.filter(({ isHealthy: isUp }) => isUp).flatMap((each) => gatewayAt(each) ?? []);
  if (!gateway)
    return fail("the call is sent through this cluster's mesh gateway, and none is healthy", RUN_MESH_GATEWAY);
  const pod = await podOfInstance(sources, gateway);
  if (!pod?.mesh) return unknown(`the mesh gateway ${gateway.Service.ID} is not the chart's, and was not looked into`);
  return checkHop(`the mesh gateway ${pod.name}`, peer, (await readEnvoyClusters(sources, pod)).get(serverName) ?? []);
}

/** What can be said from this cluster alone. A proxy sees only the peer's gateway, so it sends to unhealthy instances too. */
async function judgeFromHere(sources: Sources, target: PeerTarget): Promise<Verdicts> {
  const { peer, name } = target;
  const all = await importedInstances(sources, target);
  const healthy = all.filter(isHealthy).length;
  const remedy = `Give --peer-context the kubeconfig's context of the cluster ${peer}.`;
  const count = `${name} has ${healthy} of ${all.length} instances in rotation at the peer ${peer}`;
  let instances = pass(count);
  if (all.length === 0)
    instances = unknown(`${name} has no instance at the peer ${peer}, unless it is routed on there`, remedy);
  else if (healthy === 0) instances = fail(count, `Make its pods ready in the cluster ${peer}.`);
  return {
    intention: unknown(`only the peer ${peer} knows whether its intentions allow the call`, remedy),
    instances,
    port: unknown(`the pods of the peer ${peer} were not looked into`, remedy),
  };
}

/** The steps from `intention` on. */
export async function followToPeer(call: Call, target: PeerTarget): Promise<Verdicts> {
  const { sources } = call;
  const { peer, name } = target;
  const peerings = (await sources.fromConsul<Peering[] | null>('/v1/peerings')) ?? [];
  const peering = peerings.find(({ Name }) => Name === peer);
  if (!peering) {
    const known = peerings.map(({ Name }) => Name).join(', ') || 'none';
    const remedy = `Correct the peer's name, or peer with it as docs/tasks/peering.md shows.`;
    return { route: fail(`this cluster has no peering named ${peer}; it has ${known}`, remedy) };
  }
  const path = `/v1/health/connect/${encodeURIComponent(name)}`;
  const [proxy] = (await sources.fromConsul<ImportedProxy[] | null>(path, { peer })) ?? [];
  if (!proxy && peering.State === 'ACTIVE' && isImported(peering, name)) return whyNoProxy(sources, target);
  if (!proxy) return { route: whyNotImported(peering, target) };

  const state = `the peering ${peer} is ${peering.State}, so what this cluster knows of it may be out of date`;
  const peeringVerdict =
    peering.State === 'ACTIVE'
      ? pass(`the call goes to ${name} at the peer ${peer}`)
      : (sources.peer ? warn : unknown)(state, asSentence(explainState(peering)));
  const [pathToPeer, beyond] = await Promise.all([
    checking('the way to the peer', checkPathToPeer(call, target, proxy.Service.Connect?.PeerMeta?.SNI?.[0] ?? '')),
    followInPeer(call, peering, target),
  ]);
  return worstOfEach(
    beyond ?? (await judgeFromHere(sources, target)),
    { route: peeringVerdict },
    { route: pathToPeer },
  );
}

async function followVirtualName(call: Call, name: string, peer: string): Promise<Destination> {
  const { sources, caller, dialed } = call;
  if (!caller.mesh) return endsAt(notInjected(caller), 'caller');
  const listed = caller.mesh.options.upstreams?.find(
    ({ catalog }) => catalog.DestinationName === name && catalog.DestinationPeer === peer,
  );
  if (listed) {
    const cause = `pod ${caller.name} lists ${name} of the peer ${peer} as an upstream, so its proxy reaches it only at that local port`;
    return endsAt(fail(cause, `Dial localhost:${listed.catalog.LocalBindPort}.`));
  }
  const obstacle = whyNotIntercepted(sources.names, caller, name, undefined, dialed.port);
  if (obstacle || !caller.init?.redirection?.dns) {
    const cause = obstacle?.message ?? `pod ${caller.name} has Consul DNS off, so ${dialed.host} does not resolve`;
    const upstream = `${name}.svc.${peer}.peer:1234`;
    return endsAt(
      fail(cause, `Add ${upstream} to ${ANNOTATIONS.upstreams.key} of ${ownerOf(caller)}, and dial localhost:1234.`),
    );
  }
  const verdicts = await followToPeer(call, { peer, name, request: dialed.request });
  const destination =
    verdicts.route?.status === 'fail' || (await dataplaneResolves(sources, caller, dialed.host))
      ? pass(`${dialed.host} stands for ${name} at the peer ${peer}`)
      : fail(`Consul's DNS has no address for ${dialed.host}`, TRY_AGAIN);
  return { kind: 'gateway', verdicts: { destination, ...verdicts } };
}

export const peerTracer: GatewayTracer = {
  findDestination(call, otherwise) {
    const [, name, peer] = VIRTUAL_NAME.exec(call.dialed.host) ?? [];
    return name && peer ? followVirtualName(call, name, peer) : otherwise();
  },
  async followTarget(call, { target: { Peer: peer, Service: name }, request, isFailover, cluster }) {
    if (!peer) return undefined;
    const verdicts = await followToPeer(call, { peer, name, request, inPlaceOf: isFailover ? cluster : undefined });
    if (!isFailover) return verdicts;
    const local = call.sources.names.of(call.destination.name);
    const route = warn(
      `the call goes to the peer ${peer} by failover`,
      `See why ${local} has no instance in rotation.`,
    );
    return worstOfEach(verdicts, { route });
  },
};
