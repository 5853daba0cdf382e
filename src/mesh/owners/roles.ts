import { shortId } from '../catalog/names.ts';
import { gatewayOfRole } from '../gateways/gateway.ts';
import { type ConsulNamespaces, NAMESPACE_SEPARATOR } from '../namespaces/names.ts';
import type { Owner } from '../routing/stored-route.ts';

/** What Consul takes as the name of a service identity. */
export const SERVICE_IDENTITY_NAME = /^[a-z0-9](?:[a-z0-9_-]*[a-z0-9])?$/;

/**
 * A namespace can log in under a flat name only while Consul has a role for that pair. One binding rule finds the role by
 * its name, so a login costs the same however many namespaces there are.
 */
export interface LoginGrant {
  namespace: string;
  name: string;
}

/** A role with no rights. It tells acl-init that every owner has its role. */
export function readyRoleName(clusterId: string): string {
  return `consul-injector-${shortId(clusterId)}`;
}

/** No namespace holds `_`, so whatever name an account gives itself, it gets no role of another namespace. */
export function roleNameOf({ namespace, name }: LoginGrant, clusterId: string): string {
  return `${readyRoleName(clusterId)}_${namespace}_${name}`;
}

/** The inverse of `roleNameOf`. Undefined for any other role. */
export function grantOfRole(roleName: string): LoginGrant | undefined {
  const [, namespace, name] = /^consul-injector-[^_]+_([^_]+)_(.+)$/.exec(roleName) ?? [];
  return namespace && name ? { namespace, name } : undefined;
}

/** With namespaces on, a name that holds its namespace needs no role. */
export function grantsOf(
  name: string,
  owner: Owner | undefined,
  namespaces: ConsulNamespaces | undefined,
): LoginGrant[] {
  if (!owner || owner.isOutside) return [];
  if (!SERVICE_IDENTITY_NAME.test(name) || (namespaces && name.includes(NAMESPACE_SEPARATOR))) return [];
  const admitted = [owner.namespace, ...(owner.sharedWith ?? []), ...(owner.keptFor ?? [])];
  return admitted.map((namespace) => ({ namespace, name }));
}

/**
 * The names that a token has by its service identities and by our roles. A gateway's comes first, since a rule for all
 * accounts may give its token the account's name too.
 */
export function namesOfToken(token: {
  ServiceIdentities?: { ServiceName: string }[] | undefined;
  Roles?: { Name: string }[] | undefined;
}): string[] {
  return [
    ...(token.Roles ?? []).flatMap(({ Name }) => gatewayOfRole(Name) ?? []),
    ...(token.ServiceIdentities ?? []).map(({ ServiceName }) => ServiceName),
    ...(token.Roles ?? []).flatMap(({ Name }) => grantOfRole(Name)?.name ?? []),
  ];
}
