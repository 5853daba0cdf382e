import type { V1Secret } from '@kubernetes/client-node';
import {
  deletePeering,
  generateToken,
  meshGatewayAddresses,
  type Peering,
  peersThroughGateways,
} from '../../consul/peerings.ts';
import { hasStatus } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resources.ts';
import type { Problem } from '../../mesh/config-entries/problem.ts';
import type { PeeringContext } from './context.ts';
import { type PeeringResource, versionOf } from './resource.ts';
import type { Outcome, ResourceWriter } from './resource-writer.ts';
import { markOf } from './rules.ts';
import { tokenIn } from './token.ts';
import { isAcceptorsSecret, originOf, writeSecret } from './token-secret.ts';

export const NO_GATEWAY: Problem = {
  reason: 'NoGateway',
  message:
    "the Mesh sets peerThroughMeshGateways, and no mesh gateway has an address for a token; set the chart's meshGateway.enabled, and see that the load balancer of its Service is not pending",
};
export const BEING_DELETED: Problem = {
  reason: 'Waiting',
  message: 'Consul is deleting the earlier peering of this name',
};

/** The addresses of the mesh gateways. Undefined unless peers are to dial them. */
async function gatewaysToDial({ consul }: PeeringContext, signal: AbortSignal): Promise<string[] | undefined> {
  return (await peersThroughGateways(consul, signal)) ? meshGatewayAddresses(consul, signal) : undefined;
}

/** Why a new token is needed, if it is. Each one voids the last, so none is made without a cause. */
async function whyNewToken(
  context: PeeringContext,
  resource: PeeringResource,
  { peering, secret }: { peering: Peering | undefined; secret: V1Secret | undefined },
  signal: AbortSignal,
): Promise<string | undefined> {
  const token = tokenIn(secret, resource.secret.key);
  if (!peering || token?.peeringId !== peering.ID) return 'the Secret had none for this peering';
  const origin = originOf(secret);
  const reached = Math.max(origin.version ?? -1, resource.status.latestPeeringVersion ?? -1);
  if ((versionOf(resource) ?? -1) > reached) return 'the version was raised';
  // A connected peer hears of new addresses by itself.
  if (peering.State !== 'PENDING' || peering.Remote?.Datacenter) return undefined;
  const gateways = (await gatewaysToDial(context, signal)) ?? [];
  const leadsNowhere = gateways.length > 0 && !token.addresses.some((address) => gateways.includes(address));
  return leadsNowhere && origin.gateways !== gateways.join() ? 'the last did not lead to the mesh gateways' : undefined;
}

/** Deletes the Secrets of these names that hold the acceptor's tokens. One that we may not read is left. */
export async function deleteSecrets(
  { kube }: PeeringContext,
  resource: PeeringResource,
  names: (string | undefined)[],
  signal: AbortSignal,
): Promise<void> {
  for (const name of new Set(names)) {
    if (!name) continue;
    const place = { namespace: resource.namespace, name };
    const secret = await kube.get(SECRETS, place, signal).catch((error: unknown) => {
      if (hasStatus(error, 400, 403)) return undefined;
      throw error;
    });
    if (secret && isAcceptorsSecret(secret, resource))
      await kube.delete(SECRETS, place, signal, { uid: secret.metadata?.uid });
  }
}

/** Keeps a token for the peering in the acceptor's Secret. */
export async function syncAcceptor(
  context: PeeringContext,
  writer: ResourceWriter,
  peering: Peering | undefined,
  signal: AbortSignal,
): Promise<Outcome> {
  const { kube, consul, policy } = context;
  const { resource } = writer;
  const { namespace, name, secret: reference, status } = resource;
  const secret = await kube.get(SECRETS, { namespace, name: reference.name }, signal);
  const holdsOwnToken = peering && tokenIn(secret, reference.key)?.peeringId === peering.ID;
  if (secret && !holdsOwnToken && !isAcceptorsSecret(secret, resource)) {
    const message = `spec.peer.secret.name: the Secret ${reference.name} is not this resource's, so it is left alone; name another, or delete it`;
    return { reason: 'SecretInUse', message };
  }
  const versions = [versionOf(resource), status.latestPeeringVersion].filter((each) => each !== undefined);
  const version = versions.length > 0 ? Math.max(...versions) : undefined;
  const cause = await whyNewToken(context, resource, { peering, secret }, signal);
  if (cause) {
    // For a terminated peering Consul hands out a token, but does not store it.
    if (peering?.State === 'TERMINATED') {
      await deletePeering(consul, name, signal);
      return BEING_DELETED;
    }
    const gateways = await gatewaysToDial(context, signal);
    if (gateways?.length === 0) return NO_GATEWAY;
    const token = await generateToken(consul, { PeerName: name, Meta: markOf(resource, policy) }, signal);
    await writeSecret(kube, resource, { token, version, gateways: gateways?.join() ?? '' }, signal);
    writer.record('Normal', 'TokenWritten', `the Secret ${reference.name} has a new token, as ${cause}`);
  }
  if (status.secret?.name !== reference.name) await deleteSecrets(context, resource, [status.secret?.name], signal);
  return { secret: { ...status.secret, ...reference }, latestPeeringVersion: version };
}
