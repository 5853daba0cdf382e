import { nameKept, nameRefused } from '../owners/notices.ts';
import { nameAccessOf } from '../owners/owner.ts';
import type { ServiceFacts } from './cluster-facts.ts';
import { isHome, type ServiceLookup, serviceOfHome, servicesOf } from './home.ts';
import {
  bypassesMesh,
  countsFor,
  lacksPortOf,
  type Member,
  preferredTarget,
  sendsTo,
  servesNothing,
  targetsOf,
} from './member.ts';
import * as notice from './notices.ts';
import { type DialedPort, directDialing } from './pod-ports.ts';
import type { RouteInput } from './route-input.ts';
import type { SharedNames } from './shared-names.ts';
import type { Home, Owner } from './stored-route.ts';

/** How one pod takes part in its name's route. */
export interface Placement {
  /**
   * `home`: the name's home Service selects the pod. `shared`: it takes calls by `--shared-names`, or because its name
   * has no home. `held`: it is kept out of rotation. `outbound-only`: no Service selects it, so it only makes calls.
   */
  role: 'home' | 'shared' | 'held' | 'outbound-only';
  /** The name is another namespace's, so the pod is not even registered. Its role is `held`. */
  isRefused?: boolean;
  /** The app's port; 0 for none. */
  port: number;
  /** The Services that count for the pod, its home first. */
  services: ServiceFacts[];
  /** `--shared-names` lets the pod take calls that its own Services would not send it. */
  mayShare: boolean;
  /** Callers may reach it at its own address, through the mesh. */
  dialedDirectly: boolean;
  /** The ports among which its proxy must choose. Undefined if all its calls are for `port`. */
  otherPorts?: DialedPort[];
  /** The ClusterIPs at which it may call its own name. Undefined if it is not set up for calls to that name. */
  ownClusterIps?: string[];
  /** Problems with the pod's routing. For a held pod, the first says why it is held. */
  notices: notice.Notice[];
}

/** A home with its Service, unless we have never seen that Service. */
type KnownHome = Home & { service?: ServiceFacts };

export function takesCalls({ role }: Placement): boolean {
  return role === 'home' || role === 'shared';
}

function isSelectedByHome(home: KnownHome, member: Member): boolean {
  if (home.service) return countsFor(home.service, member);
  return member.namespace === home.namespace && member.recordedHome === home.name;
}

/** Why the home would not send to the pod, if so. `isHomeServed` says that it sends to some other pod. */
function whyNotSentTo(
  home: KnownHome,
  member: Member,
  own: ServiceFacts[],
  isHomeServed: boolean,
): notice.Notice | undefined {
  if (member.namespace !== home.namespace) return notice.inOtherNamespace(member, home, own);
  if (!isSelectedByHome(home, member)) return notice.notSelected(member, home, own);
  if (!home.service || !lacksPortOf(home.service, member)) return undefined;
  // A pod with no port at all, beside others that serve, is a worker that only shares their labels.
  return notice.missingPort(home.service, member.ports.declared.length > 0 || !isHomeServed);
}

function roleOf(
  member: Member,
  { services, mayShare, port }: Pick<Placement, 'services' | 'mayShare' | 'port'>,
  { home, isHomeServed, sharedNames }: { home?: KnownHome; isHomeServed: boolean; sharedNames: SharedNames },
): Role {
  const isSelected = services.length > 0 || (home !== undefined && isSelectedByHome(home, member));
  if (!isSelected && member.namedBy !== 'annotation') return { role: 'outbound-only', notices: [] };
  if (servesNothing(member)) return { role: 'held', notices: [notice.noPort()] };
  if (!home) return { role: 'shared', notices: [] };
  const hold = whyNotSentTo(home, member, services, isHomeServed);
  if (!hold) return { role: 'home', notices: [] };
  // A held pod gets no warning if its Services still reach it: an ingress controller on excluded ports, or a preview
  // behind its own Service.
  const isServed = (service: ServiceFacts): boolean =>
    bypassesMesh(service, member) || (hold.code === 'not-selected' && member.transparent);
  const losesCalls = services.length === 0 || !services.every(isServed);
  if (!mayShare) return { role: 'held', notices: [{ ...hold, isWarning: hold.isWarning && losesCalls }] };
  if (sharedNames === 'always') return { role: 'shared', notices: [] };
  if (port === 0) return { role: 'held', notices: [hold.code === 'missing-port' ? hold : notice.noPort()] };
  return { role: 'shared', notices: [] };
}

type Role = Pick<Placement, 'role' | 'notices'>;

/**
 * The role of a pod that ran before another namespace became the name's owner. It keeps the role that it had, but does
 * not take over the calls when the owner has no pods.
 */
function keptRole(member: Member, owner: Owner, placed: Role & Pick<Placement, 'mayShare' | 'services'>): Role {
  const { role, notices, mayShare, services } = placed;
  if (role === 'shared' ? !mayShare : notices[0]?.code === 'other-namespace')
    return { role: 'held', notices: [{ ...nameKept(member, owner, true), services }] };
  return { role, notices: [...notices, { ...nameKept(member, owner, false), services }] };
}

export function refusedPlacement(member: Member, owner: Owner, lookup: ServiceLookup): Placement {
  const services = servicesOf(member, lookup);
  const notices = [{ ...nameRefused(member, owner), services }];
  return {
    role: 'held',
    isRefused: true,
    port: member.port,
    services,
    mayShare: false,
    dialedDirectly: false,
    notices,
  };
}

/** Whether the home sends to the pod, but at another port than its annotation gives. */
function missesTarget(home: ServiceFacts, member: Member): boolean {
  const isFixed = member.transparent && member.portFixedBy === 'annotation';
  return isFixed && sendsTo(home, member) && !targetsOf(home, member.ports).includes(member.port);
}

export function placeMembers(input: RouteInput, chosen: Home | undefined): Map<Member, Placement> {
  const { members, owner, sharedNames } = input;
  const home = chosen && { ...chosen, service: serviceOfHome(chosen, input.services) };
  const isHomeServed = members.some((member) => home?.service && sendsTo(home.service, member));
  // A pod whose annotation gives another port than the home's target is held, or the Service's address could not be
  // used for the other pods.
  const isTargetServed = members.some(
    (member) => home?.service && sendsTo(home.service, member) && !missesTarget(home.service, member),
  );
  const strayFrom = (member: Member): ServiceFacts | undefined =>
    isTargetServed && sharedNames !== 'always' && home?.service && missesTarget(home.service, member)
      ? home.service
      : undefined;
  const place = (member: Member): Placement => {
    const services = servicesOf(member, input.services).sort(
      (a, b) => Number(isHome(b, home)) - Number(isHome(a, home)),
    );
    const leading = home?.service && countsFor(home.service, member) ? home.service : services[0];
    const target = (leading && preferredTarget(leading, member)) ?? member.port;
    const port = member.portFixedBy ? member.port : target;
    const access = nameAccessOf(owner, member);
    const isMeantToShare = member.namedBy === 'annotation' || access === 'sharer';
    const mayShare = sharedNames === 'always' || (sharedNames === 'named' && isMeantToShare);
    const missed = strayFrom(member);
    const placed = missed
      ? { role: 'held' as const, notices: [notice.strayPort(missed, port, targetsOf(missed, member.ports))] }
      : roleOf(member, { services, mayShare, port }, { home, isHomeServed, sharedNames });
    const { role, notices } =
      owner && access === 'kept' ? keptRole(member, owner, { ...placed, mayShare, services }) : placed;
    if (leading && role === 'home' && member.portFixedBy === 'builtin-proxy' && target !== port) {
      notices.push(notice.portChanged(leading, port, target));
    }
    const direct = directDialing(member, { services, port }, input.settings);
    return { role, port, services, mayShare, ...direct, notices: [...notices, ...direct.notices] };
  };
  return new Map(members.map((member) => [member, place(member)]));
}
