/** The name in the Consul relay's certificate, which each pod makes for itself. */
export const RELAY_SERVER_NAME = 'consul-relay';

/**
 * The Consul relay answers a GET of this path, in HTTP/2 over TLS, with 200 if each of the pod's proxies has a server
 * that hears from a leader, and else with 503. Envoy cannot tell, as its stream stays open while the relay looks for one.
 */
export const RELAY_STATUS_PATH = '/status';
