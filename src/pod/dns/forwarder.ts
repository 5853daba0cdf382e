import { type DnsForwarderConfig, PORTS } from '../../mesh/pods/contract.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { PodContext } from '../context.ts';
import { domainMatcher } from './messages.ts';
import { forwarderAddress } from './nameservers.ts';
import type { DnsRoutes } from './routes.ts';
import { forwardTcp } from './tcp-forwarder.ts';
import { forwardUdp } from './udp-forwarder.ts';

const DNS_PORT = 53;

/** TCP listens last, since init takes an open TCP port to mean that the forwarder is ready. */
export async function forwardDns(routes: DnsRoutes, clock: Clock, signal: AbortSignal): Promise<void> {
  await forwardUdp(routes, clock, signal);
  await forwardTcp(routes, signal);
}

/**
 * Starts a forwarder for each of the pod's nameservers, so the app's resolver still chooses among them as it would with
 * no mesh. Each sends Consul's domains to the dataplane and every other name to its nameserver, and caches nothing.
 */
export async function startDnsForwarder(
  { loopback, domains }: DnsForwarderConfig,
  nameservers: string[],
  { clock, logger }: Pick<PodContext, 'clock' | 'logger'>,
  signal: AbortSignal,
): Promise<void> {
  for (const [position, nameserver] of nameservers.entries()) {
    const routes: DnsRoutes = {
      listen: { host: forwarderAddress(nameserver), port: PORTS.dnsForwarder + position },
      nameserver: { host: nameserver, port: DNS_PORT },
      consul: { host: loopback, port: PORTS.dns },
      isForConsul: domainMatcher(domains),
    };
    await forwardDns(routes, clock, signal).catch((error: NodeJS.ErrnoException) => {
      // A pod with no IPv6 may still list an IPv6 nameserver, which its app cannot reach either.
      if (error.code !== 'EADDRNOTAVAIL' && error.code !== 'EAFNOSUPPORT') throw error;
      logger.warn({ nameserver }, 'not forwarding to a nameserver whose address family the pod lacks');
    });
  }
}
