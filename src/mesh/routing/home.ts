import type { NetworkPolicyFacts } from '../closed-ports/network-policy.ts';
import { isNamedLike } from '../namespaces/names.ts';
import { type ServiceFacts, serviceFacts } from './cluster-facts.ts';
import { bypassesMesh, countsFor, keepingPort, type Member, selectsMember, sendsTo } from './member.ts';
import type { Home } from './stored-route.ts';

/**
 * How long a home outlasts its Service or its last pod. Without this, a Service that is made again, or a rollout that
 * stops all pods first, would hand the name to another workload for good.
 */
export const HOME_GRACE_MS = 60_000;

/** The look-ups of Services that routing needs. */
export interface ServiceLookup {
  get(namespace: string, name: string): ServiceFacts | undefined;
  /** The Services that select these labels, ignored ones included. */
  selecting(namespace: string, labels: Record<string, string>): readonly ServiceFacts[];
  /** The Services of this name, in all namespaces. */
  named(name: string): ServiceFacts[];
  membersBehind(service: ServiceFacts): Member[];
  /** Whether the Service sends to anything but this injector's pods. */
  hasOtherEndpoints(service: ServiceFacts): boolean;
  /** The names whose stored routes have the address. */
  namesHolding(ip: string): string[];
  policiesIn(namespace: string): readonly NetworkPolicyFacts[];
}

export function isHome(service: ServiceFacts, home: Home | undefined): boolean {
  return service.name === home?.name && service.namespace === home.namespace;
}

/** The home's Service or, once that is deleted, what the route remembers of it. */
export function serviceOfHome(
  { namespace, name, selector, ports = [] }: Home,
  services: ServiceLookup,
): ServiceFacts | undefined {
  return (
    services.get(namespace, name) ??
    (selector && { ...serviceFacts({ metadata: { namespace, name }, spec: { selector } }), ports })
  );
}

function homeAt({ namespace, name, selector, ports }: ServiceFacts, isEstablished: boolean): Home {
  return { namespace, name, selector, ports, isEstablished };
}

function byAge(a: ServiceFacts, b: ServiceFacts): number {
  // Creation times count whole seconds, and one `kubectl apply` makes many Services in a second.
  return a.createdAt - b.createdAt || a.version - b.version || (a.name < b.name ? -1 : 1);
}

/** Sorts Services as homes for a name: the one named like it, then those with a ClusterIP, then the oldest. */
export function byPreference(name: string): (a: ServiceFacts, b: ServiceFacts) => number {
  const rank = (service: ServiceFacts): number => (isNamedLike(service, name) ? 0 : service.headless ? 2 : 1);
  return (a, b) => rank(a) - rank(b) || byAge(a, b);
}

/** The Services that count for the pod, in order of preference. Those that only reach excluded ports come last. */
export function servicesOf(member: Member, services: ServiceLookup): ServiceFacts[] {
  const preference = byPreference(member.name);
  return services
    .selecting(member.namespace, member.labels)
    .filter((service) => countsFor(service, member))
    .sort((a, b) => Number(bypassesMesh(a, member)) - Number(bypassesMesh(b, member)) || preference(a, b));
}

/** The home that the pods' statuses name, which is all that an earlier release stored of it. */
export function recordedHome(members: readonly Member[], services: ServiceLookup): Home | undefined {
  const homes = members
    .toSorted((a, b) => Number(a.isTerminating ?? false) - Number(b.isTerminating ?? false))
    .flatMap(({ namespace, recordedHome: name }) => (name ? { namespace, name, isEstablished: true } : []));
  return homes.find(({ namespace, name }) => services.get(namespace, name)) ?? homes[0];
}

/**
 * The home that the route is computed from: normally the stored one. After a rollback and a new upgrade the stored home
 * may be out of date, so the home in the pods' statuses wins if no pod names the stored one and ready pods serve
 * theirs.
 */
export function lastHome(
  stored: Home | undefined,
  members: readonly Member[],
  services: ServiceLookup,
): Home | undefined {
  const names = (member: Member, home: Pick<Home, 'namespace' | 'name'>): boolean =>
    member.namespace === home.namespace && member.recordedHome === home.name;
  if (stored && members.some((member) => names(member, stored))) return stored;
  const recorded = recordedHome(members, services);
  const service = recorded && services.get(recorded.namespace, recorded.name);
  const isServed =
    service && members.some((member) => member.isReady && names(member, service) && sendsTo(service, member));
  return isServed ? recorded : stored;
}

interface HomeInput {
  name: string;
  members: readonly Member[];
  services: ServiceLookup;
  now: number;
}

/** Updates an established home from the present Service and pods. Undefined if the home has expired. */
function keptHome(home: Home, { name, members, services, now }: HomeInput): Home | undefined {
  const service = services.get(home.namespace, home.name);
  if (service) {
    const pods = members.filter((member) => sendsTo(service, member));
    const occupied = homeAt(service, true);
    if (pods.some(({ isTerminating }) => !isTerminating)) return occupied;
    // The home expires at once if its user has taken the Service out of the mesh, or has pointed it at another name's
    // pods.
    const isLeftOut = members.some((member) => selectsMember(service, member) && !countsFor(service, member));
    if (service.ignored || isLeftOut || services.membersBehind(service).some((other) => other.name !== name))
      return undefined;
    if (pods.length > 0) return occupied;
  }
  const vacantSince = home.vacantSince ?? now;
  return now - vacantSince < HOME_GRACE_MS ? { ...(service ? homeAt(service, true) : home), vacantSince } : undefined;
}

/** Chooses the Service that decides which pods take the name's calls. Undefined if no Service selects any of them. */
export function chooseHome(input: HomeInput, previous: Home | undefined): Home | undefined {
  const kept = previous?.isEstablished ? keptHome(previous, input) : undefined;
  if (kept) return kept;
  const { name, members, services } = input;
  const selecting = new Set<ServiceFacts>();
  const serving = new Set<ServiceFacts>();
  // At an upgrade, a workload that has never been ready must not take the name from one that serves.
  const servingBefore = new Set<ServiceFacts>();
  for (const member of members) {
    const own = servicesOf(member, services);
    for (const service of own) selecting.add(service);
    const leading = own.filter((service) => sendsTo(service, member) && !bypassesMesh(service, member));
    for (const service of member.isTerminating ? [] : keepingPort(leading, member)) {
      serving.add(service);
      if (member.predatesHomes) servingBefore.add(service);
    }
  }
  const candidates = [servingBefore, serving].find(({ size }) => size > 0) ?? selecting;
  const [service] = [...candidates].sort(byPreference(name));
  if (!service) return undefined;
  const isEstablished = members.some((member) => member.hasBeenReady && sendsTo(service, member));
  return homeAt(service, isEstablished);
}
