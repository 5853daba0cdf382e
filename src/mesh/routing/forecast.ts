import { type ServiceFacts, selects } from './cluster-facts.ts';
import { recordedHome, type ServiceLookup } from './home.ts';
import { type Member, selectsMember } from './member.ts';
import type { MeshIndex } from './mesh-index.ts';
import { addressTaken } from './notices.ts';
import type { Placement, SharedNames } from './placement.ts';
import { hasAddressOf, type Route, routeName } from './route.ts';

/** What is being applied, and has not reached the index. */
export interface Pending {
  /** These take the place of the pods that their workloads now have. */
  members?: Member[];
  /** These take the place of the Services of the same names. */
  services?: ServiceFacts[];
}

const workloadKey = ({ namespace, workload }: Member): string => `${namespace} ${workload.kind} ${workload.name}`;

/** The routes that the controller will arrive at, for those who have no controller to ask: the webhook and the commands. */
export class Forecast {
  readonly #index: MeshIndex;
  readonly #sharedNames: SharedNames;
  readonly #members: Member[];
  readonly #replaced: Set<string>;
  readonly #services: ServiceLookup;
  readonly #routes = new Map<string, Route>();

  constructor(index: MeshIndex, sharedNames: SharedNames, { members = [], services = [] }: Pending = {}) {
    this.#index = index;
    this.#sharedNames = sharedNames;
    this.#members = members;
    this.#replaced = new Set(members.map(workloadKey));
    const byName = new Map(services.map((service) => [`${service.namespace}/${service.name}`, service]));
    const pending = (namespace: string, name: string): ServiceFacts | undefined => byName.get(`${namespace}/${name}`);
    this.#services = {
      get: (namespace, name) => pending(namespace, name) ?? index.get(namespace, name),
      selecting: (namespace, labels) => [
        ...index.selecting(namespace, labels).filter(({ name }) => !pending(namespace, name)),
        ...[...byName.values()].filter((service) => service.namespace === namespace && selects(service, labels)),
      ],
      namesBehind: (service) => [...new Set(this.membersBehind(service).map(({ name }) => name))],
    };
  }

  membersBehind(service: ServiceFacts): Member[] {
    return this.#withPending(this.#index.membersBehind(service), (member) => selectsMember(service, member));
  }

  membersIn(namespace: string): Member[] {
    return this.#withPending(this.#index.membersIn(namespace), (member) => member.namespace === namespace);
  }

  /** Ignored Services are included. */
  servicesSelecting({ namespace, labels }: Member): readonly ServiceFacts[] {
    return this.#services.selecting(namespace, labels);
  }

  route(name: string): Route {
    const known = this.#routes.get(name);
    if (known) return known;
    const running = this.#index.membersNamed(name);
    const members = this.#withPending(running, (member) => member.name === name);
    const question = { name, members, services: this.#services, sharedNames: this.#sharedNames, now: 0 };
    // The home is read from the running pods, also from those that are being replaced.
    const route = routeName(question, { home: recordedHome(running, this.#services) });
    this.#routes.set(name, route);
    return route;
  }

  /** The name that the Service's address stands for: its own, or else the first that may have it. */
  nameAt(service: ServiceFacts): string | undefined {
    const names = this.#services.namesBehind(service).filter((name) => hasAddressOf(this.route(name), service));
    return names.includes(service.name) ? service.name : names[0];
  }

  /** Undefined for a member that neither the index nor `pending` has. */
  placementOf(member: Member): Placement | undefined {
    const route = this.route(member.name);
    const placement = route.placements.get(member);
    if (!placement) return undefined;
    const taken = route.addresses.flatMap(({ service }) => {
      const by = selectsMember(service, member) ? this.nameAt(service) : undefined;
      return by === undefined || by === member.name ? [] : addressTaken(service, member.name, by);
    });
    return { ...placement, notices: [...placement.notices, ...taken] };
  }

  #withPending(running: Member[], concerns: (member: Member) => boolean): Member[] {
    return [...running.filter((member) => !this.#replaced.has(workloadKey(member))), ...this.#members.filter(concerns)];
  }
}
