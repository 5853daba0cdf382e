import type { NetworkPolicyFacts } from '../closed-ports/network-policy.ts';
import { namesakesOf } from '../namespaces/names.ts';
import { type HolderSources, holdersAmong } from '../owners/holders.ts';
import { chooseOwner } from '../owners/owner.ts';
import type { Address } from './addresses.ts';
import { type ServiceFacts, selects } from './cluster-facts.ts';
import { recordedHome, type ServiceLookup } from './home.ts';
import { type Member, selectsMember } from './member.ts';
import type { MeshIndex } from './mesh-index.ts';
import { DEFAULT_SETTINGS, type NameSettings } from './name-settings.ts';
import type { SharedNames } from './shared-names.ts';
import type { Placement } from './placement.ts';
import { type Route, routeName } from './route.ts';
import type { Owner, StoredRoute } from './stored-route.ts';

/** What is being applied, and has not reached the index. */
export interface Pending {
  /** These take the place of the pods that their workloads now have. */
  members?: Member[];
  /** These take the place of the Services of the same names. */
  services?: ServiceFacts[];
  /** These take the place of the NetworkPolicies of the same names. Of two, the later counts. */
  policies?: NetworkPolicyFacts[];
  /** These take the place of the settings in a name's stored route. */
  settingsOf?: (name: string) => NameSettings | undefined;
  /** The accounts that are known, for their `share-with`. */
  accountOf?: HolderSources['accountOf'];
}

const workloadKey = ({ namespace, workload }: Member): string => `${namespace} ${workload.kind} ${workload.name}`;

/** The routes that the controller will arrive at, for those who have no controller to ask: the webhook and the commands. */
export class Forecast {
  readonly #index: MeshIndex;
  readonly #sharedNames: SharedNames;
  readonly #members: Member[];
  readonly #replaced: Set<string>;
  readonly #services: ServiceLookup;
  readonly #policies: NetworkPolicyFacts[];
  readonly #settingsOf: Pending['settingsOf'];
  readonly #accountOf: Pending['accountOf'];
  readonly #routes = new Map<string, Route>();

  constructor(index: MeshIndex, sharedNames: SharedNames, pending: Pending = {}) {
    const { members = [], services = [], policies = [], settingsOf } = pending;
    this.#accountOf = pending.accountOf;
    this.#policies = policies;
    this.#settingsOf = settingsOf;
    this.#index = index;
    this.#sharedNames = sharedNames;
    this.#members = members;
    this.#replaced = new Set(members.map(workloadKey));
    const byName = new Map(services.map((service) => [`${service.namespace}/${service.name}`, service]));
    const applied = (namespace: string, name: string): ServiceFacts | undefined => byName.get(`${namespace}/${name}`);
    this.#services = {
      get: (namespace, name) => applied(namespace, name) ?? index.get(namespace, name),
      selecting: (namespace, labels) => [
        ...index.selecting(namespace, labels).filter(({ name }) => !applied(namespace, name)),
        ...[...byName.values()].filter((service) => service.namespace === namespace && selects(service, labels)),
      ],
      named: (name) => [
        ...index.named(name).filter(({ namespace }) => !applied(namespace, name)),
        ...[...byName.values()].filter((service) => service.name === name),
      ],
      membersBehind: (service) => this.membersBehind(service),
      hasOtherEndpoints: (service) => index.hasOtherEndpoints(service),
      namesHolding: (ip) => index.namesHolding(ip),
      policiesIn: (namespace) => this.policiesIn(namespace),
    };
  }

  membersBehind(service: ServiceFacts): Member[] {
    return this.#withPending(this.#index.membersBehind(service), (member) => selectsMember(service, member));
  }

  membersIn(namespace: string): Member[] {
    return this.#withPending(this.#index.membersIn(namespace), (member) => member.namespace === namespace);
  }

  policiesIn(namespace: string): NetworkPolicyFacts[] {
    const known = [
      ...this.#index.policiesIn(namespace),
      ...this.#policies.filter((each) => each.namespace === namespace),
    ];
    return [...new Map(known.map((policy) => [policy.name, policy])).values()];
  }

  /** The Services that select the pod, ignored ones included. */
  servicesSelecting({ namespace, labels }: Member): readonly ServiceFacts[] {
    return this.#services.selecting(namespace, labels);
  }

  route(name: string): Route {
    const known = this.#routes.get(name);
    if (known) return known;
    const running = this.#index.membersNamed(name);
    const members = this.#withPending(running, (member) => member.name === name);
    // With no stored route, the home is read from the running pods, also from those that are being replaced.
    const stored = this.#index.storedRoute(name);
    const last = stored ?? { home: recordedHome(running, this.#services), addresses: [] };
    const route = routeName({
      name,
      // A stored owner is kept as it is, since only the leader knows enough to change it.
      owner: stored?.owner ?? this.#firstOwner(name, members, last),
      members,
      services: this.#services,
      sharedNames: this.#sharedNames,
      settings: this.#settingsOf?.(name) ?? stored?.settings ?? DEFAULT_SETTINGS,
      stored: last,
      now: 0,
    });
    this.#routes.set(name, route);
    return route;
  }

  /** The name that the Service's address leads to, and in which form. */
  addressOf(service: ServiceFacts): { name: string; address: Address } | undefined {
    const holders = this.#index.namesHolding(service.clusterIp ?? '');
    const names = new Set([
      ...this.membersBehind(service).map(({ name }) => name),
      ...holders,
      ...namesakesOf(service),
    ]);
    const isOfService = ({ service: { namespace, name } }: Address): boolean =>
      namespace === service.namespace && name === service.name;
    return [...names].flatMap((name) =>
      this.route(name)
        .addresses.filter(isOfService)
        .map((address) => ({ name, address })),
    )[0];
  }

  /** How the pod would be routed. Undefined for a member that neither the index nor `pending` has. */
  placementOf(member: Member): Placement | undefined {
    return this.route(member.name).placements.get(member);
  }

  #firstOwner(name: string, members: Member[], stored: Pick<StoredRoute, 'home'>): Owner | undefined {
    const services = this.#services;
    return chooseOwner({
      name,
      members,
      stored,
      services,
      namespaces: undefined,
      sharesAllNames: this.#sharedNames === 'always',
      outsideOwner: this.#index.outsideOwnerOf(name),
      holdersOf: (place) =>
        holdersAmong(name, place, { services, accountOf: this.#accountOf?.(place.namespace, name) && this.#accountOf }),
    });
  }

  #withPending(running: Member[], concerns: (member: Member) => boolean): Member[] {
    return [...running.filter((member) => !this.#replaced.has(workloadKey(member))), ...this.#members.filter(concerns)];
  }
}
