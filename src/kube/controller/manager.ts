import { setMaxListeners } from 'node:events';
import { Counter, Gauge, type Registry } from 'prom-client';
import type { Clock } from '../../runtime/clock.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { Logger } from '../../runtime/logger.ts';
import type { Versioned } from '../cache/watch.ts';
import { WatchCache, type WatchCacheOptions } from '../cache/watch-cache.ts';
import type { KubeClient } from '../client.ts';
import { unlessAborted } from '../deadline.ts';
import type { ObjectName, Resource } from '../resources.ts';
import { type Controller, type ControllerSpec, type Watch, watchOf } from './controller.ts';
import { type ElectionOptions, runElection } from './election.ts';
import { WorkQueue } from './work-queue.ts';

/** Makes caches and controllers that run until `signal` aborts, which for most is the end of a term of leadership. */
export interface Builder {
  signal: AbortSignal;
  cache<T extends Versioned, V>(options: Omit<WatchCacheOptions<T, V>, keyof ManagerOptions>): WatchCache<T, V>;
  /** Any change to one named object enqueues `key`. */
  watchObject(resource: Resource<Versioned>, name: ObjectName, key: string): Watch;
  controller(spec: ControllerSpec): Controller;
}

/** Called anew for each term, so a controller remembers nothing from a time when another replica led. */
export type SetUp = (builder: Builder) => void;

interface ManagerOptions {
  kube: KubeClient;
  clock: Clock;
  logger: Logger;
  registry: Registry;
}

/** The one loop that every controller runs on. A process has one manager. */
export class ControllerManager {
  readonly #options: ManagerOptions;
  readonly #errors: Counter<'task'>;
  readonly #queues = new Set<WorkQueue>();
  #term?: AbortSignal;

  constructor(options: ManagerOptions) {
    const registers = [options.registry];
    this.#options = options;
    this.#errors = new Counter({
      name: 'consul_injector_controller_errors_total',
      help: 'Failed tries of the controller',
      labelNames: ['task'],
      registers,
    });
    const depth: Gauge = new Gauge({
      name: 'consul_injector_queue_depth',
      help: 'Work that waits for its turn or for another try',
      registers,
      collect: () => depth.set([...this.#queues].reduce((sum, queue) => sum + queue.depth, 0)),
    });
  }

  /** Starts these controllers' error counts at zero. An alert on a counter's increase misses a series that starts at 1. */
  declare(...tasks: string[]): void {
    for (const task of tasks) this.#errors.inc({ task }, 0);
  }

  /** Runs the controllers whenever this replica holds the Lease. */
  runWhileLeading(
    lease: Pick<ElectionOptions, 'namespace' | 'name' | 'identity'>,
    setUps: SetUp[],
    signal: AbortSignal,
  ): Promise<void> {
    const lead = (term: AbortSignal): Promise<void> => {
      this.#term = term;
      return this.run(setUps, term);
    };
    return runElection({ ...this.#options, ...lease }, lead, signal);
  }

  get isLeading(): boolean {
    return this.#term?.aborted === false;
  }

  /** Once `signal` has aborted no reconcile starts, and this returns when those that are running have ended. */
  async run(setUps: SetUp[], signal: AbortSignal): Promise<void> {
    setMaxListeners(0, signal);
    const running: Promise<void>[] = [];
    const builder: Builder = {
      signal,
      cache: (options) => {
        const cache = new WatchCache({ ...this.#options, ...options });
        running.push(cache.run(signal));
        return cache;
      },
      watchObject: (resource, { namespace, name }, key) => {
        // RBAC lets a list or watch through under `resourceNames` only if it selects that one name.
        const selection = { namespace, fieldSelector: `metadata.name=${name}` };
        const versions = builder.cache({ resource, selection, project: ({ metadata }) => metadata?.resourceVersion });
        return watchOf(versions, () => [key]);
      },
      controller: (spec) => {
        const queue = this.#queueFor(spec);
        running.push(this.#runController(spec, queue, signal));
        return queue;
      },
    };
    for (const setUp of setUps) setUp(builder);
    await Promise.all(running);
  }

  #queueFor(spec: ControllerSpec): WorkQueue {
    const { clock, logger } = this.#options;
    const task = spec.name;
    this.declare(task);
    const queue: WorkQueue = new WorkQueue({
      clock,
      backoff: spec.backoff,
      work: async (key, signal) => {
        const requeue = await spec.reconcile(key, signal);
        if (requeue) queue.addAfter(key, requeue.requeueAfterMs);
      },
      onFailure: (key, error) => {
        this.#errors.inc({ task });
        if (spec.logFailure) spec.logFailure(key, error);
        else logger.warn({ task, key, error: messageOf(error) }, 'failed; will try again');
      },
    });
    return queue;
  }

  async #runController(spec: ControllerSpec, queue: WorkQueue, signal: AbortSignal): Promise<void> {
    const { watches = [], startAfter = [] } = spec;
    const stops = watches.map((watch) => watch((key) => queue.add(key)));
    this.#queues.add(queue);
    await unlessAborted(Promise.all(startAfter), signal).catch(() => {});
    await Promise.all([queue.run(signal), this.#keepResyncing(spec, queue, signal)]);
    this.#queues.delete(queue);
    for (const stop of stops) stop();
  }

  async #keepResyncing({ resync }: ControllerSpec, queue: WorkQueue, signal: AbortSignal): Promise<void> {
    while (resync && !signal.aborted) {
      for (const key of resync.keys()) queue.add(key, 'background');
      if (resync.intervalMs === undefined) return;
      await this.#options.clock.sleep(resync.intervalMs, signal);
    }
  }
}
