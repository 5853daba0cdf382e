import type { ConsulClient } from './client.ts';
import { ignoring } from './errors.ts';

/** No service has this name, so no intention names it. */
const NOBODY = 'consul-injector-nobody-sidecar-proxy';

export const UNCERTAIN_DEFAULT =
  "this token cannot read Consul's default_intention_policy; unset CONSUL_HTTP_TOKEN, or give one that may read agents";

export interface DefaultIntention {
  /**
   * What happens to a call that no intention decides. An intention from `*` to `*` does not replace the default: it
   * decides neither a peer's call, nor a request that matches none of another intention's permissions.
   */
  allows: boolean;
  /** False if `allows` is only the ACLs' default, or the action of an intention from `*` to `*`. */
  isCertain: boolean;
}

/** The endpoint for native apps stores nothing, but takes a token that may write services. */
async function askAsNativeApp(consul: ConsulClient, signal: AbortSignal): Promise<boolean> {
  // The source `*` stands for one of Consul's namespaces, so no intention matches a caller from another.
  const body = { Target: NOBODY, ClientCertURI: `spiffe://any.consul/ns/${NOBODY}/dc/any/svc/${NOBODY}` };
  const request = { method: 'POST', path: '/v1/agent/connect/authorize', body } as const;
  return (await consul.request<{ Authorized: boolean }>(request, signal)).body.Authorized;
}

/** Takes a token that may read agents. Consul does not promise to keep these fields. */
async function readFromConfig(consul: ConsulClient, signal: AbortSignal): Promise<boolean | undefined> {
  type Config = { DefaultIntentionPolicy?: string; ACLResolverSettings?: { ACLDefaultPolicy?: string } };
  const { DebugConfig } = await consul.get<{ DebugConfig?: Config }>('/v1/agent/self', signal);
  const policy = DebugConfig?.DefaultIntentionPolicy || DebugConfig?.ACLResolverSettings?.ACLDefaultPolicy;
  return policy ? policy === 'allow' : undefined;
}

/** Proxies obey `default_intention_policy`, but Consul's check of an intention ignores it, and so is the last resort. */
export async function readDefaultIntention(consul: ConsulClient, signal: AbortSignal): Promise<DefaultIntention> {
  for (const read of [askAsNativeApp, readFromConfig]) {
    const allows = await ignoring(read(consul, signal), 'permission-denied');
    if (allows !== undefined) return { allows, isCertain: true };
  }
  const pair = { source: NOBODY, destination: NOBODY };
  const { Allowed } = await consul.get<{ Allowed: boolean }>('/v1/connect/intentions/check', signal, pair);
  return { allows: Allowed, isCertain: false };
}
