import { hiddenByAcls } from '../consul/catalog.ts';
import type { ConsulClient } from '../consul/client.ts';
import { ignoring } from '../consul/errors.ts';
import { readOwnToken } from '../consul/tokens.ts';
import { type Installation, requireSettings } from './installation.ts';

const ANONYMOUS_ACCESSOR = '00000000-0000-0000-0000-000000000002';

/** A client that has a token if it needs one. With none, Consul would answer with empty lists, which read as faults. */
export async function consulReader(installation: Installation, signal: AbortSignal): Promise<ConsulClient> {
  requireSettings(installation);
  const consul = await installation.consul(signal);
  if (!installation.settings.consul.authMethod) return consul;
  const token = await ignoring(readOwnToken(consul, signal), 'permission-denied');
  if (token && token.AccessorID !== ANONYMOUS_ACCESSOR) return consul;
  // If the injector's token may not be read, this throws the refusal, which names the right.
  const { source } = await installation.injectorToken(signal);
  throw new Error(`found no token that Consul knows, in CONSUL_HTTP_TOKEN or else ${source}`);
}

/** Reads a list from Consul. Throws if ACLs hid part of it. */
export async function listWhole<T>(consul: ConsulClient, path: string, signal: AbortSignal): Promise<T[]> {
  const { body, filtered } = await consul.request<T[] | null>({ method: 'GET', path }, signal);
  if (filtered) throw hiddenByAcls();
  return body ?? [];
}
