import { isConsulError } from '../../consul/errors.ts';
import { MAKE_NEW_TOKEN } from '../../consul/peering-state.ts';
import { establishPeering, type Peering, PeeringRefused } from '../../consul/peerings.ts';
import { SECRETS } from '../../kube/resources.ts';
import type { Problem } from '../../mesh/config-entries/problem.ts';
import type { PeeringContext } from './context.ts';
import { versionOf } from './resource.ts';
import type { Outcome, ResourceWriter } from './resource-writer.ts';
import { markOf } from './rules.ts';
import { type PeeringToken, tokenIn } from './token.ts';
import {
  judgeToken,
  TOKEN_META,
  USED_TOKENS_ANNOTATION,
  type UsedTokens,
  usedTokensOf,
  wasEstablished,
  withSpent,
} from './used-tokens.ts';

const REFUSED: Problem = {
  reason: 'TokenRefused',
  message: `the other cluster refuses this token, which was used before or has been replaced; ${MAKE_NEW_TOKEN}`,
};
const SPENT: Problem = {
  reason: 'TokenSpent',
  message: `this token has been used, and Consul no longer has the peering that it made; ${MAKE_NEW_TOKEN}`,
};
const IN_FLIGHT: Problem = {
  reason: 'Waiting',
  message: "Consul's answer to a token was lost, so none is sent until that call must have ended",
};
const OTHER_PEERING: Problem = {
  reason: 'TokenOfOtherPeering',
  message:
    'this token is of another peering than the active one, which it would break; put the right token back, or delete this resource and apply it again',
};

function remember(writer: ResourceWriter, used: UsedTokens): Promise<void> {
  return writer.annotate(USED_TOKENS_ANNOTATION, JSON.stringify(used), { despiteEdits: true });
}

/**
 * Sends the token to Consul, and returns the problem if it is not accepted. The resource is annotated first, so that
 * the next leader knows of the attempt.
 */
async function send(
  { consul, clock, policy }: PeeringContext,
  writer: ResourceWriter,
  { token, peering }: { token: PeeringToken; peering: Peering | undefined },
  signal: AbortSignal,
): Promise<Problem | undefined> {
  const { resource } = writer;
  const { digest } = token;
  const used = { spent: usedTokensOf(resource)?.spent ?? [] };
  await writer.annotate(USED_TOKENS_ANNOTATION, JSON.stringify({ ...used, sending: { digest, at: clock.now() } }));
  const Meta = { ...peering?.Meta, ...markOf(resource, policy), [TOKEN_META]: digest };
  try {
    await establishPeering(consul, { PeerName: resource.name, PeeringToken: token.text, Meta }, signal);
  } catch (error) {
    const kind = error instanceof PeeringRefused ? error.kind : undefined;
    if (kind === 'dead-token') {
      await remember(writer, { ...withSpent(used, digest), refused: digest });
      return REFUSED;
    }
    if (kind || isConsulError(error, 'unreachable', 'tls', 'rate-limited')) await remember(writer, used);
    if (kind !== 'peer-unreachable') throw error;
    return {
      reason: 'PeerUnreachable',
      message: `Consul cannot reach the other cluster at ${token.addresses.join(', ')}, and tries again. If those are not its mesh gateways, set peerThroughMeshGateways in its Mesh, and copy its token again`,
    };
  }
  await remember(writer, withSpent(used, digest));
  writer.record('Normal', 'Established', 'the other cluster has taken the token');
  return undefined;
}

/** Sends the Secret's token to Consul, unless it has been used. What counts is the token, not the Secret's version. */
export async function syncDialer(
  context: PeeringContext,
  writer: ResourceWriter,
  peering: Peering | undefined,
  signal: AbortSignal,
): Promise<Outcome> {
  const { resource } = writer;
  const { namespace, secret: reference, status } = resource;
  const secret = await context.kube.get(SECRETS, { namespace, name: reference.name }, signal);
  const resourceVersion = secret?.metadata?.resourceVersion;
  const used = usedTokensOf(resource);
  const latestPeeringVersion = versionOf(resource) ?? status.latestPeeringVersion;
  if (!secret) {
    const message = `the Secret ${reference.name} is missing; make it with the token of the other cluster's PeeringAcceptor`;
    if (!wasEstablished(peering)) return { reason: 'SecretMissing', message };
    // A used token need not be kept. Whichever comes next is a new one.
    if (!used) await remember(writer, { spent: [] });
    return { secret: { ...status.secret, ...reference }, latestPeeringVersion };
  }
  const token = tokenIn(secret, reference.key);
  if (!token) {
    const message = `the key ${reference.key} of the Secret ${reference.name} holds no peering token; copy the one from the Secret of the other cluster's PeeringAcceptor`;
    return { reason: 'InvalidToken', message };
  }

  const isSecretInStatus = status.secret?.resourceVersion === resourceVersion && status.secret?.key === reference.key;
  const verdict = judgeToken({ token, used, peering, isSecretInStatus, now: context.clock.now() });
  if (verdict === 'refused') return REFUSED;
  if (verdict === 'in-flight') return IN_FLIGHT;
  if (verdict === 'spent') {
    if (!used?.spent.includes(token.digest)) await remember(writer, withSpent(used, token.digest));
    if (!wasEstablished(peering)) return SPENT;
  } else {
    if (peering?.State === 'ACTIVE' && peering.PeerID !== token.peeringId) return OTHER_PEERING;
    const problem = await send(context, writer, { token, peering }, signal);
    if (problem) return problem;
  }
  // After a rollback, consul-k8s would send the token again unless it finds the Secret's version here.
  return { secret: { ...reference, resourceVersion }, latestPeeringVersion };
}
