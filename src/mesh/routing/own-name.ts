import type { Address } from './addresses.ts';
import type { Member } from './member.ts';
import * as notice from './notices.ts';
import type { Placement } from './placement.ts';
import type { RouteInput } from './route-input.ts';

/** Consul gives a name no route to itself. Where an intention asks for one, the pod's own proxy is told the addresses. */
export function addOwnName(input: RouteInput, member: Member, placement: Placement, addresses: Address[]): void {
  const { settings, services } = input;
  // A permissive proxy takes the plain call that passes through the caller's.
  if (!settings.callsItself || settings.isPermissive || !member.transparent) return;
  const tell = (obstacle: notice.OwnNameObstacle): void =>
    void placement.notices.push(notice.ownName(member, placement.services, obstacle));
  if (!member.routesPorts) return tell('older-pods');
  // With a resolver, router or splitter the proxy can send its own calls only where Consul sends them.
  const isRouted = settings.routedFrom !== undefined;
  const served = addresses.filter(({ form }) => !isRouted || form !== 'direct');
  if (served.length < addresses.length || (isRouted && placement.dialedDirectly)) tell('routed');
  placement.ownClusterIps = served.filter(({ service }) => !services.hasOtherEndpoints(service)).map(({ ip }) => ip);
}
