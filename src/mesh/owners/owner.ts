import { type ConsulNamespaces, NAMESPACE_SEPARATOR, namespacedNameOf } from '../namespaces/names.ts';
import { chooseHome, recordedHome, type ServiceLookup } from '../routing/home.ts';
import type { Member } from '../routing/member.ts';
import type { Home, Owner, StoredRoute } from '../routing/stored-route.ts';
import type { Holder, HolderPlace } from './holders.ts';
import { parseShareWith } from './share-with.ts';

/** `kept`: the pod ran before its name had an owner, so it goes on, but its namespace gets no new one. */
export type NameAccess = 'owner' | 'sharer' | 'kept' | 'refused';

export interface OwnerInput {
  name: string;
  /** All the pods of that name, the longest known first. */
  members: readonly Member[];
  stored: Pick<StoredRoute, 'owner' | 'home'> | undefined;
  services: ServiceLookup;
  namespaces: ConsulNamespaces | undefined;
  /** `--shared-names always`. */
  sharesAllNames: boolean;
  holdersOf(place: HolderPlace): Holder[];
  /** Set if a terminating gateway is asked to link the name. */
  outsideOwner?: Owner;
}

interface OwnerContext extends OwnerInput {
  previous: Owner | undefined;
  /** The name's current home. Until an owner is stored, nothing else says which namespace has the name. */
  home: Home | undefined;
}

/** The namespace whose pods have the name. An outside service's name has none. */
export const meshNamespaceOf = (owner: Owner | undefined): string | undefined =>
  owner?.isOutside ? undefined : owner?.namespace;

export function nameAccessOf(
  owner: Owner | undefined,
  { namespace, wasRegistered }: Pick<Member, 'namespace' | 'wasRegistered'>,
): NameAccess {
  if (owner?.isOutside) return 'refused';
  if (!owner || owner.namespace === namespace) return 'owner';
  if (owner.isOpen || owner.sharedWith?.includes(namespace)) return 'sharer';
  return wasRegistered && owner.keptFor?.includes(namespace) ? 'kept' : 'refused';
}

/**
 * Picks the first owner when several namespaces have pods of a name: the namespace that has been taking its calls, or
 * else the one that would.
 */
function firstOf(members: readonly Member[], { name, home, services }: OwnerContext): string | undefined {
  if (members.some(({ namespace }) => namespace === home?.namespace)) return home?.namespace;
  const registered = members.filter(({ wasRegistered }) => wasRegistered);
  const first = registered.length > 0 ? registered : members;
  return (chooseHome({ name, members: first, services, now: 0 }, undefined) ?? first[0])?.namespace;
}

const runsIn = (namespace: string, { members }: OwnerContext): boolean =>
  members.some((member) => member.namespace === namespace);

/** The namespace that had the name last, if it still runs it or holds it. */
function lastingOwner(input: OwnerContext): string | undefined {
  const { previous, home } = input;
  const last = previous ?? (home && { namespace: home.namespace, service: home.name });
  return last && (runsIn(last.namespace, input) || input.holdersOf(last).length > 0) ? last.namespace : undefined;
}

/** A link reserves a name that is free. It takes none from a namespace that was there first. */
function isReservedByLink(input: OwnerContext): boolean {
  const { members, previous, outsideOwner } = input;
  if (!outsideOwner) return false;
  const hasRun = members.some((member) => member.wasRegistered && nameAccessOf(previous, member) !== 'refused');
  return members.length > 0 && !hasRun && lastingOwner(input) === undefined;
}

function flatOwner(input: OwnerContext): string | undefined {
  const { members, previous } = input;
  const last = lastingOwner(input);
  if (last !== undefined) return last;
  const admitted = members.filter((member) => nameAccessOf(previous, member) !== 'refused');
  return firstOf(admitted, input) ?? firstOf(members, input);
}

/** A name says whose it is. Only pods from before namespaces were turned on keep a flat name, for as long as they run. */
function namespacedOwner(input: OwnerContext, namespaces: ConsulNamespaces): string | undefined {
  const { name, members, previous } = input;
  if (members.length === 0) return undefined;
  const { namespace } = namespacedNameOf(name, namespaces);
  if (name.includes(NAMESPACE_SEPARATOR)) return namespace;
  if (previous && runsIn(previous.namespace, input)) return previous.namespace;
  const running = members.filter((member) => member.wasRegistered && nameAccessOf(previous, member) !== 'refused');
  return firstOf(running, input) ?? namespace;
}

/**
 * The namespaces whose running pods may stay although the owner does not share the name with them, because they were
 * admitted before it had this owner or under `--shared-names always`.
 */
function keptNamespaces(owner: Owner, { members, previous }: OwnerContext): string[] {
  const termsChanged = !previous || previous.isOpen || previous.namespace !== owner.namespace;
  const isKept = (member: Member): boolean => {
    if (!member.wasRegistered || nameAccessOf(owner, member) !== 'refused') return false;
    return termsChanged ? nameAccessOf(previous, member) !== 'refused' : nameAccessOf(previous, member) === 'kept';
  };
  return members.filter(isKept).map(({ namespace }) => namespace);
}

const listOrNone = (items: string[]): string[] | undefined =>
  items.length > 0 ? [...new Set(items)].sort() : undefined;

/** Chooses the namespace that owns a name, starting from the stored owner. Undefined for a name that is free. */
export function chooseOwner(asked: OwnerInput): Owner | undefined {
  const { name, members, services, stored, namespaces } = asked;
  const previous = stored?.owner?.isOutside ? undefined : stored?.owner;
  const home = stored ? stored.home : recordedHome(members, services);
  const input = { ...asked, previous, home };
  if (isReservedByLink(input)) return asked.outsideOwner;
  const namespace = namespaces ? namespacedOwner(input, namespaces) : flatOwner(input);
  if (namespace === undefined) return undefined;
  if (namespaces && name.includes(NAMESPACE_SEPARATOR)) return { namespace };
  const same = previous?.namespace === namespace ? previous : undefined;
  const service = home?.namespace === namespace ? home.name : same?.service;
  if (input.sharesAllNames && !namespaces) return { namespace, service, isOpen: true };
  const holders = input.holdersOf({ namespace, service });
  const consent = holders.flatMap(({ shareWith }) => parseShareWith(shareWith).namespaces);
  // While the owner's account is missing, the stored sharers stay, so that deleting and making it again does not cut
  // them off.
  const sharedWith = holders.length > 0 ? listOrNone(consent.filter((each) => each !== namespace)) : same?.sharedWith;
  const owner = { namespace, service, sharedWith };
  return { ...owner, keptFor: listOrNone(keptNamespaces(owner, input)) };
}

/** Whether this change of the stored owner takes the name away from the owner or from a namespace that shared it. */
export function takesNameAway(before: Owner, now: Owner | undefined): boolean {
  const lost = (before.sharedWith ?? []).filter((namespace) => nameAccessOf(now, { namespace }) === 'refused');
  return before.namespace !== now?.namespace || lost.length > 0;
}
