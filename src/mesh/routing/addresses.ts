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
} from './member.ts';
import * as notice from './notices.ts';
import type { Placement } from './placement.ts';
import type { RouteInput } from './route-input.ts';
import {
  isBetterDirect,
  otherTargets,
  type PlacedMember,
  picksPortByAuthority,
  type ServiceReach,
  whyNotDirect,
  whyNotVirtual,
} from './service-reach.ts';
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
