import { isObject } from '../values/json.ts';
import { isPortNumber } from '../values/ports.ts';
import { CONFIG_KINDS, entryKey } from './kinds.ts';
import type { ConfigResource } from './resource.ts';

/** The kinds that hold the settings, the name's own first. */
export const INBOUND_KINDS = ['ServiceDefaults', 'ProxyDefaults'].flatMap((wanted) =>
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

/** Consul matches keys in any case, so this reads a resource's spec and a stored entry alike. */
function fieldAt(value: unknown, ...path: string[]): unknown {
  const fieldOf = (parent: unknown, key: string): unknown =>
    isObject(parent)
      ? Object.entries(parent).find(([each]) => each.toLowerCase() === key.toLowerCase())?.[1]
      : undefined;
  return path.reduce(fieldOf, value);
}

function exposedPathPorts(entry: unknown): unknown[] | undefined {
  const paths = fieldAt(entry, 'expose', 'paths');
  return Array.isArray(paths) && paths.length > 0 ? paths.map((path) => fieldAt(path, 'listenerPort')) : undefined;
}

/**
 * Merges the two entries as Consul does; either may be undefined. Consul's own merged view of a proxy cannot stand in
 * for this, as it leaves out the mTLS mode.
 */
export function inboundSettings(serviceDefaults: unknown, proxyDefaults: unknown): InboundSettings {
  const merged = (...path: string[]): unknown => fieldAt(serviceDefaults, ...path) || fieldAt(proxyDefaults, ...path);
  const statsAddress = fieldAt(proxyDefaults, 'config', 'envoy_stats_bind_addr');
  const statsPort = typeof statsAddress === 'string' ? statsAddress.split(':').at(-1) : undefined;
  const pathPorts = exposedPathPorts(serviceDefaults) ?? exposedPathPorts(proxyDefaults) ?? [];
  return {
    isPermissive: merged('mutualTLSMode') === 'permissive',
    dialedDirectly: merged('transparentProxy', 'dialedDirectly') === true,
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
