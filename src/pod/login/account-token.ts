import { decodeJwt } from 'jose/jwt/decode';
import type { PodIdentity } from '../../mesh/catalog/names.ts';
import { POD_FILES } from '../../mesh/pods/contract.ts';
import type { PodService } from '../volume/init-state.ts';
import { PermanentError } from '../../runtime/errors.ts';
import type { PodContext } from '../context.ts';

/** How long after its expiry a token is still tried. The API server allows the same for clock skew. */
const CLOCK_LEEWAY_MS = 60_000;
const RECREATE = 'Delete the pod, so that it is made and injected anew.';

interface Claims {
  sub?: string;
  exp?: number;
  'kubernetes.io'?: { pod?: { name?: string; uid?: string } };
}

/**
 * The service-account token to log in with. Its signature is for Consul to check; these checks are here because
 * Consul answers each of their failures with a bare 500, or with a token for the wrong service.
 */
export function readAccountToken(pod: PodIdentity, service: PodService, { volume, clock }: PodContext): string {
  const file = service.accountTokenFile ?? POD_FILES.accountToken;
  const accountName = service.account ?? service.name;
  const refill = service.accountTokenFile
    ? `Give the service account "${accountName}" a Secret of type kubernetes.io/service-account-token.`
    : RECREATE;
  const jwt = volume.read(file)?.trim();
  if (!jwt) throw new PermanentError(`There is no service-account token in ${file}.`, refill);
  let claims: Claims;
  try {
    claims = decodeJwt<Claims>(jwt);
  } catch {
    throw new PermanentError(`The service-account token in ${file} is not a JWT.`, refill);
  }
  if (typeof claims.exp === 'number' && claims.exp * 1000 + CLOCK_LEEWAY_MS < clock.now()) {
    throw new PermanentError(
      `The service-account token in ${file} expired at ${new Date(claims.exp * 1000).toISOString()}.`,
      "Check the node's clock, and that its kubelet can reach the API server to renew tokens.",
    );
  }
  const account = `system:serviceaccount:${pod.namespace}:${accountName}`;
  if (claims.sub !== account) {
    throw new PermanentError(
      `The token in ${file} is for ${claims.sub ?? 'no account'}, but the service "${accountName}" must log in as ${account}.`,
      'With ACLs a service is named after its service account: make serviceAccountName and consul.hashicorp.com/connect-service agree.',
    );
  }
  const holder = claims['kubernetes.io']?.pod;
  if (!service.accountTokenFile && holder?.uid !== pod.uid) {
    const named = holder ? `the pod ${holder.name} (${holder.uid})` : 'no pod';
    throw new PermanentError(`The token in ${file} is bound to ${named}, not to ${pod.name} (${pod.uid}).`, RECREATE);
  }
  return jwt;
}
