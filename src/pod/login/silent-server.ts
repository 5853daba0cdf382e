import { answeringServer } from '../../consul/agents.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { isConsulError } from '../../consul/errors.ts';
import { type Backoff, backoffDelay } from '../../runtime/backoff.ts';
import type { Clock } from '../../runtime/clock.ts';

/** The pauses grow, since a server that is slow to log pods in is busy already. */
const BETWEEN_POLLS: Backoff = { initialMs: 4000, maxMs: 30_000 };

/**
 * Runs a call that may rightly take minutes, and fails it once its server is silent. A frozen server keeps its
 * connections open, so only a second request tells it from a slow one.
 */
export async function whileServerAnswers<T>(
  consul: ConsulClient,
  clock: Clock,
  signal: AbortSignal,
  call: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const end = new AbortController();
  const follow = (): void => end.abort(signal.reason);
  async function poll(): Promise<void> {
    for (let polls = 1; !end.signal.aborted; polls++) {
      await clock.sleep(backoffDelay(BETWEEN_POLLS, polls), end.signal);
      await answeringServer(consul, end.signal).catch((error: unknown) => {
        // A refusal, as for our rate, comes from a server that is alive.
        if (isConsulError(error, 'no-answer', 'unreachable', 'tls')) end.abort(error);
      });
    }
  }
  signal.throwIfAborted();
  signal.addEventListener('abort', follow);
  void poll();
  try {
    return await call(end.signal);
  } finally {
    signal.removeEventListener('abort', follow);
    end.abort();
  }
}
