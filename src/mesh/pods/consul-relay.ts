/**
 * The Consul relay answers a GET of this path, in HTTP/2, with 200 if each of the pod's proxies has a server that hears
 * from a leader, and else with 503. Envoy cannot tell, as its stream stays open while the relay looks for a server.
 */
export const RELAY_STATUS_PATH = '/status';
