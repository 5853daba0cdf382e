import * as z from 'zod';
import { ESTABLISH_TIMEOUT_MS, type Peering } from '../../consul/peerings.ts';
import { OWN_PREFIX } from '../../mesh/keys.ts';
import type { PeeringResource } from './resource.ts';
import type { PeeringToken } from './token.ts';

/** Which tokens a dialer has used. It is an annotation, since the CRDs of consul-k8s would drop it from the status. */
export const USED_TOKENS_ANNOTATION = `${OWN_PREFIX}used-tokens`;
/** In the peering's meta: the digest of the last token that reached this cluster's Consul. */
export const TOKEN_META = 'token-digest';

/** A call whose answer was lost may still be under way for this long. */
const IN_FLIGHT_MS = ESTABLISH_TIMEOUT_MS + 10_000;
/** Several are kept, as a rollback in Git can bring an earlier token back. */
const MAX_REMEMBERED = 20;

const usedSchema = z.object({
  /** Digests of the tokens that must not be sent again, the newest first. */
  spent: z.array(z.string()),
  /** The one among them that the other side last refused. */
  refused: z.string().optional(),
  /** Stored before a token is sent, and removed once Consul has answered. */
  sending: z.object({ digest: z.string(), at: z.number() }).optional(),
});

export type UsedTokens = z.infer<typeof usedSchema>;

/** The tokens that a dialer has used. Undefined for one that is new, or that consul-k8s has run so far. */
export function usedTokensOf({ annotations }: PeeringResource): UsedTokens | undefined {
  try {
    return usedSchema.parse(JSON.parse(annotations[USED_TOKENS_ANNOTATION] ?? ''));
  } catch {
    return undefined;
  }
}

export function withSpent(used: UsedTokens | undefined, digest: string): UsedTokens {
  return { spent: [...new Set([digest, ...(used?.spent ?? [])])].slice(0, MAX_REMEMBERED) };
}

export interface TokenFacts {
  token: PeeringToken;
  used: UsedTokens | undefined;
  peering: Peering | undefined;
  /** The status says that the Secret, exactly as it is now, made a peering. */
  isSecretInStatus: boolean;
  now: number;
}

/** Consul keeps a dialer's peering `PENDING` until the other side has taken a token. */
export const wasEstablished = (peering: Peering | undefined): peering is Peering =>
  peering !== undefined && peering.State !== 'PENDING';

function wasSpentEarlier({ token, peering, isSecretInStatus }: TokenFacts): boolean {
  if (isSecretInStatus) return true;
  if (!wasEstablished(peering)) return false;
  const lastDigest = peering.Meta?.[TOKEN_META];
  return lastDigest ? lastDigest === token.digest : peering.PeerID === token.peeringId;
}

/** Whether a token may be sent. Where that cannot be known it counts as spent, since a new token is always a remedy. */
export function judgeToken(facts: TokenFacts): 'unused' | 'in-flight' | 'spent' | 'refused' {
  const { token, used, peering, now } = facts;
  if (!used) return wasSpentEarlier(facts) ? 'spent' : 'unused';
  if (used.refused === token.digest) return 'refused';
  if (used.spent.includes(token.digest)) return 'spent';
  if (!used.sending) return 'unused';
  // A peering that is still `TERMINATED` has not been revived by the token.
  const isUp = wasEstablished(peering) && peering.State !== 'TERMINATED';
  if (isUp && used.sending.digest === token.digest && peering.Meta?.[TOKEN_META] === token.digest) return 'spent';
  return now - used.sending.at < IN_FLIGHT_MS ? 'in-flight' : 'unused';
}
