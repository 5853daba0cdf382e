import type { ConsulClient } from './client.ts';
import { ignoring } from './errors.ts';

/** No service has this name, so no intention names it. */
export const NOBODY = 'consul-injector-nobody-sidecar-proxy';

export interface DefaultIntention {
  /** What happens to a call that no intention covers. An intention from `*` to `*` answers in the default's place. */
  allows: boolean;
  /** False if only the ACLs' default could be read, which the servers' `default_intention_policy` may override. */
  isCertain: boolean;
}

/**
 * Proxies obey `default_intention_policy`, but Consul's check of an intention ignores it. The endpoint for native apps
 * does not, and stores nothing, but it takes a token that may write services.
 */
export async function readDefaultIntention(consul: ConsulClient, signal: AbortSignal): Promise<DefaultIntention> {
  const body = { Target: NOBODY, ClientCertURI: `spiffe://any.consul/ns/default/dc/any/svc/${NOBODY}` };
  const authorized = await ignoring(
    consul.request<{ Authorized: boolean }>({ method: 'POST', path: '/v1/agent/connect/authorize', body }, signal),
    'permission-denied',
  );
  if (authorized) return { allows: authorized.body.Authorized, isCertain: true };
  const pair = { source: NOBODY, destination: NOBODY };
  const { Allowed } = await consul.get<{ Allowed: boolean }>('/v1/connect/intentions/check', signal, pair);
  return { allows: Allowed, isCertain: false };
}
