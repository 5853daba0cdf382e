import type { ConsulClient } from '../../consul/client.ts';
import { type ConsulError, isConsulError } from '../../consul/errors.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { Logger } from '../../runtime/logger.ts';

interface TrackerParts {
  consul: ConsulClient;
  clock: Clock;
  logger: Logger;
}

/** Each pod's relay has its proxy hearing from a working server within this time. */
export const RECONNECT_MS = 5000;

/**
 * Enough tries to pass the dead servers of a cluster that still has its quorum. A try that times out also moves the
 * controllers' own calls off that server, which must happen before a leaving pod's drain delay is over.
 */
const CHECK_POLICY = { token: () => undefined, retries: 2, attemptTimeoutMs: 1500 };

/** A server that is cut off from the others knows no leader. Failing its answer makes the client ask the next. */
function requireLeader(answer: string): void {
  if (!JSON.parse(answer)) throw new Error('the server knows no leader');
}

/** A server that refuses us, as for our rate, is still there for the proxies. */
const isServerFailure = ({ transient, kind }: ConsulError): boolean => transient && kind !== 'rate-limited';

/** Knows whether Consul is down, and whether proxies may still be reconnecting to it. */
export class OutageTracker {
  readonly #parts: TrackerParts;
  readonly #listeners = new Set<() => void>();
  #isDown = false;
  /**
   * Since when Consul has answered without a failure. Undefined from a failed try until the next answer, and at first,
   * as an outage may have ended just before our start.
   */
  #steadySince?: number;

  constructor(parts: TrackerParts) {
    this.#parts = parts;
  }

  /** Whether Consul is down: at the last check, no server that we asked knew a leader. */
  get isDown(): boolean {
    return this.#isDown;
  }

  /** The least time until every proxy hears from Consul again; 0 if they all do. */
  reconnectMs(): number {
    const now = this.#parts.clock.now();
    return Math.max((this.#steadySince ?? now) + RECONNECT_MS - now, 0);
  }

  /** The listener is called when `isDown` has changed. Returns a function that unsubscribes. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Asks Consul once whether it is there. */
  async check(signal: AbortSignal): Promise<void> {
    const { clock, logger } = this.#parts;
    const isDown = !(await this.#hasLeader(signal));
    this.#steadySince = isDown ? undefined : (this.#steadySince ?? clock.now());
    if (isDown === this.#isDown) return;
    this.#isDown = isDown;
    if (isDown) logger.warn({}, 'Consul is down; pods that are not in rotation yet will not turn ready');
    else logger.info({}, 'Consul is back');
    for (const listener of this.#listeners) listener();
  }

  async #hasLeader(signal: AbortSignal): Promise<boolean> {
    // The proxies that used a failed server must move too, even if the next try finds another.
    const onRetry = (error: ConsulError): void => {
      if (isServerFailure(error)) this.#steadySince = undefined;
    };
    const consul = this.#parts.consul.with({ ...CHECK_POLICY, onRetry });
    try {
      await consul.request({ method: 'GET', path: '/v1/status/leader', parse: requireLeader }, signal);
      return true;
    } catch (error) {
      if (!isConsulError(error)) throw error;
      return !isServerFailure(error);
    }
  }
}
