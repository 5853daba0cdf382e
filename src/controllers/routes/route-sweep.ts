import type { MeshIndex } from '../../mesh/routing/mesh-index.ts';
import { isOnlyOnPods, type StoredRoute } from '../../mesh/routing/stored-route.ts';
import type { RouteParts } from './reconciler.ts';
import type { SettingsCache } from './settings-cache.ts';

/** An audit asks Consul about one name at a time, so a sweep audits only this many, in turn. */
const AUDITS_PER_SWEEP = 50;
/** Several times what the queue runs at once, so that it stays full. */
const MAX_QUEUED_NAMES = 512;
/** A sweep in which no name has ended for this long has only hanging calls left. */
const STALL_MS = 5000;

export type SweepParts = Pick<RouteParts, 'routes' | 'onPods' | 'entries' | 'leftovers'> & {
  settings: SettingsCache;
  renderAllPods(): void;
};

/** No event tells that someone else has made a direct address virtual, or that a manual virtual IP is left. */
function needsAudits({ addresses }: StoredRoute): boolean {
  return addresses.some(({ form, isManual }) => form === 'direct' || isManual);
}

/** Chooses the names that a sweep reconciles. */
export class RouteSweep {
  readonly #index: MeshIndex;
  readonly #parts: SweepParts;
  readonly #auditsDue = new Set<string>();
  /** The names that have changed since the last sweep, such as by what its audit of the caches found. */
  readonly #changed = new Set<string>();
  #lastAudited = '';
  /** Every name has been reconciled once since the whole catalog was read. */
  #hasSweptAll = false;

  constructor(index: MeshIndex, parts: SweepParts) {
    this.#index = index;
    this.#parts = parts;
  }

  allNames(): Set<string> {
    const { settings, onPods, entries } = this.#parts;
    const stored = Array.from(this.#index.storedRoutes(), ({ name }) => name);
    return new Set([
      ...this.#index.names(),
      ...stored,
      ...settings.routedNames(),
      ...onPods.names(),
      ...entries.names(),
    ]);
  }

  noteChange(name: string): void {
    this.#changed.add(name);
  }

  /** Returns whether an audit of the name is due, and clears that flag. */
  takeAudit(name: string): boolean {
    return this.#auditsDue.delete(name);
  }

  async run(attempt: (name: string) => Promise<unknown>, signal: AbortSignal): Promise<void> {
    const { routes, entries, onPods } = this.#parts;
    await Promise.all([routes.ready(signal), entries.read(signal)]);
    this.#chooseAudits();
    const withEntries = new Set(entries.names());
    // A route whose only address is on its pods needs no sweep: watch events report all that can go wrong with it.
    const isQuiet = (name: string): boolean => {
      const stored = this.#index.storedRoute(name);
      const isDue = [withEntries, this.#auditsDue, this.#changed].some((names) => names.has(name));
      return stored !== undefined && isOnlyOnPods(stored) && !isDue;
    };
    const remaining = [...this.allNames()].filter((name) => !this.#hasSweptAll || !isQuiet(name)).values();
    this.#hasSweptAll = onPods.catalog === 'read';
    // Pods are swept after the routes. If one route hangs, they are swept without waiting for it.
    const stall = setTimeout(() => this.#parts.renderAllPods(), STALL_MS);
    const attemptRemaining = async (): Promise<void> => {
      for (const name of remaining) await attempt(name).then(() => stall.refresh());
    };
    await Promise.all(Array.from({ length: MAX_QUEUED_NAMES }, attemptRemaining));
    clearTimeout(stall);
    this.#changed.clear();
    await this.#parts.leftovers.sweep(signal);
  }

  #chooseAudits(): void {
    const names = [...this.#index.storedRoutes()]
      .filter(needsAudits)
      .map(({ name }) => name)
      .sort();
    const last = this.#lastAudited;
    const inTurn = [...names.filter((name) => name > last), ...names.filter((name) => name <= last)];
    for (const name of inTurn.slice(0, AUDITS_PER_SWEEP)) {
      this.#auditsDue.add(name);
      this.#lastAudited = name;
    }
  }
}
