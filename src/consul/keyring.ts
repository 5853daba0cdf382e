import type { ConsulClient } from './client.ts';

const PATH = '/v1/operator/keyring';
const METHODS = { install: 'POST', use: 'PUT', remove: 'DELETE' } as const;

/** Every gossip key that some agent has. Needs keyring:read. */
export async function gossipKeys(consul: ConsulClient, signal: AbortSignal): Promise<string[]> {
  const pools = await consul.get<{ Keys: Record<string, number> }[]>(PATH, signal);
  return [...new Set(pools.flatMap(({ Keys }) => Object.keys(Keys)))];
}

/** Succeeds once every agent that is alive has done it. Safe to repeat. Needs keyring:write. */
export async function changeKeyring(
  consul: ConsulClient,
  change: keyof typeof METHODS,
  key: string,
  signal: AbortSignal,
): Promise<void> {
  await consul.request({ method: METHODS[change], path: PATH, body: { Key: key } }, signal);
}
