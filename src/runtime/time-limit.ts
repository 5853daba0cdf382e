import { formatDuration } from './duration.ts';

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class OutOfTime extends Error {}

/** Runs `work` with a signal that aborts with an `OutOfTime` after `ms`, or when `outer` does. */
export async function withTimeLimit<T>(
  ms: number,
  outer: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const limit = new AbortController();
  const allowed = Math.min(Math.max(ms, 0), LONGEST_TIMER_MS);
  const timer = setTimeout(() => limit.abort(new OutOfTime(`not done within ${formatDuration(allowed)}`)), allowed);
  const follow = (): void => limit.abort(outer?.reason);
  if (outer?.aborted) follow();
  outer?.addEventListener('abort', follow);
  try {
    return await work(limit.signal);
  } finally {
    clearTimeout(timer);
    outer?.removeEventListener('abort', follow);
  }
}
