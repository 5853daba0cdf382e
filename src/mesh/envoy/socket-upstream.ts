import type { ProxyUpstream } from '../catalog/types.ts';
import { DATA_DIR } from '../pods/contract.ts';

/** Whoever can dial one of Envoy's sockets calls as the pod, and past its outbound listener. */
export const SOCKET_MODE = '0600';

export function socketUpstream(name: string, path: string): ProxyUpstream {
  return {
    DestinationType: 'service',
    DestinationName: name,
    LocalBindSocketPath: path,
    LocalBindSocketMode: SOCKET_MODE,
  };
}

/**
 * An upstream that only carries a listener or a cluster of ours. If Consul ignores them, it makes a listener that leads
 * to the upstream's name. That must be where nothing dials it.
 */
export function carrierUpstream(name: string, config: Record<string, string>): ProxyUpstream {
  return { ...socketUpstream(name, `${DATA_DIR}/${name}.sock`), Config: config };
}
