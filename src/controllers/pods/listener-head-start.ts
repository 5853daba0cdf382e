import type { Requeue } from '../../kube/controller/controller.ts';
import type { CatalogEntry } from '../../mesh/catalog/entries.ts';
import { listenersInUse } from '../../mesh/catalog/port-routing.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { PodState } from './pod-state.ts';

/** Consul tells nobody what a proxy has received. One that is slower than this refuses calls for some milliseconds. */
const HEAD_START_MS = 2000;
/** How long a new address waits for a proxy to hear of the ports that it leads to. */
const NEW_PORTS_MS = 1000;

/**
 * Consul sends a proxy its clusters before its listeners, so a cluster that leads to a new listener of ours would refuse
 * calls for a moment. A running proxy is therefore given the listener first, and the way to it a little later.
 */
export class ListenerHeadStart {
  readonly #clock: Clock;
  readonly #endsAt = new WeakMap<PodState, number>();
  readonly #portsKnownAt = new WeakMap<PodState, number>();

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

  /** Called after `registered`, if that changed the proxy of a running pod with several ports. */
  changedPorts(state: PodState): void {
    this.#portsKnownAt.set(state, (this.#endsAt.get(state) ?? this.#clock.now()) + NEW_PORTS_MS);
  }

  /** Before this time the proxy may send a new address's calls to the pod's main port. */
  portsKnownAt(state: PodState): number {
    return this.#portsKnownAt.get(state) ?? 0;
  }

  requeueOf(state: PodState): Requeue {
    const endsAt = this.#endsAt.get(state);
    return endsAt === undefined ? undefined : { requeueAfterMs: Math.max(endsAt - this.#clock.now(), 1) };
  }
}
