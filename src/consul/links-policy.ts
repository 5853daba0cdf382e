import { createHash } from 'node:crypto';
import { shortId } from '../mesh/catalog/names.ts';
import { type Policy, writeAcl } from './acl-admin.ts';
import type { ConsulClient } from './client.ts';
import { ignoring } from './errors.ts';
import { isOwnedBy, ownerMark } from './owner-mark.ts';

/**
 * A terminating gateway presents the certificate of each service that it links, so it needs write on those names. That
 * right is one policy for each gateway. The gateway's role holds the policy, and only its rules follow the links.
 */

const prefixOf = (clusterId: string): string => `consul-injector-${shortId(clusterId)}-links-`;

/** One line of a policy. `$` is escaped because HCL reads on through quotes after `${`. */
export const linkRule = (name: string): string =>
  `service ${JSON.stringify(name).replaceAll('$', '\\u0024')} { policy = "write" }`;

export function isLinksPolicy(policy: Pick<Policy, 'Name' | 'Description'>, clusterId: string): boolean {
  return policy.Name.startsWith(prefixOf(clusterId)) && isOwnedBy(policy, clusterId);
}

/** A policy's name takes fewer characters than a gateway's, so a digest keeps two gateways apart. */
export function linksPolicyName(clusterId: string, gateway: string): string {
  const name = gateway.toLowerCase();
  const digest = shortId(createHash('sha256').update(name).digest('hex'));
  return `${prefixOf(clusterId)}${name.replace(/[^\w-]/g, '-').slice(0, 80)}-${digest}`;
}

async function findLinksPolicy(
  consul: ConsulClient,
  clusterId: string,
  gateway: string,
  signal: AbortSignal,
): Promise<Policy | undefined> {
  const name = linksPolicyName(clusterId, gateway);
  const reading = consul.get<Policy>(`/v1/acl/policy/name/${name}`, signal, { consistent: '' });
  const found = await ignoring(reading, 'not-found', 'token-not-found');
  if (found && !isOwnedBy(found, clusterId))
    throw new Error(`policy ${name} exists, but consul-injector did not make it; delete it`);
  return found;
}

/** Makes the policy, with no rights, if it is missing. Of two that do so at once, one fails and must try again. */
export async function ensureLinksPolicy(
  consul: ConsulClient,
  clusterId: string,
  gateway: string,
  signal: AbortSignal,
): Promise<Policy> {
  const found = await findLinksPolicy(consul, clusterId, gateway, signal);
  if (found) return found;
  const Description = `Lets a terminating gateway stand for the services that it links. ${ownerMark(clusterId)}`;
  const policy = { Name: linksPolicyName(clusterId, gateway), Description, Rules: '' };
  return writeAcl(consul, 'policy', undefined, policy, signal);
}
