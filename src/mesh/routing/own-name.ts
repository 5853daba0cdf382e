import type { Address } from './addresses.ts';
import type { Member } from './member.ts';
import * as notice from './notices.ts';
import type { Placement } from './placement.ts';
import type { RouteQuestion } from './route.ts';

function whyNotOwnName({ settings }: RouteQuestion, member: Member): notice.OwnNameObstacle | undefined {
  if (!member.routesPorts) return 'older-pods';
  return settings.routedFrom === undefined ? undefined : 'routed';
}

/** Consul gives a name no route to itself. Where an intention asks for one, the pod's own proxy is told the addresses. */
export function addOwnName(question: RouteQuestion, member: Member, placement: Placement, addresses: Address[]): void {
  const { settings, services } = question;
  // A permissive proxy takes the plain call that passes through the caller's.
  if (settings.isPermissive || !member.transparent) return;
  if (!settings.callsItself) {
    const peers = placement.services.find(({ headless, publishesNotReady }) => headless && publishesNotReady);
    if (peers && !member.excludedInbound?.length) placement.notices.push(notice.peersNeedIntention(member, peers));
    return;
  }
  const obstacle = whyNotOwnName(question, member);
  if (obstacle) placement.notices.push(notice.ownName(member, placement.services, obstacle));
  else
    placement.ownClusterIps = addresses
      .filter(({ service }) => !services.hasOtherEndpoints(service))
      .map(({ ip }) => ip);
}
