import { nameAccessOf } from '../owners/owner.ts';
import { type Address, chooseAddresses } from './addresses.ts';
import { chooseHome, lastHome, recordedHome, servicesOf } from './home.ts';
import type { Member } from './member.ts';
import type { NameSettings } from './name-settings.ts';
import { addOwnName } from './own-name.ts';
import { type Placement, placeMembers, refusedPlacement } from './placement.ts';
import { otherPortsOf } from './other-ports.ts';
import type { Home, Owner } from './stored-route.ts';
import type { RouteInput } from './route-input.ts';

/**
 * Where the calls to one name in Consul should go: the desired state, which the stored route approaches step by step.
 */
export interface Route {
  name: string;
  owner?: Owner;
  home?: Home;
  settings: NameSettings;
  placements: Map<Member, Placement>;
  addresses: Address[];
}

/**
 * Chooses the home among the owner's Services. A namespace that shares the name supplies it only while the owner has no
 * Service for its pods, and any other namespace never does.
 */
function homeOf(input: RouteInput): Home | undefined {
  const { owner, services, stored } = input;
  const isOwnersAlone =
    owner?.sharedWith !== undefined &&
    input.members.some((member) => member.namespace === owner.namespace && servicesOf(member, services).length > 0);
  const mayBeHome = ({ namespace }: { namespace: string }): boolean =>
    isOwnersAlone ? namespace === owner.namespace : nameAccessOf(owner, { namespace }) !== 'refused';
  const members = input.members.filter(mayBeHome);
  const last = stored ? lastHome(stored.home, members, services) : recordedHome(members, services);
  return chooseHome({ ...input, members }, last && mayBeHome(last) ? last : undefined);
}

/** Computes a name's route, starting from the stored one. Pods that are refused the name do not affect it. */
export function routeName(asked: RouteInput): Route {
  const { name, owner, settings } = asked;
  const isRefused = (member: Member): boolean => nameAccessOf(owner, member) === 'refused';
  const input = { ...asked, members: asked.members.filter((member) => !isRefused(member)) };
  const home = homeOf(input);
  const placements = placeMembers(input, home);
  const addresses = chooseAddresses(input, home, placements);
  for (const [member, placement] of placements) {
    placement.otherPorts = otherPortsOf(member, placement, addresses, settings);
    addOwnName(input, member, placement, addresses);
  }
  if (!owner) return { name, home, settings, placements, addresses };
  for (const member of asked.members.filter(isRefused))
    placements.set(member, refusedPlacement(member, owner, asked.services));
  const service = home?.namespace === owner.namespace ? home.name : owner.service;
  return { name, owner: { ...owner, service }, home, settings, placements, addresses };
}
