/** What a proxy's registration needs so that each port of the pod reaches its own target. */
import { isIPv6 } from 'node:net';
import { PORT_ROUTER_UPSTREAM } from '../catalog/names.ts';
import type { CatalogProxy } from '../catalog/types.ts';
import { PORT_ROUTER_ALIAS, PORTS } from '../pods/contract.ts';
import { portRouterText, type ServedPorts } from './port-router.ts';
import type { ProxySettings } from './proxy-settings.ts';
import { publicListenerText } from './public-listener.ts';
import { carrierUpstream } from './socket-upstream.ts';

/** For a `tcp` name: the port is the one that the caller dialled. */
export function withPortByDestination(
  proxy: CatalogProxy,
  served: ServedPorts,
  settings: ProxySettings,
  hasPortRouter: boolean,
): CatalogProxy {
  const { ports } = served;
  // The dataplane serves its metrics on every address.
  const closedPorts = [PORTS.dataplaneMetrics].filter((port) => !ports.some(({ target }) => target === port));
  const listener = publicListenerText({ ...served, closedPorts, hasPortRouter }, settings);
  return { ...proxy, Config: { ...proxy.Config, envoy_public_listener_json: listener } };
}

/**
 * For an HTTP name: the port router takes the app's place. Consul then gives each exposed path a cluster of its own,
 * which goes straight to the app, so that a caller with no certificate cannot choose a port.
 *
 * In permissive mode Consul admits plain callers only at `LocalServicePort`, which must therefore stay the main port.
 * The address changes instead. Exposed paths share that address, so the router passes their ports on.
 */
export function withPortByAuthority(
  proxy: CatalogProxy,
  served: ServedPorts,
  { exposedPorts }: ProxySettings,
  isPermissive: boolean,
): CatalogProxy {
  const { appAddress, mainPort } = served;
  const [family, loopback] = isIPv6(appAddress) ? ([6, '::1'] as const) : ([4, '127.0.0.1'] as const);
  const listener = portRouterText({
    ...served,
    listenAddress: isPermissive ? loopback : appAddress,
    exposedPorts: isPermissive ? exposedPorts.filter((port) => port !== mainPort) : [],
  });
  return {
    ...proxy,
    ...(isPermissive ? { LocalServiceAddress: PORT_ROUTER_ALIAS[family] } : { LocalServicePort: PORTS.portRouter }),
    Upstreams: [...(proxy.Upstreams ?? []), carrierUpstream(PORT_ROUTER_UPSTREAM, { envoy_listener_json: listener })],
  };
}
