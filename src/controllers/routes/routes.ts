import type { MeshView } from '../../kube/cache/mesh-view.ts';
import type { PlacedName } from '../../mesh/catalog/entries.ts';
import type { CentralConfig } from '../../mesh/catalog/port-routing.ts';
import { unlessAborted } from '../../kube/deadline.ts';
import { chooseOwner, nameAccessOf } from '../../mesh/owners/owner.ts';
import { clusterIpsOf } from '../../mesh/routing/cluster-facts.ts';
import type { Member } from '../../mesh/routing/member.ts';
import { type Placement, takesCalls } from '../../mesh/routing/placement.ts';
import { type Route, routeName } from '../../mesh/routing/route.ts';
import { isOnPods, isVirtual, type StoredAddress, type StoredRoute } from '../../mesh/routing/stored-route.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { SettingsCache } from './settings-cache.ts';

/** A computed route, with the stored route that it was computed from. */
interface Decision {
  route: Route;
  stored: StoredRoute | undefined;
  central: CentralConfig;
  /** A pod has read this route, so its pods must be notified when it changes. */
  isUsed: boolean;
}

/** A pod under one of its names. */
export interface RoutedName extends Omit<PlacedName, 'ownAddresses'> {
  home?: string;
  /**
   * The pod's checks must stay critical for now: the name still has a virtual address whose Service does not select the
   * pod.
   */
  keepCritical: boolean;
}

export function addressOnPods(stored: StoredRoute | undefined): StoredAddress | undefined {
  const addresses = stored?.addresses.filter(({ form }) => isOnPods(form)) ?? [];
  return addresses.find(({ form }) => form === 'pods') ?? addresses[0];
}

/**
 * The pod's view of its route. Undefined until the route's owner and home are stored, as a pod must not act on a choice
 * that the next leader might not know of.
 */
function routedName({ route, stored, central }: Decision, member: Member): RoutedName | undefined {
  const { name, home, settings } = route;
  const placement = route.placements.get(member);
  if (!placement || !stored || stored.home?.name !== home?.name || stored.home?.namespace !== home?.namespace)
    return undefined;
  if (!stored.owner || nameAccessOf(stored.owner, member) !== nameAccessOf(route.owner, member)) return undefined;
  const misleads = ({ ip, form, from }: StoredAddress): boolean =>
    (isVirtual(form) || isVirtual(from)) &&
    !placement.services.some((service) => clusterIpsOf(service).includes(ip)) &&
    !route.addresses.some((wanted) => wanted.ip === ip && (wanted.form !== 'direct' || wanted.fallback));
  // Held pods carry the address too, so that it stays in the catalog when the home Service is switched to them.
  const address = member.transparent && placement.role !== 'outbound-only' ? addressOnPods(stored) : undefined;
  const keepCritical = takesCalls(placement) && stored.addresses.some(misleads);
  return { name, home: home?.name, placement, address, settings, central, keepCritical };
}

/** All of a route that shows in a pod's entries, Events or status. */
function outcomeFor(decision: Decision, member: Member): string {
  const routed = routedName(decision, member);
  if (!routed) return '';
  const { placement, address, settings, central, ...rest } = routed;
  const { services, notices, ...fields }: Placement = placement;
  const proxySettings = (placement.otherPorts || placement.ownClusterIps) && [
    settings,
    Object.values(central).map((entry) => entry?.ModifyIndex),
  ];
  const hasDialedPeers =
    placement.ownClusterIps && [...decision.route.placements.values()].map((each) => each.dialedDirectly);
  const messages = notices.map(({ message }) => message);
  return JSON.stringify([
    rest,
    fields,
    services[0]?.name,
    messages,
    address?.ip,
    address?.port,
    proxySettings,
    hasDialedPeers,
  ]);
}

/**
 * The leader's routes, by name. Each is computed from the caches and the stored route, when it is first needed after a
 * change.
 */
export class Routes {
  readonly #mesh: MeshView;
  readonly #settings: SettingsCache;
  readonly #clock: Clock;
  readonly #decisions = new Map<string, Decision>();
  readonly #outdated = new Set<string>();
  readonly #listeners = new Set<(uid: string) => void>();
  #isReady = false;
  #preparing?: Promise<void>;

  constructor(mesh: MeshView, settings: SettingsCache, clock: Clock) {
    this.#mesh = mesh;
    this.#settings = settings;
    this.#clock = clock;
  }

  /** Nothing may be decided before this resolves: the cache may lack the last leader's writes, and Consul's settings are unknown. */
  async ready(signal: AbortSignal): Promise<void> {
    if (this.#isReady) return;
    const { routes, linksKnown } = this.#mesh;
    this.#preparing ??= Promise.all([
      routes.audit(signal),
      this.#settings.list(signal),
      linksKnown && unlessAborted(linksKnown, signal),
    ])
      .then(() => void (this.#isReady = true))
      .finally(() => (this.#preparing = undefined));
    await this.#preparing;
  }

  /** The listener is told of each pod that a change of its route concerns. */
  onPodRerouted(listener: (uid: string) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  markOutdated(name: string): void {
    if (this.#decisions.has(name)) this.#outdated.add(name);
  }

  get(name: string): Route {
    return this.#decide(name).route;
  }

  /**
   * The pod's routes, one for each of its names. Empty for a pod that is not in the cache, or whose route has yet to be
   * stored.
   */
  ofPod(uid: string): RoutedName[] {
    const names = this.#mesh.index.membersOfPod(uid).map((member) => {
      const decision = this.#decide(member.name);
      decision.isUsed = true;
      return routedName(decision, member);
    });
    return names.every((name) => name !== undefined) ? names : [];
  }

  /** The pods of a name that are dialled at their own addresses. */
  directlyDialedPods(name: string): string[] {
    const dialed = [...this.get(name).placements].filter(([, { dialedDirectly }]) => dialedDirectly);
    return dialed.flatMap(([member]) => [...this.#mesh.index.podsOf(member)]);
  }

  /** The pods that list their peers' addresses, for a name that has been decided. */
  podsCallingOwnName(name: string): string[] {
    const calling = [...(this.#decisions.get(name)?.route.placements ?? [])].filter(
      ([, { ownClusterIps }]) => ownClusterIps,
    );
    return calling.flatMap(([member]) => [...this.#mesh.index.podsOf(member)]);
  }

  /** The routes as they were last decided. */
  known(): Route[] {
    return Array.from(this.#decisions.values(), ({ route }) => route);
  }

  #decide(name: string): Decision {
    const earlier = this.#decisions.get(name);
    if (earlier && !this.#outdated.delete(name)) return earlier;
    const { index, sharedNames, holders, consulNamespaces } = this.#mesh;
    const stored = index.storedRoute(name);
    const settings = this.#settings.settingsOf(name);
    const members = index.membersNamed(name);
    const owner = chooseOwner({
      name,
      members,
      stored,
      services: index,
      namespaces: consulNamespaces,
      sharesAllNames: sharedNames === 'always',
      holdersOf: (place) => holders.of(name, place),
      outsideOwner: index.outsideOwnerOf(name),
    });
    const route = routeName({
      name,
      owner,
      members,
      services: index,
      sharedNames,
      settings,
      stored,
      now: this.#clock.now(),
    });
    const decision = { route, stored, central: this.#settings.centralConfigOf(name), isUsed: earlier?.isUsed ?? false };
    if (members.length > 0) this.#decisions.set(name, decision);
    else this.#decisions.delete(name);
    if (earlier?.isUsed) this.#announceChanges(earlier, decision);
    return decision;
  }

  #announceChanges(earlier: Decision, now: Decision): void {
    const changed = [...now.route.placements].filter(
      ([member]) => earlier.route.placements.has(member) && outcomeFor(earlier, member) !== outcomeFor(now, member),
    );
    // Pods that enter rotation go first, so that a switch leaves callers with no instance for as short a time as can be.
    changed.sort(([, a], [, b]) => Number(takesCalls(b)) - Number(takesCalls(a)));
    for (const uid of changed.flatMap(([member]) => [...this.#mesh.index.podsOf(member)])) {
      for (const listener of this.#listeners) listener(uid);
    }
  }
}
