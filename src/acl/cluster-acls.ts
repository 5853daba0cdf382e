import { listAuthMethods, listPolicies, listRoles } from '../consul/acl-admin.ts';
import type { ConsulClient } from '../consul/client.ts';
import { isConsulError } from '../consul/errors.ts';
import { isOwnedBy } from '../consul/owner-mark.ts';
import { listTokens } from '../consul/tokens.ts';

export interface ClusterAcl {
  kind: 'auth-method' | 'role' | 'token' | 'policy';
  id: string;
  /** How to name it to a person. */
  label: string;
}

/**
 * Finds the ACL objects that acl-init and the injector made for a cluster, by the owner mark in their descriptions. The mark is all that
 * counts: the injector's token could have made any other object.
 */
export async function findClusterAcls(
  consul: ConsulClient,
  clusterId: string,
  signal: AbortSignal,
): Promise<ClusterAcl[]> {
  const isMarked = (object: { Description?: string }): boolean => isOwnedBy(object, clusterId);
  const found: ClusterAcl[] = [];
  try {
    for (const { Name } of (await listAuthMethods(consul, signal)).filter(isMarked)) {
      found.push({ kind: 'auth-method', id: Name, label: `auth method ${Name}, with its rules` });
    }
    for (const { ID, Name } of (await listRoles(consul, signal)).filter(isMarked)) {
      found.push({ kind: 'role', id: ID, label: `role ${Name}` });
    }
    for (const { AccessorID } of (await listTokens(consul, {}, signal)).filter(isMarked)) {
      found.push({ kind: 'token', id: AccessorID, label: `the injector's token ${AccessorID}` });
    }
    for (const { ID, Name } of (await listPolicies(consul, signal)).filter(isMarked)) {
      found.push({ kind: 'policy', id: ID, label: `policy ${Name}` });
    }
  } catch (error) {
    if (!isConsulError(error, 'acls-disabled')) throw error;
  }
  return found;
}
