import { setMaxListeners } from 'node:events';
import { formatDuration } from '../runtime/duration.ts';

/**
 * Runs `work` with a signal that aborts after `ms`, or with `parent`.
 * `AbortSignal.any` would do, but on Node 20 a long-lived parent keeps a trace of every signal made from it.
 */
export async function withDeadline<T>(
  ms: number,
  parent: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  parent.throwIfAborted();
  const controller = new AbortController();
  const follow = (): void => controller.abort(parent.reason);
  const timer = setTimeout(() => controller.abort(new Error(`no answer within ${formatDuration(ms)}`)), ms);
  setMaxListeners(0, parent);
  parent.addEventListener('abort', follow);
  try {
    return await work(controller.signal);
  } finally {
    clearTimeout(timer);
    parent.removeEventListener('abort', follow);
  }
}

/** Waits for a promise that others share, and so cannot be cancelled, until `signal` aborts. */
export function unlessAborted<T>(shared: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const stop = (): void => reject(signal.reason);
    if (signal.aborted) stop();
    setMaxListeners(0, signal);
    signal.addEventListener('abort', stop);
    void shared.then(resolve, reject).finally(() => signal.removeEventListener('abort', stop));
  });
}

export function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener('abort', () => resolve(), { once: true });
  });
}
