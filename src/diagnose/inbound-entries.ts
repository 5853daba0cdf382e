import type { StoredEntry } from '../mesh/config-entries/entry.ts';
import { type InboundSettings, inboundSettings } from '../mesh/config-entries/inbound-settings.ts';
import { listWhole } from './consul-reader.ts';
import type { ConsulClient } from '../consul/client.ts';

/** Every name's settings. From Consul and not from the resources, since an entry may have none. */
export async function readInboundSettings(
  consul: ConsulClient,
  signal: AbortSignal,
): Promise<(name: string) => InboundSettings> {
  const list = (kind: string): Promise<StoredEntry[]> => listWhole(consul, `/v1/config/${kind}`, signal);
  const [serviceDefaults, [proxyDefaults]] = await Promise.all([list('service-defaults'), list('proxy-defaults')]);
  const byName = new Map(serviceDefaults.map((entry) => [entry.Name, entry]));
  return (name) => inboundSettings(byName.get(name), proxyDefaults);
}
