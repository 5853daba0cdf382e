import { isPortNumber } from '../values/ports.ts';
import { CONFIG_KINDS, entryKey } from './kinds.ts';
import type { ConfigResource } from './resource.ts';
import { textAt, valuesAt } from './spec-fields.ts';

/** The kinds that hold the settings, the name's own first. */
const INBOUND_KINDS = ['ServiceDefaults', 'ProxyDefaults'].flatMap((wanted) =>
  CONFIG_KINDS.filter(({ kind }) => kind === wanted),
);

/** What a name's service-defaults and the proxy-defaults say about how its pods take calls. */
export interface InboundSettings {
  /** The proxy hands a connection to the app's port on to the app as it is, with no mTLS or intentions. */
  isPermissive: boolean;
  /** Callers' proxies open mTLS to the pods' own addresses. */
  dialedDirectly: boolean;
  /** The proxy's listeners for exposed paths and for stats, which init leaves out of redirection. */
  exposedPorts: number[];
}

function exposedPathPorts(entry: unknown): unknown[] | undefined {
  const ports = valuesAt(entry, 'expose.paths.listenerPort');
  return ports.length > 0 ? ports : undefined;
}

/**
 * Merges the two entries as Consul does; either may be undefined. Consul's own merged view of a proxy cannot stand in
 * for this, as it leaves out the mTLS mode.
 */
export function inboundSettings(serviceDefaults: unknown, proxyDefaults: unknown): InboundSettings {
  const merged = (path: string): unknown =>
    [serviceDefaults, proxyDefaults].flatMap((entry) => valuesAt(entry, path)).find(Boolean);
  const statsPort = textAt(proxyDefaults, 'config.envoy_stats_bind_addr')?.split(':').at(-1);
  const pathPorts = exposedPathPorts(serviceDefaults) ?? exposedPathPorts(proxyDefaults) ?? [];
  return {
    isPermissive: merged('mutualTLSMode') === 'permissive',
    dialedDirectly: merged('transparentProxy.dialedDirectly') === true,
    exposedPorts: [...pathPorts, statsPort].map(Number).filter(isPortNumber),
  };
}

/** The same from resources, for those who do not ask Consul. `resourceAt` gives the one that configures an entry. */
export function inboundSettingsIn(
  name: string,
  resourceAt: (key: string) => ConfigResource | undefined,
): InboundSettings {
  const [serviceDefaults, proxyDefaults] = INBOUND_KINDS.map(
    (kind) => resourceAt(entryKey(kind, kind.onlyName ?? name))?.spec,
  );
  return inboundSettings(serviceDefaults, proxyDefaults);
}
