import type { ConsulClient } from './client.ts';
import { isConsulError } from './errors.ts';
import type { Streams } from './transport.ts';

/** A snapshot may be gigabytes, and may go through a port-forward. */
const TRANSFER = { path: '/v1/snapshot', holdMs: 30 * 60_000 };

/** Gives the snapshot's Raft index. The leader takes it, so it lacks no acknowledged write. Needs acl:write. */
export async function downloadSnapshot(
  consul: ConsulClient,
  download: Streams['download'],
  signal: AbortSignal,
): Promise<number> {
  return (await consul.request({ method: 'GET', ...TRANSFER, download }, signal)).index;
}

/** Replaces all of Consul's state. It is sent again only if it cannot have arrived, as it may remove its own token. */
export async function uploadSnapshot(
  consul: ConsulClient,
  upload: Streams['upload'],
  signal: AbortSignal,
): Promise<void> {
  const retryIf = (error: unknown): boolean => isConsulError(error, 'unreachable', 'tls');
  await consul.request({ method: 'PUT', ...TRANSFER, upload, retryIf }, signal);
}

/** Tells one Consul's data from another's: it is made at the first start, and a restore brings it along. */
export async function trustDomain(consul: ConsulClient, signal: AbortSignal): Promise<string | undefined> {
  try {
    return (await consul.get<{ TrustDomain: string }>('/v1/connect/ca/roots', signal)).TrustDomain;
  } catch (error) {
    if (isConsulError(error) && error.said.includes('Connect must be enabled')) return undefined;
    throw error;
  }
}

/**
 * Agents watch the mesh's CA by its index, which a restore need not raise. They would then go on with the earlier CA,
 * and get no proxy a certificate. Consul skips a write that changes nothing, so this adds a key that no CA provider
 * reads, and takes it out again. Needs operator:write.
 */
export async function announceMeshCa(consul: ConsulClient, signal: AbortSignal): Promise<void> {
  const path = '/v1/connect/ca/configuration';
  const { Provider, Config } = await consul.get<{ Provider: string; Config: object }>(path, signal);
  for (const Restored of [true, undefined]) {
    await consul.request({ method: 'PUT', path, body: { Provider, Config: { ...Config, Restored } } }, signal);
  }
}
