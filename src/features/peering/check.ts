import type { ConsulClient } from '../../consul/client.ts';
import { explainState } from '../../consul/peering-state.ts';
import {
  callsThroughOwnGateways,
  type ImportedInstance,
  isHealthy,
  listPeerings,
  meshGatewayAddresses,
  type Peering,
  peersThroughGateways,
} from '../../consul/peerings.ts';
import { type Check, error, type Finding, info, warning } from '../../diagnose/doctor/check.ts';
import { reachConsul } from '../../diagnose/doctor/consul-access.ts';
import { CRDS } from '../../kube/cache/custom-resources.ts';
import { APPLY_CRDS, crdNameOf } from '../../mesh/config-entries/kinds.ts';
import { asSentence } from '../../diagnose/trace/step.ts';
import { describeResource, listResources, PEERING_KINDS, type PeeringResource } from './resource.ts';
import { makerOf } from './rules.ts';

/** Envoy keeps only the first of several endpoints with one address, healthy or not. A gateway sends to it all the same. */
export const DIALS_PEERS_DIRECTLY =
  "callers dial a peer's mesh gateways themselves, so where those share a load balancer, calls can fail while one of their pods is starting or stopping";

function checkResource(resource: PeeringResource): Finding[] {
  const { kind, namespace, name, status } = resource;
  const synced = status.conditions?.find(({ type }) => type === 'Synced');
  if (synced?.status === 'True') return [];
  return [
    warning(
      `${describeResource(resource)} is not synced: ${synced?.message ?? 'the controller has not got to it'}`,
      `See kubectl --namespace ${namespace} describe ${kind.plural} ${name}`,
    ),
  ];
}

/** A peering of this cluster's that no resource looks after any more. */
function checkUnmanaged(peering: Peering, resources: PeeringResource[], clusterId: string): Finding[] {
  const { Name, State } = peering;
  const maker = makerOf(peering, clusterId);
  const named = resources.filter(({ name }) => name === Name);
  const isMisplaced = ({ status }: PeeringResource): boolean =>
    status.conditions?.some(({ reason }) => reason === 'WrongNamespace') ?? false;
  const isManaged = (resource: PeeringResource): boolean =>
    !isMisplaced(resource) && (resource.namespace === maker || resource.status.state !== undefined);
  if (maker === undefined || State === 'DELETING' || named.some(isManaged)) return [];
  const own = named.find(({ namespace }) => namespace === maker);
  return [
    own
      ? warning(
          `the peering ${Name} is still ${State}, although its namespace ${maker} may no longer peer`,
          `End it with kubectl --namespace ${maker} delete ${own.kind.plural} ${Name}, or add ${maker} to the chart's peering.namespaces.`,
        )
      : warning(
          `the peering ${Name} is still ${State}, although its resource in the namespace ${maker} has gone`,
          `Apply that resource again, or end it with consul peering delete -name ${Name}`,
        ),
  ];
}

/** Callers' proxies see only the health of the peer's gateway, so nothing else here shows this. */
async function* checkImports(consul: ConsulClient, peering: Peering, signal: AbortSignal): AsyncGenerator<Finding> {
  const peer = peering.Name;
  for (const name of peering.StreamStatus?.ImportedServices ?? []) {
    const path = `/v1/health/service/${encodeURIComponent(name)}`;
    const instances = await consul.get<ImportedInstance[] | null>(path, signal, { peer });
    if (!instances?.length || instances.some(isHealthy)) continue;
    yield warning(
      `every instance of ${name} at the peer ${peer} is unhealthy, so calls to it are reset`,
      'See to its pods in that cluster.',
    );
  }
}

async function* checkCallersMode(
  consul: ConsulClient,
  peerings: Peering[],
  signal: AbortSignal,
): AsyncGenerator<Finding> {
  if (!peerings.some(({ StreamStatus }) => StreamStatus?.ImportedServices?.length)) return;
  if (await callsThroughOwnGateways(consul, signal)) return;
  yield warning(DIALS_PEERS_DIRECTLY, 'Set meshGateway.mode: local in the ProxyDefaults.');
}

async function* checkGateways(consul: ConsulClient, peerings: Peering[], signal: AbortSignal): AsyncGenerator<Finding> {
  const usesGateways = await peersThroughGateways(consul, signal);
  const exports = peerings.some(({ StreamStatus }) => StreamStatus?.ExportedServices?.length);
  if ((usesGateways || exports) && (await meshGatewayAddresses(consul, signal)).length === 0) {
    yield error(
      'no mesh gateway has an address at which peers could reach this cluster',
      "Set the chart's meshGateway.enabled, and see that the gateway's Service has an address.",
    );
  }
  if (usesGateways || peerings.every(({ PeerID }) => PeerID)) return;
  yield info(
    "peers dial this cluster's servers at their own addresses, which change with their pods",
    'Set peering.peerThroughMeshGateways in the Mesh of both clusters.',
  );
}

export const peeringCheck: Check = {
  id: 'peering',
  title: 'every peering is active, and calls can cross it',
  async *run(installation, signal) {
    const { kube } = installation;
    for (const kind of PEERING_KINDS) {
      if (!(await kube.get(CRDS, { name: crdNameOf(kind) }, signal)))
        yield error(`peering is on, but ${kind.kind} has no CRD`, `Add it: ${APPLY_CRDS}`);
    }
    const resources = await listResources(kube, signal);
    yield* resources.flatMap(checkResource);
    const consul = await reachConsul(installation, signal);
    const peerings = await listPeerings(consul, signal);
    yield* checkGateways(consul, peerings, signal);
    yield* checkCallersMode(consul, peerings, signal);
    for (const peering of peerings) {
      yield* checkUnmanaged(peering, resources, installation.clusterId);
      if (peering.State === 'ACTIVE') yield* checkImports(consul, peering, signal);
      else yield warning(`the peering ${peering.Name} is ${peering.State}`, asSentence(explainState(peering)));
    }
  },
};
