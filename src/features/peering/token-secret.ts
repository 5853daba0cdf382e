import type { V1Secret } from '@kubernetes/client-node';
import type { KubeClient } from '../../kube/client.ts';
import { pathOf, SECRETS } from '../../kube/resources.ts';
import { CONSUL_PREFIX, MANAGED_BY, OWN_PREFIX } from '../../mesh/keys.ts';
import type { PeeringResource } from './resource.ts';

/** The Secret in which an acceptor hands out its token. */

/** consul-k8s puts it on these Secrets too, and its dialer watches no others. */
const TOKEN_LABEL = `${CONSUL_PREFIX}peering-token`;
const ACCEPTOR_ANNOTATION = `${OWN_PREFIX}peering-acceptor`;
const VERSION_ANNOTATION = `${OWN_PREFIX}peering-version`;
const GATEWAYS_ANNOTATION = `${OWN_PREFIX}mesh-gateways`;

/** What a token was made for. It is written with the token, so a new leader does not void one that is being copied. */
export interface TokenOrigin {
  version: number | undefined;
  /** The mesh gateways' addresses at the time. */
  gateways: string;
}

export function originOf(secret: V1Secret | undefined): TokenOrigin {
  const { [VERSION_ANNOTATION]: version, [GATEWAYS_ANNOTATION]: gateways = '' } = secret?.metadata?.annotations ?? {};
  return { version: version ? Number(version) : undefined, gateways };
}

/** No other Secret is ever overwritten or deleted. One that consul-k8s wrote has only the label, and is named in the status. */
export function isAcceptorsSecret({ metadata }: V1Secret, { name, status }: PeeringResource): boolean {
  const writtenFor = metadata?.annotations?.[ACCEPTOR_ANNOTATION];
  if (writtenFor !== undefined) return writtenFor === name;
  return metadata?.labels?.[TOKEN_LABEL] === 'true' && status.secret?.name === metadata.name;
}

/** Server-side apply, as RBAC cannot limit a POST to one name. */
export async function writeSecret(
  kube: KubeClient,
  { namespace, name: acceptor, secret: { name, key } }: PeeringResource,
  { token, version, gateways }: TokenOrigin & { token: string },
  signal: AbortSignal,
): Promise<void> {
  const annotations = {
    [ACCEPTOR_ANNOTATION]: acceptor,
    [VERSION_ANNOTATION]: version?.toString(),
    [GATEWAYS_ANNOTATION]: gateways || undefined,
  };
  const body: V1Secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: {
      name,
      namespace,
      labels: { [TOKEN_LABEL]: 'true' },
      annotations: annotations as Record<string, string>,
    },
    data: { [key]: Buffer.from(token).toString('base64') },
  };
  const path = pathOf(SECRETS, { namespace, name });
  const query = { fieldManager: MANAGED_BY, force: 'true' };
  await kube.call({ method: 'PATCH', path, query, body, contentType: 'application/apply-patch+yaml' }, signal);
}
