import { once } from 'node:events';
import { connect } from 'node:net';
import { LIFECYCLE_CONTAINER, PORTS } from '../../mesh/pods/contract.ts';
import { PermanentError } from '../../runtime/errors.ts';
import type { PodContext } from '../context.ts';
import { familyOf, type PodAddresses, routedFamilies } from '../../iptables/address-families.ts';
import { forwarderAddress } from './nameservers.ts';

const POLL_MS = 100;
const MAX_WAIT_MS = 30_000;

function isListening(nameserver: string, position: number): Promise<boolean> {
  const socket = connect(PORTS.dnsForwarder + position, forwarderAddress(nameserver));
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** The kubelet starts init without waiting for the forwarders, and an app must not start with no DNS. */
export async function awaitDnsForwarders(
  { nameservers, ...addresses }: PodAddresses & { nameservers: string[] },
  { clock }: PodContext,
  signal: AbortSignal,
): Promise<void> {
  // DNS is redirected only in these families. The loopback address of another may not exist.
  const families = routedFamilies(addresses);
  const isReady = async (nameserver: string, position: number): Promise<boolean> =>
    !families.includes(familyOf(nameserver)) || isListening(nameserver, position);
  const deadline = clock.now() + MAX_WAIT_MS;
  while (!(await Promise.all(nameservers.map(isReady))).every(Boolean)) {
    signal.throwIfAborted();
    if (clock.now() > deadline) {
      throw new PermanentError(
        'Cannot redirect DNS: the forwarder is not listening.',
        `See the log of container ${LIFECYCLE_CONTAINER}, or set consul.hashicorp.com/consul-dns to "false".`,
      );
    }
    await clock.sleep(POLL_MS, signal);
  }
}
