import type { ServiceLookup } from './home.ts';
import type { Member } from './member.ts';
import type { NameSettings } from './name-settings.ts';
import type { SharedNames } from './shared-names.ts';
import type { Owner, StoredRoute } from './stored-route.ts';

/** Everything that the route of one name in Consul is computed from. */
export interface RouteInput {
  name: string;
  /** All the pods of that name. */
  members: readonly Member[];
  /** The namespace that owns the name. If there is none, every namespace counts as the owner. */
  owner?: Owner;
  services: ServiceLookup;
  sharedNames: SharedNames;
  settings: NameSettings;
  stored: Pick<StoredRoute, 'home' | 'addresses'> | undefined;
  now: number;
}
