import { admitsOnlyAppPorts } from '../closed-ports/network-policy.ts';
import { joinedNameOf, namesakesOf, shortNameIn, splitName } from '../namespaces/names.ts';
import { clusterIpsOf, type ServiceFacts } from './cluster-facts.ts';
import { byPreference, isHome, type ServiceLookup } from './home.ts';
import {
  bypassesMesh,
  isWithin,
  lacksPortOf,
  type Member,
  resolveTarget,
  sendsTo,
  servesNothing,
  targetsOf,
  whyOnePort,
} from './member.ts';
import * as notice from './notices.ts';
import { type Placement, takesCalls } from './placement.ts';
import type { RouteInput } from './route-input.ts';
import type { AddressForm, Home } from './stored-route.ts';

/**
 * A Service's ClusterIP that leads to a name in Consul. With the form `direct` Kubernetes picks the pod, and otherwise
 * Consul does.
 */
export interface Address {
  service: ServiceFacts;
  ip: string;
  /** The Service's port that leads to the name's port. */
  port: number;
  form: Exclude<AddressForm, 'pods-and-entry'>;
  /** For a `direct` address, the form to use while someone else has it as a virtual address. Undefined if none will do. */
  fallback?: Exclude<Address['form'], 'direct'>;
}

type PlacedMember = [member: Member, placement: Placement];

/** One Service, with the name's pods that it selects and all the name's pods. */
interface ServiceReach {
  service: ServiceFacts;
  /** The pods that the Service sends to, held ones included. */
  reached: PlacedMember[];
  all: PlacedMember[];
  input: RouteInput;
  home: Home | undefined;
}

/** Labels by which a Service selects one revision of a workload, or one pod. */
const SIDE_LABELS = [
  'pod-template-hash',
  'rollouts-pod-template-hash',
  'controller-revision-hash',
  'statefulset.kubernetes.io/pod-name',
];

/**
 * Whether Consul would send the name's calls to a pod that the Service does not select. Pods that share the name on
 * purpose are meant to answer each other's calls, so a difference between them and the home's pods does not count.
 */
function leavesOutSome({ reached, all }: ServiceReach): boolean {
  const inRotation = new Set(reached.filter(([, placement]) => takesCalls(placement)));
  const reachesOnlySharers = [...inRotation].every(([, { role, mayShare }]) => role !== 'home' && mayShare);
  const isMeant = ({ role, mayShare }: Placement): boolean => (role === 'shared' ? mayShare : reachesOnlySharers);
  return (
    inRotation.size === 0 ||
    all.some((placed) => takesCalls(placed[1]) && !inRotation.has(placed) && !isMeant(placed[1]))
  );
}

/** Whether no Service selects the pod, though it looks able to serve this one, as blue does while green is live. */
function isIdleSide([member, { role }]: PlacedMember, { service, reached }: ServiceReach): boolean {
  if (role !== 'outbound-only' || member.namespace !== service.namespace || servesNothing(member)) return false;
  const { declared } = member.ports;
  if (declared.length === 0) return reached.some(([{ ports }]) => ports.declared.length === 0);
  return targetsOf(service, member.ports).some((target) => declared.includes(target));
}

/**
 * Whether the Service selects only one side of a blue-green pair or of a rollout. If the home were switched to the
 * other side, a proxy that heard of it late would send this Service's calls there.
 */
function selectsOneSide(reach: ServiceReach): boolean {
  const { service, reached, all, home, input } = reach;
  if (isHome(service, home) || input.sharedNames === 'always') return false;
  const isOtherSide = (placed: PlacedMember): boolean =>
    !reached.includes(placed) && (placed[1].notices[0]?.code === 'not-selected' || isIdleSide(placed, reach));
  return SIDE_LABELS.some((label) => Object.hasOwn(service.selector, label)) || all.some(isOtherSide);
}

/** The targets that are not the pod's main port. A named port that the pod lacks is meant for other pods, and counts too. */
function otherTargets(service: ServiceFacts, [{ ports }, { port }]: PlacedMember): (number | string)[] {
  const targets = service.ports.map(({ targetPort }) => resolveTarget(targetPort, ports) ?? targetPort);
  return [...new Set(targets)].filter((target) => target !== port);
}

/** Why a call through the name could reach a pod or a port that the Service does not lead to. */
function whyNotVirtual(reach: ServiceReach): notice.VirtualObstacle | undefined {
  const { service, reached, input } = reach;
  if (service.isNodeLocal) return 'node-local';
  if (leavesOutSome(reach) || selectsOneSide(reach)) return 'some-pods';
  const isMissed = ([member, placement]: PlacedMember): boolean =>
    takesCalls(placement) && !targetsOf(service, member.ports).includes(placement.port);
  return reached.some(isMissed) && !(input.settings.isHttp && picksPortByAuthority(reach)) ? 'other-port' : undefined;
}

/** Whether every pod can give each of the Service's ports its own HTTP requests. */
function picksPortByAuthority({ service, reached, input }: ServiceReach): boolean {
  return reached.every(
    (placed) =>
      !whyOnePort(placed[0], input.settings) &&
      otherTargets(service, placed).every((target) => typeof target === 'number'),
  );
}

/** Why mTLS to the ClusterIP itself would fail, or would reach the wrong port. */
function whyNotDirect({ service, reached, input }: ServiceReach): notice.DirectObstacle | undefined {
  const { name, settings, services } = input;
  if (settings.chain === 'several-targets') return 'several-targets';
  if (settings.isPermissive) return 'permissive';
  if (services.hasOtherEndpoints(service) || reached.some(([{ transparent }]) => !transparent)) return 'other-pods';
  if (reached.some(([member]) => bypassesMesh(service, member))) return 'excluded';
  const hasOtherTargets = (placed: PlacedMember): boolean => otherTargets(service, placed).length > 0;
  const [onePort] = reached.filter(hasOtherTargets).flatMap(([member]) => whyOnePort(member, settings) ?? []);
  if (onePort) return onePort;
  return readyNamesBehind(service, input).some((other) => other !== name) ? 'other-pods' : undefined;
}

/**
 * Whether to dial the ClusterIP directly although Consul would pick among the right pods: Consul would use the wrong
 * port, skip a pod, or ignore a setting such as session affinity.
 */
function isBetterDirect(
  { service, reached, input: { settings, services } }: ServiceReach,
  misroutesPorts: boolean,
): boolean {
  // The NetworkPolicies admit only the app's ports, and a call that Consul routes arrives at the proxy's port.
  const isClosedToConsul = ([member]: PlacedMember): boolean =>
    admitsOnlyAppPorts(services.policiesIn(member.namespace), member, targetsOf(service, member.ports));
  // Settings that only Kubernetes honours. They do not count for pods of an earlier release, so that an upgrade
  // reroutes nothing.
  const isOnlyKubernetes =
    reached.every(([{ routesPorts }]) => routesPorts) &&
    (service.hasAffinity || service.publishesNotReady || reached.some(isClosedToConsul));
  const isMissedByConsul = ([member, placement]: PlacedMember): boolean =>
    placement.notices[0]?.code === 'not-selected' ||
    (takesCalls(placement) && !targetsOf(service, member.ports).includes(placement.port));
  return misroutesPorts || reached.some(isMissedByConsul) || (settings.chain === 'plain' && isOnlyKubernetes);
}

function readyNamesBehind(service: ServiceFacts, { services }: RouteInput): string[] {
  const ready = services.membersBehind(service).filter((member) => member.isReady && sendsTo(service, member));
  return ready.map(({ name }) => name);
}

/**
 * Chooses the one name that a Service's ClusterIP leads to, when the Service selects pods of several. Names with ready
 * pods win, so a move to another name waits for that name's first ready pod. Among those, the name like the Service's
 * comes first, then the current name with its namespace added (which its pods get once Consul namespaces are turned
 * on), then the current name.
 */
function nameForAddress(service: ServiceFacts, input: RouteInput): string | undefined {
  const behind = input.services.membersBehind(service).filter((each) => each.transparent && sendsTo(service, each));
  const ready = behind.filter(({ isReady }) => isReady);
  const names = (ready.length > 0 ? ready : behind).map(({ name }) => name).sort();
  const holders = input.services.namesHolding(service.clusterIp ?? '');
  const successors = holders.map((name) => joinedNameOf({ name, namespace: service.namespace }));
  const own = namesakesOf(service);
  const preferred = ready.length > 0 ? [...own, ...successors, ...holders] : [...holders, ...own];
  return preferred.find((name) => names.includes(name)) ?? names[0];
}

/** Decides who routes the Service's calls, and adds what goes wrong to the notices of the pods that it reaches. */
function routeService(reach: ServiceReach): { isDirect: boolean; mayBeVirtual: boolean } | undefined {
  const { service, reached, input } = reach;
  const { name, settings } = input;
  const redirected = reached.filter(([member]) => member.transparent);
  const tell = (noticeFor: (placed: PlacedMember) => notice.Notice | false): void => {
    for (const placed of redirected) placed[1].notices.push(...[noticeFor(placed)].filter((each) => each !== false));
  };
  // Do not claim the ClusterIP if it has several ports and all of them bypass the mesh: Envoy would send them all to
  // one port. Pods with no transparent proxy take plain calls anyway, and are not asked.
  if (redirected.every(([member]) => bypassesMesh(service, member) && targetsOf(service, member.ports).length > 1))
    return undefined;
  const owner = nameForAddress(service, input) ?? name;
  if (owner !== name) {
    // No warning if the two names differ only by the namespace: the workload is just restarting after Consul namespaces
    // were toggled.
    const [shortName, shortOwner] = [shortNameIn(name, service.namespace), shortNameIn(owner, service.namespace)];
    tell(() => shortName !== shortOwner && notice.addressTaken(service, shortName, shortOwner));
    return undefined;
  }

  const hasOtherTargets = reached.some((placed) => otherTargets(service, placed).length > 0);
  const misroutesPorts = hasOtherTargets && !(settings.isHttp && picksPortByAuthority(reach));
  const [notVirtual, notDirect] = [whyNotVirtual(reach), whyNotDirect(reach)];
  if (!notDirect && (notVirtual || isBetterDirect(reach, misroutesPorts))) {
    tell(([{ ports, excludedInbound }]) => {
      const excluded = targetsOf(service, ports).filter((target) => isWithin(excludedInbound, target));
      return excluded.length > 0 && notice.excludedPorts(service, excluded);
    });
    return { isDirect: true, mayBeVirtual: !notVirtual };
  }
  if (!notVirtual) {
    tell((placed) => {
      const others = otherTargets(service, placed);
      return (
        misroutesPorts &&
        others.length > 0 &&
        notDirect !== undefined &&
        notice.severalPorts(service, placed[1].port, others, notDirect)
      );
    });
    return { isDirect: false, mayBeVirtual: true };
  }
  // The address stays unclaimed, so the caller's proxy passes the call through with no mTLS. A permissive proxy accepts
  // that.
  if (settings.isPermissive && !hasOtherTargets) return undefined;
  tell(
    ([member]) =>
      !bypassesMesh(service, member) &&
      notDirect !== undefined &&
      notice.unserved(service, member, notVirtual, notDirect),
  );
  return undefined;
}

function servicesWithPods(input: RouteInput, home: Home | undefined, all: PlacedMember[]): Address[] {
  const reachedBy = new Map<ServiceFacts, PlacedMember[]>();
  for (const placed of all) {
    for (const service of servesNothing(placed[0]) ? [] : placed[1].services) {
      if (service.headless || service.ports.length === 0 || lacksPortOf(service, placed[0])) continue;
      if (!reachedBy.get(service)?.push(placed)) reachedBy.set(service, [placed]);
    }
  }
  return [...reachedBy].flatMap(([service, reached]) => {
    const routed = routeService({ service, reached, all, input, home });
    if (!routed) return [];
    const leadsToPort = ({ targetPort }: ServiceFacts['ports'][number]): boolean =>
      reached.some(([{ ports }, { port }]) => resolveTarget(targetPort, ports) === port);
    const port = (service.ports.find(leadsToPort) ?? service.ports[0])?.port ?? 0;
    // A failover needs the address after the last pod has gone, so it moves from terminating pods to an address entry.
    const outlivesPods = input.settings.routedFrom !== undefined && reached.every(([member]) => member.isTerminating);
    if (input.settings.hasFailover && !outlivesPods && (!isHome(service, home) || service.secondClusterIp)) {
      for (const [, { notices }] of reached)
        notices.push(notice.earlyFailover(service, shortNameIn(input.name, service.namespace)));
    }
    // A Service that is being applied has no address yet.
    return (service.clusterIp ? clusterIpsOf(service) : ['']).map((ip, position): Address => {
      const virtual = isHome(service, home) && position === 0 && !outlivesPods ? 'pods' : 'entry';
      if (!routed.isDirect) return { service, ip, port, form: virtual };
      return { service, ip, port, form: 'direct', ...(routed.mayBeVirtual && { fallback: virtual }) };
    });
  });
}

/**
 * The Services that are named like a name in Consul. For `db--shop`, the Service `db` in `shop` wins over any Service
 * called `db--shop`.
 */
function servicesNamedLike(consulName: string, services: ServiceLookup): ServiceFacts[] {
  const joined = splitName(consulName);
  const own = joined && services.get(joined.namespace, joined.name);
  return own ? [own] : services.named(consulName);
}

/**
 * The addresses of Services that have no pods, for a name with a resolver, router or splitter. Such a Service counts if
 * it is named like the name, or if the stored route has it as a virtual address.
 */
function servicesWithoutPods(
  { name, settings: { routedFrom }, services, stored }: RouteInput,
  home: Home | undefined,
): Address[] {
  if (routedFrom === undefined) return [];
  const namespace = home?.namespace || routedFrom;
  const namesakes = servicesNamedLike(name, services);
  // An entry that was not written from a resource has no namespace. It gets a Service only if just one has that name,
  // so that it does not take an unrelated Service that has lost its pods.
  const named = namesakes.filter((service) => (namespace ? service.namespace === namespace : namesakes.length === 1));
  const earlier = (stored?.addresses ?? []).flatMap((address) =>
    address.form === 'direct' ? [] : (services.get(address.namespace, address.service) ?? []),
  );
  return [...new Set([...named, ...earlier])]
    .filter(
      (service) =>
        !service.ignored && !services.hasOtherEndpoints(service) && services.membersBehind(service).length === 0,
    )
    .flatMap((service) =>
      clusterIpsOf(service).map((ip) => ({ service, ip, port: service.ports[0]?.port ?? 0, form: 'entry' as const })),
    );
}

/**
 * The ClusterIPs that lead to the name, the most preferred Service first. A call to any other address passes through the
 * caller's proxy. What is wrong with a Service is added to the notices of the pods that it reaches.
 */
export function chooseAddresses(
  input: RouteInput,
  home: Home | undefined,
  placements: Map<Member, Placement>,
): Address[] {
  const preference = byPreference(input.name);
  const addresses = [...servicesWithPods(input, home, [...placements]), ...servicesWithoutPods(input, home)];
  return addresses.sort((a, b) => (a.service === b.service ? 0 : preference(a.service, b.service)));
}
