import { type ServiceFacts, selects } from './cluster-facts.ts';
import type { ServiceLookup } from './home.ts';
import type { Member } from './member.ts';
import { labelKeys, ServiceIndex } from './service-index.ts';

/** Pods whose members are equal, as replicas' are. Routing looks at each such group once, however many pods it has. */
interface Group {
  key: string;
  member: Member;
  pods: Set<string>;
}

function addTo<K, V>(index: Map<K, Set<V>>, key: K, value: V): void {
  index.set(key, (index.get(key) ?? new Set<V>()).add(value));
}

function removeFrom<K, V>(index: Map<K, Set<V>>, key: K, value: V): void {
  index.get(key)?.delete(value);
  if (index.get(key)?.size === 0) index.delete(key);
}

/** The mesh's pods and the cluster's Services, indexed so that a change costs work only for the pods that it concerns. */
export class MeshIndex implements ServiceLookup {
  readonly #services = new ServiceIndex();
  readonly #groups = new Map<string, Group>();
  readonly #groupOf = new WeakMap<Member, Group>();
  readonly #byPod = new Map<string, Group[]>();
  readonly #byName = new Map<string, Set<Group>>();
  readonly #byLabel = new Map<string, Set<Group>>();

  /** With no members the pod is removed. Returns the names whose routes may have changed. */
  setPod(id: string, members: Member[]): string[] {
    const before = this.#byPod.get(id) ?? [];
    const now = members.map((member) => this.#groupFor(member));
    const changed = now.filter(({ pods }) => pods.size === 0);
    for (const group of now) group.pods.add(id);
    for (const group of before.filter((earlier) => !now.includes(earlier))) {
      group.pods.delete(id);
      if (group.pods.size > 0) continue;
      this.#remove(group);
      changed.push(group);
    }
    if (now.length > 0) this.#byPod.set(id, now);
    else this.#byPod.delete(id);
    return changed.map(({ member }) => member.name);
  }

  /** Returns the names of the pods that the Service selects, or selected. */
  setService(now: ServiceFacts | undefined, before: ServiceFacts | undefined): string[] {
    if (now) this.#services.set(now);
    else if (before) this.#services.delete(before.namespace, before.name);
    return [now, before].flatMap((service) => (service ? this.namesBehind(service) : []));
  }

  names(): Iterable<string> {
    return this.#byName.keys();
  }

  /** The longest known first. */
  membersNamed(name: string): Member[] {
    return Array.from(this.#byName.get(name) ?? [], ({ member }) => member);
  }

  /** It goes through every group of the cluster, so it is for rare events such as a NetworkPolicy's change. */
  membersIn(namespace: string): Member[] {
    return Array.from(this.#groups.values(), ({ member }) => member).filter((member) => member.namespace === namespace);
  }

  /** These are the very objects by which a route's placements are keyed. */
  membersOfPod(id: string): Member[] {
    return (this.#byPod.get(id) ?? []).map(({ member }) => member);
  }

  podsOf(member: Member): ReadonlySet<string> {
    return this.#groupOf.get(member)?.pods ?? new Set();
  }

  get(namespace: string, name: string): ServiceFacts | undefined {
    return this.#services.get(namespace, name);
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

  namesBehind(service: ServiceFacts): string[] {
    return [...new Set(this.membersBehind(service).map(({ name }) => name))];
  }

  #groupFor(member: Member): Group {
    const key = JSON.stringify(member);
    const known = this.#groups.get(key);
    if (known) return known;
    const group = { key, member, pods: new Set<string>() };
    this.#groups.set(key, group);
    this.#groupOf.set(member, group);
    addTo(this.#byName, member.name, group);
    for (const label of labelKeys(member.namespace, member.labels)) addTo(this.#byLabel, label, group);
    return group;
  }

  #remove(group: Group): void {
    const { name, namespace, labels } = group.member;
    this.#groups.delete(group.key);
    removeFrom(this.#byName, name, group);
    for (const label of labelKeys(namespace, labels)) removeFrom(this.#byLabel, label, group);
  }
}
