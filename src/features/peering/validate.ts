import {
  callsThroughOwnGateways,
  meshGatewayAddresses,
  peersThroughGateways,
  readPeering,
} from '../../consul/peerings.ts';
import { CONFIG_GROUP } from '../../mesh/config-entries/kinds.ts';
import { isObject } from '../../mesh/values/json.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { AdmissionRequest } from '../../webhook/decode.ts';
import { HttpError } from '../../webhook/http-error.ts';
import type { AdmissionResponse } from '../../webhook/response.ts';
import { allowed, denied } from '../../webhook/validate-config-entry.ts';
import { NO_GATEWAY } from './acceptor.ts';
import { DIALS_PEERS_DIRECTLY } from './check.ts';
import type { PeeringContext } from './context.ts';
import { ACCEPTOR, listResources, PEERING_KINDS, type PeeringResource, readResource } from './resource.ts';
import {
  chooseOwner,
  duplicateProblem,
  namespaceProblem,
  ownershipProblem,
  secretNotAllowed,
  specProblem,
} from './rules.ts';

/** Less than the chart gives the webhook, so that the user is told why a resource was not checked. */
const TIMEOUT_MS = 3000;

const NOT_THROUGH_GATEWAYS =
  "the Mesh does not set peering.peerThroughMeshGateways, so the other cluster must reach this one's servers at their own addresses; set it on both sides before the token is copied";

async function review(resource: PeeringResource, { kube, consul, policy }: PeeringContext): Promise<AdmissionResponse> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const [namesakes, peering, usesGateways, callsThroughOwn] = await Promise.all([
    listResources(kube, signal, resource.name),
    readPeering(consul, resource.name, signal),
    peersThroughGateways(consul, signal),
    callsThroughOwnGateways(consul, signal),
  ]);
  const staying = namesakes.filter(({ isDeleting }) => !isDeleting);
  const owner = chooseOwner(staying, peering, policy);
  if (owner && (owner.namespace !== resource.namespace || owner.kind !== resource.kind))
    return denied(duplicateProblem(owner).message);
  const isGoing = peering?.State === 'DELETING' || staying.length < namesakes.length;
  const warnings = [
    isGoing ? undefined : ownershipProblem(resource, peering, policy)?.message,
    policy.secretNames.includes(resource.secret.name) ? undefined : secretNotAllowed(resource).message,
    callsThroughOwn ? undefined : `${DIALS_PEERS_DIRECTLY}; set meshGateway.mode: local in the ProxyDefaults`,
  ];
  if (resource.kind === ACCEPTOR && !usesGateways) warnings.push(NOT_THROUGH_GATEWAYS);
  else if (resource.kind === ACCEPTOR && (await meshGatewayAddresses(consul, signal)).length === 0)
    warnings.push(NO_GATEWAY.message);
  return allowed(...warnings.filter((warning) => warning !== undefined));
}

/** Handles `/validate-peering`: refuses a resource that would never count, and warns of what keeps it from peering. */
export async function validatePeering(request: AdmissionRequest, context: PeeringContext): Promise<AdmissionResponse> {
  const { operation, subResource, object } = request;
  const kind = PEERING_KINDS.find((known) => request.kind.group === CONFIG_GROUP && known.kind === request.kind.kind);
  if (!kind || subResource || !['CREATE', 'UPDATE'].includes(operation)) return allowed();
  if (!isObject(object) || !isObject(object.metadata))
    throw new HttpError(400, `request.object: expected the ${kind.kind} to admit`);
  const resource = { ...readResource(kind, object), namespace: request.namespace ?? '' };
  // While consul-k8s runs, its own webhook judges the resources.
  if (resource.isDeleting || context.consulK8s.state === 'running') return allowed();
  const problem = namespaceProblem(resource, context.policy) ?? specProblem(resource);
  if (problem) return denied(problem.message);
  return review(resource, context).catch((error: unknown) => {
    context.logger.warn({ peer: resource.name, error: messageOf(error) }, 'admitted a resource unchecked');
    return allowed('Consul could not check this resource; its Synced condition will say whether Consul accepts it');
  });
}
