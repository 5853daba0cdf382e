import type { ProxiedCall } from '../../support/fault-proxy.ts';

/** Leaves out what a controller asks by the clock: watches, blocking queries, its Lease and the check for an outage. */
export function isWork({ path, query }: ProxiedCall) {
  return !query.has('watch') && !query.has('index') && !path.includes('/leases') && path !== '/v1/status/leader';
}
