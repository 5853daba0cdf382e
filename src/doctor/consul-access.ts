import type { ConsulClient } from '../consul/client.ts';
import { isConsulError } from '../consul/errors.ts';
import { answeringServer } from '../consul/status.ts';
import { readOwnToken } from '../consul/tokens.ts';
import { messageOf } from '../runtime/errors.ts';
import { NotApplicable } from './check.ts';
import type { Site } from './site.ts';

export async function reachConsul(site: Site, signal: AbortSignal): Promise<ConsulClient> {
  const consul = await site.consul(signal);
  try {
    await answeringServer(consul, signal);
    return consul;
  } catch (error) {
    if (!site.consulIsOutOfReach) throw error;
    throw new Error(
      `${messageOf(error)}; from outside the cluster, forward a port to Consul and give --consul-address, or run doctor in the injector's pod`,
    );
  }
}

export async function hasAcls(consul: ConsulClient, signal: AbortSignal): Promise<boolean> {
  try {
    await readOwnToken(consul, signal);
    return true;
  } catch (error) {
    if (isConsulError(error, 'acls-disabled')) return false;
    if (isConsulError(error, 'permission-denied')) return true;
    throw error;
  }
}

export async function reachConsulWithAcls(site: Site, signal: AbortSignal): Promise<ConsulClient> {
  const consul = await reachConsul(site, signal);
  if (!(await hasAcls(consul, signal))) throw new NotApplicable('Consul has ACLs off');
  return consul;
}
