import type { Backoff } from '../../runtime/backoff.ts';
import type { ChangeListener } from '../cache/watch-cache.ts';
import type { WorkQueue } from './work-queue.ts';

/** A reconciler asks for this when only the passing of time will change its answer. */
export type Requeue = { requeueAfterMs: number } | undefined;

/** Tells a controller which keys an event concerns. Returns a function that unsubscribes. */
export type Watch = (enqueue: (key: string) => void) => () => void;

/** All that is particular to one controller. The manager supplies the queue, the retries and the metrics. */
export interface ControllerSpec {
  /** The `task` label in logs and metrics. */
  name: string;
  /** Brings one key to its desired state, from whatever state it is in. If it throws, it is called again later. */
  reconcile(key: string, signal: AbortSignal): Promise<Requeue | void>;
  watches?: Watch[];
  /** Nothing is reconciled until these have resolved, such as a cache's first list. */
  startAfter?: Promise<void>[];
  /** Keys that are reconciled in the background at the start, and then at each interval if there is one. */
  resync?: { keys(): Iterable<string>; intervalMs?: number };
  backoff?: Backoff;
  /** Replaces the usual warning, which names only the task and the key. */
  logFailure?(key: string, error: unknown): void;
}

/** How other code reaches a running controller. */
export type Controller = Pick<WorkQueue, 'add' | 'addAfter' | 'attempt' | 'isBacklogged'>;

/** Maps each change in a cache to the keys that it concerns. */
export function watchOf<V>(
  source: { onChange(listener: ChangeListener<V>): () => void },
  keysOf: (now: V | undefined, before: V | undefined) => Iterable<string>,
): Watch {
  return (enqueue) =>
    source.onChange((now, before) => {
      for (const key of keysOf(now, before)) enqueue(key);
    });
}
