import { findPolicy, listAuthMethods } from '../consul/acl-admin.ts';
import type { ConsulClient } from '../consul/client.ts';
import { isConsulError } from '../consul/errors.ts';
import { listTokens } from '../consul/tokens.ts';
import { dnsGrant, injectorGrant, ownerMark } from './grants.ts';

export interface ClusterAcl {
  kind: 'auth-method' | 'token' | 'policy';
  id: string;
  /** How to name it to a person. */
  label: string;
}

/** What `acl-init` made for a cluster, by the mark in its description. The injector's token can make any other. */
export async function findClusterAcls(
  consul: ConsulClient,
  clusterId: string,
  signal: AbortSignal,
): Promise<ClusterAcl[]> {
  const isMarked = ({ Description }: { Description?: string }): boolean =>
    Description?.endsWith(ownerMark(clusterId)) ?? false;
  const found: ClusterAcl[] = [];
  try {
    for (const { Name } of (await listAuthMethods(consul, signal)).filter(isMarked)) {
      found.push({ kind: 'auth-method', id: Name, label: `auth method ${Name}, with its rules` });
    }
    for (const { AccessorID } of (await listTokens(consul, {}, signal)).filter(isMarked)) {
      found.push({ kind: 'token', id: AccessorID, label: `the injector's token ${AccessorID}` });
    }
    for (const { name } of [injectorGrant(clusterId), dnsGrant(clusterId)]) {
      const policy = await findPolicy(consul, name, signal);
      if (policy && isMarked(policy)) found.push({ kind: 'policy', id: policy.ID, label: `policy ${name}` });
    }
  } catch (error) {
    if (!isConsulError(error, 'acls-disabled')) throw error;
  }
  return found;
}
