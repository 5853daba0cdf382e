import { addressOf } from '../../../consul/servers.ts';
import { requireSettings } from '../../installation.ts';
import { type Check, info } from '../check.ts';

export const consulAddress: Check = {
  id: 'consul-address',
  title: "proxies use each of Consul's addresses",
  async *run(installation) {
    requireSettings(installation);
    const { proxy, consul } = installation.settings;
    const hosts = new Set(consul.addresses.map((url) => addressOf(url).host));
    // A dataplane reaches Consul through its pod's relay, which tries every address.
    if (proxy === 'dataplane' || hosts.size === 1) return;
    yield info(
      `Consul has several addresses (${[...hosts].join(', ')}), and the builtin proxy is given only the first`,
      'A proxy that restarts cannot start while that host is down. Set --consul-address to one DNS name that resolves to all the servers, or to a load balancer.',
    );
  },
};
