import type { ConsulClient } from './client.ts';
import type { ConsulServer } from './servers.ts';

/** A server that answers now, which the client's next call will go to. It needs no token. */
export async function answeringServer(consul: ConsulClient, signal: AbortSignal): Promise<ConsulServer> {
  const anonymous = consul.with({ token: () => undefined });
  return (await anonymous.request({ method: 'GET', path: '/v1/status/leader' }, signal)).server;
}
