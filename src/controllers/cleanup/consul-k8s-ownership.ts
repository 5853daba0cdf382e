import type { V1Node } from '@kubernetes/client-node';
import { decodeJwt } from 'jose';
import type { CatalogNode, StoredService } from '../../consul/catalog.ts';
import { isConsulError } from '../../consul/errors.ts';
import { SERVICE_ACCOUNTS } from '../../kube/resources.ts';
import { quote } from '../../runtime/errors.ts';
import type { ClusterClients } from '../context.ts';
import { isInRange } from '../../runtime/ip-range.ts';

/** The entries of consul-k8s name no cluster. These are the signs by which one is known to be this cluster's. */

export const CONSUL_K8S_NODE_SUFFIX = '-virtual';

interface AuthMethod {
  ModifyIndex: number;
  Config?: { ServiceAccountJWT?: string };
}

/** The account that a service-account token names, in the projected form or in that of a Secret. */
function accountIn(jwt: string): { namespace: string; name: string; uid: unknown } | undefined {
  try {
    const claims = decodeJwt<{ 'kubernetes.io'?: { serviceaccount?: { uid?: string } } }>(jwt);
    const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(claims.sub ?? '') ?? [];
    const uid =
      claims['kubernetes.io']?.serviceaccount?.uid ?? claims['kubernetes.io/serviceaccount/service-account.uid'];
    return namespace && name && uid ? { namespace, name, uid } : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Throws unless the method reviews logins as a service account of this cluster, known by its UID.
 * Gives the index since which that is so: before its last change it may have served another cluster.
 */
export async function proveAuthMethod(
  { kube, consul }: ClusterClients,
  name: string,
  signal: AbortSignal,
): Promise<number> {
  const path = `/v1/acl/auth-method/${encodeURIComponent(name)}`;
  const { body } = await consul.request<AuthMethod>({ method: 'GET', path }, signal).catch((error: unknown) => {
    throw isConsulError(error, 'not-found') ? new Error(`Consul has no auth method ${quote(name)}`) : error;
  });
  const reviewer = accountIn(body.Config?.ServiceAccountJWT ?? '');
  const account = reviewer && (await kube.get(SERVICE_ACCOUNTS, reviewer, signal));
  if (account && account.metadata?.uid === reviewer.uid) return body.ModifyIndex;
  throw new Error(
    `the auth method ${quote(name)} does not use a service account of the cluster at ${kube.server}, so its tokens may be another cluster's; name this cluster's method`,
  );
}

/** Two clusters may have Nodes of one name, which then share a node in Consul, so the addresses must agree as well. */
export function ranOn({ spec, status }: V1Node, node: CatalogNode, instance: StoredService): boolean {
  const hasAddress = status?.addresses?.some(({ address }) => address === node.Address) ?? false;
  return hasAddress && (spec?.podCIDRs ?? []).some((cidr) => isInRange(instance.Address, cidr));
}
