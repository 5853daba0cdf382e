import { isHealthy, type Peering } from '../../../consul/peerings.ts';
import { META } from '../../../mesh/keys.ts';
import { sourceName } from '../pods/caller.ts';
import type { HttpRequest } from '../destination/dialed.ts';
import type { Call } from './gateway-tracer.ts';
import { checkPorts } from '../mesh/instance-ports.ts';
import { checkInstances, podOfInstance } from '../mesh/instances.ts';
import { checkIntention } from '../mesh/intention.ts';
import { checkRoute, findWeightedTargets, type WeightedTarget } from '../mesh/route.ts';
import type { ProxyInstance, Sources } from '../sources.ts';
import { checking, fail, pass, unknown, type Verdict, type Verdicts, worstOfEach } from '../step.ts';
import type { MeshCall } from '../destination/destination.ts';

/** The part of a call that lies in the peer, read from that cluster itself. */

export const RUN_MESH_GATEWAY =
  "Set the chart's meshGateway.enabled, or see why the gateway's pods are not ready or are scaled to zero.";

export async function meshGatewaysOf(sources: Sources): Promise<ProxyInstance[]> {
  const names = await sources.fromConsul<object>('/v1/catalog/services', { filter: 'ServiceKind == "mesh-gateway"' });
  const lists = Object.keys(names).map((name) =>
    sources.fromConsul<ProxyInstance[]>(`/v1/health/service/${encodeURIComponent(name)}`),
  );
  return (await Promise.all(lists)).flat();
}

/** The other cluster's commands and names are not this one's, so each verdict says where it belongs. */
function labelledWithPeer(peer: string, verdicts: Verdicts): Verdicts {
  const place = (verdict: Verdict): Verdict => {
    // A manifest begins with a comment.
    const lead = verdict.remedy.startsWith('#') ? `# In the cluster ${peer}\n` : `In the cluster ${peer}: `;
    return {
      ...verdict,
      message: `at the peer ${peer}, ${verdict.message}`,
      remedy: verdict.remedy && lead + verdict.remedy,
    };
  };
  return Object.fromEntries(
    Object.entries(verdicts).flatMap(([id, verdict]) => (verdict ? [[id, place(verdict)]] : [])),
  );
}

/** `call` is the one that the peer's gateway makes, on behalf of `source` of the peer `from`. */
async function followTarget(
  call: MeshCall,
  weighted: WeightedTarget,
  { source, from }: { source: string; from: string },
): Promise<Verdicts> {
  const { sources } = call;
  if (weighted.isRemote || weighted.inRotation.some(({ Service }) => Service.Kind !== 'connect-proxy'))
    return { instances: unknown('the call goes on through another gateway, which is not followed') };
  const [intention, instances, port] = await Promise.all([
    checking(
      'intentions',
      checkIntention(sources, {
        source,
        peer: from,
        destination: weighted.target.Service,
        namespace: weighted.instances[0]?.Service.Meta?.[META.namespace] ?? call.caller.namespace,
        request: weighted.request,
        isBuiltin: async () => false,
      }),
    ),
    checkInstances(sources, weighted),
    checkPorts(call, weighted.inRotation),
  ]);
  return { intention, instances, port };
}

/**
 * Follows the call inside the peer. Undefined unless the trace was given a cluster that is the other side of this
 * peering.
 */
export async function followInPeer(
  { sources: here, caller, dialed }: Call,
  ours: Peering,
  { name, request }: { name: string; request: HttpRequest },
): Promise<Verdicts | undefined> {
  const sources = here.peer;
  if (!sources) return undefined;
  const peerings = (await sources.fromConsul<Peering[] | null>('/v1/peerings')) ?? [];
  const theirs = peerings.find(({ ID, PeerID }) => ID === ours.PeerID || PeerID === ours.ID);
  if (!theirs) return undefined;
  const gateway = (await meshGatewaysOf(sources)).find(isHealthy);
  if (!gateway) return labelledWithPeer(ours.Name, { route: fail('no mesh gateway is healthy', RUN_MESH_GATEWAY) });
  const pod = await podOfInstance(sources, gateway);
  if (!pod?.mesh)
    return labelledWithPeer(ours.Name, { route: unknown("the mesh gateway is not the chart's, and is not followed") });

  const destination = { kind: 'mesh', name, isListed: true, verdict: pass('') } as const;
  const call = { sources, caller: pod, destination, dialed: { ...dialed, request } };
  const weightedTargets = await findWeightedTargets(sources, pod, destination, call.dialed);
  const followed = await Promise.all(
    weightedTargets.map((weighted) => followTarget(call, weighted, { source: sourceName(caller), from: theirs.Name })),
  );
  const route = await checking('the route', checkRoute(sources, pod, destination, call.dialed, weightedTargets));
  return labelledWithPeer(ours.Name, worstOfEach(...followed, { route: route.status === 'pass' ? undefined : route }));
}
