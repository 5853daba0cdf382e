import { CONSUL_PREFIX } from '../mesh/keys.ts';
import type { Peering } from './peerings.ts';

/** Raising it has an acceptor make a new token. */
export const VERSION_ANNOTATION = `${CONSUL_PREFIX}peering-version`;

export const MAKE_NEW_TOKEN = `raise the annotation ${VERSION_ANNOTATION} on the PeeringAcceptor, and copy its new token to the PeeringDialer's Secret`;

/** What a peering's state means for its users, with the remedy if one is needed. */
export function explainState({ State, PeerID, PeerServerAddresses = [] }: Peering): string {
  const addresses = [...new Set(PeerServerAddresses)].join(', ');
  const checkTheWay = PeerID
    ? `check that this cluster reaches the peer at ${addresses}, and that its mesh gateways run`
    : "check this cluster's mesh gateways, and the status of the other cluster's PeeringDialer";
  return {
    ACTIVE: 'the clusters are connected',
    PENDING: PeerID
      ? 'the other cluster has not taken the token'
      : "the other cluster is not connected; copy this Secret's token to it, for its PeeringDialer",
    ESTABLISHING: `the token was taken, and the connection is being made; if this lasts, ${checkTheWay}`,
    FAILING: `the connection is down, so neither cluster hears of the other's changes; ${checkTheWay}. If the other side was made anew, ${MAKE_NEW_TOKEN}`,
    TERMINATED: `the other cluster has deleted its side; to peer again, apply its resource, ${MAKE_NEW_TOKEN}`,
    DELETING: 'Consul is deleting the peering',
  }[State];
}
