import type { Requeue } from '../../kube/controller/controller.ts';
import type { CatalogEntry } from '../../mesh/catalog/entries.ts';
import { listenersInUse } from '../../mesh/catalog/port-routing.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { PodState } from './pod-state.ts';

/** Consul tells nobody what a proxy has received. One that is slower than this refuses calls for some milliseconds. */
const HEAD_START_MS = 2000;

/**
 * Consul sends a proxy its clusters before its listeners, so a cluster that leads to a new listener of ours would refuse
 * calls for a moment. A running proxy is therefore given the listener first, and the way to it a little later.
 */
export class ListenerHeadStart {
  readonly #clock: Clock;
  readonly #endsAt = new WeakMap<PodState, number>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The listeners in `wanted` that must not be used yet. */
  unready(state: PodState, wanted: CatalogEntry[]): string[] {
    const inUse = state.instances.flatMap(({ listeners = [] }) => listeners);
    const added = wanted
      .flatMap(({ service }) => listenersInUse(service.Proxy))
      .filter((each) => !inUse.includes(each));
    const isRunning = state.pod?.mesh?.joined && state.instances.length > 0;
    return isRunning && this.#clock.now() < (this.#endsAt.get(state) ?? Infinity) ? added : [];
  }

  /** Called after each registration, with what `unready` gave for it. */
  registered(state: PodState, unready: string[]): void {
    if (unready.length === 0) this.#endsAt.delete(state);
    else if (!this.#endsAt.has(state)) this.#endsAt.set(state, this.#clock.now() + HEAD_START_MS);
  }

  requeueOf(state: PodState): Requeue {
    const endsAt = this.#endsAt.get(state);
    return endsAt === undefined ? undefined : { requeueAfterMs: Math.max(endsAt - this.#clock.now(), 1) };
  }
}
