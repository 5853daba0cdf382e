import type { MeshIndex } from '../../mesh/routing/mesh-index.ts';
import { addressTaken, type Notice } from '../../mesh/routing/notices.ts';
import type { Address } from '../../mesh/routing/addresses.ts';
import { type Placement, takesCalls } from '../../mesh/routing/placement.ts';
import type { Route } from '../../mesh/routing/route.ts';
import { claimsOf } from '../catalog/registered-instances.ts';
import type { PodState } from '../pods/pod-state.ts';
import type { PodStates } from '../pods/pod-states.ts';
import type { RoutedName } from '../routes/routes.ts';
import type { AddressClaims } from './address-claims.ts';
import type { VirtualIpController } from './manual-virtual-ips.ts';
import type { RecentLeavers } from './recent-leavers.ts';

/** What of its route a pod may have in Consul now. */
export interface Grant {
  addresses: Address[];
  notices: Notice[];
  /** An address is withheld because part of the catalog could not be read, where another name may have it. */
  lacksCatalog: boolean;
  /** The pod must not turn passing yet. */
  mustWait: boolean;
  /** Something is withheld until other pods' entries have changed, so the pod must be looked at again soon. */
  isPartial: boolean;
  /** To be called once Consul has the pod's entries as granted. */
  onWritten?: () => void;
}

export interface HandoverParts {
  index: MeshIndex;
  states: PodStates;
  claims: AddressClaims;
  virtualIps: VirtualIpController;
  leavers: RecentLeavers;
}

function isPassing(state: PodState | undefined, name: string): boolean {
  return state?.instances.some((instance) => instance.name === name && instance.status === 'passing') ?? false;
}

type PodLookup = Pick<HandoverParts, 'index' | 'states'>;

const isLeaver = (placement: Placement): boolean => !takesCalls(placement);

/** Whether Consul sends the name's calls to any pod with such a placement. */
function hasPassing(
  { name, placements }: Route,
  matches: (placement: Placement) => boolean,
  { index, states }: PodLookup,
): boolean {
  return [...placements].some(
    ([member, placement]) =>
      matches(placement) && [...index.podsOf(member)].some((uid) => isPassing(states.get(uid), name)),
  );
}

/** Whether the address is new to the name, and a caller's proxy may still send to a pod that has left rotation. */
function mayReachLeavers(ip: string, route: Route, parts: HandoverParts): boolean {
  const claimed = parts.claims.addressesOf(route.name);
  if (claimed.includes(ip)) return false;
  if (hasPassing(route, isLeaver, parts)) parts.leavers.note(route.name, claimed);
  return parts.leavers.mustWait(route.name, ip);
}

function isGivenUp(ip: string, { addresses }: Route): boolean {
  return !addresses.some(({ service }) => service.clusterIp === ip);
}

/** Whether an address that the route has given up still leads to the name. */
function hasStaleAddress(route: Route, { claims, virtualIps }: HandoverParts): boolean {
  const { name } = route;
  const isStale = (ip: string): boolean => isGivenUp(ip, route);
  if (claims.addressesOf(name).some(isStale)) return true;
  if (!virtualIps.listedFor(name).some(isStale)) return false;
  virtualIps.add(name);
  return true;
}

/**
 * Whether the pod is about to make way for others and to take an address with it, as when a live Service turns away
 * from the side that a preview Service selects. That address is still true of the pod, so it can safely stay a while.
 */
export function isLeavingWithAddress(state: PodState, { placement, route }: RoutedName, parts: PodLookup): boolean {
  if (takesCalls(placement) || !isPassing(state, route.name)) return false;
  const givenUp = claimsOf(state.instances).filter(({ ip, name }) => name === route.name && isGivenUp(ip, route));
  return (
    givenUp.length > 0 &&
    givenUp.every(({ ip }) => placement.services.some(({ clusterIp }) => clusterIp === ip)) &&
    [...route.placements.values()].some(takesCalls) &&
    // A new leader may have let the new side in before it read this pod. The address must then go at once.
    !hasPassing(route, takesCalls, parts)
  );
}

/**
 * A route changes in Consul one pod at a time. In between, no address may lead to a pod that its Service would not send
 * to. So old addresses go before new pods enter rotation, and old pods leave rotation before new addresses come.
 */
export function grantRoute(state: PodState, { member, placement, route }: RoutedName, parts: HandoverParts): Grant {
  const grant: Grant = { addresses: [], notices: [], lacksCatalog: false, mustWait: false, isPartial: false };
  const { name } = route;
  if (!takesCalls(placement)) {
    if (!isPassing(state, name)) return grant;
    const ips = parts.claims.addressesOf(name);
    parts.leavers.note(name, ips);
    // The proxies' time counts from when Consul has the write, which may be slow.
    grant.onWritten = () => parts.leavers.note(name, ips);
    return grant;
  }
  grant.mustWait = !isPassing(state, name) && hasStaleAddress(route, parts);
  grant.isPartial = grant.mustWait;
  for (const address of member.transparent ? route.addresses : []) {
    const { service } = address;
    if (!placement.services.includes(service)) continue;
    if (mayReachLeavers(service.clusterIp ?? '', route, parts)) {
      grant.isPartial = true;
      continue;
    }
    const outcome = parts.claims.claim(state.identity.uid, service, name);
    if (outcome.kind === 'granted') grant.addresses.push(address);
    if (outcome.kind === 'unknown') grant.lacksCatalog = true;
    if (outcome.kind === 'taken') grant.notices.push(addressTaken(service, name, outcome.by));
  }
  return grant;
}
