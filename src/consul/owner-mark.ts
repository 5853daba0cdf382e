export const MANAGED_MARK = 'Managed by consul-injector';

/** Ends the description of every Consul object that we make for a cluster. */
export function ownerMark(clusterId: string): string {
  return `${MANAGED_MARK} for cluster ${clusterId}`;
}

export function isOwnedBy({ Description }: { Description?: string }, clusterId: string): boolean {
  return Description?.endsWith(ownerMark(clusterId)) ?? false;
}
