import { addTo, removeFrom } from '../../runtime/sets-by-key.ts';
import type { NetworkPolicyFacts } from '../closed-ports/network-policy.ts';
import { matchesSelector } from '../values/label-selector.ts';
import { namesakesOf } from '../namespaces/names.ts';
import { clusterIpsOf, type ServiceFacts, selects } from './cluster-facts.ts';
import type { ServiceLookup } from './home.ts';
import type { Member } from './member.ts';
import { labelKeys, ServiceIndex } from './service-index.ts';
import type { Owner, StoredRoute } from './stored-route.ts';

/** Pods whose members are equal, as replicas' are. Routing looks at each such group once, however many pods it has. */
interface Group {
  key: string;
  member: Member;
  pods: Set<string>;
}

/** The endpoints of one EndpointSlice that were not the injector's pods when it was read. */
export interface OtherEndpoints {
  namespace: string;
  service: string;
  /** Pods' UIDs, and addresses for what is no pod. */
  ids: string[];
}

/** The mesh's pods and stored routes and the cluster's Services and NetworkPolicies, indexed so that a change costs work only for the pods that it concerns. */
export class MeshIndex implements ServiceLookup {
  readonly #services = new ServiceIndex();
  readonly #groups = new Map<string, Group>();
  readonly #groupOf = new WeakMap<Member, Group>();
  readonly #byPod = new Map<string, Group[]>();
  readonly #byName = new Map<string, Set<Group>>();
  readonly #byNamespace = new Map<string, Set<Group>>();
  readonly #byLabel = new Map<string, Set<Group>>();
  /** By `namespace/name` of the Service. */
  readonly #otherEndpoints = new Map<string, Set<OtherEndpoints>>();
  /** By namespace. */
  readonly #policies = new Map<string, NetworkPolicyFacts[]>();
  readonly #stored = new Map<string, StoredRoute>();
  /** The stored names that have capitals, by their lower case. */
  readonly #capitalised = new Map<string, Set<string>>();
  /** By IP, the names whose stored routes have it. */
  readonly #holders = new Map<string, Set<string>>();
  #links = { namespace: '', names: new Set<string>() };

  /** With no members the pod is removed. Returns the names whose routes may have changed. */
  setPod(id: string, members: Member[]): string[] {
    const before = this.#byPod.get(id) ?? [];
    const now = members.map((member) => this.#groupFor(member));
    // An EndpointSlice may have shown the pod before the pods' own watch did.
    const wasOtherEndpoint = before.length === 0 && now.some(({ member }) => this.#isOtherEndpoint(id, member));
    const changed = now.filter(({ pods }) => pods.size === 0 || wasOtherEndpoint);
    for (const group of now) group.pods.add(id);
    for (const group of before.filter((earlier) => !now.includes(earlier))) {
      group.pods.delete(id);
      if (group.pods.size > 0) continue;
      this.#remove(group);
      changed.push(group);
    }
    if (now.length > 0) this.#byPod.set(id, now);
    else this.#byPod.delete(id);
    // The names behind one Service compete for its address.
    const rivalsOf = ({ namespace, labels }: Member): string[] =>
      this.selecting(namespace, labels).flatMap((service) => this.#namesOf(service));
    return changed.flatMap(({ member }) => [member.name, ...rivalsOf(member)]);
  }

  /** Returns the names whose routes may have changed. */
  setService(now: ServiceFacts | undefined, before: ServiceFacts | undefined): string[] {
    if (now) this.#services.set(now);
    else if (before) this.#services.delete(before.namespace, before.name);
    return [now, before].flatMap((service) => (service ? this.#namesOf(service) : []));
  }

  /** Returns the names whose routes may have changed. */
  setOtherEndpoints(now: OtherEndpoints | undefined, before: OtherEndpoints | undefined): string[] {
    const { namespace = '', service: name = '' } = now ?? before ?? {};
    if (before) removeFrom(this.#otherEndpoints, `${before.namespace}/${before.service}`, before);
    if (now) addTo(this.#otherEndpoints, `${namespace}/${name}`, now);
    const service = this.get(namespace, name);
    return service ? this.#namesOf(service) : [];
  }

  /** Returns the names whose routes may have changed: this one, and those that want an address that it gave up. */
  setStored(now: StoredRoute | undefined, before: StoredRoute | undefined): string[] {
    const { name = '' } = now ?? before ?? {};
    for (const { ip } of before?.addresses ?? []) removeFrom(this.#holders, ip, name);
    for (const { ip } of now?.addresses ?? []) addTo(this.#holders, ip, name);
    if (now) this.#stored.set(name, now);
    else this.#stored.delete(name);
    if (name !== name.toLowerCase()) (now ? addTo : removeFrom)(this.#capitalised, name.toLowerCase(), name);
    const released = (before?.addresses ?? []).filter(({ ip }) => !this.#holders.get(ip)?.has(name));
    const services = released.flatMap(({ namespace, service }) => this.get(namespace, service) ?? []);
    return [name, ...services.flatMap((service) => this.#namesOf(service))];
  }

  /** Returns the names whose routes may have changed. */
  setPolicy(now: NetworkPolicyFacts | undefined, before: NetworkPolicyFacts | undefined): string[] {
    const { namespace = '', name } = now ?? before ?? {};
    const kept = [...this.policiesIn(namespace).filter((policy) => policy.name !== name), ...(now ? [now] : [])];
    if (kept.length > 0) this.#policies.set(namespace, kept);
    else this.#policies.delete(namespace);
    const isSelected = ({ labels }: Member): boolean =>
      [now, before].some((policy) => policy && matchesSelector(policy.podSelector, labels));
    return this.membersIn(namespace)
      .filter(isSelected)
      .map((member) => member.name);
  }

  /** `linked` are the names that the namespace's terminating gateways link. Returns those whose routes may have changed. */
  setLinks(namespace: string, linked: readonly string[]): string[] {
    const [before, names] = [this.#links.names, new Set(linked.map((name) => name.toLowerCase()))];
    this.#links = { namespace, names };
    return [...this.names()].filter((name) => before.has(name.toLowerCase()) !== names.has(name.toLowerCase()));
  }

  /** The owner that a linked name gets if no namespace has it. */
  outsideOwnerOf(name: string): Owner | undefined {
    const { namespace, names } = this.#links;
    return names.has(name.toLowerCase()) ? { namespace, isOutside: true } : undefined;
  }

  policiesIn(namespace: string): readonly NetworkPolicyFacts[] {
    return this.#policies.get(namespace) ?? [];
  }

  storedRoute(name: string): StoredRoute | undefined {
    return this.#stored.get(name);
  }

  /** The name's route or, failing that, one whose name differs only in case, which Consul takes for the same. */
  storedRouteInAnyCase(name: string): StoredRoute | undefined {
    const [capitalised = ''] = this.#capitalised.get(name.toLowerCase()) ?? [];
    return this.#stored.get(name) ?? this.#stored.get(name.toLowerCase()) ?? this.#stored.get(capitalised);
  }

  storedRoutes(): Iterable<StoredRoute> {
    return this.#stored.values();
  }

  namesHolding(ip: string): string[] {
    return [...(this.#holders.get(ip) ?? [])];
  }

  hasPod(id: string): boolean {
    return this.#byPod.has(id);
  }

  hasOtherEndpoints({ namespace, name }: ServiceFacts): boolean {
    const slices = [...(this.#otherEndpoints.get(`${namespace}/${name}`) ?? [])];
    return slices.some(({ ids }) => ids.some((id) => !this.hasPod(id)));
  }

  names(): Iterable<string> {
    return this.#byName.keys();
  }

  /** The name's members, the longest known first. */
  membersNamed(name: string): Member[] {
    return Array.from(this.#byName.get(name) ?? [], ({ member }) => member);
  }

  membersIn(namespace: string): Member[] {
    return Array.from(this.#byNamespace.get(namespace) ?? [], ({ member }) => member);
  }

  /** The pod's members: the very objects by which a route's placements are keyed. */
  membersOfPod(id: string): Member[] {
    return (this.#byPod.get(id) ?? []).map(({ member }) => member);
  }

  podsOf(member: Member): ReadonlySet<string> {
    return this.#groupOf.get(member)?.pods ?? new Set();
  }

  get(namespace: string, name: string): ServiceFacts | undefined {
    return this.#services.get(namespace, name);
  }

  named(name: string): ServiceFacts[] {
    return this.#services.named(name);
  }

  selecting(namespace: string, labels: Record<string, string>): ServiceFacts[] {
    return this.#services.selecting(namespace, labels);
  }

  membersBehind(service: ServiceFacts): Member[] {
    // A selected pod has every label of the selector, so it is enough to go through the pods of the rarest.
    const candidates = labelKeys(service.namespace, service.selector).map(
      (key) => this.#byLabel.get(key) ?? new Set<Group>(),
    );
    const [rarest = []] = candidates.sort((a, b) => a.size - b.size);
    return Array.from(rarest, ({ member }) => member).filter(({ labels }) => selects(service, labels));
  }

  /** The names that the Service's addresses could stand for, or do. */
  #namesOf(service: ServiceFacts): string[] {
    const holders = clusterIpsOf(service).flatMap((ip) => this.namesHolding(ip));
    return [...new Set([...this.membersBehind(service).map(({ name }) => name), ...holders, ...namesakesOf(service)])];
  }

  #isOtherEndpoint(id: string, { namespace, labels }: Member): boolean {
    if (this.#otherEndpoints.size === 0) return false;
    return this.selecting(namespace, labels).some(({ name }) =>
      [...(this.#otherEndpoints.get(`${namespace}/${name}`) ?? [])].some(({ ids }) => ids.includes(id)),
    );
  }

  #groupFor(member: Member): Group {
    const key = JSON.stringify(member);
    const known = this.#groups.get(key);
    if (known) return known;
    const group = { key, member, pods: new Set<string>() };
    this.#groups.set(key, group);
    this.#groupOf.set(member, group);
    addTo(this.#byName, member.name, group);
    addTo(this.#byNamespace, member.namespace, group);
    for (const label of labelKeys(member.namespace, member.labels)) addTo(this.#byLabel, label, group);
    return group;
  }

  #remove(group: Group): void {
    const { name, namespace, labels } = group.member;
    this.#groups.delete(group.key);
    removeFrom(this.#byName, name, group);
    removeFrom(this.#byNamespace, namespace, group);
    for (const label of labelKeys(namespace, labels)) removeFrom(this.#byLabel, label, group);
  }
}
