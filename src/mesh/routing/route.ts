import { type Address, chooseAddresses } from './addresses.ts';
import { chooseHome, lastHome, recordedHome, type ServiceLookup } from './home.ts';
import type { Member } from './member.ts';
import type { NameSettings } from './name-settings.ts';
import { addOwnName } from './own-name.ts';
import { type Placement, placeMembers, type SharedNames } from './placement.ts';
import { otherPortsOf } from './pod-ports.ts';
import type { Home, StoredRoute } from './stored-route.ts';

/** Where the calls to one name in Consul should go. The stored route follows it, step by step. */
export interface Route {
  name: string;
  home?: Home;
  settings: NameSettings;
  placements: Map<Member, Placement>;
  addresses: Address[];
}

export interface RouteQuestion {
  name: string;
  /** All the pods of that name. */
  members: readonly Member[];
  services: ServiceLookup;
  sharedNames: SharedNames;
  settings: NameSettings;
  stored: Pick<StoredRoute, 'home' | 'addresses'> | undefined;
  now: number;
}

/** Decides a name's route, going on from the stored one. */
export function routeName(question: RouteQuestion): Route {
  const { name, members, services, settings, stored } = question;
  const home = chooseHome(
    question,
    stored ? lastHome(stored.home, members, services) : recordedHome(members, services),
  );
  const placements = placeMembers(question, home);
  const addresses = chooseAddresses(question, home, placements);
  for (const [member, placement] of placements) {
    placement.otherPorts = otherPortsOf(member, placement, addresses, settings);
    addOwnName(question, member, placement, addresses);
  }
  return { name, home, settings, placements, addresses };
}
