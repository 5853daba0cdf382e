import { isDeepStrictEqual } from 'node:util';
import type { Requeue } from '../../kube/controller/controller.ts';
import { takesNameAway } from '../../mesh/owners/owner.ts';
import type { PodName } from '../../mesh/pods/watched-pod.ts';
import {
  nextAddresses,
  type WantedAddress,
  withFoundEntries,
  withFoundOnPods,
} from '../../mesh/routing/address-steps.ts';
import type { Address } from '../../mesh/routing/addresses.ts';
import { HOME_GRACE_MS } from '../../mesh/routing/home.ts';
import { takesCalls } from '../../mesh/routing/placement.ts';
import type { Route } from '../../mesh/routing/route.ts';
import {
  asStored,
  isOnPods,
  ROUTE_VERSION,
  type StoredAddress,
  type StoredRoute,
} from '../../mesh/routing/stored-route.ts';
import { addTo } from '../../runtime/sets-by-key.ts';
import type { ServersVersion } from '../catalog/servers-version.ts';
import type { LeftoverManualIps } from '../cleanup/leftover-manual-ips.ts';
import type { ControllerContext } from '../context.ts';
import { OwnerWarnings } from '../owners/owner-warnings.ts';
import type { AddressEntries } from './address-entries.ts';
import type { AddressesOnPods } from './addresses-on-pods.ts';
import { type OtherClaims, readOtherClaims, withdrawManualIps } from './other-claims.ts';
import { RouteWarnings } from './route-warnings.ts';
import type { Routes } from './routes.ts';

/** How soon to look again whether someone else still has an address that should be dialled directly. */
const OTHER_CLAIM_RETRY_MS = 10_000;

export interface RouteParts {
  routes: Routes;
  onPods: AddressesOnPods;
  entries: AddressEntries;
  leftovers: LeftoverManualIps;
  version: ServersVersion;
  /** Brings the pod's entries into line with its stored route. Gives false if it is left with outdated ones. */
  renderPod(uid: string): Promise<boolean>;
  /** When the pod's proxy can be taken to know the ports that it was last given. */
  portsKnownAt(uid: string): number;
  /** The pod, if it is waiting to be registered. */
  waitingPod(uid: string): PodName | undefined;
}

/** What one reconcile has done and learnt so far. */
interface Progress {
  /** The stored route that the catalog was last made to match. */
  rendered?: StoredRoute;
  claims?: OtherClaims;
  /** The stored route for which the API server has confirmed the cached account and Service of the name's owner. */
  confirmedFor?: StoredRoute;
  /** The addresses that have been taken off the name's manual virtual IPs. */
  withdrawn: string[];
  /** Why manual virtual IPs could not be withdrawn. The name's other addresses go on meanwhile. */
  failure?: unknown;
  /** A sweep has asked for the checks and the tidying that no event calls for. */
  isAudit: boolean;
}

/** Moves one name's stored route towards the decided one. Each step is stored before the catalog is made to match it. */
export class RouteReconciler {
  readonly #context: ControllerContext;
  readonly #parts: RouteParts;
  readonly #warnings: RouteWarnings;
  readonly #ownerWarnings: OwnerWarnings;
  /** By IP, the name whose route is being stored with it just now. */
  readonly #beingTaken = new Map<string, string>();
  /** By IP, the names that wait for another to give it up. */
  readonly #waiting = new Map<string, Set<string>>();

  constructor(context: ControllerContext, parts: RouteParts) {
    this.#context = context;
    this.#parts = parts;
    this.#warnings = new RouteWarnings(context);
    this.#ownerWarnings = new OwnerWarnings(context);
  }

  /** Gives the names that waited for the address, once. */
  takeWaiting(ip: string): string[] {
    const names = [...(this.#waiting.get(ip) ?? [])];
    this.#waiting.delete(ip);
    return names;
  }

  async reconcile(name: string, isAudit: boolean, signal: AbortSignal): Promise<Requeue> {
    const { mesh, clock } = this.#context;
    const { routes } = this.#parts;
    await Promise.all([routes.ready(signal), this.#parts.entries.ready(signal)]);
    // A home with no Service or no pods expires with time and not by an event, so its route is computed again.
    if (mesh.index.storedRoute(name)?.home?.vacantSince !== undefined) routes.markOutdated(name);
    const progress: Progress = { withdrawn: [], isAudit };
    while (await this.#step(name, progress, signal));
    if (progress.failure) throw progress.failure;
    const route = routes.get(name);
    this.#ownerWarnings.warn(route);
    const claimed = route.addresses.filter((address) => isClaimed(address, progress.claims));
    for (const address of claimed) this.#warnings.warnOfOtherClaim(name, address);
    for (const address of this.#parts.onPods.catalog === 'partly-read' ? route.addresses : []) {
      if (!mesh.index.namesHolding(address.ip).includes(name)) this.#warnings.warnOfUnreadCatalog(address);
    }
    const lapsesAt = (route.home?.vacantSince ?? Number.POSITIVE_INFINITY) + HOME_GRACE_MS;
    const requeueAfterMs = Math.min(
      lapsesAt - clock.now(),
      claimed.length > 0 ? OTHER_CLAIM_RETRY_MS : Number.POSITIVE_INFINITY,
    );
    return Number.isFinite(requeueAfterMs) ? { requeueAfterMs: Math.max(requeueAfterMs, 0) } : undefined;
  }

  /** Tells whether there may be another step to take. */
  async #step(name: string, progress: Progress, signal: AbortSignal): Promise<boolean> {
    const { index, holders } = this.#context.mesh;
    const route = this.#parts.routes.get(name);
    const stored = index.storedRoute(name);
    if (!progress.claims && needsOtherClaims(route, stored, progress.isAudit)) {
      progress.claims = await readOtherClaims(this.#context, this.#parts.version, name, signal);
      return true;
    }
    if (this.#parts.leftovers.mayConflictWith(route)) {
      await this.#parts.leftovers.removeConflicts(route, signal);
      return true;
    }
    if (stored?.owner && takesNameAway(stored.owner, route.owner) && progress.confirmedFor !== stored) {
      await holders.confirm(name, stored.owner, signal);
      progress.confirmedFor = stored;
      return true;
    }
    const next = this.#nextRoute(route, stored, progress);
    const isChanged = !isDeepStrictEqual(next, stored);
    if (isChanged) await this.#store(name, next, signal);
    else if (progress.rendered === stored && stored) return false;
    const current = index.storedRoute(name);
    await this.#render(name, current, signal);
    if (!progress.failure)
      await this.#withdrawManualIps(route, current, progress, signal).catch(
        (error: unknown) => (progress.failure = error),
      );
    progress.rendered = current;
    return current !== undefined;
  }

  #nextRoute(route: Route, stored: StoredRoute | undefined, progress: Progress): StoredRoute | undefined {
    const { name, owner, home, settings, placements } = route;
    const addresses = this.#nextAddresses(route, stored, progress);
    if (!owner && !home && addresses.length === 0) return undefined;
    const ports = new Set([...placements.values()].filter(takesCalls).map(({ port }) => port));
    const phase = addresses.some(({ form, from }) => from || !form) ? 'Changing' : 'Settled';
    return asStored({
      v: ROUTE_VERSION,
      name,
      owner,
      home,
      ports: [...ports].sort((a, b) => a - b),
      settings,
      addresses,
      phase,
    });
  }

  #nextAddresses(
    route: Route,
    stored: StoredRoute | undefined,
    { rendered, claims, withdrawn }: Progress,
  ): StoredAddress[] {
    const { name } = route;
    const { onPods } = this.#parts;
    const isManual = (ip: string, isMarked = false): boolean =>
      !withdrawn.includes(ip) &&
      !claims?.onInstances.includes(ip) &&
      (isMarked || Boolean(claims?.manual.includes(ip)));
    const withEntries = withFoundEntries(stored?.addresses ?? [], this.#parts.entries.of(name));
    const current = withFoundOnPods(withEntries, onPods.addressesOf(name));
    const wanted = route.addresses.flatMap((address): WantedAddress[] => {
      const { ip, service, port } = address;
      const known = current.find((each) => each.ip === ip);
      const form = isClaimed(address, claims) ? address.fallback : address.form;
      // A restored snapshot may have put the route's own address back under another name.
      const mustAsk = !known?.form || this.#namesInCatalog(ip).some((other) => other !== name);
      if (!form || (mustAsk && !this.#mayTake(name, ip))) return [];
      // A manual virtual IP keeps the address virtual, so it goes first.
      const mustStayVirtual = form === 'direct' && isManual(ip, known?.isManual);
      return [
        { ip, namespace: service.namespace, service: service.name, port, form: mustStayVirtual ? 'entry' : form },
      ];
    });
    const isRendered = ({ ip, form }: StoredAddress): boolean => {
      if (rendered !== stored || (!form && isManual(ip))) return false;
      const isCarried = onPods.namesWith(ip).includes(name);
      if (!isOnPods(form)) return !isCarried;
      return isCarried || !wanted.some((goal) => goal.ip === ip && goal.form === 'pods');
    };
    const hasHeldPods = [...route.placements.values()].some(({ role, isRefused }) => role === 'held' && !isRefused);
    return nextAddresses(current, wanted, { isRendered, hasHeldPods })
      .map((address) => ({
        ...address,
        isManual: isManual(address.ip, address.isManual) || undefined,
      }))
      .filter((address) => address.form || address.from || address.isManual);
  }

  #namesInCatalog(ip: string): string[] {
    return [...this.#parts.onPods.namesWith(ip), ...this.#parts.entries.namesFoundWith(ip)];
  }

  /** One address under two names would make callers refuse their whole listener. */
  #mayTake(name: string, ip: string): boolean {
    const { onPods } = this.#parts;
    const others = [
      ...this.#context.mesh.index.namesHolding(ip),
      ...this.#namesInCatalog(ip),
      this.#beingTaken.get(ip) ?? name,
    ];
    const isFree = others.every((other) => other === name);
    if (!isFree) addTo(this.#waiting, ip, name);
    return isFree && onPods.catalog === 'read';
  }

  async #store(name: string, route: StoredRoute | undefined, signal: AbortSignal): Promise<void> {
    const taken = (route?.addresses ?? []).map(({ ip }) => ip).filter((ip) => !this.#beingTaken.has(ip));
    for (const ip of taken) this.#beingTaken.set(ip, name);
    try {
      await this.#context.mesh.routes.save(name, route, signal);
    } catch (error) {
      const waiting = this.#podsNamed(name).flatMap((uid) => this.#parts.waitingPod(uid) ?? []);
      if (!signal.aborted) this.#warnings.warnOfStoreFailure(this.#parts.routes.get(name), waiting, error);
      throw error;
    } finally {
      for (const ip of taken) this.#beingTaken.delete(ip);
    }
    // Computing the route again notifies the pods that the newly stored route affects.
    this.#parts.routes.get(name);
  }

  #podsNamed(name: string): string[] {
    const { index } = this.#context.mesh;
    return index.membersNamed(name).flatMap((member) => [...index.podsOf(member)]);
  }

  /**
   * Writes the stored route to the catalog. Pods are written before address entries, because an entry may need the
   * pods' listeners, their health, or that they have given up its address.
   */
  async #render(name: string, route: StoredRoute | undefined, signal: AbortSignal): Promise<void> {
    const { onPods, entries } = this.#parts;
    const addresses = route?.addresses ?? [];
    const added = addresses.filter(
      ({ ip, form, from }) => form && !from && form !== 'pods' && !entries.of(name).some((entry) => entry.ip === ip),
    );
    const carriers = (): string[] => addresses.flatMap(({ ip }) => onPods.podsWith({ ip, name }));
    const pods = route?.phase === 'Changing' || added.length > 0 ? [...this.#podsNamed(name), ...carriers()] : [];
    const rendered = await Promise.all([...new Set(pods)].map((uid) => this.#parts.renderPod(uid)));
    const withheld = rendered.includes(false) ? added : [];
    if (added.length > 0) await this.#untilPortsAreKnown(pods, signal);
    await entries.apply(
      name,
      route && { ...route, addresses: addresses.filter((each) => !withheld.includes(each)) },
      signal,
    );
    if (withheld.length > 0) throw new Error('a new address waits for a pod whose entries cannot be updated');
  }

  /**
   * Waits until the pods' proxies know their ports. A caller that learnt of a new address sooner would reach the pods'
   * main port.
   */
  async #untilPortsAreKnown(pods: string[], signal: AbortSignal): Promise<void> {
    const { clock } = this.#context;
    const waitMs = pods.reduce((last, uid) => Math.max(last, this.#parts.portsKnownAt(uid)), 0) - clock.now();
    if (waitMs > 0) await clock.sleep(waitMs, signal);
  }

  /**
   * Removes the name's manual virtual IPs. One that agrees with the route does no harm, so it is left until an audit.
   */
  async #withdrawManualIps(
    route: Route,
    stored: StoredRoute | undefined,
    progress: Progress,
    signal: AbortSignal,
  ): Promise<void> {
    const manual = stored?.addresses.filter(({ isManual }) => isManual) ?? [];
    const staysVirtual = ({ ip, form }: StoredAddress): boolean =>
      form !== undefined && route.addresses.some((wanted) => wanted.ip === ip && wanted.form !== 'direct');
    if (manual.length === 0 || (manual.every(staysVirtual) && !progress.isAudit)) return;
    const ips = manual.map(({ ip }) => ip);
    await withdrawManualIps(this.#context, this.#parts.version, { name: route.name, ips }, signal);
    progress.withdrawn.push(...ips);
  }
}

/** Whether someone else's instance has, as a virtual address, one that should be dialled directly. */
function isClaimed({ ip, form }: Address, claims: OtherClaims | undefined): boolean {
  return form === 'direct' && Boolean(claims?.onInstances.includes(ip));
}

/**
 * Whether to ask Consul who else has the name's addresses: before an address becomes directly dialled, or leaves the
 * name.
 */
function needsOtherClaims({ addresses: wanted }: Route, stored: StoredRoute | undefined, isAudit: boolean): boolean {
  const known = stored?.addresses ?? [];
  const isSettledDirect = (ip: string): boolean =>
    known.some((address) => address.ip === ip && address.form === 'direct');
  return (
    wanted.some(({ ip, form }) => form === 'direct' && (isAudit || !isSettledDirect(ip))) ||
    known.some(
      ({ ip, form, isManual }) =>
        (isManual && isAudit) || (form !== 'direct' && !wanted.some((goal) => goal.ip === ip)),
    )
  );
}
